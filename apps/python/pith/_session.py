"""Runs a model, with ONNX Runtime's interface."""

import ctypes
import difflib
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pith._arrays import TYPE_NAMES, Array, dense_array
from pith._buffers import Buffers
from pith._library import Error, ModelOptions, Port, SessionOptions, call, decode, encode, library, listed
from pith._packing import ModelSource, Packed, path_or_bytes
from pith._signals import Listener
from pith._voxels import dense_points

_MAGIC = b"PITH"
_CPU = "CPUExecutionProvider"
_ISA_LIMITS = {None: 0, "baseline": 1, "avx2": 2, "avx512": 3}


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


def _describe(port: Port) -> NodeArg:
    shape = [port.shape[i] if port.shape[i] >= 0 else decode(port.dimension_names[i]) or None for i in range(port.rank)]
    return NodeArg(decode(port.name), f"tensor({TYPE_NAMES[port.type][1]})", shape if port.rank >= 0 else None)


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


def _quoted(names: Mapping[str, object]) -> str:
    return ", ".join(f'"{name}"' for name in names) or "none"


def _hint(name: object, names: Mapping[str, object]) -> str:
    return "".join(f' (did you mean "{near}"?)' for near in difflib.get_close_matches(str(name), names, 1))


class InferenceSession:
    """A model, ready to run. It is a path, bytes or a ModelProto; ONNX is packed in memory, with `pack_options`.

    `isa_limit` is "baseline", "avx2" or "avx512". The model and the session may each take `memory_limit` bytes, and a
    run `timeout` seconds. With `mmap=False` a .pith file is read into memory, so that it may change afterwards.
    `cache` names a file of packed weights, for a quicker second start. Threads that share a session take turns.
    """

    def __init__(
        self,
        model: ModelSource,
        threads: int = 1,
        providers: Sequence[object] | None = None,
        *,
        isa_limit: str | None = None,
        memory_limit: int | None = None,
        timeout: float | None = None,
        mmap: bool = True,
        cache: "str | os.PathLike[str] | None" = None,
        **pack_options: object,
    ) -> None:
        if providers and not any((entry[0] if isinstance(entry, tuple) else entry) == _CPU for entry in providers):
            raise Error(f"Pith runs only on {_CPU}, which is not among {list(providers)}")
        if not hasattr(threads, "__index__") or not 1 <= threads < 2**32:
            raise Error(f"threads must be a whole number, and at least 1, not {threads!r}")
        if isa_limit not in _ISA_LIMITS:
            raise Error(f'isa_limit must be "baseline", "avx2" or "avx512", not {isa_limit!r}')
        if memory_limit is not None and not 0 < memory_limit < 2**63:
            raise Error(f"memory_limit must be a number of bytes above zero, not {memory_limit!r}")
        if timeout is not None and not timeout > 0:
            raise Error(f"timeout must be a number of seconds above zero, not {timeout!r}")
        self._lock = threading.RLock()
        self._is_torn = False
        self._lasting: set[str] = set()  # The inputs that are tied, or were given once.
        self._seed = 0
        self._timeout = timeout or 0
        limit = int(memory_limit or 0)
        cache_path = None if cache is None else encode(Path(cache))
        self._settings = ModelOptions(
            ctypes.sizeof(ModelOptions), None, _ISA_LIMITS[isa_limit], limit, not mmap, cache_path
        )
        self._options = SessionOptions(ctypes.sizeof(SessionOptions), threads, limit)
        self._start(path_or_bytes(model), pack_options)
        _sessions.add(self)

    def _start(self, source: Path | bytes, pack_options: Mapping[str, object]) -> None:
        model, contents = self._open(source, pack_options)
        session = ctypes.c_void_p()
        try:
            call(library.pith_session_create, model, ctypes.byref(self._options), ctypes.byref(session))
        finally:
            library.pith_model_close(model)  # The session keeps it alive.
        self._model, self._session, self._contents = model, session, contents
        # The last argument keeps the model's bytes until the session has gone.
        self._finalizer = weakref.finalize(
            self, lambda handle, _: library.pith_session_destroy(handle), session, contents
        )
        self._finalizer.atexit = False
        library.pith_session_set_timeout(session, self._timeout)
        library.pith_session_seed(session, self._seed)
        self._listener = Listener(session)
        self._inputs = [port.contents for port in listed(library.pith_model_input, model)]
        self._required = len(self._inputs)
        self._inputs += [port.contents for port in listed(library.pith_model_optional_input, model)]
        self._fixed = {decode(name) for name in listed(library.pith_model_fixed_input, model)}
        self._recipe = (source, pack_options) if self._fixed and contents is not source else None
        self._outputs = [port.contents for port in listed(library.pith_model_output, self._model)]
        self._buffers = Buffers(session, len(self._outputs))
        self._input_numbers = {decode(port.name): i for i, port in enumerate(self._inputs)}
        self._output_numbers = {decode(port.name): i for i, port in enumerate(self._outputs)}

    def _open(self, source: Path | bytes, pack_options: Mapping[str, object]) -> tuple[ctypes.c_void_p, object]:
        """Gives the model, and what has to outlive it."""
        model, settings = ctypes.c_void_p(), ctypes.byref(self._settings)
        if not _is_packed(source):
            packed = Packed(source, pack_options)
            call(library.pith_model_open_memory, packed.contents, len(packed.contents), settings, ctypes.byref(model))
            return model, packed
        if isinstance(source, Path):
            call(library.pith_model_open, encode(source), settings, ctypes.byref(model))
        else:
            call(library.pith_model_open_memory, source, len(source), settings, ctypes.byref(model))
        if given := [name for name, value in pack_options.items() if value is not None]:
            library.pith_model_close(model)
            raise Error(f"{given[0]} is for packing, but the model is packed already")
        return model, source

    @property
    def isa(self) -> str:
        """The instruction set in use: "AVX-512", "AVX2", "SSE2" or "NEON"."""
        return decode(library.pith_model_isa(self._model))

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._inputs[: self._required]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, and need not be fed."""
        return [_describe(port) for port in self._inputs[self._required :]]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._outputs]

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_modelmeta(self) -> ModelMetadata:
        keys = listed(library.pith_model_metadata_key, self._model)
        metadata = {decode(key): decode(library.pith_model_metadata(self._model, key)) for key in keys}
        return ModelMetadata(metadata, [decode(label) for label in listed(library.pith_model_label, self._model)])

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, object]) -> list[Array]:
        """Returns the named outputs, or all of them. Each run is given every input that is not tied or set."""
        with self._turn():
            wanted = self._find_outputs(output_names)
            self._feed(input_feed, self._lasting)
            return self._compute(wanted)

    def run_points(
        self, output_names: Sequence[str] | None, points: object, input_feed: Mapping[str, object] | None = None
    ) -> list[Array]:
        """Runs on a scan [N, columns], with the model's voxel settings. `input_feed` has any other inputs."""
        settings = library.pith_model_voxel_options(self._model)
        array = dense_points(points, settings.contents.columns if settings else None)
        with self._turn():
            wanted = self._find_outputs(output_names)
            call(library.pith_session_set_points, self._session, array.ctypes.data, len(array), None)
            self._feed(input_feed or {}, set(self._input_numbers), lasts=True)
            return self._compute(wanted)

    def tie(self, output_name: str, input_name: str, first_value: object = None) -> None:
        """From now on the input takes what the output held after the last run. It starts as `first_value`, or zeros."""
        with self._turn():
            if first_value is not None:
                self._feed({input_name: first_value}, set(self._input_numbers), lasts=True)
            call(
                library.pith_session_tie,
                self._session,
                self._find_outputs([output_name])[0],
                self._find_input(input_name),
            )
            self._lasting.add(input_name)

    def set_input(self, name: str, value: object) -> None:
        """Copies an input into the session once, so that later runs can leave it out."""
        with self._turn():
            self._feed({name: value}, set(self._input_numbers), lasts=True)
            self._lasting.add(name)

    def truncate(self, length: int) -> None:
        """Cuts each tied cache back to its first `length` tokens."""
        if not hasattr(length, "__index__") or not 0 <= length < 2**63:
            raise Error(f"length must be a whole number, and at least 0, not {length!r}")
        with self._turn():
            call(library.pith_session_truncate, self._session, length)

    def reset(self) -> None:
        """Sets each tied input to zeros, in the shape that it was last given."""
        with self._turn():
            call(library.pith_session_reset, self._session)

    def prepare(self, input_feed: Mapping[str, object]) -> None:
        """Does ahead of time what the first run with these shapes would, and changes no state."""
        with self._turn():
            self._feed(input_feed, self._lasting)
            self._buffers.expect()
            self._listener.call(library.pith_session_prepare)

    def cancel(self) -> None:
        """From any thread: makes the run in progress raise CancelledError, or else the next one."""
        library.pith_session_cancel(self._session)

    def withdraw_cancel(self) -> None:
        """Takes back a cancel that has not yet stopped a run."""
        library.pith_session_withdraw_cancel(self._session)

    @property
    def memory(self) -> int:
        """The bytes that the model and the session now hold, apart from a mapped file."""
        return library.pith_model_memory(self._model) + library.pith_session_memory(self._session)

    def trim(self) -> None:
        """Gives back the memory of activations. Tied state stays."""
        with self._turn():
            call(library.pith_session_trim, self._session)
            self._buffers.trim()

    def seed(self, seed: int) -> None:
        """Restarts the random operators. A new session has the seed 0."""
        with self._turn():
            self._seed = seed
            library.pith_session_seed(self._session, seed)

    def _turn(self) -> "threading.RLock":
        """The lock to hold while using the session."""
        if self._is_torn:
            raise Error("another thread was using this session when the process forked: make a new one")
        self._listener.refuse_reentry()
        return self._lock

    def _note_fork(self) -> None:
        """In the child. A call that another thread was in will never end, and has left the session half changed."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._is_torn = True
            self._finalizer.detach()

    def _find_outputs(self, names: Sequence[str] | None) -> Sequence[int]:
        for name in names or ():
            if name not in self._output_numbers:
                raise Error(
                    f'the model has no output "{name}"; it gives {_quoted(self._output_numbers)}'
                    + _hint(name, self._output_numbers)
                )
        return [self._output_numbers[name] for name in names] if names else range(len(self._outputs))

    def _find_input(self, name: str) -> int:
        if name not in self._input_numbers:
            raise Error(
                f'the model has no input "{name}"; it takes {_quoted(self._input_numbers)}'
                + _hint(name, self._input_numbers)
            )
        return self._input_numbers[name]

    def _feed(self, feed: Mapping[str, object], already_set: set[str], lasts: bool = False) -> None:
        if not isinstance(feed, Mapping):
            raise Error(
                f"the inputs are a dict with the keys {_quoted(self._input_numbers)}, not {type(feed).__name__}"
            )
        if self._fixed and (names := sorted(self._fixed & feed.keys())):
            self._keep_inputs(names)
        for name, value in feed.items():
            index = self._find_input(name)
            array, number = dense_array(name, value, self._inputs[index].type)
            self._buffers.set_input(index, array, number, lasts or name in self._lasting)
        for name, index in self._input_numbers.items():
            if name in feed or name in already_set:
                continue
            if index < self._required:
                raise Error(f'input "{name}" is missing; the model takes {_quoted(self._input_numbers)}')
            call(library.pith_session_restore_input, self._session, index)

    def _keep_inputs(self, names: list[str]) -> None:
        """Packs an ONNX model again, now that it turns out that some of its weights are to be fed."""
        if self._recipe is None or self._lasting:
            raise Error(f'input "{names[0]}" was packed as a constant: pack the model with feed={names}')
        source, options = self._recipe
        self._start(source, {**options, "feed": [*names, *(port.name for port in self.get_overridable_initializers())]})

    def _compute(self, wanted: Sequence[int]) -> list[Array]:
        self._buffers.expect(wanted)
        self._listener.call(library.pith_session_run)
        return [self._buffers.result(index) for index in wanted]


_sessions: "weakref.WeakSet[InferenceSession]" = weakref.WeakSet()


def _after_fork() -> None:
    for session in _sessions:
        session._note_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
