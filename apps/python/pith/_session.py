"""Runs a model, with ONNX Runtime's interface."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pith._arrays import Array
from pith._errors import Error, InvalidArgument
from pith._lane import Lane, Limits
from pith._library import ModelOptions, call, decode, encode, library
from pith._model import Model, ModelMetadata, NodeArg, describe, quoted
from pith._options import CPU, RunOptions, SessionOptions, provider_names, warn_of_other_providers
from pith._packing import ModelSource, path_or_bytes
from pith._values import IOBinding, OrtValue
from pith._voxels import dense_points

_ISA_LIMITS = {None: 0, "baseline": 1, "avx2": 2, "avx512": 3}
# ONNX Runtime's keywords that mean nothing here.
_IGNORED = ("disabled_optimizers", "enable_fallback", "read_config_from_model")
_Self = TypeVar("_Self", bound="InferenceSession")


def _check_machine(threads: Any, isa_limit: str | None) -> None:
    if not hasattr(threads, "__index__") or not 1 <= threads < 2**32:
        raise InvalidArgument(f"threads must be a whole number, and at least 1, not {threads!r}")
    if isa_limit not in _ISA_LIMITS:
        raise InvalidArgument(f'isa_limit must be "baseline", "avx2" or "avx512", not {isa_limit!r}')


def _checked_limits(memory_limit: int | None, activation_bytes: int | None, timeout: float | None) -> Limits:
    for name, size in (("memory_limit", memory_limit), ("activation_bytes", activation_bytes)):
        if size is not None and (isinstance(size, str) or not 1 <= size < 2**63):
            raise InvalidArgument(f"{name} must be a number of bytes above zero, not {size!r}")
    if timeout is not None and not timeout > 0:
        raise InvalidArgument(f"timeout must be a number of seconds above zero, not {timeout!r}")
    # ctypes would wrap a limit that a 32-bit process cannot reach.
    memory, activations = (min(int(size or 0), 2 * sys.maxsize + 1) for size in (memory_limit, activation_bytes))
    return Limits(memory, activations, timeout or 0)


class InferenceSession:
    """A model, ready to run. It is a path, bytes or a ModelProto; ONNX is packed in memory, with `pack_options`.

    `isa_limit` is "baseline", "avx2" or "avx512". The model and the session may each take `memory_limit` bytes, and a
    run `timeout` seconds. A run tries to stay within `activation_bytes`, and warns if it cannot.
    With `mmap=False` a .pith file is read into memory, so that it may change afterwards.
    `cache` names a file of packed weights, for a quicker second start. `operators` lists the app's own.

    It has one thread unless `threads` says more, and threads that share it take turns. With SessionOptions, in second
    place or as `sess_options`, it does as ONNX Runtime does: they give the threads, runs go on side by side, a provider
    that is not there is a warning, and the output of ZipMap is a list of dicts.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        threads: int | SessionOptions | None = None,
        providers: Sequence[object] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        sess_options: SessionOptions | None = None,
        isa_limit: str | None = None,
        memory_limit: int | None = None,
        activation_bytes: int | None = None,
        timeout: float | None = None,
        mmap: bool | None = None,
        cache: "str | os.PathLike[str] | None" = None,
        **pack_options: Any,
    ) -> None:
        if isinstance(threads, SessionOptions):
            threads, sess_options = None, threads
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgument(f"`sess_options` is a SessionOptions, not {type(sess_options).__name__}")
        options = self._options = sess_options or self._default_options()
        if options is not None:
            warn_of_other_providers(providers)
        elif providers and CPU not in provider_names(providers):
            raise InvalidArgument(f"Pith runs only on {CPU}, which is not among {list(providers)}")
        self._threads = threads if threads is not None else options.thread_count() if options else 1
        _check_machine(self._threads, isa_limit)
        self._limits, self._seed = _checked_limits(memory_limit, activation_bytes, timeout), 0
        self._free_sizes = dict(options.free_sizes) if options else {}
        self._restart_lock = threading.Lock()

        source = path_or_bytes(pack_options.pop("path_or_bytes", None) if model is None else model)
        reads = options is not None if mmap is None else not mmap  # ONNX Runtime lets the file change.
        cache_path = None if cache is None else encode(Path(cache))
        settings = ModelOptions(
            ctypes.sizeof(ModelOptions), None, _ISA_LIMITS[isa_limit], self._limits.memory, reads, cache_path
        )
        self._start(Model(source, settings, {key: value for key, value in pack_options.items() if key not in _IGNORED}))
        if options is not None and options.optimized_model_filepath:
            self._lane.model.save(Path(options.optimized_model_filepath))

    @staticmethod
    def _default_options() -> SessionOptions | None:
        return None

    def _start(self, model: Model) -> None:
        # Only the first lane has worker threads. The others come into being when runs overlap.
        self._lanes = [Lane(model, self._threads, self._limits, self._seed)]
        self._output_names = list(model.output_numbers)
        self._map_keys = {name: model.map_keys[i] for name, i in model.output_numbers.items() if i in model.map_keys}

    @property
    def _lane(self) -> Lane:
        if not (lanes := self._lanes):
            raise Error("the session is closed")
        return lanes[0]

    def close(self) -> None:
        """Frees the model now, or as soon as the runs in progress end. Their results stay valid."""
        self._lanes = []

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def isa(self) -> str:
        """The instruction set in use: "AVX-512", "AVX2", "SSE2" or "NEON"."""
        model = self._lane.model
        return decode(library.pith_model_isa(model.handle))

    @property
    def threads(self) -> int:
        """Those that a run really uses."""
        lane = self._lane
        return library.pith_session_threads(lane.handle)

    def get_inputs(self) -> list[NodeArg]:
        model = self._lane.model
        return [describe(port, self._free_sizes) for port in model.inputs[: model.required]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, and need not be fed."""
        model = self._lane.model
        return [describe(port, self._free_sizes) for port in model.inputs[model.required :]]

    def get_outputs(self) -> list[NodeArg]:
        model = self._lane.model
        outputs = [describe(port, self._free_sizes) for port in model.outputs]
        for index in model.map_keys if self._options is not None else ():
            outputs[index] = replace(outputs[index], type=f"seq(map(int64,{outputs[index].type}))", shape=[])
        return outputs

    def get_modelmeta(self) -> ModelMetadata:
        return self._lane.model.metadata()

    def get_session_options(self) -> SessionOptions:
        return self._options or SessionOptions(self._threads)

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(self, providers: Sequence[object] | None = None, provider_options: object = None) -> None:
        warn_of_other_providers(providers)

    def disable_fallback(self) -> None:
        pass

    def enable_fallback(self) -> None:
        pass

    def end_profiling(self) -> str:
        """No file is written. `pith bench --profile` times the layers."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them. Each run is given every input that is not tied or set."""
        results: list[Any] = self._run(output_names, input_feed, run_options)
        if self._options is not None and self._map_keys:
            for place, name in enumerate(output_names or self._output_names):
                if keys := self._map_keys.get(name):
                    results[place] = [
                        dict(zip(keys, row, strict=True)) for row in results[place].reshape(-1, len(keys)).tolist()
                    ]
        return results

    def _run(self, names: Sequence[str] | None, feed: Mapping[str, object], options: RunOptions | None) -> list[Array]:
        lane = first = self._lane_for(feed)
        takes_turns = self._options is None or first.lasting
        if not takes_turns:
            lane = self._borrow(first)
        try:
            with lane:
                wanted = lane.model.find_outputs(names)
                lane.feed(feed, lane.lasting)
                return lane.compute(wanted, options)
        finally:
            if not takes_turns:
                lane.is_borrowed.release()

    def _borrow(self, first: Lane) -> Lane:
        """An idle lane, or a new one."""
        lanes = self._lanes
        for lane in lanes:
            if lane.is_borrowed.acquire(blocking=False):
                return lane
        lane = Lane(first.model, 1, self._limits, self._seed + len(lanes))
        lane.is_borrowed.acquire()
        if lanes[:1] == [first]:  # The session may have been closed or started again meanwhile.
            lanes.append(lane)
        return lane

    def _lane_for(self, feed: Mapping[str, object]) -> Lane:
        """The first lane, of a model that takes these inputs."""
        lane = self._lane
        if not isinstance(feed, Mapping):
            keys = quoted(lane.model.input_numbers)
            raise InvalidArgument(f"the inputs are a dict with the keys {keys}, not {type(feed).__name__}")
        if not lane.model.fixed or lane.model.fixed.isdisjoint(feed):
            return lane
        with self._restart_lock:
            lane = self._lane
            if names := sorted(lane.model.fixed & feed.keys()):
                self._start(lane.model.with_inputs(names, not lane.lasting))
            return self._lane

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self._run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls callback(results, user_data, the error's message or "")."""

        def work(feed: Mapping[str, object]) -> None:
            try:
                results, message = self.run(output_names, feed, run_options), ""
            except Error as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work, args=(dict(input_feed),), name="pith").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(lambda names, feed: self._run(names, feed, run_options))

    def run_points(
        self,
        output_names: Sequence[str] | None,
        points: object,
        input_feed: Mapping[str, object] | None = None,
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Runs on a scan [N, columns], with any voxel settings of the model's. `input_feed` has other inputs."""
        with self._lane_for(input_feed or {}) as lane:
            array = dense_points(points, library.pith_model_point_columns(lane.model.handle) or None)
            wanted = lane.model.find_outputs(output_names)
            call(library.pith_session_set_points, lane.handle, array.ctypes.data, len(array), None)
            lane.feed(input_feed or {}, lane.model.input_numbers, lasts=True)
            return lane.compute(wanted, run_options)

    def tie(self, output_name: str, input_name: str, first_value: object = None) -> None:
        """From now on the input takes what the output held after the last run. It starts as `first_value`, or zeros."""
        feed = {} if first_value is None else {input_name: first_value}
        with self._lane_for(feed) as lane:
            lane.feed(feed, lane.model.input_numbers, lasts=True)
            output = lane.model.find_outputs([output_name])[0]
            call(library.pith_session_tie, lane.handle, output, lane.model.find_input(input_name))
            lane.lasting.add(input_name)

    def set_input(self, name: str, value: object) -> None:
        """Copies an input into the session once, so that later runs can leave it out."""
        with self._lane_for({name: value}) as lane:
            lane.feed({name: value}, lane.model.input_numbers, lasts=True)
            lane.lasting.add(name)

    def truncate(self, length: int) -> None:
        """Cuts each tied cache back to its first `length` tokens."""
        if not hasattr(length, "__index__") or not 0 <= length < 2**63:
            raise InvalidArgument(f"length must be a whole number, and at least 0, not {length!r}")
        with self._lane as lane:
            call(library.pith_session_truncate, lane.handle, length)

    def reset(self) -> None:
        """Sets each tied input to zeros, in the shape that it was last given."""
        with self._lane as lane:
            call(library.pith_session_reset, lane.handle)

    def prepare(self, input_feed: Mapping[str, object]) -> None:
        """Does ahead of time what the first run with these shapes would, and changes no state."""
        with self._lane_for(input_feed) as lane:
            lane.feed(input_feed, lane.lasting)
            lane.prepare()

    def cancel(self) -> None:
        """From any thread: makes the runs in progress raise CancelledError, or else the next one."""
        lanes = list(self._lanes)
        for lane in [lane for lane in lanes if lane.is_borrowed.locked()] or lanes[:1]:
            library.pith_session_cancel(lane.handle)

    def withdraw_cancel(self) -> None:
        """Takes back a cancel that has not yet stopped a run."""
        for lane in list(self._lanes):
            library.pith_session_withdraw_cancel(lane.handle)

    @property
    def memory(self) -> int:
        """The bytes that the model and the session now hold, apart from a mapped file."""
        model = self._lane.model
        return library.pith_model_memory(model.handle) + sum(
            library.pith_session_memory(lane.handle) for lane in self._lanes
        )

    @property
    def activation_bytes(self) -> int:
        """What the last run's inputs, outputs and activations took."""
        with self._lane as lane:
            return library.pith_session_activation_bytes(lane.handle)

    def trim(self) -> None:
        """Gives back the memory of activations. Tied state stays."""
        for lane in list(self._lanes):
            with lane:
                call(library.pith_session_trim, lane.handle)
                lane.buffers.trim()

    def seed(self, seed: int) -> None:
        """Restarts the random operators. A new session has the seed 0."""
        self._seed = seed
        for number, lane in enumerate(list(self._lanes)):
            with lane:
                library.pith_session_seed(lane.handle, seed + number)
