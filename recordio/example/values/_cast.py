"""Users' values as whole arrays of one dtype, for the specs that store an array as bytes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import Array, ValueType, integer_range, untensored
from recordio.example.values._inputs import as_array, is_masked_array
from recordio.example.values._narrowing import Changed, Refused, narrowed

_SCALARS = frozenset((bool, int, float, complex, bytes, str))
_NULLABLE_LIBRARIES = ("pandas", "pyarrow", "polars")
_MAX_DEPTH = 64


def stored_bytes(value: Any) -> bytes | None:
    """The content of a value that is one run of bytes, or None if it is an array of values."""
    if type(value) is np.ndarray and value.dtype == object and not value.ndim:
        value = value.item()
    value = untensored(value)
    if isinstance(value, (bytes, bytearray)) or (
        isinstance(value, memoryview) and value.format in ("B", "c") and value.ndim == 1
    ):
        return bytes(value)
    return None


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


def canonical(array: Array) -> Array:
    """A view of other memory may hold bools above 1."""
    return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array


def whole_array(value: Any) -> Array:
    """Convert as numpy does, unless that would change a value or fill in a missing one."""
    array = _as_numpy_would(value)
    try:
        _check_listed_integers(value, array)
    except Changed as change:
        raise SchemaError(change.reason) from None
    return array


def _as_numpy_would(value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    value = _without_gaps(value, 0)
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        array = np.asarray(value)
        # numpy's own strings drop trailing NULs, and turn numbers among them into text.
        return np.array(value, object) if array.dtype.kind in "SU" else array
    except (TypeError, ValueError, RuntimeError) as error:
        raise SchemaError(f"cannot make an array of this {type(value).__name__}: {error}") from None


def _without_gaps(value: Any, depth: int) -> Any:
    """Refuse missing items, in whose place numpy would put NaN or what lies under a mask."""
    if isinstance(value, (list, tuple)):
        if _SCALARS.issuperset(map(type, value)):
            return value
        if depth == _MAX_DEPTH:
            raise SchemaError(f"a value may be nested at most {_MAX_DEPTH} deep")
        return [_without_gaps(item, depth + 1) for item in value]
    if isinstance(value, bytearray):
        return bytes(value)
    if type(value).__module__.startswith(_NULLABLE_LIBRARIES):
        try:
            value = as_array(value)
        except Refused as refusal:
            raise SchemaError(refusal.reason) from None
    if is_masked_array(value) and np.ma.is_masked(value):
        raise SchemaError("a tensor cannot hold masked values, nulls or pandas.NA")
    return value.detach() if getattr(value, "requires_grad", False) else untensored(value)


def _is_integer(item: Any) -> bool:
    return isinstance(item, int) or (
        not isinstance(item, float) and np.asarray(item).dtype.kind in "iu"
    )


def _check_listed_integers(value: Any, result: Array) -> None:
    """numpy makes floats of the integers in a list that also has floats, or very large ones."""
    if result.dtype.kind not in "fc" or not isinstance(value, (list, tuple)):
        return
    large = np.flatnonzero(np.abs(result.real) >= 2.0 ** (np.finfo(result.dtype).nmant + 1))
    if len(large):
        given, stored = np.array(value, object).flat[large], result.real.flat[large]
        for at, item, kept in zip(large.tolist(), given.tolist(), stored.tolist(), strict=True):
            if _is_integer(item) and int(item) != kept:
                raise Changed(int(item), result.dtype, at)


def as_floats(value: Any, array: Array, dtype: np.dtype[Any], rounds: bool) -> Array:
    """`narrowed`, for the array that numpy made of `value`."""
    result = narrowed(array, dtype, rounds)
    _check_listed_integers(value, result)
    return result


def as_bytes(item: object) -> bytes:
    if isinstance(item, (bytes, bytearray, memoryview)):
        return bytes(item)
    if not isinstance(item, str):
        raise SchemaError(f"expected bytes or str values, found {type(item).__name__}")
    try:
        return item.encode()
    except UnicodeEncodeError:
        raise SchemaError("a str value is not valid Unicode") from None


def cast(value: Any, dtype: ValueType) -> Array:
    """Convert to `dtype`. Floats may be rounded, but no other value may change."""
    array = _as_numpy_would(value)
    if not isinstance(dtype, np.dtype):
        strings = array.astype(object, copy=False)
        if dtype is str:
            try:
                for item in strings.flat:
                    as_bytes(item).decode()
            except UnicodeDecodeError:
                raise SchemaError("expected str values, found bytes that are not UTF-8") from None
        return strings
    if array.size == 0:
        return np.empty(array.shape, dtype)
    if array.dtype == dtype and (array is value or dtype.kind in "biu"):
        return array
    if array.dtype.kind == "O":
        value = array.tolist()
        array = _as_numpy_would(value)
    if dtype.kind in "biu":
        return _cast_to_integers(value, array, dtype)
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise SchemaError(f"expected {dtype} values, found {array.dtype}")
    try:
        return as_floats(value, array, dtype, rounds=True)
    except Changed as change:
        remedy = (
            "choose a wider dtype" + ", or pass a float to have it rounded" * change.is_rounding
        )
        raise SchemaError(f"{change.cause}; {remedy}") from None


def _cast_to_integers(value: Any, array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype.kind in "biu":
        extremes = [int(array.min()), int(array.max())]
    else:  # numpy makes floats or objects of Python integers that no one dtype holds.
        exact = np.array(value, object) if isinstance(value, (list, tuple, int)) else array
        try:
            extremes = [operator.index(item) for item in exact.flat]
        except TypeError:
            raise SchemaError(f"expected {dtype} values, found {array.dtype}") from None
        array = exact
    low, high = integer_range(dtype)
    for number in extremes:
        if not low <= number <= high:
            raise SchemaError(f"{number} does not fit {dtype}")
    return array.astype(dtype)
