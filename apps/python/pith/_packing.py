"""Turns ONNX models into .pith files."""

import contextlib
import ctypes
import os
import shutil
import uuid
import warnings
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol, Union

from pith._calibration import calibrated
from pith._library import Error, Message, decode, encode, failure, library, listed
from pith._operators import native_operators
from pith._signals import in_background

INT8_TOLERANCE = 8e-2  # As pith_packer_tolerance gives.


class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview, _Proto]


def path_or_bytes(model: ModelSource) -> Path | bytes:
    if isinstance(model, str | os.PathLike):
        return Path(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise Error(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def _flag_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join("?" if item is None else str(item) for item in value)
    return str(value)


def _flag_values(name: str, value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={_flag_text(item)}" for key, item in value.items()]
    known = [option.contents for option in listed(lambda _, index: library.pith_pack_option_at(index), None)]
    if isinstance(value, list | tuple) and any(option.name == name.encode() and option.repeatable for option in known):
        return [_flag_text(item) for item in value]
    if name == "block" and isinstance(value, list | tuple):
        return ["x".join(map(str, value))]
    return [] if value is None else [_flag_text(value)]


class Packed:
    """An ONNX model, packed in memory."""

    def __init__(self, model: Path | bytes, options: Mapping[str, object]) -> None:
        self._operators = native_operators(options.get("operators"))
        options = {keyword: value for keyword, value in options.items() if keyword != "operators"}
        self._packer = library.pith_packer_create()
        if not self._packer:
            raise MemoryError
        weakref.finalize(self, library.pith_packer_destroy, self._packer).atexit = False
        samples = options.get("calibrate")
        named = {keyword.replace("_", "-"): value for keyword, value in options.items() if keyword != "calibrate"}
        flags = [(name, text) for name, value in named.items() for text in _flag_values(name, value)]
        # A model that is to be calibrated is first packed as it is, so that its faults raise what they always do.
        for name, text in flags:
            if samples is None or name not in ("ranges", "max-error"):
                self._check(library.pith_packer_set(self._packer, encode(name), encode(text)))
        for operator in self._operators:
            self._check(library.pith_packer_add_operator(self._packer, ctypes.byref(operator)))
        arguments = (encode(model),) if isinstance(model, Path) else (model, len(model), None)
        function = library.pith_packer_pack_file if isinstance(model, Path) else library.pith_packer_pack_memory
        # The work holds `self`, so the packer outlives it even after Ctrl-C.
        self._check(
            in_background(lambda: function(self._packer, *arguments), lambda: library.pith_packer_cancel(self._packer))
        )
        doubts = [decode(warning) for warning in listed(library.pith_packer_warning, self._packer)]
        size = ctypes.c_size_t()
        address = library.pith_packer_bytes(self._packer, ctypes.byref(size))
        self.contents = (ctypes.c_char * size.value).from_address(address)
        self.sources = [Path(os.fsdecode(path)) for path in listed(library.pith_packer_source, self._packer)]
        self.tolerance: float = library.pith_packer_tolerance(self._packer)
        if samples is not None:
            contents, doubts = calibrated(model, flags, samples)
            self.contents = (ctypes.c_char * len(contents)).from_buffer_copy(contents)
            self.tolerance = INT8_TOLERANCE
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=3)

    def _check(self, status: int) -> None:
        if status:
            raise failure(status, library.pith_packer_message(self._packer))


def replace_file(path: Path, contents: memoryview) -> None:
    """In one step: after any failure the old file is still whole."""
    target = path.resolve()
    partial = target.parent / f".pith-{uuid.uuid4().hex}.partial"
    try:
        if target.exists() and not target.is_file():
            raise Error(f'cannot write "{path}": it is not a regular file')
        with partial.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        reason = Message()
        if library.pith_replace_file(encode(partial), encode(target), ctypes.byref(reason)):
            raise Error(f'cannot write "{path}": {decode(reason.text)}')
    except OSError as error:
        raise Error(f'cannot write "{path}": {error.strerror}') from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def pack(model: ModelSource, output: "str | os.PathLike[str] | None" = None, **options: object) -> Path:
    """Packs an ONNX model, and returns the path written. After a failure, an older file there is untouched.

    The options are the flags of `pith pack`, with _ for -. Lists and dicts stand for their text:
    `shape={"input": [1, 3, 224, 224]}, outputs=["scores"], mean=(0.485, 0.456, 0.406)`.

    `calibrate` is a folder of samples, or an iterable of feeds as `run` takes them. It is gone through once.
    """
    source = path_or_bytes(model)
    if output is None and not isinstance(source, Path):
        raise Error("a model in memory needs an output path")
    packed = Packed(source, options)
    path = source.with_suffix(".pith") if output is None and isinstance(source, Path) else Path(output or "")
    if path.exists() and any(path.samefile(other) for other in packed.sources):
        raise Error(f'the output "{path}" would replace a file of the model')
    replace_file(path, memoryview(packed.contents))
    return path
