"""Arrays to and from TensorProto, the format of `tf.io.serialize_tensor`."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from recordio.errors import ParseError, SchemaError, _malformed
from recordio.example._dtypes import Array, ValueType, any_type, type_name
from recordio.example._spec_arguments import shape_fits
from recordio.example._spec_bases import Codec, Output
from recordio.example.codecs._tensor_wire import (
    NUMBER_CODES,
    STRING_CODE,
    TensorMessage,
    stack_numbers,
)
from recordio.example.values._cast import (
    as_bytes,
    canonical,
    cast,
    one_value,
    stored_bytes,
    whole_array,
)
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

    It takes bools, integers, floats, complex numbers, strings, and the bfloat16 of `ml_dtypes`, in
    up to 32 dimensions. Other values are converted as numpy would, so Python floats are float64.
    `str` becomes UTF-8.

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
        content = _memory(np.ascontiguousarray(canonical(array), array.dtype.newbyteorder("=")))
        body = [b"\x22", _varint(content.size), content.data] if content.size else []
    dims = [_delimited(b"\x12", b"\x08" + _varint(size) if size else b"") for size in array.shape]
    parts = [b"\x08", _varint(code), _delimited(b"\x12", b"".join(dims)), *body]
    _check_size(sum(map(len, parts)))
    return b"".join(parts)


def parse_tensor(serialized: Any, dtype: Any = None) -> Array:
    """Parse the bytes of a TensorProto into a new array.

    It also reads the typed lists of `tf.make_tensor_proto`. As in TensorFlow, a list that is
    shorter than the shape is filled with its last value, here up to 64 MiB. bfloat16 needs
    `ml_dtypes`.

    Args:
        serialized: What `serialize_tensor` or TensorFlow wrote.
        dtype: The dtype that the tensor must have; nothing is cast. Strings come as an object array
            of `bytes`, or of `str` if that is the `dtype`.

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


class TensorCodec(Codec):
    layout = "tail"

    def __init__(self, shape: tuple[int | None, ...], dtype: ValueType) -> None:
        self.output = Output(shape, dtype)

    def decode(self, values: Block, seeds: Array | None = None) -> Array:
        wanted, dtype = self.output
        shape = tuple(size for size in wanted if size is not None)
        is_open = len(shape) < len(wanted)
        start = 0
        if is_open:
            batch = np.empty(len(values), object)
        elif isinstance(dtype, np.dtype):
            batch = np.empty((len(values), *shape), dtype)
            # It stops at a bad row, and the loop below then says what is wrong with that row.
            start = stack_numbers(values, NUMBER_CODES[dtype.name], shape, _memory(batch))
        else:
            batch = np.empty((len(values), *shape), object)
        allowance = MAX_FILLED_BYTES
        for row in range(start, len(values)):
            try:
                message = TensorMessage(values, row)
                _checked_type(message, dtype)
                if not shape_fits(message.shape, wanted):
                    raise ParseError(f"expected a tensor of shape {wanted}, found {message.shape}")
                if is_open:
                    allowance = _charge_fill(message, dtype, allowance)
                    batch[row] = _read(message, dtype)
                else:
                    batch[row, ...] = _read(message, dtype)
            except ParseError as error:
                error.record = row
                raise
        return batch

    def encode(self, value: Any) -> bytes:
        """For a numeric dtype, bytes are a serialized tensor."""
        shape, dtype = self.output
        if isinstance(dtype, np.dtype) and (data := stored_bytes(value)) is not None:
            try:
                self.decode(Block.of([data]))
            except ParseError as error:
                raise SchemaError(error.reason) from None
            return data
        array = cast(value, dtype)
        if not shape_fits(array.shape, shape):
            raise SchemaError(f"expected shape {shape}, found {array.shape}")
        return serialize_tensor(array)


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
