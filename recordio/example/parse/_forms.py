"""Brings a typed field's raw values into the form that a `ColumnPlan` promises.

Errors count records within the batch.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from recordio.errors import ParseError
from recordio.example._arrays import RaggedArray
from recordio.example._dtypes import Array, integer_range, type_name, zero_of
from recordio.example.parse._column_plan import ColumnPlan
from recordio.example.parse._finish import check_multiples, refuse_counts, row_holding


def in_form(plan: ColumnPlan, values: Any, bounds: Array | int, rows: int) -> Any:
    """`bounds` is the rows' splits, or the number of values that every row has."""
    if plan.lookup:
        try:
            values = plan.lookup._ids(values)
        except ParseError as error:
            error.record, error.key = _row_of(error.record or 0, bounds), plan.key
            raise
    elif isinstance(plan.dtype, np.dtype) and values.dtype != plan.dtype:
        values = _converted(values, bounds, plan.dtype, plan.key)
    if not isinstance(bounds, int):
        splits = bounds
    elif plan.form == "fixed" and bounds == math.prod(plan.shape):
        return values.reshape(rows, *plan.shape)
    else:
        splits = np.arange(rows + 1) * bounds
    if plan.form == "ragged":
        return values, splits, None, None, None, None
    counts, count = splits[1:] - splits[:-1], math.prod(plan.shape)
    if plan.form == "sparse":
        owners = np.repeat(np.arange(rows), counts)
        indices = np.stack([owners, np.arange(len(values)) - splits[owners]], axis=1)
        return values, splits, None, indices, np.array([rows, counts.max(initial=0)]), None
    if plan.form == "fixed":
        remedy = "; use RaggedFeature if the length varies"
        refuse_counts(counts != count, counts, _values(count), plan.key, remedy)
        return values.reshape(rows, *plan.shape)
    fill = zero_of(plan.dtype) if plan.fill is None else plan.fill[()]
    if plan.form == "padded":
        check_multiples(counts, count, plan.key)
        dense = RaggedArray._unchecked(values, splits).to_dense(fill)
        return dense.reshape(rows, dense.shape[1] // max(count, 1), *plan.shape)
    refuse_counts((counts != 0) & (counts != count), counts, f"{_values(count)} or none", plan.key)
    if len(values) != rows * count:
        values = RaggedArray._unchecked(values, splits).to_dense(fill, (None, count))
    shape = (rows, *plan.shape)
    return values.reshape(*shape), np.repeat(counts == 0, count).reshape(shape)


def absent(plan: ColumnPlan, rows: int) -> Any:
    """The column of a key that no record has."""
    if plan.form == "fixed" and plan.fill is not None:
        return np.repeat(plan.fill[np.newaxis], rows, axis=0)
    values = np.empty(0, plan.dtype if isinstance(plan.dtype, np.dtype) else object)
    column = in_form(plan, values, 0, rows)
    return (*column[:5], np.ones(rows, bool)) if plan.marks_absent else column


def _row_of(place: int, bounds: Array | int) -> int:
    return place // bounds if isinstance(bounds, int) else row_holding(bounds, place)


def _values(count: int) -> str:
    return f"{count} value{'s' * (count != 1)}"


def _converted(stored: Array, bounds: Array | int, dtype: np.dtype[Any], key: str) -> Array:
    with np.errstate(all="ignore"):
        values = stored.astype(dtype)
        fits = np.isinf(values) == np.isinf(stored) if dtype.kind == "f" else _fits(stored, dtype)
    if not fits.all():
        at = int(fits.argmin())
        row = _row_of(at, bounds)
        raise ParseError(f"{stored[at]} does not fit {type_name(dtype)}", record=row, key=key)
    return values


def _fits(stored: Array, dtype: np.dtype[Any]) -> Array:
    least, most = integer_range(dtype)
    if stored.dtype.kind == "u":
        return stored <= np.uint64(most)
    # One more than the greatest integer is a power of two, which a float holds exactly.
    return np.asarray((stored >= float(least)) & (stored < float(most + 1)) & (stored % 1 == 0))
