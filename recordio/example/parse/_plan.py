"""Compiles a schema into columns, and into the steps that make results of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import INT64, Kind, ValueType, kind_of, type_name
from recordio.example._schema import Schema
from recordio.example._spec_arguments import MAX_DIMENSIONS, MAX_ELEMENTS
from recordio.example._spec_bases import EncodedSpec, Spec
from recordio.example._specs import FixedLenFeature, KeyedPartition, RaggedFeature, SparseFeature
from recordio.example.parse import _finish
from recordio.example.parse._column_plan import ColumnPlan, Form, Result, Stored
from recordio.example.wire._block import Block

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
        self.columns: list[ColumnPlan] = []
        self.results: list[Result] = []
        self.wants_seeds = any(spec._codec and spec._codec.wants_seeds for spec in schema.values())
        self._sequential, self._single, self._nulls = sequential, single, mode != "arrays"
        self._packed, self._converts, self._fields = mode == "packed", converts, fields or {}
        # For each key that is read: its column, its first reader, and how that one reads it.
        self._readers: dict[tuple[str, bool], tuple[int, str, str]] = {}
        self._taken: set[int] = set()
        for name, spec in schema.features.items():
            if sequential and spec._form in ("padded", "indexed"):
                raise SchemaError(
                    f"a {type(spec).__name__} cannot be a context feature; use RaggedFeature", name
                )
            self._add(name, spec, in_lists=False)
        for name, spec in schema.sequence_features.items():
            if spec._form not in ("padded", "sparse", "ragged"):
                raise SchemaError(
                    "a sequence feature is a FixedLenSequenceFeature, VarLenFeature or"
                    f" RaggedFeature, found {type(spec).__name__}",
                    name,
                )
            if spec._default is not None:
                reason = "a sequence feature pads with zeros and takes no default_value"
                raise SchemaError(reason, name)
            self._add(name, spec, in_lists=True)

    def _add(self, name: str, spec: Spec, in_lists: bool) -> None:
        column, finish = _READINGS[spec._form](self, name, spec, in_lists)
        if self._nulls:
            if self.columns[column].form == "ragged":
                finish = partial(_finish.marked, column, finish)
            self.results.append(Result(name, column, finish))
        elif in_lists and spec._form == "padded":
            self.results.append(Result(("sequence", name), column, lambda parts: parts[column][0]))
            self.results.append(Result(("lengths", name), column, lambda parts: parts[column][1]))
        else:
            self.results.append(Result(("sequence", name) if in_lists else name, column, finish))

    def _fixed(self, name: str, spec: Spec, in_lists: bool) -> _Reading:
        if self._nulls and spec._needs_key and name not in self._fields:
            return self._masked(name, spec, in_lists)
        column = self._dense(name, "fixed", spec, in_lists, empty_if_no_kind=self._sequential)
        plain = self._single and not spec._unit and kind_of(spec.dtype) is Kind.BYTES
        return column, partial(_finish.scalar, column) if plain else None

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
        return column, partial(_finish.var_len, self._source(column))

    def _indexed(self, name: str, spec: SparseFeature, in_lists: bool) -> _Reading:
        axes = [self._list(name, key, INT64, in_lists, "sparse {}") for key in spec._index_keys]
        column = self._list(name, spec.value_key, spec.dtype, in_lists, "sparse {}")
        return column, partial(_finish.sparse, self._source(column), axes, spec, name, self._single)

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
        source, is_flat = self._source(column), not (spec.partitions or in_lists or self._single)
        if is_flat and not source.shared and spec.row_splits_dtype == INT64:
            return column, partial(_finish.plain_ragged, column)
        return column, _finish.Ragged(source, levels, spec, name, self._single).finish

    def _encoded(self, name: str, spec: EncodedSpec, in_lists: bool) -> _Reading:
        codec, stored, varying = spec._codec, self._fields.get(name), spec.shape.count(None)
        is_memory = codec.layout == "memory"
        if is_memory and stored and stored.is_array:  # It has a type, and only needs its shape.
            if not varying:
                return self._fixed(name, FixedLenFeature(spec.shape, spec.dtype), in_lists)
            column, rows = self._ragged(name, RaggedFeature(spec.dtype, None, (), INT64), in_lists)
            return column, lambda parts: _finish.shaped_rows(rows(parts), spec.shape, name)
        plan = ColumnPlan(name, in_lists, "view", Kind.BYTES, bytes, required=True)
        if self._nulls and not stored:
            plan = plan._replace(required=False, marks_absent=True)
        elif is_memory and not varying and not stored:  # The scan itself copies it.
            dtype, shape = np.dtype(spec.dtype), tuple(size or 0 for size in spec.shape)
            plan = plan._replace(form="raw", dtype=dtype, shape=shape)
            column = self._column(name, plan, "one encoded array")
            ready = dtype.isnative and dtype.kind != "b"
            return column, None if ready else partial(_finish.raw, column)
        column = self._column(name, plan, "one encoded array")
        return column, partial(_finish.encoded, column, codec, name, self._single)

    def _dense(
        self, name: str, form: Form, spec: Spec, in_lists: bool, empty_if_no_kind: bool = False
    ) -> int:
        plan = ColumnPlan(
            *(name, in_lists, form, kind_of(spec.dtype), spec.dtype, spec._unit or ()),
            required=spec._needs_key and form != "masked",
            empty_if_no_kind=empty_if_no_kind,
            fill=spec._default,
        )
        return self._column(name, plan, f"dense {type_name(spec.dtype)}")

    def _list(self, name: str, key: str, dtype: ValueType, in_lists: bool, usage: str) -> int:
        plan = ColumnPlan(key, in_lists, "ragged", kind_of(dtype), dtype, empty_if_no_kind=True)
        if self._nulls:
            plan = plan._replace(marks_absent=True, empty_if_no_kind=in_lists)
            usage = "a list"  # The plan without nulls saw to it that those who share a key agree.
        return self._column(name, plan, usage.format(type_name(dtype)))

    def _column(self, name: str, plan: ColumnPlan, usage: str) -> int:
        """Add a column, or share one that reads the key in the same way."""
        column, first_name, first_usage = self._readers.setdefault(
            (plan.key, plan.in_lists), (len(self.columns), name, usage)
        )
        if usage != first_usage:
            raise SchemaError(
                f"it reads the key {plan.key!r} as {usage}, but {first_name!r} reads that key as"
                f" {first_usage}",
                name,
            )
        if column == len(self.columns):
            takes_floats = self._converts and plan.kind is Kind.INT64
            self.columns.append(plan._replace(packed=self._packed, takes_floats=takes_floats))
        return column

    def _source(self, column: int) -> _finish.Source:
        source = _finish.Source(column, shared=column in self._taken)
        self._taken.add(column)
        return source


_READINGS: dict[str, Callable[..., Any]] = {
    "fixed": Plan._fixed,
    "masked": Plan._masked,
    "padded": Plan._padded,
    "sparse": Plan._sparse,
    "indexed": Plan._indexed,
    "ragged": Plan._ragged,
    "encoded": Plan._encoded,
}


def first_fault(
    error: ParseError,
    decode: Callable[[Block, Sequence[int]], object],
    block: Block,
    sizes: Sequence[int],
) -> ParseError:
    """The error of the first faulty row, given the one that `decode` raised.

    Checks run one after another, so an earlier row may fail a later check. Each check names its
    own first fault, so this decodes at most once for each.
    """
    while stop := error.record:
        starts = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
        try:
            decode(block.cut(0, stop), [min(size, stop - at) for at, size in starts if at < stop])
            break
        except ParseError as earlier:
            error = earlier
    return error
