"""Arrays to and from TensorProto, the format of `tf.io.serialize_tensor`."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from recordio.errors import ParseError, SchemaError, _malformed
from recordio.example._dtypes import Array, ValueType, any_type, type_name
from recordio.example._specs import TensorFeature
from recordio.example.codecs._tensor_wire import (
    NUMBER_CODES,
    STRING_CODE,
    TensorMessage,
    stack_numbers,
)
from recordio.example.values._cast import as_bytes, cast, stored_bytes, whole_array
from recordio.example.wire._block import Block

MAX_FILLED_BYTES = 2**26
"""How much the fill rule may add in one call, since a few bytes can claim any shape."""

_MAX_MESSAGE_BYTES = 2**31 - 1
_MAX_RANK = 32
_TYPES: dict[int, ValueType] = {
    STRING_CODE: bytes,
    **{code: np.dtype(name) for name, code in NUMBER_CODES.items() if name != "bfloat16"},
}
UNSUPPORTED_TYPES = {
    11: "qint8",
    12: "quint8",
    13: "qint32",
    15: "qint16",
    16: "quint16",
    20: "resource",
    21: "variant",
    **dict.fromkeys(range(24, 29), "float8"),
    29: "int4",
    30: "uint4",
    31: "int2",
    32: "uint2",
    33: "float4",
}


def serialize_tensor(array: Any) -> bytes:
    """Serialize an array, giving the same bytes as `tf.io.serialize_tensor`.

    Other values are converted as numpy would, so Python floats are float64. `str` becomes UTF-8.

    Raises:
        SchemaError: TensorFlow has no such dtype, or the result would reach 2 GiB.
    """
    array = whole_array(array)
    if array.ndim > _MAX_RANK:
        raise SchemaError(f"a tensor has at most {_MAX_RANK} dimensions, found {array.ndim}")
    if array.dtype.kind in "OSUT":
        code = STRING_CODE
        body: list[Any] = [_delimited(b"\x42", as_bytes(item)) for item in array.flat]
    else:
        code = NUMBER_CODES.get(array.dtype.name, 0)
        if not code:
            raise SchemaError(f"a tensor cannot hold {array.dtype} values")
        _check_size(array.nbytes)
        if code == NUMBER_CODES["bool"]:  # A view of other memory may hold bytes above 1.
            array = array.view(np.uint8) != 0
        content = _memory(np.ascontiguousarray(array, array.dtype.newbyteorder("=")))
        body = [b"\x22", _varint(content.size), content.data] if content.size else []
    dims = [_delimited(b"\x12", b"\x08" + _varint(size) if size else b"") for size in array.shape]
    parts = [b"\x08", _varint(code), _delimited(b"\x12", b"".join(dims)), *body]
    _check_size(sum(map(len, parts)))
    return b"".join(parts)


def parse_tensor(serialized: Any, dtype: Any = None) -> Array:
    """Parse the bytes of a TensorProto into a new array.

    If `dtype` is given, the tensor must have it; nothing is cast. Strings come as an object
    array of `bytes`, or of `str` if that is the `dtype`.

    Raises:
        ParseError: The bytes are no tensor, or its dtype differs or has no numpy equivalent.
    """
    wanted = None if dtype is None else any_type(dtype)
    if isinstance(wanted, np.dtype):
        wanted = wanted.newbyteorder("=")
    message = TensorMessage(Block.of([one_value(serialized)]), 0)
    found = _checked_type(message, wanted)
    _charge_fill(message, found, MAX_FILLED_BYTES)
    return _read(message, found)


def decode_tensors(values: Block, spec: TensorFeature, key: str) -> Array:
    """Parse one tensor from each row: `[B, *shape]`, or an object array if the shape is open."""
    shape = tuple(size for size in spec.shape if size is not None)
    is_open = len(shape) < len(spec.shape)
    start = 0
    if is_open:
        batch = np.empty(len(values), object)
    elif isinstance(spec.dtype, np.dtype):
        batch = np.empty((len(values), *shape), spec.dtype)
        # It stops at a bad row, and the loop below then says what is wrong with that row.
        start = stack_numbers(values, NUMBER_CODES[spec.dtype.name], shape, _memory(batch))
    else:
        batch = np.empty((len(values), *shape), object)
    allowance = MAX_FILLED_BYTES
    for row in range(start, len(values)):
        try:
            message = TensorMessage(values, row)
            _checked_type(message, spec.dtype)
            if not shape_fits(message.shape, spec.shape):
                raise ParseError(f"expected a tensor of shape {spec.shape}, found {message.shape}")
            if is_open:
                allowance = _charge_fill(message, spec.dtype, allowance)
                batch[row] = _read(message, spec.dtype)
            else:
                batch[row, ...] = _read(message, spec.dtype)
        except ParseError as error:
            error.record, error.key = row, key
            raise
    return batch


def encode_tensor(value: Any, spec: TensorFeature, key: str) -> bytes:
    """Serialize a value as the spec's dtype. For a numeric spec, bytes are a serialized tensor."""
    try:
        if isinstance(spec.dtype, np.dtype) and (data := stored_bytes(value)) is not None:
            decode_tensors(Block.of([data]), spec, key)
            return data
        array = cast(value, spec.dtype)
        if not shape_fits(array.shape, spec.shape):
            raise SchemaError(f"expected shape {spec.shape}, found {array.shape}")
        return serialize_tensor(array)
    except (ParseError, SchemaError) as error:
        raise SchemaError(error.reason, key) from None


def shape_fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(shape) == len(wanted) and all(
        size is None or size == found for found, size in zip(shape, wanted, strict=True)
    )


def one_value(data: Any) -> bytes:
    """The bytes in a bytes-like object, or in a scalar array or tensor of strings."""
    if not isinstance(data, bytes) and getattr(data, "ndim", None) == 0:
        data = np.asarray(data).item()
    if isinstance(data, bytes):
        return data
    if isinstance(data, (bytearray, memoryview)) or (
        isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.ndim == 1
    ):
        return bytes(data)
    raise TypeError(f"expected one bytes value, found {type(data).__name__}")


def _checked_type(message: TensorMessage, wanted: ValueType | None) -> ValueType:
    found = _TYPES[message.code] if message.code in _TYPES else _rare_type(message.code)
    if wanted is None:
        return found
    if isinstance(wanted, np.dtype):
        if isinstance(found, np.dtype) and found == wanted:
            return wanted
    elif found is bytes:
        return wanted
    raise ParseError(f"expected a tensor of {type_name(wanted)}, found {type_name(found)}")


def _rare_type(code: int) -> ValueType:
    if code in UNSUPPORTED_TYPES:
        raise ParseError(f"numpy has no dtype for a {UNSUPPORTED_TYPES[code]} tensor")
    if code != NUMBER_CODES["bfloat16"]:
        raise _malformed(f"not a valid tensor: {code} is not the code of a dtype")
    try:
        dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise ParseError("a bfloat16 tensor needs the ml_dtypes package") from None
    return dtype


def _charge_fill(message: TensorMessage, dtype: ValueType, allowance: int) -> int:
    allowance -= message.filled * (dtype.itemsize if isinstance(dtype, np.dtype) else 8)
    if allowance < 0:
        raise ParseError(
            f"a tensor of shape {message.shape} leaves {message.filled} values to be filled in;"
            f" the limit is {MAX_FILLED_BYTES >> 20} MiB for one call or batch"
        )
    return allowance


def _read(message: TensorMessage, dtype: ValueType) -> Array:
    if isinstance(dtype, np.dtype):
        array = np.empty(message.shape, dtype)
        message.copy_to(_memory(array))
        return array
    strings: list[Any] = message.strings()
    if dtype is str:
        try:
            strings = [item.decode() for item in strings]
        except UnicodeDecodeError:
            raise ParseError("a string is not UTF-8; read the tensor as bytes") from None
    array = np.empty(len(strings) + message.filled, object)
    array[: len(strings)] = strings
    array[len(strings) :].fill(strings[-1] if strings else dtype())
    return array.reshape(message.shape)


def _memory(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _delimited(tag: bytes, body: bytes) -> bytes:
    return tag + _varint(len(body)) + body


def _check_size(size: int) -> None:
    if size > _MAX_MESSAGE_BYTES:
        raise SchemaError(f"a serialized tensor must be under 2 GiB, found {size} bytes")
