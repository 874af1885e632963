"""Lets Ctrl-C, and any other signal whose handler raises, end a long call of the library.

Python runs signal handlers only on the main thread, and only while that thread is in Python code.
"""

import ctypes
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from pith._library import Error, call, library

_Poll = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_Result = TypeVar("_Result")


def _run_handlers(session: ctypes.c_void_p, raised: list[BaseException]) -> Generator[None, object, None]:
    """Pending handlers run each time that this resumes.

    It is a generator so that they run inside the `try`. In a function they would run on entry, and ctypes would print
    their exception and drop it.
    """
    try:
        yield
        while True:
            yield
    except GeneratorExit:
        return
    except BaseException as exception:
        raised.append(exception)
        library.pith_session_cancel(session)
    while True:
        yield


class Listener:
    """Has a session's runs on the main thread drop into Python now and then. That takes no second thread."""

    def __init__(self, session: ctypes.c_void_p) -> None:
        self._session = session
        self._raised: list[BaseException] = []
        self._thread: int | None = None
        self._handlers: Any = None

    def refuse_reentry(self) -> None:
        if self._handlers is not None and self._handlers.gi_running and threading.get_ident() == self._thread:
            raise Error("a signal handler cannot use the session whose run it has interrupted, except to cancel it")

    def call(self, function: Any) -> None:
        """Calls pith_session_run or pith_session_prepare, and raises what a handler raised meanwhile."""
        thread = threading.get_ident()
        if (thread != self._thread or self._raised) and thread == threading.main_thread().ident:
            self._listen(thread)
        try:
            call(function, self._session)
        except Error:
            if not self._raised or thread != self._thread:
                raise
        if self._raised and thread == self._thread:
            library.pith_session_withdraw_cancel(self._session)
            self._thread = None
            raise self._raised.pop()

    def _listen(self, thread: int) -> None:
        library.pith_session_poll(self._session, None, None)
        self._raised.clear()
        self._handlers = _run_handlers(self._session, self._raised)
        next(self._handlers)
        self._poll = _Poll(self._handlers.send)
        library.pith_session_poll(self._session, self._poll, None)
        self._thread = thread


def in_background(work: Callable[[], _Result], cancel: Callable[[], object]) -> _Result:
    """For work with long steps that cannot be stopped. After an exception, it winds down without being waited for."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    results: list[_Result] = []
    thread = threading.Thread(target=lambda: results.append(work()), name="pith", daemon=True)
    try:
        try:
            thread.start()
        except RuntimeError:  # The system has no thread to give.
            return work()
        while thread.is_alive():
            thread.join(0.1)  # On Windows, a wait without a timeout is deaf.
    except BaseException:
        cancel()
        raise
    return results[0]
