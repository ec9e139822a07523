"""One record's value, in the few forms that the native encoder reads."""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example.encode._sparse import check_steps, check_within, checked_parts, packed_lists
from recordio.example.values._inputs import (
    NUMBER_KINDS,
    TOO_LARGE,
    as_array,
    is_missing,
    is_pillow_image,
    png_of,
    unmasked,
)
from recordio.example.values._narrowing import Refused


def plain(value: Any) -> Any:
    """Convert one record's value to a Python scalar, a list or an ndarray of numbers.

    The result is None if the value is missing.
    """
    if isinstance(value, np.generic):
        if value.dtype.kind in NUMBER_KINDS and value.itemsize <= 8:
            return float(value) if value.dtype.kind == "f" else int(value)
    elif is_missing(value):
        return None
    elif isinstance(value, bytearray) or (
        isinstance(value, memoryview) and value.format in ("B", "c")
    ):
        return bytes(value)
    elif isinstance(value, RaggedArray):
        return list(value)
    elif isinstance(value, SparseArray):
        return _rows_of_record(value)
    elif is_pillow_image(value):
        return png_of(value)
    if hasattr(type(value), "__array__") or isinstance(value, (memoryview, array.array)):
        return _plain_array(value)
    if isinstance(value, Sequence):
        if len(value) >= 2**31:
            raise Refused(TOO_LARGE)
        return list(value)
    raise Refused(f"cannot write a value of type {type(value).__name__}")


def _plain_array(value: Any) -> Any:
    values = unmasked(as_array(value))
    if values is None or values.dtype.kind in NUMBER_KINDS:
        return values
    if values.dtype.kind not in "OSUT":
        raise Refused(f"cannot write values of dtype {values.dtype}")
    items = values.tolist()
    if values.ndim or isinstance(items, (int, float, bytes, str, list, tuple)):
        return items
    if isinstance(items, np.ndarray) and items.dtype == object and not items.ndim:
        raise Refused("cannot write a 0-d object array inside another")
    if items is value:
        raise Refused(f"cannot write a value of type {type(value).__name__}")
    return plain(items)


def _rows_of_record(sparse: SparseArray) -> Any:
    """The values of one record's `VarLenFeature`, or the steps of its feature list."""
    indices, values, shape = checked_parts(sparse)
    if len(shape) > 2:
        raise Refused(f"a SparseArray of {len(shape)} dimensions needs a SparseFeature")
    check_within(indices, shape)
    indices, zeros = indices.astype(np.int64), np.zeros(len(values), np.int64)
    if len(shape) == 1:
        return plain(packed_lists(values, zeros, indices[:, 0], 1, zeros).values)
    check_steps(shape[0])
    return list(packed_lists(values, indices[:, 0], indices[:, 1], shape[0], zeros))
