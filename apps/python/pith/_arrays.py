"""Between NumPy's arrays and the C API's tensors."""

import ctypes
import weakref
from collections import deque
from typing import Any

import numpy as np

from pith._errors import InvalidArgument
from pith._library import Error, Tensor

Array = np.ndarray[Any, np.dtype[Any]]

# By pith_type: NumPy's name, then ONNX's.
TYPE_NAMES = {
    1: ("float32", "float"), 2: ("uint8", "uint8"), 3: ("int8", "int8"), 4: ("uint16", "uint16"), 5: ("int16", "int16"),
    6: ("int32", "int32"), 7: ("int64", "int64"), 9: ("bool", "bool"), 10: ("float16", "float16"),
    11: ("float64", "double"), 12: ("uint32", "uint32"), 13: ("uint64", "uint64"), 16: ("bfloat16", "bfloat16"),
}  # fmt: skip
_BFLOAT16 = 16
_LARGE = 1 << 20
_DTYPES = {number: np.dtype(name) for number, (name, _) in TYPE_NAMES.items() if number != _BFLOAT16}
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}


def dtype_of(number: int) -> np.dtype[Any]:
    if number != _BFLOAT16:
        return _DTYPES[number]
    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy has no bfloat16: install the ml_dtypes package") from None
    return np.dtype(ml_dtypes.bfloat16)


def type_number(dtype: np.dtype[Any]) -> int | None:
    return _NUMBERS.get(dtype) or (_BFLOAT16 if dtype.name == "bfloat16" else None)


def dense_array(name: str, value: object, wanted: int) -> tuple[Array, int]:
    """A row-major array and its pith_type. Only Python's own numbers and lists are converted to the wanted type."""
    if not isinstance(value, np.ndarray):
        try:
            typed = np.asarray(value)
            if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
                if typed.size and np.issubdtype(dtype_of(wanted), np.integer) and typed.dtype.kind == "f":
                    raise ValueError(f"the model takes {dtype_of(wanted)}")
                typed = np.asarray(value, dtype_of(wanted))
        except (ValueError, TypeError, OverflowError) as error:
            raise InvalidArgument(f'input "{name}" is not a fitting array: {error}') from None
        value = typed
    if not value.dtype.isnative:
        value = value.astype(value.dtype.newbyteorder("="))
    number = type_number(value.dtype)
    if number is None:
        raise InvalidArgument(f'input "{name}" is {value.dtype}, but the model takes {TYPE_NAMES[wanted][0]}')
    return (value if value.flags.c_contiguous else value.copy()), number


class OutputMemory:
    """Copies an output's results. Large ones reuse memory that the caller let go of: new pages are slow."""

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=1)

    def copy_of(self, tensor: Tensor) -> Array:
        dtype, shape = dtype_of(tensor.type), tensor.shape[: tensor.rank]
        size = tensor.count * dtype.itemsize
        array = np.empty(shape, dtype) if size < _LARGE else np.frombuffer(self._lend(size), dtype).reshape(shape)
        ctypes.memmove(array.ctypes.data, tensor.data, size)
        return array

    def _lend(self, size: int) -> Any:
        memory = self._spare.pop() if self._spare else None
        if memory is None or memory.size != size:
            memory = np.empty(size, np.uint8)
        loan = (ctypes.c_char * size).from_buffer(memory.data)  # Every view of the result keeps this alive.
        weakref.finalize(loan, self._spare.append, memory).atexit = False
        return loan
