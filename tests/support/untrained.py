"""Deep untrained networks, quantized by ONNX Runtime's tools.

Each layer is normalized on sample inputs, as batch norm would, so that the output depends on the input. Such a network
magnifies a single rounding that goes the other way, far more than a trained one.
"""

import numpy as np
import onnx
from models import Graph, reference
from onnxruntime import quantization


class Untrained:
    def __init__(self, seed, side):
        self.g = Graph(opset=19, seed=seed)
        self.samples = self.g.noise(8, 3, side, side)
        self.input = self.g.input(self.samples[:1], ["N", 3, side, side], "x")

    def conv(self, x, inputs, outputs, size=1, stride=1, group=1):
        kernel = self.g.noise(outputs, inputs // group, size, size)
        attributes = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": group}
        sums = reference(self.g.model(self.g.Conv(x, kernel, **attributes))).run(None, {"x": self.samples})[0]
        self.g.nodes.pop(), self.g.initializers.pop()
        mean, deviation = sums.mean((0, 2, 3)), sums.std((0, 2, 3)) + np.float32(1e-3)
        return self.g.Conv(x, kernel / deviation[:, None, None, None], -mean / deviation, **attributes)

    def classes(self, x, inputs, count):
        return self.g.Gemm(self.g.Flatten(self.g.GlobalAveragePool(x)), self.g.noise(inputs, count) / inputs**0.5)


def resnet(n, blocks):
    x = n.g.Relu(n.conv(n.input, 3, 32, 3, 2))
    for _ in range(blocks):
        x = n.g.Relu(n.g.Add(x, n.conv(n.g.Relu(n.conv(x, 32, 32, 3)), 32, 32, 3)))
    return n.classes(x, 32, 100)


def mobilenet(n, blocks, pooled=True):
    x = n.g.Relu(n.conv(n.input, 3, 32, 3, 2))
    for block in range(blocks):
        x = n.g.Relu(n.conv(n.g.Relu(n.conv(x, 32, 32, 3, 2 if block in (1, 3) else 1, 32)), 32, 32))
    return n.classes(x, 32, 100) if pooled else n.conv(x, 32, 8)


def segmenter(n, blocks):
    return mobilenet(n, blocks, pooled=False)


def quantized(folder, network, blocks, seed=0, side=64, **options):
    """Writes folder/model.onnx, and returns its path and an input."""
    n = Untrained(seed, side)
    model = n.g.model(network(n, blocks))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    folder.mkdir(exist_ok=True)
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "float.onnx")

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"x": n.samples}])

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(folder / "float.onnx", folder / "model.onnx", Samples(), per_channel=True, **options)
    return folder / "model.onnx", n.g.noise(1, 3, side, side)
