"""From a user's rows or columns to a table of checked values."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import Array
from recordio.mindrecord._fields import Field, Layout
from recordio.mindrecord._table import Table

_ACCEPTED = {
    "int32": "an int that fits int32, or a numpy.int32",
    "int64": "an int that fits int64, or a numpy.int64",
    "float32": "a float that fits float32, or a numpy.float32",
    "float64": "a float or a numpy.float64",
    "string": "a str of valid Unicode",
    "bytes": "bytes",
}


def why_invalid(row: dict[str, Any], field: Field) -> str:
    if field.name not in row:
        return "it is missing"
    expected = _ACCEPTED[field.type] if field.shape is None else f"an ndarray of {field.describe()}"
    return f"expected {expected}, found {_describe(row[field.name])}"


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
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        row = int(np.argwhere(np.ma.getmaskarray(values))[0, 0]) if row is None else row
        raise SchemaError(f"row {row}: a MindRecord cannot hold a missing value", field.name)
    try:
        return np.asarray(values)
    except ValueError:
        where = "" if row is None else f"row {row}: "
        raise SchemaError(f"{where}the values are nested unevenly", field.name) from None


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
        reason = f"row {row}: expected {_ACCEPTED[field.type]}, found {_describe(values[row])}"
        raise SchemaError(reason, field.name)


def _plain_string(value: object) -> object:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return memoryview(value).tobytes()
    return "".join([value, ""]) if isinstance(value, str) else value


def _set_numbers(table: Table, number: int, field: Field, column: Any) -> None:
    values, counts = _flattened(column, field)
    wrong = counts % field.unit != 0 if field.is_open else counts != field.unit
    if wrong.any():
        row = int(wrong.argmax())
        reason = f"row {row}: {counts[row]} values do not fit {field.describe()}"
        raise SchemaError(reason, field.name)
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
        values, counts = column, np.full(len(column), math.prod(column.shape[1:]), np.int64)
    elif set(map(type, column)) in ({int}, {float}) and (
        (values := np.array(list(column))).dtype.kind == "i" or type(column[0]) is float
    ):
        counts = np.ones(len(column), np.int64)
    else:
        # Each row is converted apart, since joining them first could round an integer.
        rows = [
            _converted(_unmasked(values, field, row), field, row, None)
            for row, values in enumerate(column)
        ]
        return np.concatenate(rows), np.fromiter(map(len, rows), np.int64, len(rows))
    return _converted(values, field, 0, counts), counts


def _converted(values: Array, field: Field, first_row: int, counts: Array | None) -> Array:
    flat, dtype = values.reshape(-1), np.dtype(field.type)
    if flat.dtype == dtype or not flat.size:
        return np.ascontiguousarray(flat) if flat.size else np.empty(0, dtype)
    if flat.dtype.kind not in ("biu" if dtype.kind == "i" else "biuf"):
        found = _describe(flat[0] if flat.dtype == object and flat.size == 1 else values)
        raise SchemaError(f"row {first_row}: expected {field.type}, found {found}", field.name)
    with np.errstate(over="ignore"):
        result = flat.astype(dtype)
    if dtype.kind == "i":
        lost = (result != flat) | ((result < 0) != (flat < 0))
    else:
        lost = np.isinf(result) & ~np.isinf(flat)
    if lost.any():
        at = int(lost.argmax())
        row = first_row if counts is None else int(np.cumsum(counts).searchsorted(at, "right"))
        raise SchemaError(f"row {row}: {flat[at]} does not fit {field.type}", field.name)
    return result
