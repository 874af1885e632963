"""The operators of the `pith` domain as PyTorch functions. Pith itself computes them while a module is traced."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from onnx import helper
from torch import Tensor

from pith._session import InferenceSession


@dataclass(frozen=True)
class Geometry:
    """A node's attributes. Each tuple has three entries. An inverse layer has its partner's."""

    rule: str
    batch_size: int
    grid: tuple[int, ...]
    kernel_size: tuple[int, ...]
    stride: tuple[int, ...] = (1, 1, 1)
    padding: tuple[int, ...] = (0, 0, 0)
    dilation: tuple[int, ...] = (1, 1, 1)
    output_padding: tuple[int, ...] = (0, 0, 0)

    def output_grid(self) -> tuple[int, ...]:
        axes = zip(
            self.grid, self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding, strict=True
        )
        if self.rule == "regular":
            return tuple((size + 2 * p - d * (k - 1) - 1) // s + 1 for size, k, s, p, d, _ in axes)
        return (
            tuple((size - 1) * s - 2 * p + k + extra for size, k, s, p, _, extra in axes)
            if self.rule == "transposed"
            else self.grid
        )


def _compute(op: str, attributes: Mapping[str, object], outputs: int, *tensors: Tensor) -> tuple[Tensor, ...]:
    feed = {f"x{i}": tensor.detach().cpu().numpy() for i, tensor in enumerate(tensors)}
    names = [f"y{i}" for i in range(outputs)]
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()
    ]
    node = helper.make_node(op, list(feed), names, op, domain="pith", **attributes)
    graph = helper.make_graph([node], op, inputs, [helper.make_empty_tensor_value_info(name) for name in names])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("pith", 1)])
    return tuple(torch.from_numpy(y.copy()) for y in InferenceSession(model).run(None, feed))


def _suffixed(attributes: Mapping[str, object]) -> dict[str, object]:
    return {name + ("_s" if isinstance(value, str) else "_i"): value for name, value in attributes.items()}


@dataclass
class _Aside:
    """Carries a result past the tracer, which cannot drop an unused function that gives more than one."""

    coordinates: Tensor | None = None


class _Features(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, op: str, geometry: Geometry, aside: _Aside, *tensors: Tensor) -> Tensor:
        features, aside.coordinates = _compute(op, vars(geometry), 2, *tensors)
        return features

    @staticmethod
    def symbolic(g: Any, op: str, geometry: Geometry, _: _Aside, *values: Any) -> Any:
        features, coordinates = g.op(f"pith::{op}", *values, outputs=2, **_suffixed(vars(geometry)))
        sizes = (values[2].type().varyingSizes() or [None])[:1] if len(values) > 2 else [None]
        coordinates.setType(values[1].type().with_sizes([None, 4]))
        return features.setType(values[0].type().with_sizes([None, *sizes]))


class _Coordinates(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, aside: _Aside, features: Tensor) -> Tensor | None:
        return aside.coordinates

    @staticmethod
    def symbolic(g: Any, aside: _Aside, features: Any) -> Any:
        return features.node().outputsAt(1)


def sparse_layer(op: str, geometry: Geometry, *tensors: Tensor) -> tuple[Tensor, Tensor]:
    """SparseConv or a pool. It takes features and coordinates, then any weights, bias and coordinates to restore."""
    aside = _Aside()
    features = _Features.apply(op, geometry, aside, *tensors)
    return features, _Coordinates.apply(aside, features)


class SparseToDense(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, batch_size: int, grid: tuple[int, ...], features: Tensor, coordinates: Tensor) -> Tensor:
        return _compute("SparseToDense", {"batch_size": batch_size, "grid": grid}, 1, features, coordinates)[0]

    @staticmethod
    def symbolic(g: Any, batch_size: int, grid: tuple[int, ...], features: Any, coordinates: Any) -> Any:
        node = g.op("pith::SparseToDense", features, coordinates, batch_size_i=batch_size, grid_i=grid)
        return node.setType(features.type().with_sizes([None] * 5))


class RotatedNonMaxSuppression(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, boxes: Tensor, scores: Tensor, most: Tensor, overlap: Tensor) -> Tensor:
        return _compute("RotatedNonMaxSuppression", {}, 1, boxes, scores, most, overlap)[0]

    @staticmethod
    def symbolic(g: Any, boxes: Any, scores: Any, most: Any, overlap: Any) -> Any:
        node = g.op("pith::RotatedNonMaxSuppression", boxes, scores, most, overlap)
        return node.setType(boxes.type().with_dtype(torch.int64).with_sizes([None, 3]))
