"""Matches what a user asks for with the fields that a file has."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._decoding import Features
from recordio.example._dtypes import Array, ValueType, any_type, kind_of, type_name
from recordio.example._packed import PackedStrings
from recordio.example._schema import Schema
from recordio.example._specs import FixedLenFeature, RaggedFeature, RawFeature, Spec
from recordio.example.codecs._raw import decode_raw_values
from recordio.example.parse._column_plan import ColumnPlan
from recordio.mindrecord._fields import Field, Layout


class Column(NamedTuple):
    """What `ColumnDecoder` gathers."""

    field: Field
    dtype: ValueType | None
    shape: tuple[int, ...] | None


def value_type(field: Field) -> ValueType:
    return str if field.type == "string" else any_type(field.type)


def default_spec(field: Field) -> Spec:
    """The spec that gives a field's values as they are, in its shape."""
    shape, dtype = field.shape or (), value_type(field)
    if not field.is_open:
        return FixedLenFeature(shape, dtype)
    if shape[0] == -1:
        return RaggedFeature(dtype, partitions=map(RaggedFeature.UniformRowLength, shape[1:]))
    return RawFeature(shape, dtype)


def schema_for(layout: Layout, features: Features) -> Schema:
    if features is bytes:
        raise SchemaError(
            "a MindRecord row is not one payload, so it cannot be read as bytes; pass the keys to"
            " read, or None for all"
        )
    if isinstance(features, Mapping):
        schema = Schema(features)
        if schema.sequence_features:
            raise SchemaError("a MindRecord has no sequence features")
        return schema
    fields = {field.name: field for field in layout.fields}
    keys = sorted(fields) if features is None else features
    if isinstance(keys, (str, bytes)) or not isinstance(keys, Iterable):
        raise SchemaError(f"expected a dict of specs, a list of keys or None, found {features!r}")
    specs = {}
    for key in keys:
        if not isinstance(key, str) or key not in fields:
            raise unknown_field(key, layout)
        specs[key] = default_spec(fields[key])
    return Schema(specs)


def unknown_field(key: object, layout: Layout) -> SchemaError:
    reason = f"there is no such field; the file has {layout.list_names()}"
    return SchemaError(reason, key if isinstance(key, str) else repr(key))


def column_for(plan: ColumnPlan, field: Field) -> tuple[Column, Callable[[Any], Any] | None]:
    """Choose the native column, and the step that brings it into the form that `plan` promises."""
    if kind_of(value_type(field)) is not plan.kind:
        asked = "one bytes value" if plan.form in ("raw", "view") else type_name(plan.dtype)
        raise SchemaError(
            f"it is {field.describe()} in the file, and cannot be read as {asked}", field.name
        )
    if plan.form == "view":
        return Column(field, None, ()), None
    if plan.form == "raw":
        spec = RawFeature(plan.shape, plan.dtype)
        return Column(field, None, ()), partial(decode_raw_values, spec=spec, key=field.name)
    if plan.form != "fixed":
        return Column(field, plan.dtype, None), partial(_FROM_LISTS[plan.form], plan)
    count = math.prod(plan.shape)
    if count % field.unit if field.is_open else count != field.unit:
        raise SchemaError(
            f"it is {field.describe()} in the file, and cannot have the shape {plan.shape}",
            field.name,
        )
    return Column(field, plan.dtype, plan.shape), None


def _ragged(plan: ColumnPlan, lists: tuple[Array, Array]) -> tuple[Any, ...]:
    return *lists, None, None, None


def _sparse(plan: ColumnPlan, lists: tuple[Array, Array]) -> tuple[Any, ...]:
    values, splits = lists
    counts = np.diff(splits)
    rows = np.repeat(np.arange(len(counts)), counts)
    indices = np.stack([rows, np.arange(len(values)) - splits[rows]], axis=1)
    return values, splits, None, indices, np.array([len(counts), counts.max(initial=0)], np.int64)


def _masked(plan: ColumnPlan, lists: tuple[Array, Array]) -> tuple[Array, Array]:
    counts, count = np.diff(lists[1]), math.prod(plan.shape)
    _refuse_counts((counts != 0) & (counts != count), counts, f"{count} values or none", plan.key)
    shape = (len(counts), *plan.shape)
    dense = _dense(lists, _zero(plan), count)
    return dense.reshape(*shape), np.repeat(counts == 0, count).reshape(shape)


def _padded(plan: ColumnPlan, lists: tuple[Array, Array]) -> Any:
    counts, count = np.diff(lists[1]), math.prod(plan.shape)
    uneven = counts % count != 0 if count else counts != 0
    _refuse_counts(uneven, counts, f"a multiple of {count} values", plan.key)
    fill = _zero(plan) if plan.fill is None else plan.fill[()]
    dense = _dense(lists, fill, None)
    return dense.reshape(len(counts), dense.shape[1] // max(count, 1), *plan.shape)


def _dense(lists: tuple[Any, Array], fill: Any, width: int | None) -> Any:
    values = lists[0]
    if isinstance(values, PackedStrings):  # A row has exactly one string, so none is padded.
        return values.reshape(len(values), min(len(values), 1) if width is None else width)
    return RaggedArray._unchecked(*lists).to_dense(fill, (None, width))


def _zero(plan: ColumnPlan) -> str | None:
    return "" if plan.dtype is str else None


def _refuse_counts(wrong: Array, counts: Array, expected: str, key: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise ParseError(f"expected {expected}, found {counts[row]}", record=row, key=key)


_FROM_LISTS: dict[str, Callable[[ColumnPlan, tuple[Array, Array]], Any]] = {
    "ragged": _ragged,
    "sparse": _sparse,
    "masked": _masked,
    "padded": _padded,
}


def shaped_rows(spec: RawFeature, key: str, rows: RaggedArray) -> Array:
    """Give each row an array of its own, in the open shape of `spec`."""
    shape = [-1 if size is None else size for size in spec.shape]
    counts, unit = rows.row_lengths(), abs(math.prod(shape))
    _refuse_counts(counts % unit != 0, counts, f"a multiple of {unit} values", key)
    return np.fromiter((row.reshape(shape).copy() for row in rows), object, len(rows))
