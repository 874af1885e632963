"""Traces a module whose arguments and results may be nested, and checks what was written."""

import contextlib
import copy
import inspect
import io
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import spconv.pytorch as spconv
import torch
from torch import Tensor

from pith._library import Error
from pith._packing import replace_file
from pith._session import InferenceSession
from pith.spconv import _graph
from pith.spconv._scatters import exportable_scatters
from pith.spconv._substitutes import substituted
from pith.spconv._trace import taking_notes

OPSET = 17
_MAP = "map for the decoder "  # The start of the name of an output that is only there to be checked.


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
            name: (x.float() if x.is_floating_point() else x)
            .detach()
            .cpu()
            .clone(memory_format=torch.contiguous_format)
            for name, x in _tensors_of(self.example).items()
        }
        self.names: list[str] = []  # These two are of the last call.
        self.grids: list[tuple[int, ...]] = []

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
        with taking_notes() as notes:
            results = self.compute(tensors) | {f"{_MAP}{i}": x for i, x in enumerate(notes.maps)}
        self.names, self.grids = list(results), notes.grids
        return tuple(x.clone() for x in results.values())

    def with_rows(self, count: int, chosen: slice) -> list[Tensor]:
        """The inputs, with only some of the rows of those that have that many."""
        return [x[chosen] if 1 <= x.dim() <= 3 and len(x) == count else x for x in self.inputs.values()]


def _traced(flat: _Flattened) -> onnx.ModelProto:
    """What PyTorch cannot export is written as it is, as it may yet turn out that no output needs it."""
    file = io.BytesIO()
    with exportable_scatters(OPSET):
        torch.onnx.export(
            flat,
            tuple(flat.inputs.values()),
            file,
            input_names=list(flat.inputs),
            opset_version=OPSET,
            dynamic_axes={name: {0: f"rows of {name}"} for name, x in flat.inputs.items() if 1 <= x.dim() <= 3},
            custom_opsets={"pith": 1},
            autograd_inlining=False,
            operator_export_type=torch.onnx.OperatorExportTypes.ONNX_FALLTHROUGH,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _graph.name_outputs(model, flat.names)
    _graph.keep_needed(model, [name for name in flat.names if not name.startswith(_MAP)], may_also_give=flat.names)
    return model


def _frozen_grid(flat: _Flattened, voxels: int) -> str:
    """A complaint, if the first grid is another when there are just a few voxels."""
    for chosen in (slice(2), slice(-2, None)) if flat.grids else ():
        with taking_notes(stops_at_first_grid=True) as notes, contextlib.suppress(Exception):
            flat.compute(flat.with_rows(voxels, chosen))
        if notes.grids and notes.grids[0] != flat.grids[0]:
            return (
                f"the module computes its grid from the data, and tracing freezes it at {list(flat.grids[0])}: give it"
                " a fixed spatial_shape that holds every scan"
            )
    return ""


def _check(model: onnx.ModelProto, flat: _Flattened, voxels: int) -> None:
    """With fewer voxels than were traced, to catch a size or a branch that the trace froze."""
    advice = "the module may use a size or a value as a Python number, which tracing freezes"
    grids, tensors = flat.grids, flat.with_rows(voxels, slice((voxels + 1) // 2))
    try:
        computed = flat(*tensors)
    except (IndexError, RuntimeError):  # Another input goes with those rows.
        computed = flat(*(tensors := list(flat.inputs.values())))
    if flat.grids != grids:
        raise Error(f"the module has other grids on fewer voxels than the example's; {advice}")
    inputs, expected = dict(zip(flat.inputs, tensors, strict=True)), dict(zip(flat.names, computed, strict=True))
    session = InferenceSession(model)
    try:
        results = session.run(None, {port.name: inputs[port.name].numpy() for port in session.get_inputs()})
    except Error as error:
        raise Error(f"the export fails on fewer voxels than the example's; {advice}: {error}") from error
    # Rounding decides between boxes of nearly the same score, so the maps that they come from are compared instead.
    unsure = _graph.values_after(model, "RotatedNonMaxSuppression")
    for result, port in zip(results, session.get_outputs(), strict=True):
        wanted = expected[port.name].numpy()
        largest = float(np.abs(wanted[np.isfinite(wanted)], dtype=float).max(initial=0.01))
        if port.name not in unsure and (
            result.shape != wanted.shape or not np.allclose(result, wanted, rtol=0, atol=1e-3 * largest, equal_nan=True)
        ):
            raise Error(f'output "{port.name}" of the export is wrong on fewer voxels than the example\'s; {advice}')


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
    outputs: the keys to keep of a dict that the module returns. The default is all that it did not get. Layers and
        inputs that they do not need are left out.
    pool_floor: max pooling gives at least zero, as in spconv on the CPU. False gives the true maximum, as on a GPU.
    check: first compare the export with the module, on half of the example's voxels.
    """
    flat = _Flattened(copy.deepcopy(module).cpu().float().eval(), example, outputs).eval()
    with substituted(pool_floor), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns of each of spconv's assertions.
        lengths = {name: len(x) for name, x in flat.inputs.items() if 1 <= x.dim() <= 3}
        if lengths and not any(lengths.values()):
            raise Error("the example needs at least one voxel")
        model = _traced(flat)
        voxels = _graph.settle_rows(model, lengths)
        complaint = _frozen_grid(flat, voxels)
        if check and complaint:
            raise Error(complaint)
        if check:
            _check(model, flat, voxels)
    if complaint:
        warnings.warn(complaint, stacklevel=2)
    _graph.keep_needed(model, [port.name for port in model.graph.output if not port.name.startswith(_MAP)])
    replace_file(Path(path), memoryview(model.SerializeToString()))
    return Path(path)
