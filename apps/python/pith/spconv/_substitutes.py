"""What spconv's layers do while a model is traced. Their own kernels crash both of PyTorch's exporters."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import spconv.pytorch as spconv
import torch
from torch import Tensor
from torch.nn import functional

from pith._library import Error, UnsupportedError
from pith.spconv._operators import Geometry, SparseToDense, sparse_layer
from pith.spconv._trace import note_grid


def _triple(sizes: Sequence[int], filler: int) -> tuple[int, ...]:
    """Grids of fewer axes gain leading axes of size 1."""
    if len(sizes) > 3:
        raise UnsupportedError(f"Pith has sparse layers of up to three axes, not {len(sizes)}")
    return (*[filler] * (3 - len(sizes)), *map(int, sizes))


def _four_columns(x: Any) -> Tensor:
    missing = 3 - len(x.spatial_shape)
    return (
        torch.cat([x.indices[:, :1], *[x.indices[:, :1] * 0] * missing, x.indices[:, 1:]], 1) if missing else x.indices
    )


def _grid(x: Any) -> tuple[int, ...]:
    note_grid(tuple(map(int, x.spatial_shape)))
    return _triple(x.spatial_shape, 1)


def _geometry(layer: Any, x: Any, rule: str) -> Geometry:
    geometry = Geometry(
        rule,
        int(x.batch_size),
        _grid(x),
        _triple(layer.kernel_size, 1),
        dilation=_triple(layer.dilation, 1),
    )
    if rule == "submanifold":
        return replace(
            geometry, padding=tuple(k // 2 * d for k, d in zip(geometry.kernel_size, geometry.dilation, strict=True))
        )
    return replace(
        geometry,
        stride=_triple(layer.stride, 1),
        padding=_triple(layer.padding, 0),
        output_padding=_triple(getattr(layer, "output_padding", ()), 0),
    )


def _result(layer: Any, x: Any, geometry: Geometry, features: Tensor, coordinates: Tensor) -> Any:
    y = x.replace_feature(features)
    if geometry.rule != "submanifold":
        rank = len(x.spatial_shape)
        y.indices = coordinates if rank == 3 else torch.cat([coordinates[:, :1], coordinates[:, 4 - rank :]], 1)
        y.spatial_shape = list(geometry.output_grid()[3 - rank :])
    if geometry.rule == "regular" and layer.indice_key is not None:
        y.indice_dict = x.indice_dict | {layer.indice_key: (x, geometry)}
    return y


def _activated(layer: Any, features: Tensor) -> Tensor:
    return spconv.conv._apply_act(features, layer.act_type, layer.act_alpha, layer.act_beta)


def _convolve(layer: Any, x: Any, add_input: Any = None) -> Any:
    rule = (
        "submanifold"
        if layer.subm or layer.conv1x1
        else "inverse"
        if layer.inverse
        else "transposed"
        if layer.transposed
        else "regular"
    )
    geometry, targets = _geometry(layer, x, rule), []
    if rule == "inverse":
        if layer.indice_key not in x.indice_dict:
            raise Error(f"an inverse layer has the indice_key {layer.indice_key!r}, but no earlier strided layer does")
        partner_input, partner = x.indice_dict[layer.indice_key]
        geometry, targets = replace(partner, rule=rule), [_four_columns(partner_input)]
    weight = layer.weight.reshape(layer.in_channels, layer.out_channels).t() if layer.conv1x1 else layer.weight
    weight = weight.reshape(layer.out_channels, *geometry.kernel_size, layer.in_channels)
    bias = layer.bias if layer.bias is not None else torch.zeros(layer.out_channels)
    features, coordinates = sparse_layer("SparseConv", geometry, x.features, _four_columns(x), weight, bias, *targets)
    if not layer.conv1x1:  # For those, spconv returns before it gets this far.
        features = _activated(layer, features if add_input is None else features + add_input.features)
    y = _result(layer, x, geometry, features, coordinates)
    if rule == "inverse":
        y.indices = partner_input.indices
    return y


def _to_dense(x: Any, channels_first: bool = True) -> Tensor:
    dense = SparseToDense.apply(int(x.batch_size), _grid(x), x.features, _four_columns(x))
    for _ in range(3 - len(x.spatial_shape)):
        dense = dense.select(2, 0)
    return dense if channels_first else dense.permute(0, *range(2, dense.dim()), 1)


def _from_dense(dense: Tensor) -> Any:
    sites = (dense.abs().amax(-1) != 0).nonzero()
    return spconv.SparseConvTensor(dense[sites.unbind(1)], sites.int(), dense.shape[1:-1], int(dense.shape[0]))


def _pool(op: str, layer: Any, x: Any) -> Any:
    geometry = _geometry(layer, x, "submanifold" if layer.subm else "regular")
    return _result(layer, x, geometry, *sparse_layer(op, geometry, x.features, _four_columns(x)))


def _pool_globally(layer: Any, x: Any) -> Tensor:
    scans = [x.features[x.indices[:, 0] == number] for number in range(int(x.batch_size))]
    return torch.stack([rows.mean(0) if layer.is_mean else rows.amax(0) for rows in scans])


def _add(*tensors: Any) -> Any:
    """The sites come in rising order."""
    first = tensors[0]
    sizes = [int(first.batch_size), *map(int, first.spatial_shape)]
    if any([int(x.batch_size), *map(int, x.spatial_shape)] != sizes for x in tensors):
        raise Error("sparse_add takes tensors with one grid and batch size")
    _grid(first)
    steps = torch.tensor([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))])
    keys = (torch.cat([x.indices for x in tensors]).long() * steps).sum(1)
    keys, rows = torch.unique(keys, return_inverse=True)
    features = torch.cat([x.features for x in tensors])
    total = first.replace_feature(features.new_zeros((keys.shape[0], features.shape[1])).index_add(0, rows, features))
    total.indices = (keys[:, None] // steps % torch.tensor(sizes)).int()
    total.indice_dict = {key: partner for x in tensors for key, partner in x.indice_dict.items()}
    return total


def _call_add(*tensors: Any) -> Any:
    return globals()["_pith_add"](*tensors)  # It runs among spconv's globals.


@contextmanager
def substituted(pool_floor: bool) -> Iterator[None]:
    def max_pool(layer: Any, x: Any) -> Any:
        y = _pool("SparseMaxPool", layer, x)
        return y.replace_feature(functional.relu(y.features)) if pool_floor else y

    sums = spconv.functional.sparse_add, spconv.functional.sparse_add_hash_based
    with ExitStack() as stack:
        for owner, name, substitute in [
            (spconv.conv.SparseConvolution, "forward", _convolve),
            (spconv.pool.SparseMaxPool, "forward", max_pool),
            (spconv.pool.SparseAvgPool, "forward", lambda layer, x: _pool("SparseAveragePool", layer, x)),
            (spconv.pool.SparseGlobalMaxOrAvgPool, "forward", _pool_globally),
            (spconv.SparseConvTensor, "dense", _to_dense),
            (spconv.SparseConvTensor, "from_dense", staticmethod(_from_dense)),
        ]:
            stack.enter_context(patch.object(owner, name, substitute))
        stack.enter_context(patch.object(spconv.functional, "_pith_add", _add, create=True))
        for function in sums:  # A module may have imported these by name, so their code is what has to change.
            stack.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = _call_add.__code__
        yield
