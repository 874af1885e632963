"""The operators of the `pith` domain in plain PyTorch, each with the ONNX node that stands for it."""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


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

    def attributes(self) -> dict[str, object]:
        return {name + ("_s" if name == "rule" else "_i"): value for name, value in vars(self).items()}


def _connect(
    geometry: Geometry, coordinates: Tensor, targets: Tensor | None
) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
    """The output sites, and for each tap the input rows and the output rows that it joins."""
    grid = torch.tensor(geometry.output_grid())
    stride, dilation = torch.tensor(geometry.stride), torch.tensor(geometry.dilation)
    sizes = torch.tensor([geometry.batch_size, *geometry.output_grid()])
    weights = sizes.prod() // sizes.cumprod(0)
    reached = []
    for tap in itertools.product(*map(range, geometry.kernel_size)):
        offset = torch.tensor(tap) * dilation - torch.tensor(geometry.padding)
        cells = coordinates[:, 1:].long()
        if geometry.rule in ("transposed", "inverse"):
            cells = cells * stride + offset
        else:
            cells = torch.where((cells - offset) % stride == 0, (cells - offset) // stride, -1)
        (rows,) = ((cells >= 0) & (cells < grid)).all(1).nonzero(as_tuple=True)
        reached.append((rows, coordinates[rows, 0] * weights[0] + (cells[rows] * weights[1:]).sum(1)))
    if targets is None:
        targets = (torch.cat([keys for _, keys in reached]).unique()[:, None] // weights % sizes).int()
    known, order = (targets * weights).sum(1).sort()
    found = [(rows, keys, torch.isin(keys, known)) for rows, keys in reached]
    return targets, [(rows[hit], order[torch.searchsorted(known, keys[hit])]) for rows, keys, hit in found]


def _typed(node: Any, features: Any, coordinates: Any, channels: int | None) -> tuple[Any, Any]:
    node[0].setType(features.type().with_sizes([None, channels]))
    node[1].setType(coordinates.type().with_sizes([None, 4]))
    return node[0], node[1]


class SparseConv(torch.autograd.Function):
    @staticmethod
    def forward(
        _: Any,
        geometry: Geometry,
        features: Tensor,
        coordinates: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        sites, pairs = _connect(geometry, coordinates, coordinates if geometry.rule == "submanifold" else targets)
        result = bias.repeat(len(sites), 1)
        for (inputs, outputs), matrix in zip(pairs, weight.flatten(1, 3).permute(1, 2, 0), strict=True):
            result.index_add_(0, outputs, features[inputs] @ matrix)
        return result, sites.clone()

    @staticmethod
    def symbolic(
        g: Any, geometry: Geometry, features: Any, coordinates: Any, weight: Any, bias: Any, targets: Any
    ) -> tuple[Any, Any]:
        inputs = [features, coordinates, weight, bias, *([targets] if geometry.rule == "inverse" else [])]
        return _typed(
            g.op("pith::SparseConv", *inputs, outputs=2, **geometry.attributes()),
            features,
            coordinates,
            (weight.type().varyingSizes() or [None])[0],
        )


class SparseMaxPool(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, geometry: Geometry, features: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        sites, pairs = _connect(geometry, coordinates, coordinates if geometry.rule == "submanifold" else None)
        result = features.new_full((len(sites), features.shape[1]), -torch.inf)
        for inputs, outputs in pairs:
            result[outputs] = result[outputs].maximum(features[inputs])
        return result, sites.clone()

    @staticmethod
    def symbolic(g: Any, geometry: Geometry, features: Any, coordinates: Any) -> tuple[Any, Any]:
        return _typed(
            g.op("pith::SparseMaxPool", features, coordinates, outputs=2, **geometry.attributes()),
            features,
            coordinates,
            None,
        )


class SparseToDense(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, batch_size: int, grid: tuple[int, ...], features: Tensor, coordinates: Tensor) -> Tensor:
        dense = features.new_zeros((batch_size, features.shape[1], *grid))
        dense.permute(0, 2, 3, 4, 1)[tuple(coordinates.long().T)] = features
        return dense

    @staticmethod
    def symbolic(g: Any, batch_size: int, grid: tuple[int, ...], features: Any, coordinates: Any) -> Any:
        node = g.op("pith::SparseToDense", features, coordinates, batch_size_i=batch_size, grid_i=grid)
        return node.setType(features.type().with_sizes([None] * 5))
