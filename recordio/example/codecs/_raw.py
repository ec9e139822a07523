"""Arrays that are stored as their raw memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import Array, memory_type, type_name, untensored
from recordio.example._spec_arguments import MAX_DIMENSIONS, shape_fits, whole_number
from recordio.example._spec_bases import Codec, Output
from recordio.example.codecs._gather import copy_into, sizes_of
from recordio.example.values._cast import canonical, cast, stored_bytes
from recordio.example.values._inputs import TOO_LARGE
from recordio.example.wire._block import Block


def normalised(array: Array) -> Array:
    """Put copied memory in native byte order, and make every true bool 1. It works in place."""
    if array.dtype.kind == "b":
        np.not_equal(array.view(np.uint8), 0, out=array)
    elif not array.dtype.isnative:
        return array.byteswap(inplace=True).view(array.dtype.newbyteorder("="))
    return array


def size_fault(shape: tuple[int | None, ...], dtype: np.dtype[Any], found: int) -> str:
    unit = math.prod(size for size in shape if size is not None) * dtype.itemsize
    amount = f"a multiple of {unit}" if None in shape else unit
    return f"expected {amount} bytes for {type_name(dtype)} of shape {shape}, found {found}"


class RawCodec(Codec):
    layout = "memory"

    def __init__(self, shape: tuple[int | None, ...], dtype: np.dtype[Any]) -> None:
        self.output = Output(shape, dtype)
        self._dtype = dtype
        self._known = [size for size in shape if size is not None]
        self._unit = math.prod(self._known) * dtype.itemsize

    def decode(self, values: Block, seeds: Array | None = None) -> Array:
        shape, dtype, known, unit = self.output.shape, self._dtype, self._known, self._unit
        sizes, is_open = sizes_of(values), None in shape
        if sizes.count(unit) != len(sizes):
            for row, found in enumerate(sizes):
                if not is_open or found % unit:
                    raise ParseError(size_fault(shape, dtype, found), record=row)
        if not is_open:
            batch = np.empty((len(sizes), *known), dtype)
            copy_into(values, [batch])
            return normalised(batch)
        axis = shape.index(None)
        before, after = known[:axis], known[axis:]
        arrays = [np.empty((*before, found // unit, *after), dtype) for found in sizes]
        copy_into(values, arrays)
        return np.fromiter(map(normalised, arrays), object, len(arrays))

    def encode(self, value: Any) -> bytes:
        shape, unit = self.output.shape, self._unit
        if (data := stored_bytes(value)) is not None:
            if len(data) % unit if None in shape else len(data) != unit:
                amount = f"a multiple of {unit}" if None in shape else unit
                raise SchemaError(f"expected {amount} bytes for shape {shape}, found {len(data)}")
            return data
        array = cast(value, self._dtype)
        if not shape_fits(array.shape, shape):
            raise SchemaError(f"expected shape {shape}, found {array.shape}")
        if array.nbytes >= 2**31:
            raise SchemaError(TOO_LARGE)
        return canonical(array).tobytes()


def decode_raw(
    values: Any, dtype: Any, little_endian: bool = True, fixed_length: int | None = None
) -> Array:
    """Read bytes as numbers, as `tf.io.decode_raw` does.

    Args:
        values: One bytes-like object, or an array or nested lists of equally long ones.
        dtype: The type of the numbers. A big-endian one has the effect of `little_endian=False`.
        little_endian: The byte order in `values`.
        fixed_length: First cuts each value to this many bytes, or pads it with zeros, so that the
            values may differ in length.

    Returns:
        A new array in native byte order, with the shape of `values` and one more axis.

    Raises:
        ParseError: The values differ in length, or do not hold a whole number of items. Its
            `record` counts the values in C order.
    """
    stored = memory_type(dtype)
    if not little_endian:
        stored = stored.newbyteorder(">")
    shape, items = _flattened(untensored(values))
    block = Block.of(items)
    size = 0
    if fixed_length is not None:
        size = whole_number(untensored(fixed_length), "fixed_length", 1)
        if size % stored.itemsize:
            unit = f"{stored.itemsize} bytes for {stored.name}"
            raise SchemaError(f"fixed_length must be a multiple of {unit}, found {size}")
        block = Block.of([value[:size].ljust(size, b"\0") for value in block])
    sizes = sizes_of(block)
    size = sizes[0] if sizes else size
    if size % stored.itemsize:
        raise ParseError(
            f"expected a multiple of {stored.itemsize} bytes for {stored.name}, found {size}",
            record=0 if shape else None,
        )
    if sizes.count(size) != len(sizes):
        row = next(row for row, found in enumerate(sizes) if found != size)
        raise ParseError(
            f"expected {size} bytes, as in the first value, found {sizes[row]};"
            " give fixed_length, or use RawFeature with a dimension of None if the length varies",
            record=row,
        )
    result = np.empty((*shape, size // stored.itemsize), stored)
    copy_into(block, [result])
    return normalised(result)


def _flattened(values: Any) -> tuple[tuple[int, ...], list[Any]]:
    if hasattr(type(values), "iloc"):  # A pandas column.
        values = np.asarray(values)
    if isinstance(values, np.ndarray):
        if values.dtype == np.uint8 and values.ndim == 1:
            return (), [values]
        if values.dtype.kind == "S":  # Its items would lose their trailing NULs.
            values = values.view(f"V{values.itemsize}")
        return values.shape, values.reshape(-1).tolist()
    shape: tuple[int, ...] = ()
    items = [values]
    # numpy would take a bytearray or a memoryview for one more axis.
    while items and isinstance(items[0], (list, tuple)):
        shape += (len(items[0]),)
        if len(shape) > MAX_DIMENSIONS:
            raise ValueError(f"values must be nested at most {MAX_DIMENSIONS} deep")
        if any(not isinstance(item, (list, tuple)) or len(item) != shape[-1] for item in items):
            raise ValueError("values must not be nested unevenly")
        items = [inner for item in items for inner in item]
    return shape, items
