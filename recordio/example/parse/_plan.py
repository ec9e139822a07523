"""Compiles a schema into columns, and into the steps that make results of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from recordio.errors import SchemaError
from recordio.example._dtypes import INT64, Kind, ValueType, kind_of, type_name
from recordio.example._schema import Schema
from recordio.example._spec_arguments import MAX_DIMENSIONS, MAX_ELEMENTS
from recordio.example._specs import (
    EncodedSpec,
    FixedLenFeature,
    FixedLenSequenceFeature,
    KeyedPartition,
    OptionalFeature,
    RaggedFeature,
    RawFeature,
    SparseFeature,
    Spec,
    VarLenFeature,
)
from recordio.example.parse import _finish
from recordio.example.parse._column_plan import ColumnPlan, Form, Result


class Plan:
    """The columns and results that a schema needs.

    A context feature's result has its own key. A sequence feature's has `("sequence", key)`, and
    its step counts have `("lengths", key)`.

    Raises:
        SchemaError: A spec cannot stand where it does, or two specs disagree about a key.
    """

    def __init__(self, schema: Schema, sequential: bool, single: bool) -> None:
        if not schema:
            raise SchemaError("expected at least one feature, found none")
        self.columns: list[ColumnPlan] = []
        self.results: list[Result] = []
        self._sequential = sequential
        self._single = single
        # For each key that is read: its column, its first reader, and how that one reads it.
        self._readers: dict[tuple[str, bool], tuple[int, str, str]] = {}
        self._taken: set[int] = set()
        for name, spec in schema.features.items():
            self.results.append(Result(name, *self._feature(name, spec)))
        for name, spec in schema.sequence_features.items():
            self._add_feature_list(name, spec)
        # Some faults show only after the scan, and so out of the records' order.
        self.checks_late = any(
            column.dtype is str or column.form not in ("fixed", "masked", "raw")
            for column in self.columns
        )

    def _feature(self, name: str, spec: Spec) -> tuple[int, Callable[..., Any] | None]:
        if self._sequential and isinstance(spec, (FixedLenSequenceFeature, SparseFeature)):
            raise SchemaError(
                f"a {type(spec).__name__} cannot be a context feature; use RaggedFeature", name
            )
        if isinstance(spec, FixedLenFeature):
            column = self._dense(
                name,
                "fixed",
                spec,
                required=spec._default is None,
                empty_if_no_kind=self._sequential,
                fill=spec._default,
            )
            plain = self._single and not spec.shape and kind_of(spec.dtype) is Kind.BYTES
            return column, partial(_finish.scalar, column) if plain else None
        if isinstance(spec, OptionalFeature):
            column = self._dense(name, "masked", spec)
            return column, partial(_finish.masked, column)
        if isinstance(spec, FixedLenSequenceFeature):
            if not spec.allow_missing:
                raise SchemaError(
                    "in an Example, FixedLenSequenceFeature needs allow_missing=True", name
                )
            return self._dense(name, "padded", spec, fill=spec._default), None
        if isinstance(spec, EncodedSpec):
            return self._encoded(name, spec)
        if isinstance(spec, SparseFeature):
            return self._sparse(name, spec)
        return self._variable(name, spec, in_lists=False)

    def _add_feature_list(self, name: str, spec: Spec) -> None:
        if not isinstance(spec, FixedLenSequenceFeature):
            self.results.append(Result(("sequence", name), *self._variable(name, spec, True)))
            return
        if spec._default is not None:
            raise SchemaError("a sequence feature pads with zeros and takes no default_value", name)
        column = self._dense(
            name,
            "padded",
            spec,
            in_lists=True,
            required=not spec.allow_missing,
            empty_if_no_kind=True,
        )
        self.results.append(Result(("sequence", name), column, lambda parts: parts[column][0]))
        self.results.append(Result(("lengths", name), column, lambda parts: parts[column][1]))

    def _dense(
        self,
        name: str,
        form: Form,
        spec: FixedLenFeature | OptionalFeature | FixedLenSequenceFeature,
        in_lists: bool = False,
        **options: Any,
    ) -> int:
        plan = ColumnPlan(
            name, in_lists, form, kind_of(spec.dtype), spec.dtype, spec.shape, **options
        )
        return self._column(name, plan, f"dense {type_name(spec.dtype)}")

    def _encoded(self, name: str, spec: EncodedSpec) -> tuple[int, Callable[..., Any] | None]:
        plan = ColumnPlan(name, False, "view", Kind.BYTES, bytes, required=True)
        if not isinstance(spec, RawFeature) or None in spec.shape:
            column = self._column(name, plan, "one encoded array")
            return column, partial(_finish.encoded, column, spec, name, self._single)
        shape = tuple(size for size in spec.shape if size is not None)
        plan = plan._replace(form="raw", dtype=spec.dtype, shape=shape)
        column = self._column(name, plan, "one encoded array")
        ready = spec.dtype.isnative and spec.dtype.kind != "b"
        return column, None if ready else partial(_finish.raw, column)

    def _variable(self, name: str, spec: Spec, in_lists: bool) -> tuple[int, Callable[..., Any]]:
        if isinstance(spec, RaggedFeature):
            return self._ragged(name, spec, in_lists)
        if not isinstance(spec, VarLenFeature):
            raise SchemaError(
                "a sequence feature is a FixedLenSequenceFeature, VarLenFeature or RaggedFeature,"
                f" found {type(spec).__name__}",
                name,
            )
        column = self._list(name, name, spec.dtype, in_lists, "sparse {}")
        self.columns[column] = self.columns[column]._replace(form="sparse")
        return column, partial(_finish.var_len, self._source(column))

    def _sparse(self, name: str, spec: SparseFeature) -> tuple[int, Callable[..., Any]]:
        axes = [self._list(name, key, INT64, False, "sparse {}") for key in spec._index_keys]
        column = self._list(name, spec.value_key, spec.dtype, False, "sparse {}")
        return column, partial(_finish.sparse, self._source(column), axes, spec, name, self._single)

    def _ragged(
        self, name: str, spec: RaggedFeature, in_lists: bool
    ) -> tuple[int, Callable[..., Any]]:
        uniform = [p.length for p in spec.partitions if isinstance(p, spec.UniformRowLength)]
        if len(spec.partitions) > MAX_DIMENSIONS or math.prod(uniform) > MAX_ELEMENTS:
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
        return column, _finish.Ragged(self._source(column), levels, spec, name, self._single).finish

    def _list(self, name: str, key: str, dtype: ValueType, in_lists: bool, usage: str) -> int:
        plan = ColumnPlan(key, in_lists, "ragged", kind_of(dtype), dtype, empty_if_no_kind=True)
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
            self.columns.append(plan)
        return column

    def _source(self, column: int) -> _finish.Source:
        source = _finish.Source(column, shared=column in self._taken)
        self._taken.add(column)
        return source
