"""Ports of ONNX's 2-bit, 4-bit and float8 types. Pith has their codes in bytes, just as the ml_dtypes package does."""

from typing import Any

import numpy as np

from pith._arrays import Array
from pith._errors import Error
from pith._library import Port, decode

# By ONNX's number: the name in ml_dtypes.
_NAMES = {
    17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz", 21: "uint4", 22: "int4",
    23: "float4_e2m1fn", 24: "float8_e8m0fnu", 25: "uint2", 26: "int2",
}  # fmt: skip
_ONNX_NAMES = {number: name.replace("_", "") for number, name in _NAMES.items()} | {23: "float4e2m1", 24: "float8e8m0"}


def coded_name(port: Port) -> str | None:
    """ONNX's name for the port's type, if it is one of these."""
    return _ONNX_NAMES.get(port.coded_type)


def _dtype(port: Port) -> np.dtype[Any]:
    name = _NAMES[port.coded_type]
    try:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError):
        raise Error(f"NumPy has no {name}: install or update the ml_dtypes package") from None


def as_codes(port: Port, value: object) -> object:
    """Only Python's own numbers and lists are converted to the port's type."""
    if port.coded_type not in _NAMES:
        return value
    wanted = _dtype(port)
    try:
        array = np.asarray(value, None if isinstance(value, np.ndarray | np.generic) else wanted)
    except (ValueError, TypeError, OverflowError) as error:
        raise Error(f'input "{decode(port.name)}" is not a fitting array: {error}') from None
    if array.dtype != wanted:
        raise Error(f'input "{decode(port.name)}" is {array.dtype}, but the model takes {wanted}')
    return array.view(np.uint8)


def from_codes(port: Port, array: Array) -> Array:
    return array.view(_dtype(port)) if port.coded_type in _NAMES else array
