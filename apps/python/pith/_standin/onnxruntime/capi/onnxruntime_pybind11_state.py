"""The contents of the stand-in package."""

# ruff: noqa: F401

from dataclasses import replace
from enum import IntEnum
from typing import Any

import pith
from pith import (
    EngineError,
    EPFail,
    ExecutionMode,
    ExecutionOrder,
    Fail,
    GraphOptimizationLevel,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    IOBinding,
    ModelLoadCanceled,
    ModelLoaded,
    ModelMetadata,
    ModelRequiresCompilation,
    NodeArg,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    OrtValue,
    RunOptions,
    RuntimeException,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
)

SessionIOBinding = IOBinding
_seed = 0


def _with_lists(ports: list[NodeArg]) -> list[NodeArg]:
    return [replace(port, shape=port.shape or []) for port in ports]


class InferenceSession(pith.InferenceSession):
    """Always has SessionOptions, and so ONNX Runtime's defaults. A shape of unknown rank is [], as there."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.seed(_seed)

    @staticmethod
    def _default_options() -> SessionOptions:
        return SessionOptions()

    def get_inputs(self) -> list[NodeArg]:
        return _with_lists(super().get_inputs())

    def get_outputs(self) -> list[NodeArg]:
        return _with_lists(super().get_outputs())


Session = InferenceSession


def get_version_string() -> str:
    """The release that Pith is tested against. Programs compare it with the oldest that they can use."""
    return "1.32.0"


def get_build_info() -> str:
    return f"Pith {pith.__version__}, standing in for ONNX Runtime"


def get_ep_devices() -> list[object]:
    return []


def has_collective_ops() -> bool:
    return False


def set_seed(seed: int) -> None:
    """For the random operators of later sessions."""
    global _seed
    _seed = seed


def _ignore(*arguments: object, **keywords: object) -> None:
    """Pith has no log, telemetry or GPU libraries."""


set_default_logger_severity = set_default_logger_verbosity = set_default_logger_callback = _ignore
enable_telemetry_events = disable_telemetry_events = preload_dlls = set_global_thread_pool_sizes = _ignore
create_and_register_allocator = create_and_register_allocator_v2 = _ignore


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = CPU = -1
    DEFAULT = 0


class OrtMemoryInfo:
    def __init__(self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType) -> None:
        self.name, self.allocator_type, self.device_id, self.mem_type = name, allocator_type, device_id, mem_type


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        pass


class _Absent:
    """For classes that programs name in their annotations and checks of types."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise pith.UnsupportedError(f"Pith has no {type(self).__name__}")


class SparseTensor(_Absent):
    pass


class OrtDevice(_Absent):
    pass
