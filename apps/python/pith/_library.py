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

from pith._errors import CancelledError, Fail, InvalidArgument, InvalidGraph, InvalidProtobuf, NoSuchFile
from pith._errors import Error as Error
from pith._errors import UnsupportedError as UnsupportedError

_BAD_ARGUMENT, _BAD_MODEL, _UNSUPPORTED, BAD_INPUT, _IO_ERROR, _, _CANCELLED, _TIMED_OUT = range(1, 9)


class Message(Structure):
    _fields_ = (("text", c_char * 1024),)


class Port(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("dimension_names", POINTER(c_char_p)),
        ("source", c_int32 * 2),
        ("coded_type", c_int32),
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
        ("operators", c_void_p),
        ("operator_count", c_size_t),
    )


class Provenance(Structure):
    _fields_ = (
        ("producer", c_char_p),
        ("domain", c_char_p),
        ("description", c_char_p),
        ("graph_name", c_char_p),
        ("graph_description", c_char_p),
        ("version", c_int64),
    )


class LaneOptions(Structure):
    _fields_ = (("size", c_size_t), ("threads", c_uint32), ("memory_limit", c_size_t), ("activation_bytes", c_size_t))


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
    _fields_ = (
        ("count", c_size_t),
        ("points", c_void_p),
        ("coordinates", c_void_p),
        ("point_counts", c_void_p),
        ("point_voxels", c_void_p),
    )


class PackOption(Structure):
    _fields_ = (("name", c_char_p), ("syntax", c_char_p), ("help", c_char_p), ("repeatable", c_int32))


# The result, then the arguments.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "core_count": (c_uint32,),
    "result_resize": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "type_name": (c_char_p, c_int),
    "model_open": (c_int, c_char_p, c_void_p, c_void_p, c_void_p),
    "model_open_memory": (c_int, c_void_p, c_size_t, c_void_p, c_void_p, c_void_p),
    "model_close": (None, c_void_p),
    "model_input": (POINTER(Port), c_void_p, c_size_t),
    "model_optional_input": (POINTER(Port), c_void_p, c_size_t),
    "model_fixed_input": (c_char_p, c_void_p, c_size_t),
    "session_restore_input": (c_int, c_void_p, c_size_t, c_void_p),
    "model_declared_output": (POINTER(Port), c_void_p, c_size_t),
    "model_output_keys": (POINTER(c_int64), c_void_p, c_size_t, c_void_p),
    "model_provenance": (POINTER(Provenance), c_void_p),
    "model_metadata_key": (c_char_p, c_void_p, c_size_t),
    "model_metadata": (c_char_p, c_void_p, c_char_p),
    "model_label": (c_char_p, c_void_p, c_size_t),
    "model_isa": (c_char_p, c_void_p),
    "session_create": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "session_threads": (c_uint32, c_void_p),
    "session_destroy": (None, c_void_p),
    "session_set_input": (c_int, c_void_p, c_size_t, c_int, c_void_p, c_size_t, c_void_p, c_void_p),
    "model_point_columns": (c_int32, c_void_p),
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
    "session_activation_bytes": (c_size_t, c_void_p),
    "model_memory": (c_size_t, c_void_p),
    "session_run": (c_int, c_void_p, c_void_p),
    "session_output": (POINTER(Tensor), c_void_p, c_size_t),
    "pack_option_at": (POINTER(PackOption), c_size_t),
    "packer_create": (c_void_p,),
    "packer_destroy": (None, c_void_p),
    "packer_set": (c_int, c_void_p, c_char_p, c_char_p),
    "packer_add_operator": (c_int, c_void_p, c_void_p),
    "packer_cancel": (None, c_void_p),
    "packer_pack_file": (c_int, c_void_p, c_char_p),
    "packer_pack_memory": (c_int, c_void_p, c_char_p, c_size_t, c_char_p),
    "packer_message": (c_char_p, c_void_p),
    "packer_warning": (c_char_p, c_void_p, c_size_t),
    "packer_source": (c_char_p, c_void_p, c_size_t),
    "packer_tolerance": (c_double, c_void_p),
    "packer_bytes": (c_void_p, c_void_p, c_void_p),
    "replace_file": (c_int, c_char_p, c_char_p, c_void_p),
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
    """Of the class that ONNX Runtime would raise. It draws finer lines than the status, so the message helps."""
    text = decode(message)
    if status == _BAD_MODEL:
        return (InvalidGraph if 'node "' in text else InvalidProtobuf)(text)
    if status == BAD_INPUT:
        return (Fail if text.startswith('node "') else InvalidArgument)(text)
    kinds = {_BAD_ARGUMENT: InvalidArgument, _UNSUPPORTED: UnsupportedError, _IO_ERROR: NoSuchFile}
    return (CancelledError if status in (_CANCELLED, _TIMED_OUT) else kinds.get(status, Fail))(text)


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
