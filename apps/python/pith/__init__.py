"""Packs ONNX models, and runs them on the CPU."""

from pith._errors import BindingError as BindingError
from pith._errors import (
    CancelledError,
    EngineError,
    EPFail,
    Error,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    RuntimeException,
    UnsupportedError,
)
from pith._errors import MissingInput as MissingInput
from pith._errors import NotImplemented as NotImplemented  # Not in __all__, where it would hide Python's own.
from pith._library import library
from pith._model import ModelMetadata, NodeArg
from pith._operators import Operator, TensorType
from pith._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
)
from pith._packing import pack
from pith._session import InferenceSession
from pith._standin import replace_onnxruntime
from pith._values import IOBinding, OrtValue
from pith._voxels import read_points, voxelize, voxelize_with_ids

__version__: str = library.pith_version().decode()
__all__ = [
    "CancelledError",
    "EPFail",
    "EngineError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelMetadata",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "Operator",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "TensorType",
    "UnsupportedError",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "pack",
    "read_points",
    "replace_onnxruntime",
    "voxelize",
    "voxelize_with_ids",
]
