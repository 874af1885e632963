"""ONNX Runtime's options and providers. What tunes only ONNX Runtime is kept, and has no effect."""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from pith._errors import CancelledError, InvalidArgument, UnsupportedError
from pith._library import library

CPU = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def provider_names(providers: Sequence[object] | None) -> list[object]:
    """Each entry is a name, or a name with its options."""
    entries = [providers] if isinstance(providers, str) else providers or ()
    return [entry[0] if isinstance(entry, tuple | list) else entry for entry in entries]


def warn_of_other_providers(providers: Sequence[object] | None) -> None:
    for name in provider_names(providers):
        if name != CPU:
            warnings.warn(f"the provider {name!r} is not available, so the model runs on {CPU}", stacklevel=3)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f'the options have no entry "{key}"')  # As ONNX Runtime does.
    return entries[key]


@dataclass(eq=False)
class SessionOptions:
    """`intra_op_num_threads` is the number of threads, and zero means one for each physical core."""

    intra_op_num_threads: int = 0
    optimized_model_filepath: str = ""  # Receives the packed model.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    config_entries: dict[str, str] = field(default_factory=dict)
    free_sizes: dict[str, int] = field(default_factory=dict)

    def thread_count(self) -> int:
        return self.intra_op_num_threads if self.intra_op_num_threads > 0 else library.pith_core_count()

    def add_session_config_entry(self, key: str, value: str) -> None:
        self.config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self.config_entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self.free_sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        pass

    def set_provider_selection_policy(self, policy: object) -> None:
        pass

    def add_provider(self, name: str, options: object) -> None:
        if name not in (CPU, "CPU"):
            raise InvalidArgument(f'the provider "{name}" is not available, as Pith runs only on the CPU')

    def has_providers(self) -> bool:
        return False

    def register_custom_ops_library(self, path: str) -> None:
        raise UnsupportedError(f'Python cannot load the operators in "{path}" into Pith: give it a pith.Operator')

    def add_initializer(self, name: str, value: object) -> None:
        raise UnsupportedError(f'Pith cannot replace the initializer "{name}": put it into the model')

    def add_external_initializers(self, names: Sequence[str], values: object) -> None:
        raise UnsupportedError(f"Pith cannot replace the initializers {list(names)}: put them into the model")


class RunOptions:
    """Setting `terminate`, from any thread, stops every run that has these options, until it is cleared."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._lock = threading.RLock()
        self._terminates = False
        self._running: list[object] = []

    @property
    def terminate(self) -> bool:
        return self._terminates

    @terminate.setter
    def terminate(self, terminates: bool) -> None:
        with self._lock:
            self._terminates = bool(terminates)
            for session in self._running:
                (library.pith_session_cancel if terminates else library.pith_session_withdraw_cancel)(session)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def _watch(self, session: object, run: Callable[[], None]) -> None:
        """Calls run(), which runs that session of the C API."""
        try:
            with self._lock:
                self._running.append(session)
                if self._terminates:
                    library.pith_session_cancel(session)
            run()
        except CancelledError:
            if not self._terminates:
                raise
            raise CancelledError(
                "Exiting due to terminate flag being set to true."
            ) from None  # Programs look for this.
        finally:
            with self._lock:
                self._running = [other for other in self._running if other is not session]
                if self._terminates:
                    library.pith_session_withdraw_cancel(session)
