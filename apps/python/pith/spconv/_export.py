"""Traces a module whose arguments and results may be nested, and checks what was written."""

import copy
import inspect
import io
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import spconv.pytorch as spconv
import torch
from torch import Tensor

from pith._library import Error
from pith._packing import replace_file
from pith._session import InferenceSession
from pith.spconv._substitutes import substituted

OPSET = 17


def _mapped(value: Any, name: str, visit: Callable[[str, Tensor], Tensor]) -> Any:
    """A copy of a nested value, with visit(name, tensor) in place of each tensor."""

    def inside(part: object) -> str:
        return f"{name}.{part}" if name else str(part)

    if isinstance(value, Tensor):
        return visit(name or "output", value)
    if isinstance(value, spconv.SparseConvTensor):
        return spconv.SparseConvTensor(
            visit(inside("features"), value.features),
            visit(inside("coordinates"), value.indices),
            value.spatial_shape,
            value.batch_size,
        )
    if isinstance(value, Mapping):
        return {key: _mapped(item, inside(key), visit) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(item, inside(i) if name else f"output_{i}", visit) for i, item in enumerate(value)]
        return tuple(items) if isinstance(value, tuple) else items
    return value


def _tensors_of(value: Any) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    _mapped(value, "", found.setdefault)
    return found


class _Flattened(torch.nn.Module):
    """The module, as a function from named tensors to named tensors."""

    def __init__(self, module: torch.nn.Module, example: Any, outputs: Sequence[str] | None) -> None:
        super().__init__()
        self.module, self.outputs = module, outputs
        arguments = example if isinstance(example, tuple) else (example,)
        self.is_single = len(arguments) == 1 and not isinstance(arguments[0], Tensor | list)
        self.example = arguments[0] if self.is_single else inspect.signature(module.forward).bind(*arguments).arguments
        self.inputs = {
            name: (x.float() if x.is_floating_point() else x).detach().cpu()
            for name, x in _tensors_of(self.example).items()
        }

    def compute(self, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
        given = dict(zip(self.inputs, (x.clone() for x in tensors), strict=True))  # The module may work in place.
        arguments = _mapped(self.example, "", lambda name, _: given[name])
        if self.is_single:
            results = _tensors_of(self.module(arguments))
        else:
            bound = inspect.BoundArguments(inspect.signature(self.module.forward), arguments)
            results = _tensors_of(self.module(*bound.args, **bound.kwargs))
        if self.outputs is None:
            return {
                f"output.{name}" if name in given else name: x
                for name, x in results.items()
                if x is not given.get(name)
            }
        chosen: dict[str, Tensor] = {}
        for wanted in self.outputs:
            if not (matches := {name: x for name, x in results.items() if f"{name}.".startswith(f"{wanted}.")}):
                raise Error(f'the module gives no "{wanted}"; it gives {", ".join(results)}')
            chosen |= {f"output.{name}" if name in given else name: x for name, x in matches.items()}
        return chosen

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.compute(tensors).values())


def _check(model: bytes, flat: _Flattened, rows: list[str]) -> None:
    """With fewer voxels than were traced, to catch a size or a branch that the trace froze."""
    inputs = {name: x[: (len(x) + 1) // 2] if name in rows else x for name, x in flat.inputs.items()}
    expected = flat.compute(list(inputs.values()))
    session = InferenceSession(model)
    advice = "the module may use a size or a value as a Python number, which tracing freezes"
    try:
        results = session.run(None, {port.name: inputs[port.name].numpy() for port in session.get_inputs()})
    except Error as error:
        raise Error(f"the export fails on fewer voxels than the example's; {advice}: {error}") from error
    for result, (name, tensor) in zip(results, expected.items(), strict=True):
        wanted = tensor.numpy()
        largest = float(np.abs(wanted[np.isfinite(wanted)], dtype=float).max(initial=0.01))
        if result.shape != wanted.shape or not np.allclose(result, wanted, rtol=0, atol=1e-3 * largest, equal_nan=True):
            raise Error(f'output "{name}" of the export is wrong on fewer voxels than the example\'s; {advice}')


def export(
    module: torch.nn.Module,
    example: Any,
    path: "str | os.PathLike[str]",
    *,
    outputs: Sequence[str] | None = None,
    pool_floor: bool = True,
    check: bool = True,
) -> Path:
    """Writes the module as a float32 ONNX model that Pith runs on any number of voxels. The module is not changed.

    example: what the module takes: a SparseConvTensor, a dict, or a tuple of arguments. Its grid and batch size stay.
    outputs: the keys to keep of a dict that the module returns. The default is all that it did not get.
    pool_floor: max pooling gives at least zero, as in spconv on the CPU. False gives the true maximum, as on a GPU.
    check: first compare the export with the module, on half of the example's voxels.
    """
    flat = _Flattened(copy.deepcopy(module).cpu().float().eval(), example, outputs).eval()
    voxels = max((len(x) for x in flat.inputs.values() if 1 <= x.dim() <= 3), default=None)
    if voxels == 0:
        raise Error("the example needs at least one voxel")
    rows = [name for name, x in flat.inputs.items() if 1 <= x.dim() <= 3 and len(x) == voxels]
    file = io.BytesIO()
    with substituted(pool_floor), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns of each of spconv's assertions.
        names = list(flat.compute(list(flat.inputs.values())))
        torch.onnx.export(
            flat,
            tuple(flat.inputs.values()),
            file,
            input_names=list(flat.inputs),
            output_names=names,
            opset_version=OPSET,
            dynamic_axes={name: {0: "voxels"} for name in rows},
            custom_opsets={"pith": 1},
            autograd_inlining=False,
            dynamo=False,
        )
        if check:
            _check(file.getvalue(), flat, rows)
    replace_file(Path(path), file.getbuffer())
    return Path(path)
