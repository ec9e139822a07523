"""From a user's rows or columns to a table of checked values."""

from __future__ import annotations

import contextlib
import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import Array
from recordio.example.values._cast import as_floats
from recordio.example.values._inputs import as_array, is_pillow_image, png_of
from recordio.example.values._narrowing import Changed, Refused, narrowed
from recordio.mindrecord._errors import MRMWriteDatasetError
from recordio.mindrecord._fields import Field, Layout
from recordio.mindrecord._table import Table

_ACCEPTED = {"string": "a str of valid Unicode", "bytes": "bytes"}


class InvalidRowError(SchemaError, MRMWriteDatasetError):
    """A row does not fit the schema. Programs written for MindSpore catch the second base."""


def table_of_rows(layout: Layout, rows: tuple[Any, ...]) -> Table:
    """Check and convert one dict for each row, as `table_of_columns` would."""
    table = Table(layout, len(rows))
    try:
        table.take_rows(rows, _fitted)
    except SchemaError as error:
        reason = f"{error.reason}; nothing was written, so correct the row or leave it out"
        raise InvalidRowError(reason, error.key) from None
    return table


def _fitted(row: dict[str, Any], number: int, field: Field) -> Any:
    if field.name not in row:
        raise SchemaError(f"row {number}: it is missing", field.name)
    value = row[field.name]
    if field.type in _ACCEPTED:
        value = _plain_string(value)
        is_text = isinstance(value, str) and value.encode(errors="ignore").decode() == value
        if not (is_text if field.type == "string" else isinstance(value, bytes)):
            raise _no_string(value, field, number)
        return value
    values = _row_of(value, field, number)
    if len(values) % field.unit if field.is_open else len(values) != field.unit:
        raise _wrong_count(len(values), field, number)
    return values.item() if field.shape is None else values


def _no_string(value: object, field: Field, row: int) -> SchemaError:
    reason = f"row {row}: expected {_ACCEPTED[field.type]}, found {_describe(value)}"
    return SchemaError(reason, field.name)


def _wrong_count(count: int, field: Field, row: int) -> SchemaError:
    return SchemaError(f"row {row}: {count} values do not fit {field.describe()}", field.name)


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{type(value).__name__} of {value.dtype} of shape {list(value.shape)}"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an int of {value.bit_length()} bits"
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"


def table_of_columns(layout: Layout, columns: Mapping[str, Any]) -> Table:
    """Check and convert one column for each field.

    Raises:
        SchemaError: A column is missing, unknown or of another length, or a value does not fit.
    """
    names = {field.name for field in layout.fields}
    for key in columns:
        if key not in names:
            raise SchemaError(f"the schema lacks it, and has {layout.list_names()}", str(key))
    table = None
    for number, field in enumerate(layout.fields):
        if field.name not in columns:
            raise SchemaError("the batch lacks it", field.name)
        column = _with_rows(columns[field.name], field)
        if table is None:
            table = Table(layout, len(column))
        if len(column) != table.rows:
            raise SchemaError(
                f"expected {table.rows} rows, like {layout.fields[0].name!r}, found {len(column)}",
                field.name,
            )
        if table.rows:
            setter = _set_strings if field.type in ("string", "bytes") else _set_numbers
            setter(table, number, field, column)
    assert table is not None
    return table


def _with_rows(column: Any, field: Field) -> Any:
    """Give a list, tuple, ndarray or RaggedArray."""
    if isinstance(column, SparseArray):
        return _as_ragged(column, field)
    if isinstance(column, (list, tuple, RaggedArray)):
        return column
    if hasattr(column, "__array__") and np.ndim(column):
        return _unmasked(column, field)
    raise SchemaError(f"expected an array or list of rows, found {_describe(column)}", field.name)


def _unmasked(values: Any, field: Field, row: int | None = None) -> Array:
    if type(values) is np.ndarray:
        return values
    where = "" if row is None else f"row {row}: "
    try:
        array = as_array(values) if hasattr(values, "__array__") else np.asarray(values)
    except Refused as refusal:
        raise SchemaError(where + refusal.reason, field.name) from None
    except ValueError:
        raise SchemaError(f"{where}the values are nested unevenly", field.name) from None
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        row = int(np.argwhere(np.ma.getmaskarray(array))[0, 0]) if row is None else row
        raise SchemaError(f"row {row}: a MindRecord cannot hold a missing value", field.name)
    return np.asarray(array)


def _as_ragged(sparse: SparseArray, field: Field) -> RaggedArray:
    indices = np.asarray(sparse.indices)
    if indices.shape[1:] == (2,):
        rows = np.arange(int(sparse.dense_shape[0]) + 1)
        splits = np.searchsorted(indices[:, 0], rows)
        if splits[0] == 0 and splits[-1] == len(indices) and (np.diff(splits) >= 0).all():
            owners = np.repeat(rows[:-1], np.diff(splits))
            places = np.arange(len(indices)) - splits[owners]
            if np.array_equal(indices, np.stack([owners, places], axis=1)):
                return RaggedArray(sparse.values, splits)
    raise SchemaError("a MindRecord cannot hold a sparse array that has gaps", field.name)


def _set_strings(table: Table, number: int, field: Field, column: Any) -> None:
    if isinstance(column, np.ndarray):
        column = (column.reshape(-1) if column.size == len(column) else column).tolist()
    values = tuple(column)
    if table.set_strings(number, values) is None:
        return
    values = tuple(_plain_string(value) for value in values)
    if (row := table.set_strings(number, values)) is not None:
        raise _no_string(values[row], field, row)


def _plain_string(value: object) -> object:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return memoryview(value).tobytes()
    if is_pillow_image(value):
        with contextlib.suppress(Refused):  # The caller refuses it by its row.
            return png_of(value)
    return "".join([value, ""]) if isinstance(value, str) else value


def _set_numbers(table: Table, number: int, field: Field, column: Any) -> None:
    values, counts = _flattened(column, field)
    wrong = counts % field.unit != 0 if field.is_open else counts != field.unit
    if wrong.any():
        row = int(wrong.argmax())
        raise _wrong_count(counts[row], field, row)
    if field.shape is None:
        wide = values.astype(f"{values.dtype.kind}8", copy=False)
        table.set_numbers(number, np.require(wide, requirements=["C", "A"]).view(np.int64))
    else:
        table.set_arrays(number, values.view(np.uint8), np.cumsum(counts) * values.itemsize)


def _flattened(column: Any, field: Field) -> tuple[Array, Array]:
    """All values in the field's type, and how many each row has."""
    if isinstance(column, RaggedArray):
        if isinstance(column.values, RaggedArray):
            raise SchemaError("only one dimension of a MindRecord array may vary", field.name)
        values = _unmasked(column.values, field, 0)
        counts = np.diff(np.asarray(column.row_splits, np.int64)) * math.prod(values.shape[1:])
    elif isinstance(column, np.ndarray) and column.dtype != object:
        _check_shape(column.shape[1:], field, 0)
        values, counts = column, np.full(len(column), math.prod(column.shape[1:]), np.int64)
    elif set(map(type, column)) in ({int}, {float}) and (
        (values := np.array(list(column))).dtype.kind == "i" or type(column[0]) is float
    ):
        counts = np.ones(len(column), np.int64)
    else:
        # Each row is converted apart, since joining them first could round an integer.
        rows = [_row_of(value, field, row) for row, value in enumerate(column)]
        for row, value in enumerate(column if len(field.shape or ()) > 1 else ()):
            _check_shape(np.shape(value), field, row)
        return np.concatenate(rows), np.fromiter(map(len, rows), np.int64, len(rows))
    return _converted(values, field, 0, counts), counts


def _row_of(value: Any, field: Field, row: int) -> Array:
    return _converted(_unmasked(value, field, row), field, row, None, value)


def _check_shape(found: tuple[int, ...], field: Field, row: int) -> None:
    """Other numbers of dimensions are reshaped, but other sizes would scramble the values."""
    shape = field.shape or ()
    if (
        len(found) == len(shape) > 1
        and 0 not in found
        and any(size not in (-1, own) for size, own in zip(shape, found, strict=True))
    ):
        reason = f"row {row}: expected the shape {list(shape)}, found {list(found)}"
        raise SchemaError(reason, field.name)


def _converted(
    values: Array, field: Field, first_row: int, counts: Array | None, given: Any = None
) -> Array:
    """`given` is what numpy made `values` of."""
    flat, dtype = values.reshape(-1), np.dtype(field.type)
    if not flat.size:
        return np.empty(0, dtype)
    if flat.dtype.kind not in ("biu" if dtype.kind == "i" else "biuf"):
        found = _describe(flat.item() if flat.size == 1 else values)
        raise SchemaError(f"row {first_row}: expected {field.type}, found {found}", field.name)
    try:
        if dtype.kind == "i":
            return narrowed(flat, dtype, rounds=True)
        return as_floats(given, flat, dtype, rounds=True)
    except Changed as change:
        row = first_row if counts is None else np.cumsum(counts).searchsorted(change.index, "right")
        remedy = "give the field a wider type"
        remedy += ", or pass a float to have it rounded" * change.is_rounding
        raise SchemaError(f"row {row}: {change.cause}; {remedy}", field.name) from None
