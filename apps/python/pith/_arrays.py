"""Between NumPy's arrays and the C API's tensors."""

from typing import Any

import numpy as np

from pith._library import Error

Array = np.ndarray[Any, np.dtype[Any]]

# By pith_type: NumPy's name, then ONNX's.
TYPE_NAMES = {
    1: ("float32", "float"), 2: ("uint8", "uint8"), 3: ("int8", "int8"), 4: ("uint16", "uint16"), 5: ("int16", "int16"),
    6: ("int32", "int32"), 7: ("int64", "int64"), 9: ("bool", "bool"), 10: ("float16", "float16"),
    11: ("float64", "double"), 12: ("uint32", "uint32"), 13: ("uint64", "uint64"), 16: ("bfloat16", "bfloat16"),
}  # fmt: skip
_BFLOAT16 = 16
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
            raise Error(f'input "{name}" is not a fitting array: {error}') from None
        value = typed
    if not value.dtype.isnative:
        value = value.astype(value.dtype.newbyteorder("="))
    number = _NUMBERS.get(value.dtype) or (_BFLOAT16 if value.dtype.name == "bfloat16" else None)
    if number is None:
        raise Error(f'input "{name}" is {value.dtype}, but the model takes {TYPE_NAMES[wanted][0]}')
    return (value if value.flags.c_contiguous else value.copy()), number
