"""What spconv's layers do while a model is traced. Their own kernels crash both of PyTorch's exporters."""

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
from pith.spconv._operators import Geometry, SparseConv, SparseMaxPool, SparseToDense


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


def _geometry(layer: Any, x: Any, rule: str) -> Geometry:
    geometry = Geometry(
        rule,
        int(x.batch_size),
        _triple(x.spatial_shape, 1),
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
    geometry, targets = _geometry(layer, x, rule), None
    if rule == "inverse":
        if layer.indice_key not in x.indice_dict:
            raise Error(f"an inverse layer has the indice_key {layer.indice_key!r}, but no earlier strided layer does")
        partner_input, partner = x.indice_dict[layer.indice_key]
        geometry, targets = replace(partner, rule=rule), _four_columns(partner_input)
    weight = layer.weight.reshape(layer.in_channels, layer.out_channels).t() if layer.conv1x1 else layer.weight
    weight = weight.reshape(layer.out_channels, *geometry.kernel_size, layer.in_channels)
    bias = layer.bias if layer.bias is not None else torch.zeros(layer.out_channels)
    features, coordinates = SparseConv.apply(geometry, x.features, _four_columns(x), weight, bias, targets)
    if not layer.conv1x1:  # For those, spconv returns before it gets this far.
        features = _activated(layer, features if add_input is None else features + add_input.features)
    y = _result(layer, x, geometry, features, coordinates)
    if rule == "inverse":
        y.indices = partner_input.indices
    return y


def _to_dense(x: Any, channels_first: bool = True) -> Tensor:
    dense = SparseToDense.apply(int(x.batch_size), _triple(x.spatial_shape, 1), x.features, _four_columns(x))
    for _ in range(3 - len(x.spatial_shape)):
        dense = dense.select(2, 0)
    return dense if channels_first else dense.permute(0, *range(2, dense.dim()), 1)


def _from_dense(dense: Tensor) -> Any:
    sites = (dense.abs().amax(-1) != 0).nonzero()
    return spconv.SparseConvTensor(dense[sites.unbind(1)], sites.int(), dense.shape[1:-1], int(dense.shape[0]))


def _refuse(layer: Any, *_: object) -> None:
    raise UnsupportedError(f"Pith does not have spconv's {type(layer).__name__}")


@contextmanager
def substituted(pool_floor: bool) -> Iterator[None]:
    def max_pool(layer: Any, x: Any) -> Any:
        geometry = _geometry(layer, x, "submanifold" if layer.subm else "regular")
        features, coordinates = SparseMaxPool.apply(geometry, x.features, _four_columns(x))
        return _result(layer, x, geometry, functional.relu(features) if pool_floor else features, coordinates)

    missing = [spconv.pool.SparseAvgPool, spconv.pool.SparseGlobalMaxOrAvgPool, spconv.tables.AddTableMisaligned]
    with ExitStack() as stack:
        for owner, name, substitute in [
            (spconv.conv.SparseConvolution, "forward", _convolve),
            (spconv.pool.SparseMaxPool, "forward", max_pool),
            (spconv.SparseConvTensor, "dense", _to_dense),
            (spconv.SparseConvTensor, "from_dense", staticmethod(_from_dense)),
            *((layer, "forward", _refuse) for layer in missing),
        ]:
            stack.enter_context(patch.object(owner, name, substitute))
        yield
