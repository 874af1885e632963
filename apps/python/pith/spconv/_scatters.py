"""ONNX for the scatters that dynamic voxel encoders use. PyTorch's own loses repeated indices, or refuses them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.onnx import symbolic_helper

_REDUCTIONS = {
    "sum": ("add", 0.0),
    "mean": ("add", 0.0),
    "prod": ("mul", 1.0),
    "amax": ("max", -math.inf),
    "amin": ("min", math.inf),
}


def _constant(g: Any, value: object) -> Any:
    return g.op("Constant", value_t=torch.tensor(value))


def _filled(g: Any, value: float, like: Any) -> Any:
    return g.op("Expand", g.op("CastLike", _constant(g, value), like), g.op("Shape", like))


@symbolic_helper.parse_args("v", "i", "v", "v", "s", "b")
def _scatter_reduce(g: Any, x: Any, axis: int, index: Any, source: Any, kind: str, includes_self: bool) -> Any:
    reduction, identity = _REDUCTIONS[kind]

    def scattered(start: float | None, base: Any, updates: Any) -> Any:
        if start is not None:
            base = g.op("ScatterElements", base, index, _filled(g, start, updates), axis_i=axis)
        return g.op("ScatterElements", base, index, updates, axis_i=axis, reduction_s=reduction)

    result = scattered(None if includes_self else identity, x, source)
    if kind != "mean":
        return result
    return g.op("Div", result, scattered(None if includes_self else 0, _filled(g, 1, x), _filled(g, 1, source)))


def _spread(g: Any, index: Any, axis: int, source: Any) -> Any:
    """A list of places on one axis, as a place for each element."""
    ones = g.op("Expand", _constant(g, [1]), g.op("Shape", g.op("Shape", source)))
    sizes = g.op("ScatterElements", ones, _constant(g, [axis]), _constant(g, [-1]))
    return g.op("Expand", g.op("Reshape", g.op("Cast", index, to_i=7), sizes), g.op("Shape", source))


@symbolic_helper.parse_args("v", "i", "v", "v", "s", "b")
def _index_reduce(g: Any, x: Any, axis: int, index: Any, source: Any, kind: str, includes_self: bool) -> Any:
    return _scatter_reduce(g, x, axis, _spread(g, index, axis, source), source, kind, includes_self)


@symbolic_helper.parse_args("v", "i", "v", "v", "v")
def _index_add(g: Any, x: Any, axis: int, index: Any, source: Any, alpha: Any) -> Any:
    scaled = g.op("Mul", source, g.op("CastLike", alpha, source))
    return g.op("ScatterElements", x, _spread(g, index, axis, source), scaled, axis_i=axis, reduction_s="add")


@contextmanager
def exportable_scatters(opset: int) -> Iterator[None]:
    functions = {
        "aten::index_add": _index_add,
        "aten::index_reduce": _index_reduce,
        "aten::scatter_reduce": _scatter_reduce,
    }
    for name, function in functions.items():
        torch.onnx.register_custom_op_symbolic(name, function, opset)
    try:
        yield
    finally:
        for name in functions:
            torch.onnx.unregister_custom_op_symbolic(name, opset)
