"""An open model, and what it tells of itself."""

import ctypes
import difflib
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pith._arrays import TYPE_NAMES
from pith._codes import coded_name
from pith._errors import InvalidArgument
from pith._library import ModelOptions, Port, call, decode, encode, library, listed
from pith._operators import native_operators
from pith._packing import Packed, replace_file

_MAGIC = b"PITH"


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A free size is its name, or None; so is the whole shape if even the rank is free."""

    name: str
    type: str
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    labels: list[str]
    producer_name: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = 0


def describe(port: Port, free_sizes: Mapping[str, int]) -> NodeArg:
    names = [decode(name) for name in port.dimension_names[: max(port.rank, 0)]]
    shape = [
        port.shape[i] if port.shape[i] >= 0 else free_sizes.get(name, name or None) for i, name in enumerate(names)
    ]
    return NodeArg(
        decode(port.name), f"tensor({coded_name(port) or TYPE_NAMES[port.type][1]})", shape if port.rank >= 0 else None
    )


def quoted(names: Mapping[str, object]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"


def _hint(name: object, names: Mapping[str, object]) -> str:
    return "".join(f' (did you mean "{near}"?)' for near in difflib.get_close_matches(str(name), names, 1))


def _is_packed(model: Path | bytes) -> bool:
    if isinstance(model, bytes):
        return model.startswith(_MAGIC)
    try:
        if model.suffix.lower() == ".pith" or not model.is_file():
            return True
        with model.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return True  # The runtime will say what is wrong.


class Model:
    """Its ports point into it. Whatever uses `handle` must keep this object."""

    def __init__(self, source: Path | bytes, settings: ModelOptions, pack_options: Mapping[str, object]) -> None:
        self.handle = ctypes.c_void_p()
        self._packed = None if _is_packed(source) else Packed(source, pack_options)
        operators = native_operators(pack_options.get("operators"))
        settings.operators, settings.operator_count = ctypes.addressof(operators), len(operators)
        contents = source if self._packed is None else self._packed.contents
        if isinstance(contents, Path):
            call(library.pith_model_open, encode(contents), ctypes.byref(settings), ctypes.byref(self.handle))
        else:
            arguments = contents, len(contents), ctypes.byref(settings), ctypes.byref(self.handle)
            call(library.pith_model_open_memory, *arguments)
        # The last argument keeps what the model points to until it has gone.
        kept = contents, self._packed, operators
        weakref.finalize(self, lambda handle, _: library.pith_model_close(handle), self.handle, kept).atexit = False
        given = [name for name, value in pack_options.items() if value is not None and name != "operators"]
        if given and self._packed is None:
            raise InvalidArgument(f"{given[0]} is for packing, but the model is packed already")

        self.inputs = [port.contents for port in listed(library.pith_model_input, self.handle)]
        self.required = len(self.inputs)
        self.inputs += [port.contents for port in listed(library.pith_model_optional_input, self.handle)]
        self.outputs = [port.contents for port in listed(library.pith_model_declared_output, self.handle)]
        self.input_numbers = {decode(port.name): i for i, port in enumerate(self.inputs)}
        self.output_numbers = {decode(port.name): i for i, port in enumerate(self.outputs)}
        self.map_keys = {i: keys for i in range(len(self.outputs)) if (keys := self._keys_of(i))}
        self.fixed = {decode(name) for name in listed(library.pith_model_fixed_input, self.handle)}
        self._recipe = (source, settings, pack_options) if self.fixed and self._packed is not None else None

    def _keys_of(self, output: int) -> list[int]:
        count = ctypes.c_size_t()
        return library.pith_model_output_keys(self.handle, output, ctypes.byref(count))[: count.value]

    def with_inputs(self, names: list[str], can_restart: bool) -> "Model":
        """Packs an ONNX model again, now that it turns out that some of its weights are to be fed."""
        if self._recipe is None or not can_restart:
            raise InvalidArgument(f'input "{names[0]}" was packed as a constant: pack the model with feed={names}')
        source, settings, options = self._recipe
        return Model(source, settings, {**options, "feed": [*names, *list(self.input_numbers)[self.required :]]})

    def save(self, path: Path) -> None:
        """Writes what was packed, if the model came as ONNX."""
        if self._packed is None:
            return
        if path.exists() and any(path.samefile(source) for source in self._packed.sources):
            raise InvalidArgument(f'the optimized model "{path}" would replace a file of the model')
        replace_file(path, memoryview(self._packed.contents))

    def metadata(self) -> ModelMetadata:
        keys = listed(library.pith_model_metadata_key, self.handle)
        origin = library.pith_model_provenance(self.handle).contents
        return ModelMetadata(
            {decode(key): decode(library.pith_model_metadata(self.handle, key)) for key in keys},
            [decode(label) for label in listed(library.pith_model_label, self.handle)],
            decode(origin.producer),
            decode(origin.domain),
            decode(origin.description),
            decode(origin.graph_name),
            decode(origin.graph_description),
            origin.version,
        )

    def find_input(self, name: str) -> int:
        numbers = self.input_numbers
        if name not in numbers:
            raise InvalidArgument(f'the model has no input "{name}"; it takes {quoted(numbers)}{_hint(name, numbers)}')
        return numbers[name]

    def find_outputs(self, names: Sequence[str] | None) -> Sequence[int]:
        numbers = self.output_numbers
        for name in names or ():
            if name not in numbers:
                raise InvalidArgument(
                    f'the model has no output "{name}"; it gives {quoted(numbers)}{_hint(name, numbers)}'
                )
        return [numbers[name] for name in names] if names else range(len(self.outputs))
