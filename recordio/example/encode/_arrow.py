"""From an Arrow record batch to the columns that `write_batch` takes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._arrow_types import is_list, leaves, stored_type, value_type
from recordio.example._dtypes import Array
from recordio.example._nulls import with_nulls
from recordio.example._packed import PackedStrings
from recordio.example.encode._columns import ForeignColumn, row_holding
from recordio.example.encode._sparse import splits_of
from recordio.example.values._arrow_tensors import as_lists, is_tensor_type
from recordio.example.values._inputs import is_arrow_column
from recordio.example.values._narrowing import Refused

Level = tuple[Array, int | None]
"""The splits of one level of lists, and the size of each if the type fixes it."""


class NullInList(SchemaError):
    row = 0


class _Leaf(ForeignColumn):
    """One key under a column of a table."""

    def __init__(self, name: str, array: pa.Array | pa.ChunkedArray, key: str) -> None:
        self._name, self._array, self._key = name, array, key
        self._row_size = array.nbytes // max(len(array), 1) + 8

    def __len__(self) -> int:
        return len(self._array)

    def piece(self, start: int, budget: int, packs_strings: bool) -> Any:
        rows = self._array.slice(start, min(budget // self._row_size + 1, len(self) - start))
        if isinstance(rows, pa.ChunkedArray):
            try:
                rows = rows.chunk(0) if rows.num_chunks == 1 else pa.concat_arrays(rows.chunks)
            except pa.ArrowInvalid:  # Their dictionaries do not combine.
                rows = next(chunk for chunk in rows.chunks if len(chunk))
        try:
            ((key, *parts),) = flattened(self._name, rows, self._key.__eq__)
            if not parts[1] and parts[0].null_count == len(rows):
                return [None] * len(rows)
            is_packed = packs_strings and _holds_strings(parts[0])
            return (_string_column if is_packed else column_of)(key, *parts)
        except NullInList as error:
            raise Refused("a list holds a null, which a record cannot", error.row) from None


def table_columns(table: pa.Table | pa.RecordBatch) -> dict[str, ForeignColumn]:
    """Like `columns_of`, for any specs, and in bounded memory."""
    columns: dict[str, ForeignColumn] = {}
    for field, array in zip(table.schema, table.columns, strict=True):
        for key, _, leaf in leaves(field.name, field.type):
            if key in columns:
                raise SchemaError("two columns have this name", key)
            if value_type(leaf) is None:
                raise SchemaError(
                    f"a record cannot hold values of type {leaf}; cast them to numbers or strings",
                    key,
                )
            columns[key] = _Leaf(field.name, array, key)
    return columns


def without_structs(columns: dict[str, Any]) -> dict[str, Any]:
    """Among any columns, give each field of an Arrow struct its own, as in a table."""
    flat: dict[str, Any] = {}
    for name, column in columns.items():
        own: dict[str, Any] = {name: column}
        if is_arrow_column(column) and [key for key, *_ in leaves(name, column.type)] != [name]:
            own = table_columns(pa.table(own))
        for key in own.keys() & flat.keys():
            raise SchemaError("two columns have this name", key)
        flat |= own
    return flat


def columns_of(batch: pa.RecordBatch) -> dict[str, Any]:
    """The columns for a writer that has `features=features_of(batch.schema)`.

    A null leaves the key out, and an empty list is written as one. Arrays may be sliced,
    dictionary-encoded, large or views. Numbers and strings without nulls are not copied.

    Raises:
        SchemaError: A list holds a null, or no record can hold a column's type.
    """
    return {
        key: (_string_column if _holds_strings(parts[0]) else column_of)(key, *parts)
        for name, array in zip(batch.schema.names, batch.columns, strict=True)
        for key, *parts in flattened(name, array)
    }


def _stored(array: pa.Array) -> pa.Array:
    if is_tensor_type(array.type):
        return as_lists(array)
    if isinstance(array, pa.ExtensionArray):
        return _stored(array.storage)
    if pa.types.is_dictionary(array.type):
        return _stored(array.dictionary_decode())
    if pa.types.is_run_end_encoded(array.type):
        return _stored(pc.run_end_decode(array))
    return array


def nulls_of(array: pa.Array) -> Array | None:
    return array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None


def flattened(
    key: str,
    array: pa.Array,
    wants: Callable[[str], bool] = lambda key: True,
    levels: Sequence[Level] = (),
    absent: Array | None = None,
) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each key under a column, with its innermost array, the levels around it and its null rows.

    Null rows are empty. The innermost array keeps its own nulls.
    """
    array = _stored(array)
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from flattened(f"{key}/{field.name}", child, wants, levels, absent)
    elif is_list(array.type):
        if not levels:
            absent = nulls_of(array)
        elif array.null_count and any(wants(name) for name, *_ in leaves(key, array.type)):
            _refuse_nulls(key, array, levels)
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        level = splits_of(lengths), getattr(array.type, "list_size", None)
        yield from flattened(key, array.flatten(), wants, [*levels, level], absent)
    elif wants(key):
        yield key, array, levels, absent


def _refuse_nulls(key: str, array: pa.Array, levels: Sequence[Level]) -> None:
    if (nulls := nulls_of(array)) is not None:
        row = row_holding([splits for splits, _ in levels], int(nulls.argmax()))
        error = NullInList(f"row {row}: a list holds a null, which a record cannot", key)
        error.row = row
        raise error


def to_numpy(key: str, array: pa.Array) -> Array:
    """The values of a flat array, with zeros or None in place of its nulls."""
    if (dtype := value_type(stored_type(array.type))) is None:
        raise SchemaError(f"a record cannot hold values of type {array.type}", key)
    if not isinstance(dtype, np.dtype) or not array.null_count:
        values: Array = array.to_numpy(zero_copy_only=False)
        return values
    values = np.zeros(len(array), dtype)
    values[array.is_valid().to_numpy(zero_copy_only=False)] = to_numpy(key, array.drop_null())
    return values


def packed_strings(array: pa.Array) -> PackedStrings:
    """The values of an array of bytes or text that has no nulls, on the same memory."""
    array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    bounds: Array = np.zeros(1, np.int64)
    if count := len(array):  # An array that holds nothing may lack its buffers.
        bounds = np.frombuffer(offsets, np.int64, count + 1, 8 * array.offset)
    return PackedStrings(np.frombuffer(data or b"", np.uint8), bounds, (count,), text=False)


def _holds_strings(array: pa.Array) -> bool:
    dtype = value_type(array.type)
    return dtype is bytes or dtype is str


def _nested(values: Any, levels: Sequence[Level]) -> Any:
    for splits, size in reversed(levels):
        if size is None or isinstance(values, RaggedArray):
            values = RaggedArray._unchecked(values, splits)
        else:
            values = values.reshape(len(splits) - 1, size, *values.shape[1:])
    return values


def _string_column(key: str, array: pa.Array, levels: Sequence[Level], absent: Array | None) -> Any:
    """Like `column_of`, but with no Python object for each value."""
    if levels:
        _refuse_nulls(key, array, levels)
        values, splits = _nested(packed_strings(array), levels[1:]), levels[0][0]
    elif (absent := nulls_of(array)) is None:
        return packed_strings(array)
    else:
        values = packed_strings(array.cast(pa.large_binary()).drop_null())
        splits = splits_of(~absent)
    return with_nulls(RaggedArray._unchecked(values, splits), absent)


def column_of(key: str, array: pa.Array, levels: Sequence[Level], absent: Array | None) -> Any:
    """Put together what `flattened` gave."""
    values: Any = to_numpy(key, array)
    if not levels:
        absent = nulls_of(array)
        return (
            values if absent is None or values.dtype == object else np.ma.array(values, mask=absent)
        )
    _refuse_nulls(key, array, levels)
    (splits, size), values = levels[0], _nested(values, levels[1:])
    if size is None or isinstance(values, RaggedArray):
        return with_nulls(RaggedArray._unchecked(values, splits), absent)
    shape = (len(splits) - 1, size, *values.shape[1:])
    if absent is None:
        return values.reshape(shape)
    dense = np.ma.array(np.zeros(shape, values.dtype), mask=True)
    dense[~absent] = values.reshape(int((~absent).sum()), *shape[1:])
    return dense
