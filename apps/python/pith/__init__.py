"""Packs ONNX models, and runs them on the CPU."""

from pith._library import CancelledError, Error, UnsupportedError, library
from pith._packing import pack
from pith._session import InferenceSession, ModelMetadata, NodeArg
from pith._voxels import voxelize

__version__: str = library.pith_version().decode()
__all__ = [
    "CancelledError",
    "Error",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "UnsupportedError",
    "pack",
    "voxelize",
]
