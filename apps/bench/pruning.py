"""Single pruned layers and networks, made without PyTorch."""

import numpy as np
import onnx
from cases import Array
from onnx import helper, numpy_helper


def prune(weights: Array, zeros: float, block: int) -> Array:
    """Zeroes the smallest blocks of `block` outputs by one input."""
    blocks = weights.reshape(len(weights) // block, block, -1)
    sizes = np.abs(blocks).sum(1, keepdims=True)
    return (blocks * (sizes >= np.quantile(sizes, zeros))).reshape(weights.shape)


def pruned_model(model: onnx.ModelProto, zeros: float, block: int) -> bytes:
    """With its 1x1 convolutions and its Gemm pruned."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for tensor in result.graph.initializer:
        if len(tensor.dims) == 2 or tensor.dims[2:] == [1, 1]:
            tensor.CopyFrom(numpy_helper.from_array(prune(numpy_helper.to_array(tensor), zeros, block), tensor.name))
    return result.SerializeToString()


def single_layer(inputs: int, outputs: int, pixels: int) -> onnx.ModelProto:
    weights = numpy_helper.from_array(np.random.default_rng(0).standard_normal((outputs, inputs), np.float32), "w")
    source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [pixels, inputs])
    nodes = [
        helper.make_node("Gemm", ["x", "w"], ["y"], transB=1),
        helper.make_node("Slice", ["y", "zero", "one"], ["z"]),
    ]
    bounds = [numpy_helper.from_array(np.array([bound]), name) for bound, name in enumerate(["zero", "one"])]
    return helper.make_model(
        helper.make_graph(nodes, "layer", [source], [helper.make_empty_tensor_value_info("z")], [weights, *bounds])
    )
