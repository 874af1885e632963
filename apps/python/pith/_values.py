"""ONNX Runtime's OrtValue and IOBinding. A value is a NumPy array, whose memory it shares."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pith._arrays import TYPE_NAMES, Array, dtype_of, type_number
from pith._errors import BindingError, InvalidArgument, UnsupportedError


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise BindingError(f'Pith runs only on the CPU, and cannot use the memory of "{device_type}"')


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type or ONNX's number."""
    number = element_type if isinstance(element_type, int) else type_number(np.dtype(element_type))
    if number not in TYPE_NAMES:
        raise UnsupportedError(f"Pith has no tensors of type {element_type}")
    return dtype_of(number)


def _array_at(address: int | None, element_type: Any, shape: Sequence[int] | None) -> Array:
    if element_type is None or shape is None or any(size < 0 for size in shape):
        raise BindingError("a buffer needs an `element_type`, and a `shape` with no negative size")
    dtype = _dtype(element_type)
    if not (size := math.prod(shape) * dtype.itemsize):
        return np.empty(shape, dtype)
    if not address:
        raise BindingError("`buffer_ptr` is null")
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), dtype).reshape(shape)


class OrtValue:
    def __init__(self, array: Array) -> None:
        self._array = array.astype(_dtype(array.dtype.newbyteorder("=")), order="C", copy=False)

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        return cls(data.view(_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        array = np.asarray(data)
        if (array.dtype, array.size) != (self._array.dtype, self._array.size):
            raise BindingError(f"a value of {_described(self._array)} cannot take {_described(array)}")
        np.copyto(self._array, array.reshape(self._array.shape))

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return type_number(self._array.dtype) or 0

    def data_type(self) -> str:
        return f"tensor({TYPE_NAMES[self.element_type()][1]})"

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


def _described(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


class IOBinding:
    """Inputs and outputs that are named once, for many runs. A run reads the inputs' memory anew."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, object] = {}
        self._given: dict[str, OrtValue | None] = {}  # None where a run is to supply the output.
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        _require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        self._given[name] = None if buffer_ptr is None else OrtValue(_array_at(buffer_ptr, element_type, shape))
        self._results.pop(name, None)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._given[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        for name, value in self._given.items():
            if value is None and name not in self._results:
                raise BindingError(f'output "{name}" has no value before a run')
        return [value or self._results[name] for name, value in self._given.items()]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._given.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        pass

    def synchronize_outputs(self) -> None:
        pass

    def _run(self, run: Callable[[list[str], Mapping[str, object]], list[Array]]) -> None:
        if not self._given:
            raise BindingError("a run needs at least one bound output")
        try:
            results = dict(zip(self._given, run(list(self._given), self._inputs), strict=True))
        except InvalidArgument as error:
            raise BindingError(str(error)) from None
        for name, value in self._given.items():
            if value is not None and not _has_room(value, results[name]):
                raise BindingError(
                    f'output "{name}" is {_described(results[name])}, but is bound to {_described(value.numpy())}'
                )
        for name, result in results.items():
            # As in ONNX Runtime, a value that an earlier run supplied is filled again.
            if (value := self._given[name] or self._results.get(name)) is not None and _has_room(value, result):
                value.update_inplace(result)
            else:
                self._results[name] = OrtValue(result)


def _has_room(value: OrtValue, result: Array) -> bool:
    array = value.numpy()
    return array.dtype == result.dtype and (array.shape == result.shape or array.size == result.size == 1)
