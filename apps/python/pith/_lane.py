"""A session of the C API, which serves one run at a time."""

import ctypes
import os
import threading
import warnings
import weakref
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from pith._arrays import Array, dense_array
from pith._buffers import Buffers
from pith._codes import as_codes, from_codes
from pith._errors import Error, InvalidArgument, MissingInput
from pith._library import LaneOptions, call, library
from pith._model import Model, quoted
from pith._operators import take_exception
from pith._options import RunOptions
from pith._signals import Listener


class Limits(NamedTuple):
    """Zero means none."""

    memory: int
    activation_bytes: int
    timeout: float


class Lane:
    """Use it as a context manager around everything but cancelling: threads then take turns."""

    def __init__(self, model: Model, threads: int, limits: Limits, seed: int) -> None:
        self.model, self.handle = model, ctypes.c_void_p()
        options = LaneOptions(ctypes.sizeof(LaneOptions), threads, limits.memory, limits.activation_bytes)
        call(library.pith_session_create, model.handle, ctypes.byref(options), ctypes.byref(self.handle))
        # The last argument keeps the model until the session has gone.
        self._finalizer = weakref.finalize(
            self, lambda handle, _: library.pith_session_destroy(handle), self.handle, model
        )
        self._finalizer.atexit = False
        library.pith_session_set_timeout(self.handle, limits.timeout)
        self._budget = limits.activation_bytes  # Until it is missed, which is said once.
        library.pith_session_seed(self.handle, seed)
        self.buffers = Buffers(self.handle, len(model.outputs))
        self.lasting: set[str] = set()  # The inputs that are tied, or were given once.
        self.is_borrowed = threading.Lock()  # Held for a run that would rather take another lane than wait.
        self._listener = Listener(self.handle)
        self._lock = threading.RLock()
        self._is_torn = False
        self._is_computing = False
        _lanes.add(self)

    def __enter__(self) -> "Lane":
        if self._is_torn:
            raise Error("another thread was using this session when the process forked: make a new one")
        self._listener.refuse_reentry()
        self._lock.acquire()
        if self._is_computing:
            self._lock.release()
            raise Error("a custom operator cannot use the session that is running it")
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def feed(self, feed: Mapping[str, object], already_set: Container[str], lasts: bool = False) -> None:
        model = self.model
        for name, value in feed.items():
            index = model.find_input(name)
            port = model.inputs[index]
            array, number = dense_array(name, as_codes(port, value) if port.coded_type else value, port.type)
            if array.ndim and array.size == 1 and port.rank == 0:  # ONNX Runtime takes [1] for a scalar.
                array = array.reshape(())
            self.buffers.set_input(index, array, number, lasts or name in self.lasting)
        for name, index in model.input_numbers.items():
            if name in feed or name in already_set:
                continue
            if index < model.required:
                raise MissingInput(f'input "{name}" is missing; the model takes {quoted(model.input_numbers)}')
            call(library.pith_session_restore_input, self.handle, index)

    def prepare(self) -> None:
        self.buffers.expect()
        self._call(library.pith_session_prepare)

    def compute(self, wanted: Sequence[int], options: RunOptions | None = None) -> list[Array]:
        self.buffers.expect(wanted)
        if options is None:
            self._call(library.pith_session_run)
        elif isinstance(options, RunOptions):
            options._watch(self.handle, lambda: self._call(library.pith_session_run))
        else:
            raise InvalidArgument(f"`run_options` is a RunOptions, not {type(options).__name__}")
        return [from_codes(self.model.outputs[index], self.buffers.result(index)) for index in wanted]

    def _call(self, function: Any) -> None:
        try:
            self._is_computing = True
            self._listener.call(function)
        except Error as error:
            cause = take_exception()
            if cause is not None and not isinstance(cause, Exception):
                raise cause from None  # Ctrl-C, within a custom operator.
            error.__cause__ = cause or error.__cause__
            raise
        finally:
            self._is_computing = False
        if self._budget and (least := library.pith_session_activation_bytes(self.handle)) > self._budget:
            budget, self._budget = self._budget, 0
            warnings.warn(f"activation_bytes is {budget}, but the least that this run takes is {least}", stacklevel=5)

    def note_fork(self) -> None:
        """In the child. A call that another thread was in will never end, and has left the session half changed."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._is_torn = True
            self._finalizer.detach()


_lanes: "weakref.WeakSet[Lane]" = weakref.WeakSet()


def _after_fork() -> None:
    for lane in _lanes:
        lane.note_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
