"""The C API, through ctypes. Calls release the GIL."""

import ctypes
import os
import sys
from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from pathlib import Path
from typing import Any

_UNSUPPORTED = 3
_CANCELLED = 7
_TIMED_OUT = 8


class Error(Exception):
    """A bad model, a bad input or a wrong option."""

    __module__ = "pith"


class UnsupportedError(Error):
    """The model is valid, but needs something that Pith lacks."""

    __module__ = "pith"


class CancelledError(Error):
    """The run was cancelled, or passed its timeout. The session can be used again."""

    __module__ = "pith"


class Message(Structure):
    _fields_ = (("text", c_char * 1024),)


class Port(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("dimension_names", POINTER(c_char_p)),
    )


class Tensor(Structure):
    _fields_ = (
        ("type", c_int),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("count", c_size_t),
    )


class ModelOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("allocator", c_void_p),
        ("isa_limit", c_int),
        ("memory_limit", c_size_t),
        ("no_mmap", c_int32),
        ("cache_path", c_char_p),
    )


class SessionOptions(Structure):
    _fields_ = (("size", c_size_t), ("threads", c_uint32), ("memory_limit", c_size_t))


class VoxelOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("voxel_size", c_float * 3),
        ("range", c_float * 6),
        ("max_points", c_int32),
        ("max_voxels", c_int32),
        ("columns", c_int32),
        ("xyz", c_int32),
    )


class Voxels(Structure):
    _fields_ = (("count", c_size_t), ("points", c_void_p), ("coordinates", c_void_p), ("point_counts", c_void_p))


class PackOption(Structure):
    _fields_ = (("name", c_char_p), ("syntax", c_char_p), ("help", c_char_p), ("repeatable", c_int32))


# The result, then the arguments.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "type_name": (c_char_p, c_int),
    "model_open": (c_int, c_char_p, c_void_p, c_void_p, c_void_p),
    "model_open_memory": (c_int, c_void_p, c_size_t, c_void_p, c_void_p, c_void_p),
    "model_close": (None, c_void_p),
    "model_input": (POINTER(Port), c_void_p, c_size_t),
    "model_optional_input": (POINTER(Port), c_void_p, c_size_t),
    "model_fixed_input": (c_char_p, c_void_p, c_size_t),
    "session_restore_input": (c_int, c_void_p, c_size_t, c_void_p),
    "model_output": (POINTER(Port), c_void_p, c_size_t),
    "model_metadata_key": (c_char_p, c_void_p, c_size_t),
    "model_metadata": (c_char_p, c_void_p, c_char_p),
    "model_label": (c_char_p, c_void_p, c_size_t),
    "model_isa": (c_char_p, c_void_p),
    "session_create": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "session_destroy": (None, c_void_p),
    "session_set_input": (c_int, c_void_p, c_size_t, c_int, c_void_p, c_size_t, c_void_p, c_void_p),
    "model_voxel_options": (POINTER(VoxelOptions), c_void_p),
    "voxelizer_create": (c_void_p,),
    "voxelizer_destroy": (None, c_void_p),
    "voxelizer_run": (c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p, c_void_p),
    "session_set_points": (c_int, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p),
    "session_prepare": (c_int, c_void_p, c_void_p),
    "session_tie": (c_int, c_void_p, c_size_t, c_size_t, c_void_p),
    "session_reset": (c_int, c_void_p, c_void_p),
    "session_truncate": (c_int, c_void_p, c_int64, c_void_p),
    "session_bind_input": (c_int, c_void_p, c_size_t, c_int, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p),
    "session_bind_output": (c_int, c_void_p, c_size_t, c_void_p, c_size_t, c_int, c_void_p),
    "session_seed": (None, c_void_p, ctypes.c_uint64),
    "session_cancel": (None, c_void_p),
    "session_withdraw_cancel": (None, c_void_p),
    "session_set_timeout": (None, c_void_p, c_double),
    "session_poll": (None, c_void_p, c_void_p, c_void_p),
    "session_trim": (c_int, c_void_p, c_void_p),
    "session_memory": (c_size_t, c_void_p),
    "model_memory": (c_size_t, c_void_p),
    "session_run": (c_int, c_void_p, c_void_p),
    "session_output": (POINTER(Tensor), c_void_p, c_size_t),
    "pack_option_at": (POINTER(PackOption), c_size_t),
    "packer_create": (c_void_p,),
    "packer_destroy": (None, c_void_p),
    "packer_set": (c_int, c_void_p, c_char_p, c_char_p),
    "packer_cancel": (None, c_void_p),
    "packer_pack_file": (c_int, c_void_p, c_char_p),
    "packer_pack_memory": (c_int, c_void_p, c_char_p, c_size_t, c_char_p),
    "packer_message": (c_char_p, c_void_p),
    "packer_warning": (c_char_p, c_void_p, c_size_t),
    "packer_source": (c_char_p, c_void_p, c_size_t),
    "packer_tolerance": (c_double, c_void_p),
    "packer_bytes": (c_void_p, c_void_p, c_void_p),
}


def _load() -> ctypes.CDLL:
    loaded = ctypes.CDLL(
        str(Path(__file__).with_name("pith_tools.dll" if sys.platform == "win32" else "libpith_tools.so"))
    )
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(loaded, f"pith_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load()


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def encode(text: "str | os.PathLike[str]") -> bytes:
    encoded = os.fspath(text).encode(errors="surrogateescape")
    if b"\0" in encoded:
        raise Error(f"{text!r} contains a null character")
    return encoded


def failure(status: int, message: bytes) -> Error:
    kinds = {_UNSUPPORTED: UnsupportedError, _CANCELLED: CancelledError, _TIMED_OUT: CancelledError}
    return kinds.get(status, Error)(decode(message))


def call(function: Any, *arguments: object) -> None:
    """Calls a function whose last argument is a pith_error, and raises if it fails."""
    message = Message()
    if status := function(*arguments, ctypes.byref(message)):
        raise failure(status, message.text)


def listed(function: Any, handle: object) -> list[Any]:
    """What function(handle, index) gives, up to the first null."""
    items: list[Any] = []
    while (item := function(handle, len(items))) or item == b"":
        items.append(item)
    return items
