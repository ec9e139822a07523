"""Compiles a schema into columns, and into the steps that make results of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import INT64, Kind, is_lookup, kind_of, list_type, type_name
from recordio.example._schema import Schema
from recordio.example._spec_arguments import MAX_DIMENSIONS, MAX_ELEMENTS, fixed_shape
from recordio.example._spec_bases import EncodedSpec, Spec
from recordio.example._specs import FixedLenFeature, KeyedPartition, RaggedFeature, SparseFeature
from recordio.example.parse import _finish
from recordio.example.parse._column_plan import ColumnPlan, Form, Result, Stored
from recordio.example.parse._column_set import ColumnSet
from recordio.example.parse._partitions import flat_ragged

Mode: TypeAlias = Literal["arrays", "nulls", "packed"]
"""What results look like. "nulls" is for tables: a record that lacks a feature is masked, or marked
by `WithNulls`, and no row is padded. "packed" is that with bytes and text as `PackedStrings`."""

_Reading: TypeAlias = "tuple[int, Callable[..., Any] | None]"
"""A result's main column, and the step that finishes it, if it needs one."""


class Plan:
    """The columns and results that a schema needs, in any format.

    A result has its feature's key. But among "arrays", a sequence feature's has
    `("sequence", key)`, and its step counts have `("lengths", key)`.

    Args:
        sequential: The records are SequenceExamples.
        single: Results have no batch axis.
        mode: Any other than "arrays" needs a schema that "arrays" accepts.
        converts: Floats that are whole numbers may be read as integers.
        fields: What the records hold, in a format that says so.

    Raises:
        SchemaError: A spec cannot stand where it does, or two specs disagree about a key.
    """

    def __init__(
        self,
        schema: Schema,
        sequential: bool = False,
        single: bool = False,
        mode: Mode = "arrays",
        converts: bool = False,
        fields: Mapping[str, Stored] | None = None,
    ) -> None:
        if not schema:
            raise SchemaError("expected at least one feature, found none")
        self._schema, self._columns = schema, ColumnSet()
        self.columns = self._columns.plans
        self.results: list[Result] = []
        self.wants_seeds = False
        self._sequential, self._single, self._nulls = sequential, single, mode != "arrays"
        self._packed, self._converts, self._fields = mode == "packed", converts, fields or {}
        for name, spec in schema.features.items():
            if sequential and spec._form in ("padded", "indexed"):
                raise SchemaError(
                    f"a {type(spec).__name__} cannot be a context feature; use RaggedFeature", name
                )
            self._add(name, spec, in_lists=False)
        for name, spec in schema.sequence_features.items():
            if spec._form not in ("padded", "sparse", "ragged", "encoded"):
                raise SchemaError(
                    "a sequence feature is a FixedLenSequenceFeature, VarLenFeature,"
                    " RaggedFeature, RawFeature, TensorFeature or ImageFeature, found"
                    f" {type(spec).__name__}",
                    name,
                )
            if spec._default is not None:
                reason = "a sequence feature pads with zeros and takes no default_value"
                raise SchemaError(reason, name)
            self._add(name, spec, in_lists=True)

    def _add(self, name: str, spec: Spec, in_lists: bool) -> None:
        column, finish = _READINGS[spec._form](self, name, spec, in_lists)
        if self._nulls:
            if spec._form in ("padded", "sparse", "ragged", "indexed"):
                finish = partial(_finish.marked, column, finish)
            self.results.append(Result(name, column, finish))
        elif in_lists and (spec._form == "padded" or None not in spec._row_shape):
            steps = finish or (lambda parts: parts[column][0])
            self.results.append(Result(("sequence", name), column, steps))
            # Two views of one key have the same counts.
            self.results.append(Result(("lengths", name), column, lambda p: p[column][1].copy()))
        else:
            self.results.append(Result(("sequence", name) if in_lists else name, column, finish))

    def _fixed(self, name: str, spec: FixedLenFeature, in_lists: bool) -> _Reading:
        if -1 in spec.shape:
            return self._counted(name, spec)
        if self._nulls and spec._needs_key and name not in self._fields:
            return self._masked(name, spec, in_lists)
        column = self._dense(name, "fixed", spec, in_lists, empty_if_no_kind=self._sequential)
        plain = self._single and not spec.shape and kind_of(spec._result_type) is Kind.BYTES
        return column, partial(_finish.scalar, column) if plain else None

    def _counted(self, name: str, spec: FixedLenFeature) -> _Reading:
        required = spec._needs_key and not self._nulls
        plan = self._typed(name, False, "ragged", spec.dtype)._replace(
            required=required,
            marks_absent=not required,
            empty_if_no_kind=self._sequential and not self._nulls,
            packed=False,  # Defaults are put among the values.
        )
        column = self._columns.add(name, plan, _usage("dense {}", plan))
        if self._nulls:
            return column, partial(_finish.counted_apart, column, spec, name)
        return column, partial(_finish.counted, column, spec, name, self._single)

    def _masked(self, name: str, spec: Spec, in_lists: bool) -> _Reading:
        column = self._dense(name, "masked", spec, in_lists)
        return column, partial(_finish.masked, column)

    def _padded(self, name: str, spec: Spec, in_lists: bool) -> _Reading:
        if not self._nulls:
            return self._dense(name, "padded", spec, in_lists, empty_if_no_kind=in_lists), None
        column, rows = self._ragged(name, RaggedFeature(spec.dtype), in_lists)
        return column, partial(_finish.steps, rows, spec._unit or (), name)

    def _sparse(self, name: str, spec: Spec, in_lists: bool) -> _Reading:
        if self._nulls:
            return self._ragged(name, RaggedFeature(spec.dtype), in_lists)
        column = self._list(name, name, spec.dtype, in_lists, "sparse {}")
        self.columns[column] = self.columns[column]._replace(form="sparse")
        return column, partial(_finish.var_len, self._columns.source(column))

    def _indexed(self, name: str, spec: SparseFeature, in_lists: bool) -> _Reading:
        axes = [self._list(name, key, INT64, in_lists, "sparse {}") for key in spec._index_keys]
        column = self._list(name, spec.value_key, spec.dtype, in_lists, "sparse {}")
        return column, partial(
            _finish.sparse, self._columns.source(column), axes, spec, name, self._single
        )

    def _ragged(
        self, name: str, spec: RaggedFeature, in_lists: bool
    ) -> tuple[int, Callable[..., Any]]:
        uniform = math.prod(filter(None, spec._row_shape))
        if len(spec.partitions) > MAX_DIMENSIONS or uniform > MAX_ELEMENTS:
            raise SchemaError(
                f"expected at most {MAX_DIMENSIONS} partitions, with uniform lengths that multiply"
                " to at most 2**31 - 1",
                name,
            )
        usage = f"ragged {{}} with {spec.row_splits_dtype} splits"
        column = self._list(name, spec.value_key or name, spec.dtype, in_lists, usage)
        levels = {
            level.key: self._list(name, level.key, INT64, in_lists, usage)
            for level in spec.partitions
            if isinstance(level, KeyedPartition)
        }
        source = self._columns.source(column)
        is_flat = not (spec.partitions or in_lists or self._single)
        if is_flat and not source.shared:
            return column, partial(flat_ragged, spec.row_splits_dtype != INT64, name, column)
        return column, _finish.Ragged(source, levels, spec, name, self._single).finish

    def _encoded(self, name: str, spec: EncodedSpec, in_lists: bool) -> _Reading:
        from recordio.example._following import followed
        from recordio.example.parse._encoded import Decoding, Encoded

        spec, leader = followed(self._schema, name, spec, in_lists)
        key, is_open = spec.value_key or name, None in spec.shape
        if spec._codec.layout == "memory":
            if (stored := self._fields.get(key)) and stored.is_array:
                return self._array_field(name, key, spec)
            if not (stored or is_open or self._nulls):
                return self._raw(name, key, spec, in_lists)
        self.wants_seeds |= spec._codec.wants_seeds
        column = self._view(name, spec, in_lists)
        decoding = Decoding(name, spec._codec, leader)
        finish = Encoded(decoding, column, leader and self._view(*leader), self._single)
        if not in_lists:
            return column, finish.rows
        return column, finish.ragged_steps if is_open or self._nulls else finish.padded_steps

    def _array_field(self, name: str, key: str, spec: EncodedSpec) -> _Reading:
        """A field that has a type, and only needs its shape."""
        plan = self._typed(key, False, "fixed", list_type(spec.dtype))._replace(required=True)
        if None not in spec.shape:
            return self._columns.add(name, plan._replace(shape=fixed_shape(spec.shape))), None
        column = self._columns.add(name, plan._replace(form="ragged"))
        return column, partial(_finish.shaped, column, spec.shape, name)

    def _raw(self, name: str, key: str, spec: EncodedSpec, in_lists: bool) -> _Reading:
        """Memory that the scan itself copies."""
        dtype, shape = np.dtype(spec.dtype), fixed_shape(spec.shape)
        plan = ColumnPlan(key, in_lists, "raw", Kind.BYTES, dtype, shape, required=True)
        column = self._columns.add(name, plan)
        if dtype.isnative and dtype.kind != "b":
            return column, None
        return column, partial(_finish.raw_steps if in_lists else _finish.raw, column)

    def _view(self, name: str, spec: EncodedSpec, in_lists: bool) -> int:
        key = spec.value_key or name
        may_lack = self._nulls and key not in self._fields
        plan = self._typed(key, in_lists, "view", bytes)
        return self._columns.add(name, plan._replace(required=not may_lack, marks_absent=may_lack))

    def _dense(
        self, name: str, form: Form, spec: Spec, in_lists: bool, empty_if_no_kind: bool = False
    ) -> int:
        plan = self._typed(name, in_lists, form, spec.dtype)._replace(
            shape=spec._unit or (),
            required=spec._needs_key and form != "masked",
            empty_if_no_kind=empty_if_no_kind,
            fill=spec._default,
        )
        return self._columns.add(name, plan, _usage("dense {}", plan))

    def _list(self, name: str, key: str, dtype: Any, in_lists: bool, usage: str) -> int:
        plan = self._typed(key, in_lists, "ragged", dtype)._replace(
            marks_absent=self._nulls, empty_if_no_kind=in_lists or not self._nulls
        )
        # The plan without nulls saw to it that those who share a key agree.
        return self._columns.add(name, plan, _usage("a list" if self._nulls else usage, plan))

    def _typed(self, key: str, in_lists: bool, form: Form, dtype: Any) -> ColumnPlan:
        if is_lookup(dtype):
            return ColumnPlan(key, in_lists, form, Kind.BYTES, INT64, lookup=dtype)
        kind = kind_of(dtype)
        converts = self._converts and kind is Kind.INT64
        return ColumnPlan(
            key, in_lists, form, kind, dtype, packed=self._packed, takes_floats=converts
        )


def _usage(template: str, plan: ColumnPlan) -> str | None:
    return None if plan.lookup else template.format(type_name(plan.dtype))


_READINGS: dict[str, Callable[..., Any]] = {
    "fixed": Plan._fixed,
    "masked": Plan._masked,
    "padded": Plan._padded,
    "sparse": Plan._sparse,
    "indexed": Plan._indexed,
    "ragged": Plan._ragged,
    "encoded": Plan._encoded,
}
