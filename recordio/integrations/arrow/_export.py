"""From a batch of our arrays to Arrow. Numbers and offsets are shared, not copied."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._arrow_types import is_list
from recordio.example._batch import lengths_of
from recordio.example._dtypes import Array
from recordio.example._nulls import WithNulls
from recordio.example._packed import PackedStrings
from recordio.example.encode._sparse import splits_of
from recordio.example.values._inputs import as_array, objects
from recordio.example.values._narrowing import Refused

MAX_OFFSET = 2**31 - 1
_ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


def record_batch(batch: Mapping[str, Any], schema: pa.Schema | None = None) -> pa.RecordBatch:
    """Convert a batch. Its `lengths`, if it has any, cut the padding off sequence features.

    With `schema`, the result has exactly its columns and types, and a struct may be put together
    from the keys `outer/inner`, as `features_of` names them. Without, the types follow the arrays.

    Raises:
        SchemaError: A column is missing, has another number of rows, has a null that `schema`
            does not allow, or cannot be converted.
    """
    arrays, names = _columns(batch, lengths_of(batch), schema, "")
    if schema is None:
        return pa.RecordBatch.from_arrays(arrays, names)
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _columns(
    columns: Mapping[str, Any], lengths: Mapping[str, Any], fields: Any, prefix: str
) -> tuple[list[pa.Array], list[str]]:
    wanted = (
        [(key, None) for key in columns] if fields is None else [(f.name, f.type) for f in fields]
    )
    required = {field.name for field in fields or () if not field.nullable}
    arrays: list[pa.Array] = []
    folders = None
    for key, type in wanted:
        if not isinstance(key, str):
            raise SchemaError(f"a column's name must be a str, found {key!r}")
        path = prefix + key
        column, steps = columns.get(key), lengths.get(key)
        if key not in columns:
            folders = folders or (_by_folder(columns), _by_folder(lengths))
            column, steps = (each.get(key) for each in folders)
            if not column or not pa.types.is_struct(type):
                raise SchemaError("the batch has no such column", path)
        try:
            if isinstance(column, Mapping):
                array = _struct(*_columns(column, steps or {}, type, f"{path}/"))
            else:
                array = _convert(column if steps is None else _unpadded(column, steps), type)
            arrays.append(array if type is None or array.type == type else array.cast(type))
        except Refused as refusal:
            raise SchemaError(refusal.reason, path) from None
        except _ARROW_ERRORS as error:
            raise SchemaError(f"Arrow cannot hold it: {error}", path) from None
        if key in required and array.null_count:  # Spark would read a zero.
            raise SchemaError("the record lacks it, but the schema says NOT NULL", path)
        if len(arrays[-1]) != len(arrays[0]):
            first = prefix + wanted[0][0]
            raise SchemaError(f"it has {len(array)} rows, but {first!r} has {len(arrays[0])}", path)
    return arrays, [key for key, _ in wanted]


def _by_folder(columns: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The columns `outer/inner`, by every way to cut their names at a slash."""
    folders: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        at = -1
        while (at := name.find("/", at + 1)) >= 0:
            folders.setdefault(name[:at], {})[name[at + 1 :]] = column
    return folders


def _struct(arrays: Sequence[pa.Array], names: Sequence[str], absent: Array | None = None) -> Any:
    if not arrays:
        raise Refused("it is an empty dict")
    return pa.StructArray.from_arrays(
        arrays, names, mask=None if absent is None else pa.array(absent)
    )


def _unpadded(column: Any, lengths: Any) -> Any:
    if isinstance(column, (RaggedArray, WithNulls)):
        return column
    rows, lengths = _numpy(column), as_array(lengths)
    if rows.ndim < 2 or lengths.shape != rows.shape[:1]:
        raise Refused(f"lengths of shape {lengths.shape} do not suit its shape {rows.shape}")
    if ((lengths < 0) | (lengths > rows.shape[1])).any():
        raise Refused(f"its lengths must be from 0 to its {rows.shape[1]} steps")
    kept = np.arange(rows.shape[1]) < lengths[:, None]
    steps = rows.reshape(kept.size, *rows.shape[2:]) if kept.all() else rows[kept]
    return RaggedArray._unchecked(steps, splits_of(lengths))


def _numpy(column: Any) -> Any:
    if (type(column) is np.ma.MaskedArray and column.ndim) or isinstance(column, PackedStrings):
        return column
    rows = objects(list(column)) if isinstance(column, (list, tuple)) else as_array(column)
    if not rows.ndim:
        raise Refused(f"expected one row for each record, found a single {type(column).__name__}")
    return rows


def _inside(type: pa.DataType | None) -> pa.DataType | None:
    return type.value_type if type is not None and is_list(type) else None


def _validity(absent: Array | None) -> pa.Buffer | None:
    if absent is None or not absent.any():
        return None
    return pa.py_buffer(np.packbits(~absent, bitorder="little"))


def _convert(column: Any, type: pa.DataType | None, absent: Array | None = None) -> pa.Array:
    """`type` settles what the arrays leave open, but the result may still need a cast."""
    if isinstance(column, WithNulls):
        if isinstance(strings := column.values, PackedStrings):
            mask = np.repeat(column.absent, math.prod(strings.shape[1:]))
            return _dense(strings, type, mask.reshape(strings.shape))
        if not isinstance(column.values, np.ndarray):
            return _convert(column.values, type, column.absent)
        rows = pa.array(np.cumsum(~column.absent) - 1, mask=column.absent)
        return _convert(column.values, type).take(rows)
    if isinstance(column, RaggedArray):
        values = _convert(column.values, _inside(type))
        return _lists(values, as_array(column.row_splits), type, absent)
    if isinstance(column, SparseArray):
        return _sparse(column, type, absent)
    rows = _numpy(column)
    if np.ma.isMaskedArray(rows):
        return _dense(np.asarray(rows), type, np.ma.getmaskarray(rows))
    return _dense(rows, type, None)


def _lists(
    values: pa.Array, splits: Array, type: pa.DataType | None, absent: Array | None = None
) -> pa.Array:
    rows, validity = len(splits) - 1, _validity(absent)
    if splits[0] != 0 or splits[-1] != len(values) or (splits[1:] < splits[:-1]).any():
        raise Refused(f"row_splits must rise from 0 to the {len(values)} values")
    if (size := getattr(type, "list_size", None)) is not None and (np.diff(splits) == size).all():
        return pa.Array.from_buffers(
            pa.list_(values.type, size), rows, [validity], children=[values]
        )
    large = len(values) > MAX_OFFSET
    offsets = pa.py_buffer(np.require(splits, np.int64 if large else np.int32, ["C", "A"]))
    list_type = (pa.large_list if large else pa.list_)(values.type)
    return pa.Array.from_buffers(list_type, rows, [validity, offsets], children=[values])


def _dense(rows: Array | PackedStrings, type: pa.DataType | None, mask: Array | None) -> pa.Array:
    if rows.ndim == 1:
        return _strings(rows, mask) if isinstance(rows, PackedStrings) else _flat(rows, type, mask)
    count, size = rows.shape[:2]
    inner_shape = (count * size, *rows.shape[2:])
    absent = None
    if mask is not None and rows.size:
        absent = np.asarray(mask.reshape(count, -1).all(axis=1))
        mask = mask.reshape(inner_shape) if mask[~absent].any() else None
    values = _dense(rows.reshape(*inner_shape), _inside(type), mask if rows.size else None)
    if type is not None and pa.types.is_list(type):
        return _lists(values, np.arange(count + 1) * size, type, absent)
    list_type = pa.list_(values.type, size)
    return pa.Array.from_buffers(list_type, count, [_validity(absent)], children=[values])


def _flat(values: Array, type: pa.DataType | None, mask: Array | None) -> pa.Array:
    kind = values.dtype.kind
    if kind in "OSUT":
        return _objects(values.astype(object, copy=False), type, mask)
    if kind == "c":
        parts = [_flat(part, None, None) for part in (values.real, values.imag)]
        return _struct(parts, ["real", "imag"], mask)
    values = np.require(values, values.dtype.newbyteorder("="), ["C", "A"])
    if kind not in "iuf":
        return pa.array(values, mask=mask)
    buffers = [_validity(mask), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _strings(values: PackedStrings, mask: Array | None) -> pa.Array:
    if values.offsets[-1] > MAX_OFFSET:
        type, offsets = pa.large_string() if values.text else pa.large_binary(), values.offsets
    else:
        type, offsets = pa.string() if values.text else pa.binary(), values.offsets.astype(np.int32)
    buffers = [_validity(mask), pa.py_buffer(offsets), pa.py_buffer(values.data)]
    return pa.Array.from_buffers(type, len(values), buffers)


def _objects(values: Array, type: pa.DataType | None, mask: Array | None) -> pa.Array:
    first = next((value for value in values if value is not None), None)
    if isinstance(first, np.ndarray) and first.ndim:
        return _arrays(
            values if mask is None else np.where(mask, np.array(None), values), first, type
        )
    if first is None:
        return pa.nulls(len(values), pa.binary() if type is None else type)
    if not isinstance(first, (bytes, str)):
        return pa.array(values, mask=mask)
    array = pa.array(values, pa.string() if isinstance(first, str) else pa.binary(), mask=mask)
    if isinstance(array, pa.ChunkedArray):  # Its offsets need 64 bits.
        large = pa.large_string() if isinstance(first, str) else pa.large_binary()
        return pa.concat_arrays(array.cast(large).chunks)
    return array


def _arrays(rows: Array, first: Array, type: pa.DataType | None) -> pa.Array:
    """Rows that are each an array of their own shape."""
    absent = np.fromiter((row is None for row in rows), bool, len(rows))
    present = rows[~absent]
    if any(getattr(row, "ndim", None) != first.ndim or row.dtype != first.dtype for row in present):
        raise Refused(f"expected arrays of {first.ndim} dimensions and {first.dtype} in every row")
    shapes = np.zeros((len(rows), first.ndim), np.int64)
    shapes[~absent] = [row.shape for row in present]
    types = [type]
    for _ in range(first.ndim):
        types.append(_inside(types[-1]))
    array = _flat(np.concatenate([row.ravel() for row in present]), types[-1], None)
    for axis in reversed(range(first.ndim)):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        array = _lists(array, splits_of(lengths), types[axis], None if axis else absent)
    return array


def _sparse(column: SparseArray, type: pa.DataType | None, absent: Array | None) -> pa.Array:
    indices, shape = as_array(column.indices), as_array(column.dense_shape).tolist()
    values = _numpy(column.values)
    if len(shape) < 2 or indices.shape != (len(values), len(shape)):
        raise Refused("expected a SparseArray with a batch axis, and an index for each value")
    if ((indices < 0) | (indices >= shape)).any():
        raise Refused(f"its indices must lie within its dense shape {tuple(shape)}")
    if (indices[1:, 0] < indices[:-1, 0]).any():
        order = np.argsort(indices[:, 0], kind="stable")
        indices, values = indices[order], values[order]
    if type is None or is_list(type):
        if (rows := _as_rows(indices, values, shape)) is not None:
            return _convert(rows, type, absent)
        if type is not None:
            raise Refused("its rows have gaps, so they are no lists")
    splits = splits_of(np.bincount(indices[:, 0], minlength=shape[0]))
    parts = {"indices": indices[:, 1] if len(shape) == 2 else indices[:, 1:], "values": values}
    arrays = [
        _convert(RaggedArray._unchecked(part, splits), None if type is None else type[name].type)
        for name, part in parts.items()
    ]
    return _struct(arrays, list(parts), absent)


def _as_rows(indices: Array, values: Array, shape: list[int]) -> RaggedArray | None:
    """The lists behind what a `VarLenFeature` gives: no gaps, and as wide as the longest."""
    if len(shape) > 3 or math.prod(shape[:-1]) > MAX_OFFSET:
        return None
    rows, steps = indices[:, 0], None
    if len(shape) == 3:  # Empty steps at a record's end leave no trace.
        counts = np.zeros(shape[0], np.int64)
        np.maximum.at(counts, rows, indices[:, 1] + 1)
        steps = splits_of(counts)
        rows = steps[rows] + indices[:, 1]
    lengths = np.bincount(rows, minlength=shape[0] if steps is None else steps[-1])
    splits = splits_of(lengths)
    if lengths.max(initial=0) != shape[-1] or not np.array_equal(
        splits[rows] + indices[:, -1], np.arange(len(values))
    ):
        return None
    lists = RaggedArray._unchecked(values, splits)
    return lists if steps is None else RaggedArray._unchecked(lists, steps)
