"""Compiles a schema for tables, in which any value may be null and no row is padded."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from recordio.errors import ParseError
from recordio.example._arrays import RaggedArray
from recordio.example._dtypes import Kind
from recordio.example._nulls import with_nulls
from recordio.example._specs import (
    EncodedSpec,
    FixedLenFeature,
    FixedLenSequenceFeature,
    OptionalFeature,
    RaggedFeature,
    Spec,
    VarLenFeature,
)
from recordio.example.codecs._encoded import decode_values
from recordio.example.parse._column_plan import ColumnPlan, Parts, Result
from recordio.example.parse._plan import Plan

_Finish = Callable[[Parts], Any]


class NullablePlan(Plan):
    """A plan for a schema that `Plan` accepts. Every result has its feature's own key."""

    packs = False

    def _feature(self, name: str, spec: Spec) -> tuple[int, _Finish | None]:
        if isinstance(spec, FixedLenFeature) and spec._default is None:
            spec = OptionalFeature(spec.shape, spec.dtype)
        if isinstance(spec, (FixedLenFeature, OptionalFeature)):
            return super()._feature(name, spec)
        if isinstance(spec, EncodedSpec):
            plan = ColumnPlan(name, False, "view", Kind.BYTES, bytes, marks_absent=True)
            column = self._column(name, plan, "one encoded array")
            return column, partial(_encoded, column, spec, name)
        return self._lists(name, spec, in_lists=False)

    def _add_feature_list(self, name: str, spec: Spec) -> None:
        self.results.append(Result(name, *self._lists(name, spec, in_lists=True)))

    def _lists(self, name: str, spec: Spec, in_lists: bool) -> tuple[int, _Finish]:
        finish: _Finish | None
        flat = isinstance(spec, (VarLenFeature, FixedLenSequenceFeature))
        read_as = RaggedFeature(spec.dtype) if flat else spec
        if isinstance(read_as, RaggedFeature):
            column, finish = self._ragged(name, read_as, in_lists)
        else:
            column, finish = super()._feature(name, spec)
        assert finish is not None
        if isinstance(spec, FixedLenSequenceFeature):
            finish = partial(_steps, finish, spec.shape, name)
        return column, partial(_marked, column, finish)

    def _column(self, name: str, plan: ColumnPlan, usage: str) -> int:
        if plan.form == "ragged":
            plan = plan._replace(marks_absent=True, empty_if_no_kind=plan.in_lists)
            usage = "a list"  # `Plan` has seen to it that those who share a key agree.
        return super()._column(name, plan._replace(packed=self.packs), usage)


class PackedPlan(NullablePlan):
    """The same, with bytes and text as `PackedStrings`."""

    packs = True


class _Unmarked(list[Any]):
    """The parts as `Plan`'s steps expect them, without the marks."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def __getitem__(self, column: Any) -> Any:
        return self._parts[column][0]


def _marked(column: int, finish: _Finish, parts: Parts) -> Any:
    values, absent = finish(_Unmarked(parts)), parts[column][1]
    if isinstance(values, RaggedArray):  # A partition can describe rows that have no values.
        absent = absent & (values.row_lengths() == 0)
    return with_nulls(values, absent)


def _steps(finish: _Finish, shape: tuple[int, ...], key: str, parts: Parts) -> RaggedArray:
    """Give each step its shape, in a feature list or in an Example's one list."""
    rows: RaggedArray = finish(parts)
    size, splits = math.prod(shape), rows.row_splits
    if isinstance(rows.values, RaggedArray):
        counts = rows.values.row_lengths()
        if (wrong := counts != size).any():
            step = int(wrong.argmax())
            row = int(splits.searchsorted(step, "right")) - 1
            reason = f"step {step - splits[row]}: expected {size} values, found {counts[step]}"
            raise ParseError(reason, record=row, key=key)
    else:
        counts = rows.row_lengths()
        if (wrong := (counts % size if size else counts) != 0).any():
            row = int(wrong.argmax())
            reason = f"expected a multiple of {size} values, found {counts[row]}"
            raise ParseError(reason, record=row, key=key)
        splits = splits // max(size, 1)
    return RaggedArray._unchecked(rows.flat_values.reshape(splits[-1], *shape), splits)


def _encoded(column: int, spec: EncodedSpec, key: str, parts: Parts) -> Any:
    values, absent = parts[column]
    present = np.flatnonzero(~absent).tolist()
    try:
        return with_nulls(decode_values(spec, values.select(present), key), absent)
    except ParseError as error:
        if error.record is not None:
            error.record = present[error.record]
        raise
