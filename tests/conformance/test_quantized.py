"""Quantized models, as ONNX Runtime's tools write them, and weights in fewer bits."""

import json

import numpy as np
import onnx
import pytest
from models import Graph, assert_close, command, reference
from onnxruntime import quantization

import pith


def weights(g, *shape, zeros=0.0):
    return g.noise(*shape) * (g.rng.random(shape) >= zeros) / np.float32((np.prod(shape[1:]) * (1 - zeros)) ** 0.5)


def unet(g):
    def conv(x, inputs, outputs, size=3, **attributes):
        kernel = weights(g, outputs, inputs, size, size)
        return g.Conv(x, kernel, g.noise(outputs) / 4, pads=[size // 2] * 4, **attributes)

    top = g.Relu(conv(g.input((1, 3, 24, 20)), 3, 16))
    low = g.Relu(conv(g.MaxPool(top, kernel_shape=[2, 2], strides=[2, 2]), 16, 24))
    low = g.Add(low, conv(g.Relu(conv(low, 1, 24, group=24)), 24, 24, 1))
    low = g.AveragePool(low, kernel_shape=[3, 3], pads=[1] * 4)
    up = g.ConvTranspose(low, weights(g, 24, 8, 3, 3), g.noise(8), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])
    return g.Sigmoid(conv(g.Concat(g.Relu(up), top, axis=1), 24, 5, 1))


def classifier(g):
    x = g.LeakyRelu(g.Conv(g.input((2, 4, 30)), weights(g, 20, 4, 5), g.noise(20), strides=[2]))
    x = g.Mul(x, g.Sigmoid(g.Conv(x, weights(g, 20, 20, 1))))
    x = g.Relu(g.Gemm(g.Flatten(g.GlobalAveragePool(x)), weights(g, 33, 20), g.noise(33), transB=1))
    return g.Softmax(g.MatMul(x, weights(g, 7, 33).T.copy()))


def mobile(g, mode="nearest"):
    """SiLU, a squeeze-and-excite gate, a split, and an upsampled branch."""

    def conv(x, inputs, outputs, size=1, **attributes):
        kernel = weights(g, outputs, inputs, size, size)
        return g.Conv(x, kernel, g.noise(outputs) / 4, pads=[size // 2] * 4, **attributes)

    def silu(x):
        return g.Mul(x, g.Sigmoid(x))

    x = silu(conv(silu(conv(g.input((2, 3, 12, 10)), 3, 24, 3)), 1, 24, 3, group=24))
    x = g.Mul(g.Sigmoid(conv(silu(conv(g.GlobalAveragePool(x), 24, 6)), 6, 24)), x)
    left, right = g.Split(silu(conv(x, 24, 32)), [16, 16], axis=1, outputs=2)
    low = g.LeakyRelu(conv(right, 16, 16, 3, strides=[2, 2]))
    up = g.Resize(low, None, np.float32([1, 1, 2, 2]), mode=mode)
    return conv(g.Concat(left, g.Add(right, up), axis=1), 32, 5)


def attention(g):
    x = g.input((2, 9, 24))

    def heads(*order):
        projected = g.Add(g.MatMul(x, weights(g, 24, 24)), g.noise(24) / 4)
        return g.Transpose(g.Reshape(projected, [2, 9, 3, 8]), perm=order)

    scores = g.Mul(g.MatMul(heads(0, 2, 1, 3), heads(0, 2, 3, 1)), np.float32(0.35))
    return g.MatMul(g.Softmax(scores), heads(0, 2, 1, 3))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, g):
        self.feeds = iter([g.feed])

    def get_next(self):
        return next(self.feeds, None)


def quantize(tmp_path, network, dynamic=False, **options):
    g = Graph(opset=19)
    model = g.model(network(g))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "float.onnx")
    paths = tmp_path / "float.onnx", tmp_path / "model.onnx"
    if dynamic:
        quantization.quantize_dynamic(*paths, **options)
    else:
        quantization.quantize_static(*paths, Samples(g), **options)
    return paths[1], g.feed


def layers_of(path, *flags):
    return json.loads(command("inspect", path, "--json", *flags).stdout)["layers"]


def check(path, feed, **options):
    """Against the float arithmetic that the operators are defined by, which cannot saturate as ONNX Runtime's may."""
    expected = reference(onnx.load(path)).run(None, feed)
    actual = pith.InferenceSession(path, **options).run(None, feed)
    assert_close(actual, expected, 3e-2)
    assert np.abs(actual[0] - expected[0]).mean() <= 1e-3 * np.abs(expected[0]).max()


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("types", [("QUInt8", "QInt8"), ("QInt8", "QInt8"), ("QUInt8", "QUInt8")])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("network", [unet, classifier, mobile])
def test_static_quantization(tmp_path, network, form, types, per_channel):
    activations, own = (quantization.QuantType[name] for name in types)
    options = {"activation_type": activations, "weight_type": own, "per_channel": per_channel}
    # ONNX Runtime's own integer kernels, the reference for QOperator, are right only for seven bits.
    options |= {"quant_format": quantization.QuantFormat[form], "reduce_range": form == "QOperator"}
    path, feed = quantize(tmp_path, network, **options)
    check(path, feed)
    floats = {layer["op"] for layer in layers_of(path)} & {"Conv", "Linear", "ConvTranspose"}
    assert floats <= ({"ConvTranspose"} if form == "QOperator" else set())


def test_a_unet_stays_in_int8_from_end_to_end(tmp_path):
    path, _ = quantize(tmp_path, unet, per_channel=True)
    ops = [layer["op"] for layer in layers_of(path)]
    assert (ops[0], ops[-1]) == ("Quantize", "Dequantize")
    assert set(ops[1:-1]) <= {"IntegerLayer", "IntegerPool", "Requantize", "Lookup", "Concat"}


SETTINGS = {
    "signed": {},
    "unsigned": {"activation_type": quantization.QuantType.QUInt8, "per_channel": True},
    "operators": {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": quantization.QuantType.QUInt8,
        "reduce_range": True,
    },
    "symmetric": {"extra_options": {"ActivationSymmetric": True}},
    "dedicated pairs": {"extra_options": {"DedicatedQDQPair": True}},
    "pairs on weights": {"per_channel": True, "extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
    "contrib ops": {"extra_options": {"UseQDQContribOps": True}},
    "activations kept": {"extra_options": {"QDQKeepRemovableActivations": True}},
    "layers only": {"op_types_to_quantize": ["Conv", "MatMul"]},
}
FLOAT_OPS = {"Quantize", "Dequantize", "Unary", "Binary", "Elementwise", "Reduce", "Pool", "Conv", "Linear", "MatMul"}


@pytest.mark.parametrize("setting", SETTINGS)
def test_gates_and_smooth_activations_stay_in_int8(tmp_path, setting):
    mode = "nearest" if setting == "operators" else "linear"  # ONNX Runtime truncates when it interpolates bytes.
    path, feed = quantize(tmp_path, lambda g: mobile(g, mode), **SETTINGS[setting])
    check(path, feed)
    ops = [layer["op"] for layer in layers_of(path)]
    assert ops.count("IntegerLayer") == 7
    if setting != "layers only":
        assert not FLOAT_OPS & set(ops[1:-1]) and ops.count("Requantize") == 2 and ops.count("Lookup") <= 2
        assert {"IntegerReduce", "IntegerResize" if mode == "linear" else "Resize"} <= set(ops)


@pytest.mark.parametrize("setting", SETTINGS)
def test_products_of_activations_are_integer(tmp_path, setting):
    path, feed = quantize(tmp_path, attention, **SETTINGS[setting])
    check(path, feed)
    layers = layers_of(path)
    assert [layer["kernel"] for layer in layers if layer["op"] == "IntegerMatMul"] == ["int8"] * 2
    assert not {"MatMul", "Linear"} & {layer["op"] for layer in layers}


def test_dynamically_quantized_products_of_activations_take_in_their_scales(tmp_path):
    options = {"extra_options": {"MatMulConstBOnly": False}, "weight_type": quantization.QuantType.QUInt8}
    path, feed = quantize(tmp_path, attention, dynamic=True, **options)
    check(path, feed)
    ops = [layer["op"] for layer in layers_of(path)]
    assert ops.count("IntegerMatMul") == 2 and not {"Cast", "MatMul"} & set(ops)


@pytest.mark.parametrize("network", [unet, classifier])
@pytest.mark.parametrize("options", [{"weight_type": "QUInt8"}, {"weight_type": "QInt8", "reduce_range": True}])
def test_dynamic_quantization(tmp_path, network, options):
    options = options | {"weight_type": quantization.QuantType[options["weight_type"]]}
    path, feed = quantize(tmp_path, network, dynamic=True, **options)
    check(path, feed)
    ops = [layer["op"] for layer in layers_of(path)]
    assert {"QuantizeDynamically", "IntegerLayer"} <= set(ops)
    assert not {"Cast", "Conv", "Linear", "MatMul", "Quantize"} & set(ops)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm(tmp_path, per_channel):
    def network(g):
        matrices = g.noise(2, 64, 12) / 4, g.noise(2, 64, 16) / 4, g.noise(2, 128)
        return g.LSTM(g.input((9, 2, 12)), *matrices, hidden_size=16, direction="bidirectional")

    path, feed = quantize(tmp_path, network, dynamic=True, per_channel=per_channel, reduce_range=True)
    model = onnx.load(path)
    assert "DynamicQuantizeLSTM" in {node.op_type for node in model.graph.node}
    assert_close(pith.InferenceSession(path).run(None, feed), reference(model).run(None, feed), 3e-2)


def test_sixteen_bits_run_in_float_and_inspect_says_why(tmp_path):
    path, feed = quantize(tmp_path, unet, activation_type=quantization.QuantType.QUInt16)
    check(path, feed)
    assert {layer["float_reason"] for layer in layers_of(path) if layer["op"] == "Conv"} == {
        "its input is not 8-bit with one scale"
    }
    assert "not 8-bit" in command("inspect", path).stdout


@pytest.mark.parametrize(("zeros", "kernel"), [(0.0, "int8"), (0.99, "int8 sparse")])
def test_pruned_weights_stay_eight_bits_and_get_the_quicker_kernel(tmp_path, zeros, kernel):
    path, feed = quantize(
        tmp_path, lambda g: g.Conv(g.input((1, 512, 14, 14)), weights(g, 512, 512, 1, 1, zeros=zeros))
    )
    (layer,) = [layer for layer in layers_of(path) if layer["op"] == "IntegerLayer"]
    assert layer["kernel"] == kernel
    assert pith.pack(path).stat().st_size < 512 * 512 * min(1, 3 * (1 - zeros)) + 12000
    check(path, feed)
    check(path, feed, sparse="on")


def test_integer_products_are_exact_past_the_precision_of_a_float():
    g = Graph()
    x = g.rng.integers(200, 256, (2, 3, 4001), np.uint8)
    w = g.rng.integers(200, 256, (4001, 5), np.uint8)
    y = g.MatMulInteger(g.input(x), w, np.uint8(3), np.arange(5, dtype=np.uint8))
    (result,) = pith.InferenceSession(g.model(y)).run(None, g.feed)
    np.testing.assert_array_equal(result, (x.astype(np.int64) - 3) @ (w.astype(np.int64) - np.arange(5)))


@pytest.mark.parametrize("zeros", [0, 0.9])
@pytest.mark.parametrize(("name", "share", "tolerance"), [("fp16", 0.51, 2e-3), ("int8", 0.27, 3e-2)])
def test_narrow_weights(tmp_path, name, share, tolerance, zeros):
    g = Graph()
    x = g.Gather(g.noise(500, 256), g.input(np.array([[3, 499, 0]])))
    y = g.MatMul(g.Tanh(g.MatMul(x, weights(g, 256, 256, zeros=zeros))), weights(g, 256, 300))
    path = g.save(tmp_path / "m.onnx", y)
    packed = pith.pack(path, weights=name)
    assert packed.stat().st_size < share * path.stat().st_size
    assert_close(pith.InferenceSession(packed).run(None, g.feed), reference(g.model(y)).run(None, g.feed), tolerance)


def test_narrow_weights_spare_what_they_cannot_hold():
    g = Graph()
    mask = np.triu(np.full((40, 40), np.finfo(np.float32).min, np.float32), 1)
    y = g.Add(g.Mul(g.input((40, 40)), g.noise(40, 40) * np.float32(1e-7)), mask)
    g.check(y, g.Mul(g.inputs[0].name, g.noise(40, 40) * np.float32(1e6)), weights="fp16")
