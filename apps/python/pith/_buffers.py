"""Hands large arrays to a session and takes its large results without a copy, by binding them as its buffers.

A result's size is not known before the run, so it gets a block a little larger than the last result, and spills into
the session's memory if that was too small. A block is used again once its array has gone, because new pages are slow.
"""

import ctypes
import functools
import mmap
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from pith._arrays import Array, dtype_of
from pith._library import Message, failure, library

_LARGE = 1 << 15  # Bytes. Copying fewer takes no longer than the calls that would avoid it.
_SLACK = _ALIGNMENT = 64
_SMALLEST_PAGE = 4096
_SPILLS = 1


class _Block:
    def __init__(self, size: int) -> None:
        self.size = size + size // 8 + _SLACK  # A cache grows a little at each run.
        memory = np.empty(self.size + _ALIGNMENT, np.uint8)
        # NumPy makes a view refer to the last array before a base that is none, so every view keeps `lend`'s alive.
        self._memory = (ctypes.c_char * self.size).from_buffer(memory.data, -memory.ctypes.data % _ALIGNMENT)
        self.address = ctypes.addressof(self._memory)
        self._loan: weakref.ref[Array] | None = None

    def suits(self, size: int) -> bool:
        return size + _SLACK <= self.size <= 2 * size and (self._loan is None or self._loan() is None)

    def lend(self, shape: list[int], dtype: np.dtype[Any]) -> Array:
        array: Array = np.ndarray(shape, dtype, self._memory)  # type: ignore[arg-type]
        self._loan = weakref.ref(array)
        return array


class _Output:
    def __init__(self) -> None:
        self.last_size = 0
        self._blocks: list[_Block] = []

    def free_block(self, size: int) -> _Block:
        for block in self._blocks:
            if block.suits(size):
                return block
        self._blocks = [*self._blocks[-1:], _Block(size)]  # One may be fed back while the other is filled.
        return self._blocks[-1]


@functools.lru_cache(maxsize=64)
def _sizes(shape: tuple[int, ...]) -> "ctypes.Array[ctypes.c_int64]":
    return (ctypes.c_int64 * len(shape))(*shape)


def _address(array: Array) -> int:
    if array.flags.writeable and array.size:  # Several times as quick.
        try:
            return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
        except ValueError:  # bfloat16 has no buffer.
            pass
    return array.ctypes.data


def _can_be_kept(array: Array) -> bool:
    """Keeping a view of a mapped file, say, would stop its owner from closing that."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return not isinstance(owner, mmap.mmap | memoryview | bytearray)


class Buffers:
    """The arrays and blocks that one session is bound to."""

    def __init__(self, session: ctypes.c_void_p, output_count: int) -> None:
        self._session = session
        self._message = Message()
        self._error = ctypes.addressof(self._message)
        self._inputs: dict[int, Array] = {}
        self._outputs = [_Output() for _ in range(output_count)]
        self._bound: dict[int, _Block] = {}

    def set_input(self, index: int, array: Array, number: int, lasts: bool) -> None:
        """An input that `lasts` beyond the next run is always copied."""
        address = _address(array)
        arguments = self._session, index, number, _sizes(array.shape), array.ndim, address
        if lasts or array.nbytes < _LARGE or not _can_be_kept(array):
            self._check(library.pith_session_set_input(*arguments, self._error))
            self._inputs.pop(index, None)
        else:
            # Kernels load past an input's end, and use nothing of what they find. The rest of its page can be loaded.
            readable = array.nbytes + min(_SLACK, -(address + array.nbytes) % _SMALLEST_PAGE)
            try:
                self._check(library.pith_session_bind_input(*arguments, readable, self._error))
            finally:  # Even after Ctrl-C, the session must not outlast the array. A refusal has ended the old binding.
                self._inputs[index] = array

    def expect(self, wanted: Sequence[int] = ()) -> None:
        """Comes before every run and prepare, so that none writes to an array that the caller has."""
        for index in self._bound.keys() - wanted:
            self._bind(index, None)
        for index in wanted:
            output = self._outputs[index]
            if output.last_size >= _LARGE:
                self._bind(index, output.free_block(output.last_size))
            elif index in self._bound:
                self._bind(index, None)

    def result(self, index: int) -> Array:
        tensor, output = library.pith_session_output(self._session, index).contents, self._outputs[index]
        dtype, shape = dtype_of(tensor.type), tensor.shape[: tensor.rank]
        size = output.last_size = tensor.count * dtype.itemsize
        block = self._bound.get(index)
        if block is not None and block.address == tensor.data and block.suits(size):
            return block.lend(shape, dtype)
        array = np.empty(shape, dtype) if size < _LARGE else output.free_block(size).lend(shape, dtype)
        ctypes.memmove(_address(array), tensor.data, size)
        return array

    def trim(self) -> None:
        self.expect()
        self._outputs = [_Output() for _ in self._outputs]

    def _bind(self, index: int, block: _Block | None) -> None:
        address, size = (None, 0) if block is None else (block.address, block.size)
        if block is not None:  # Noted first, so that no binding is forgotten after Ctrl-C.
            self._bound[index] = block
        self._check(library.pith_session_bind_output(self._session, index, address, size, _SPILLS, self._error))
        if block is None:
            del self._bound[index]

    def _check(self, status: int) -> None:
        if status:
            raise failure(status, self._message.text)
