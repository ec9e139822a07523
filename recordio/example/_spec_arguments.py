"""Checks and normal forms for the arguments of specs."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import INT64, Array, ValueType, integer_range, type_name, untensored

ShapeLike: TypeAlias = "int | Iterable[int | None]"

# With the batch and step axes this stays within the 32 dimensions of numpy 1.
MAX_DIMENSIONS = 30
MAX_ELEMENTS = 2**31 - 1
_INT64_MAX = 2**63 - 1


def whole_number(value: Any, name: str, least: int) -> int:
    try:
        number = None if isinstance(value, (bool, np.bool_)) else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise SchemaError(f"{name} must be an integer, found {value!r}")
    if not least <= number <= _INT64_MAX:
        raise SchemaError(f"{name} must be from {least} to 2**63 - 1, found {number}")
    return number


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The items of a sequence, or one value that stands for a sequence of one."""
    if isinstance(value, (str, bytes)):
        return (value,)
    try:
        return tuple(value)
    except TypeError:
        return (value,)


def open_shape(shape: ShapeLike) -> tuple[int | None, ...]:
    """Normalise a shape in which None or -1 stands for a size that varies."""
    if shape is None:
        raise SchemaError("shape is required; a scalar's shape is ()")
    sizes = [
        -1 if size is None else whole_number(size, "a dimension", -1) for size in as_tuple(shape)
    ]
    if len(sizes) > MAX_DIMENSIONS:
        raise SchemaError(f"a shape has at most {MAX_DIMENSIONS} dimensions, found {len(sizes)}")
    if math.prod(size for size in sizes if size > 0) > MAX_ELEMENTS:
        raise SchemaError(f"a shape holds at most 2**31 - 1 values, found {tuple(sizes)}")
    return tuple(None if size < 0 else size for size in sizes)


def fixed_shape(shape: ShapeLike) -> tuple[int, ...]:
    sizes = open_shape(shape)
    if None in sizes:
        raise SchemaError(
            f"every dimension must be known, found shape {sizes};"
            " use RaggedFeature or FixedLenSequenceFeature if the length varies"
        )
    return tuple(size for size in sizes if size is not None)


def counted_shape(shape: ShapeLike) -> tuple[int, ...]:
    """Normalise a shape in which one size may be -1, for the number of values to settle."""
    given = shape if shape is None else as_tuple(shape)
    sizes = tuple(-1 if size is None else size for size in open_shape(given))
    if any(size is None for size in given):  # TensorFlow's users mean rows that differ.
        fixed_shape(given)
    if -1 in sizes and (sizes.count(-1) > 1 or 0 in sizes):
        raise SchemaError(f"the number of values cannot settle the shape {sizes}; give more sizes")
    return sizes


def shape_fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(shape) == len(wanted) and all(
        size is None or size == found for found, size in zip(shape, wanted, strict=True)
    )


def feature_key(key: object, name: str = "a key") -> str:
    if not isinstance(key, str):
        raise SchemaError(f"{name} must be a str, found {key!r}")
    try:
        key.encode()
    except UnicodeEncodeError:
        raise SchemaError(f"{name} must be valid Unicode, found {key!r}") from None
    return str.__str__(key)  # The str() of an enum's member is its name, not its value.


def optional_key(key: object, name: str) -> str | None:
    if key is not None and not feature_key(key, name):
        raise SchemaError(f"{name} must not be empty")
    return None if key is None else feature_key(key)


def default_array(value: Any, shape: tuple[int, ...], dtype: ValueType | None) -> Array | None:
    """Convert a default to a read-only array. It is reshaped, never broadcast.

    A `dtype` of None keeps the words and integers that a lookup takes.
    """
    if value is None:
        return None
    try:
        given = np.array(untensored(value), dtype=object)
    except ValueError:
        raise SchemaError("default_value must not be nested unevenly") from None
    items = [_default_item(item, dtype) for item in given.reshape(-1)]
    count = abs(math.prod(shape))
    if len(items) % count if -1 in shape else len(items) != count:
        amount = f"a multiple of {count}" if -1 in shape else count
        raise SchemaError(
            f"default_value must have {amount} values for shape {shape}, found {len(items)}"
        )
    if not count:  # As in TensorFlow, the default of an empty shape is no default.
        return None
    try:
        with np.errstate(over="raise"):
            array = np.array(items, dtype if isinstance(dtype, np.dtype) else object).reshape(shape)
    except (OverflowError, FloatingPointError):
        raise SchemaError(f"default_value does not fit {dtype}") from None
    array.flags.writeable = False
    return array


def _default_item(item: Any, dtype: ValueType | None) -> Any:
    if isinstance(item, (np.generic, np.ndarray)) and item.ndim == 0:
        item = item.item()
    if dtype is None:
        return _default_item(item, INT64 if isinstance(item, int) else bytes)
    if not isinstance(dtype, np.dtype):
        try:
            if isinstance(item, (str, bytes)):
                encoded = item.encode() if isinstance(item, str) else item
                return encoded.decode() if dtype is str else encoded
        except UnicodeError:
            raise SchemaError(f"default_value must be valid UTF-8, found {item!r}") from None
    elif dtype.kind == "f":
        if isinstance(item, (int, float)):
            return item
    elif isinstance(item, int):
        low, high = integer_range(dtype)
        if low <= item <= high:
            return item
    raise SchemaError(f"default_value must hold {type_name(dtype)} values, found {item!r}")
