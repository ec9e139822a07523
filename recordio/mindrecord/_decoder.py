"""A MindRecord's fields as raw columns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from recordio.errors import SchemaError
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import ValueType, any_type, kind_of
from recordio.example._field_decoding import Gather, field_decoder
from recordio.example._spec_bases import Spec
from recordio.example._specs import FixedLenFeature, RaggedFeature, RawFeature
from recordio.example.parse._column_plan import ColumnPlan, Stored
from recordio.mindrecord._columns import ColumnDecoder
from recordio.mindrecord._fields import Field, Layout


def decoder_for(layout: Layout, features: Features) -> Decoder:
    if features is bytes:
        raise SchemaError(
            "a MindRecord row is not one payload, so it cannot be read as bytes; pass the keys to"
            " read, or None for all"
        )
    columns = _Columns(layout)
    fields = columns.fields
    return field_decoder(columns, features, sorted(fields), lambda key: _own_spec(fields[key]))


def _own_spec(field: Stored) -> Spec:
    """The spec that gives a field's values as they are, in its shape."""
    dtype, shape, _ = field
    if None not in shape:
        return FixedLenFeature(shape, dtype)
    if shape[0] is None:
        levels = map(RaggedFeature.UniformRowLength, filter(None, shape))
        return RaggedFeature(dtype, partitions=levels)
    return RawFeature(shape, dtype)


class _Column(NamedTuple):
    """What `ColumnDecoder` gathers."""

    field: Field
    dtype: ValueType | None
    shape: tuple[int, ...] | None


class _Columns:
    title: ClassVar[str] = "a MindRecord"

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._by_name = {field.name: field for field in layout.fields}
        self.fields = {
            field.name: Stored(
                str if field.type == "string" else any_type(field.type),
                tuple(None if size < 0 else size for size in field.shape or ()),
                is_array=field.shape is not None,
            )
            for field in layout.fields
        }

    def unknown(self, key: str) -> SchemaError:
        return SchemaError(f"there is no such field; the file has {self._layout.list_names()}", key)

    def finishes(self, plan: ColumnPlan) -> bool:
        return plan.form == "fixed" and kind_of(self.fields[plan.key].dtype) is plan.kind

    def gatherer(self, plans: Sequence[ColumnPlan]) -> Gather:
        layout = self._layout.narrowed({plan.key for plan in plans})
        decoder = ColumnDecoder(layout, map(self._column, plans))
        return partial(decoder.decode, packed=any(plan.packed for plan in plans))

    def _column(self, plan: ColumnPlan) -> _Column:
        field, stored = self._by_name[plan.key], self.fields[plan.key].dtype
        if plan.form == "view":
            return _Column(field, None, ())
        if kind_of(stored) is not plan.kind:  # The native code converts only within a kind.
            return _Column(field, stored, None)
        return _Column(field, plan.dtype, plan.shape if plan.form == "fixed" else None)
