"""Custom operators, written in Python."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from ctypes import POINTER, Structure, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np

from pith._arrays import Array, dtype_of, type_number
from pith._errors import InvalidArgument
from pith._library import BAD_INPUT, Message, Tensor, call, decode, encode, library

_MAX_RANK = 8
_FLOAT, _INTEGER, _STRING, _TENSOR, _FLOATS, _INTEGERS = 1, 2, 3, 4, 6, 7


class _Attribute(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int),
        ("count", c_size_t),
        ("floats", POINTER(c_float)),
        ("integers", POINTER(c_int64)),
        ("strings", POINTER(c_void_p)),
        ("string_lengths", POINTER(c_size_t)),
        ("tensor", POINTER(Tensor)),
    )


class _Node(Structure):
    _fields_ = (
        ("context", c_void_p),
        ("state", c_void_p),
        ("name", c_char_p),
        ("domain", c_char_p),
        ("op", c_char_p),
        ("version", c_int64),
        ("input_count", c_size_t),
        ("input_types", POINTER(c_int)),
        ("output_count", c_size_t),
        ("output_types", POINTER(c_int)),
        ("attribute_count", c_size_t),
        ("attributes", POINTER(_Attribute)),
    )


class _Result(Structure):
    _fields_ = (
        ("type", c_int),
        ("rank", c_int32),
        ("shape", c_int64 * _MAX_RANK),
        ("data", c_void_p),
        ("owner", c_void_p),
    )


_Function = ctypes.CFUNCTYPE(c_int, POINTER(_Node), POINTER(Tensor), POINTER(_Result), POINTER(Message))


class NativeOperator(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("domain", c_char_p),
        ("name", c_char_p),
        ("shape", _Function),
        ("run", _Function),
        ("context", c_void_p),
        ("create", c_void_p),
        ("destroy", c_void_p),
    )


class TensorType(NamedTuple):
    """A size that is not known is -1, and the shape is None if even the rank is not."""

    dtype: Any
    shape: Sequence[int] | None


_raised = threading.local()


def take_exception() -> BaseException | None:
    """What an operator last raised on this thread."""
    return _raised.__dict__.pop("exception", None)


def _copy_of(tensor: Tensor) -> Array:
    array = np.empty(tensor.shape[: tensor.rank], dtype_of(tensor.type))
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


def _type_of(tensor: Tensor) -> TensorType:
    return TensorType(dtype_of(tensor.type), tuple(tensor.shape[: tensor.rank]) if tensor.rank >= 0 else None)


def _value_of(attribute: _Attribute) -> object:
    if attribute.kind == _TENSOR:
        return _copy_of(attribute.tensor.contents)
    if attribute.kind in (_FLOAT, _FLOATS, _INTEGER, _INTEGERS):
        values = (attribute.floats if attribute.kind in (_FLOAT, _FLOATS) else attribute.integers)[: attribute.count]
    else:
        texts = (ctypes.string_at(attribute.strings[i], attribute.string_lengths[i]) for i in range(attribute.count))
        values = [text.decode(errors="surrogateescape") for text in texts]
    return values[0] if attribute.kind in (_FLOAT, _INTEGER, _STRING) else values


def _declare(result: Any, form: Any) -> None:
    dtype, shape = form
    if (number := type_number(np.dtype(dtype))) is None or len(() if shape is None else shape) > _MAX_RANK:
        raise ValueError(f"Pith has no tensors like {form}")
    result.type, result.rank = number, -1 if shape is None else len(shape)
    for axis in range(result.rank):
        result.shape[axis] = -1 if shape[axis] is None else shape[axis]


def _fill(result: Any, value: object) -> None:
    array = np.asarray(value, order="C")
    if array.dtype != dtype_of(result.type):
        raise TypeError(f"it gave {array.dtype} for an output of {dtype_of(result.type)}")
    declared = result.shape[: max(result.rank, 0)]
    if result.rank >= 0 and (
        result.rank != array.ndim or any(size not in (got, -1) for size, got in zip(declared, array.shape, strict=True))
    ):
        raise ValueError(f"it gave the shape {list(array.shape)}, but its shape function gave {declared}")
    call(library.pith_result_resize, ctypes.byref(result), array.ctypes.shape, array.ndim)
    ctypes.memmove(result.data, array.ctypes.data, array.nbytes)


def _native(function: Callable[..., Any], read: Callable[[Tensor], object], write: Callable[[Any, Any], None]) -> Any:
    def adapted(pointer: Any, inputs: Any, outputs: Any, error: Any) -> int:
        try:
            node = pointer.contents
            operands = [read(inputs[i]) if inputs[i].type else None for i in range(node.input_count)]
            attributes = {decode(one.name): _value_of(one) for one in node.attributes[: node.attribute_count]}
            answer = function(*operands, **attributes)
            # A lone TensorType may be a plain pair, whose first item is a type.
            is_list = isinstance(answer, list | tuple) and not (answer and isinstance(answer[0], np.dtype | type | str))
            answers = answer if is_list else [answer]
            if len(answers) < node.output_count:
                raise ValueError(f"it gave {len(answers)} results for {node.output_count} outputs")
            for i in range(node.output_count):
                write(outputs[i], answers[i])
        except BaseException as exception:  # ctypes would print it, and go on.
            _raised.exception = exception
            text = f"{type(exception).__name__}: {exception}".encode(errors="replace")
            error.contents.text = text[: ctypes.sizeof(Message) - 1]
            return BAD_INPUT
        return 0

    return _Function(adapted)


class Operator:
    """Computes the nodes of that domain and name. Give it to `pack` and to `InferenceSession` among `operators=`.

    Both functions take the node's inputs in order, with None for an absent one, and its attributes as keywords.
    `run` takes arrays, and returns an array or a list of them. `shape` does the same with TensorTypes, before each run
    and once while packing. Without it, an output has the type that the model declares, or else the first input's.
    """

    def __init__(
        self, domain: str, name: str, run: Callable[..., Any], shape: Callable[..., Any] | None = None
    ) -> None:
        if not callable(run) or not (shape is None or callable(shape)):
            raise InvalidArgument("`run` and `shape` must be functions")
        self.native = NativeOperator(
            ctypes.sizeof(NativeOperator),
            encode(domain),
            encode(name),
            _Function() if shape is None else _native(shape, _type_of, _declare),
            _native(run, _copy_of, _fill),
        )


def native_operators(operators: object) -> "ctypes.Array[NativeOperator]":
    """It keeps their functions alive."""
    listed: Sequence[Any] = operators if isinstance(operators, list | tuple) else [operators] if operators else []
    if not all(isinstance(operator, Operator) for operator in listed):
        raise InvalidArgument(f"`operators` is a list of pith.Operator, not {operators!r}")
    return (NativeOperator * len(listed))(*(operator.native for operator in listed))
