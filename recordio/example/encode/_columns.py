"""Cuts a column of any type into pieces of bounded size, all in one form."""

from __future__ import annotations

import abc
import bisect
import contextlib
import math
import mmap
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any, NamedTuple

import numpy as np

from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import Array
from recordio.example._nulls import WithNulls
from recordio.example._packed import PackedStrings
from recordio.example.encode._rule import Rule
from recordio.example.encode._sparse import SparseColumn, splits_of
from recordio.example.encode._values import gather
from recordio.example.values._inputs import (
    NUMBER_KINDS,
    TOO_LARGE,
    as_array,
    is_masked_array,
    is_tensor,
    without_index,
)
from recordio.example.values._narrowing import Refused

# What a value or a row counts against a piece's budget. A string is likely to take more.
_NUMBER_COST = 8
_OBJECT_COST = 128
_MOST_MAPPED = 1 << 22


class Nest(NamedTuple):
    """Some rows of a column.

    Attributes:
        values: Numbers, which count in C order, or strings.
        levels: The splits of each level of nesting, outermost first. The last divides the
            values. Empty if there is just one level and its rows are equally long.
        absent: Which rows are missing, if any. They are empty.
        made: The bytes of memory that the strings take, if they are not the caller's.
    """

    rows: int
    values: Array | PackedStrings | list[bytes | str]
    levels: list[Array]
    absent: Array | None = None
    made: int = 0


class ForeignColumn(abc.ABC):
    """A column that is converted a piece at a time."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def piece(self, start: int, budget: int, packs_strings: bool) -> Any:
        """At least one row from `start` on, as a column of another kind."""


def as_column(value: Any) -> Any:
    """Check that `value` has rows, and give it in a form that `cut` takes."""
    if type(value) is np.ndarray and value.ndim:
        return value
    if isinstance(value, SparseArray):
        return SparseColumn(value)
    if isinstance(value, (RaggedArray, WithNulls, PackedStrings, ForeignColumn)):
        return value
    value = without_index(value)
    if hasattr(type(value), "iloc") or (is_tensor(value) and "strided" not in str(value.layout)):
        value = as_array(value)  # These are not cut into rows by slicing.
    if not isinstance(value, (str, bytes, bytearray, memoryview)):
        if isinstance(value, Sequence):
            return value if isinstance(value, (list, tuple, range)) else list(value)
        if hasattr(type(value), "__array__"):
            if not hasattr(value, "__getitem__"):
                value = as_array(value)
            with contextlib.suppress(TypeError):  # A scalar has no length.
                len(value)
                return value
    found = f"a single {type(value).__name__}"
    if isinstance(value, (Iterator, ValuesView)):
        found = f"a {type(value).__name__}; rows are read twice, so make it a list"
    raise Refused(
        f"a column is an array, a list or a RaggedArray with one row for each record, found {found}"
    )


def gathered(rows: Any, start: int, rule: Rule, depth: int, budget: int = sys.maxsize) -> Nest:
    values, levels, absent, made = gather(rows, start, rule, depth, budget)
    return Nest(len(levels[0]) - 1, values, levels, absent, made)


def rows_within(column: Any, start: int, budget: int) -> int:
    """Find where a piece that begins at `start` ends. It has at least one row."""
    cost: Callable[[int], int]
    if isinstance(column, SparseColumn):
        cost = lambda row: _OBJECT_COST * column.entries_before(row)  # noqa: E731
    elif isinstance(column, RaggedArray):
        cost = lambda row: _cost_before(column, row)  # noqa: E731
    else:
        return min(len(column), start + max(1, budget // _row_cost(column, budget)))
    last = min(len(column), start + max(1, budget // _NUMBER_COST))
    limit = cost(start) + budget
    if cost(last) <= limit:
        return last
    return max(start + 1, bisect.bisect_right(range(last), limit, start, key=cost) - 1)


def _row_cost(column: Any, budget: int) -> int:
    count = math.prod(map(int, getattr(column, "shape", ())[1:])) or 1
    if not isinstance(column, np.ndarray):
        numeric = hasattr(column, "dtype") and getattr(column.dtype, "kind", "f") in NUMBER_KINDS
        return count * (_NUMBER_COST if numeric else _OBJECT_COST)
    if column.dtype.kind == "O":
        return count * _OBJECT_COST
    cost = count * max(column.itemsize, _NUMBER_COST)
    if _mapping_of(column):  # One field of a table brings in the pages of them all.
        cost = max(cost, abs(column.strides[0]) * budget // _MOST_MAPPED)
    return cost


def _cost_before(column: Any, row: int) -> int:
    cost = 0
    while isinstance(column, RaggedArray):
        cost += _NUMBER_COST * row
        column, row = column.values, min(max(int(column.row_splits[row]), 0), len(column.values))
    return cost + row * _row_cost(column, 0)


def cut(
    column: Any, start: int, rule: Rule, depth: int, budget: int, lengths: Array | None = None
) -> Nest:
    """Take rows from `start` on, nested `depth` deep. `lengths` says where their padding starts."""
    if isinstance(column, ForeignColumn):
        rows = column.piece(start, budget, rule.prepare is None and lengths is None)
        nest = cut(rows, 0, rule, depth, budget, None if lengths is None else lengths[start:])
        return nest._replace(made=max(nest.made, budget // 2))
    if isinstance(column, WithNulls):
        nest = cut(column.values, start, rule, depth, budget, lengths)
        return nest._replace(absent=column.absent[start : start + nest.rows])
    if isinstance(column, (list, tuple)) and lengths is None:
        return gathered(column, start, rule, depth, budget)
    stop = rows_within(column, start, budget)
    rows = column.ragged(start, stop) if isinstance(column, SparseColumn) else column[start:stop]
    if isinstance(rows, PackedStrings):
        return _from_even(rows, rule, depth)
    if isinstance(rows, range) and max(abs(rows[0]), abs(rows[-1])) < 2**62:
        rows = np.arange(rows.start, rows[-1] + (1 if rows.step > 0 else -1), rows.step)
    if not isinstance(rows, (list, tuple, range, RaggedArray)):
        rows = as_array(rows)
    if lengths is not None:
        rows = unpadded(rows, lengths[start:stop])
    if rule.prepare is not None or isinstance(rows, (list, tuple, range)):
        return gathered(rows, 0, rule, depth, budget)
    if isinstance(rows, RaggedArray):
        return _from_ragged(rows, rule, depth)
    return from_array(rows, rule, depth, budget)


def _step_count(row: Any) -> int:
    """A row that is missing, or no list of steps, has none."""
    if isinstance(row, (Mapping, Set)):
        return 0
    try:
        return len(row)
    except TypeError:  # A masked value, like any 0-d array, has a `__len__` that raises.
        return 0


def unpadded(rows: Any, lengths: Array) -> Any:
    if isinstance(rows, np.ndarray) and rows.ndim > 1:
        steps = np.full(len(rows), rows.shape[1])
    else:
        rows = list(rows)
        steps = np.array([_step_count(row) for row in rows])
    if (wrong := (lengths < 0) | (lengths > steps)).any():
        row = int(wrong.argmax())
        raise Refused(f"its length is given as {lengths[row]}, but it has {steps[row]} steps", row)
    if isinstance(rows, list):
        pairs = zip(rows, lengths.tolist(), steps, strict=True)
        return [row[:length] if length < whole else row for row, length, whole in pairs]
    kept = np.arange(rows.shape[1]) < lengths[:, None]
    return RaggedArray._unchecked(rows[kept], splits_of(lengths))


def from_array(rows: Array, rule: Rule, depth: int, budget: int = sys.maxsize) -> Nest:
    if is_masked_array(rows):
        return _from_masked(rows, rule, depth)
    if rows.dtype.kind in "OSUT":
        return gathered(rows.tolist(), 0, rule, depth, budget)
    if rows.dtype.kind not in NUMBER_KINDS:
        raise Refused(f"cannot write values of dtype {rows.dtype}")
    return _from_even(rows, rule, depth)


def _from_even(rows: Array | PackedStrings, rule: Rule, depth: int) -> Nest:
    if rows.ndim < depth:
        raise Refused("expected a list of steps or rows, found a single value")
    rule.check_shape(rows.shape[depth:])
    return Nest(len(rows), rows, _even_levels(rows.shape, depth) if depth > 1 else [])


def _even_levels(shape: tuple[int, ...], depth: int) -> list[Array]:
    """The splits of an array's first `depth` axes. The last takes in all further ones."""
    widths = [*shape[1:depth], math.prod(shape[depth:])]
    if math.prod(shape[:depth]) >= 2**30:
        raise Refused(TOO_LARGE)
    return [
        np.arange(math.prod(shape[: level + 1]) + 1) * width for level, width in enumerate(widths)
    ]


def _from_masked(rows: Array, rule: Rule, depth: int) -> Nest:
    data = np.asarray(rows)
    if data.dtype.names or not np.ma.is_masked(rows):
        return from_array(data, rule, depth)
    mask = np.ma.getmaskarray(rows).reshape(len(rows), -1)
    absent = np.asarray(mask.all(axis=1))
    if (partly := mask.any(axis=1) & ~absent).any():
        reason = "a whole value may be masked, but not some of its items"
        raise Refused(reason, int(partly.argmax()))
    present = np.flatnonzero(~absent)
    if data.dtype.kind not in NUMBER_KINDS or not len(present):
        items = [None] * len(rows)
        for row in present.tolist():
            items[row] = data[row]
        return gathered(items, 0, rule, depth)
    try:
        nest = from_array(data[present], rule, depth)
    except Refused as refusal:
        refusal.index = int(present[0])
        raise
    first, *inner = nest.levels or _even_levels((len(present), *data.shape[1:]), 1)
    return Nest(len(rows), nest.values, [first[splits_of(~absent)], *inner], absent, data.nbytes)


def _from_ragged(rows: RaggedArray, rule: Rule, depth: int) -> Nest:
    levels = [as_array(splits).astype(np.int64) for splits in rows.nested_row_splits]
    values = rows.flat_values
    if not isinstance(values, (list, tuple, PackedStrings)):
        values = as_array(values)
    inner = depth - len(levels)
    is_numeric = type(values) is np.ndarray and values.dtype.kind in NUMBER_KINDS
    if (is_numeric or isinstance(values, PackedStrings)) and 0 <= inner <= values.ndim:
        if inner:
            rule.check_shape(values.shape[inner:])
            return Nest(len(rows), values, levels + _even_levels(values.shape, inner))
        if values.ndim > 1:
            _check_row_shapes(rule, levels, values.shape[1:])
        levels[-1] *= math.prod(values.shape[1:])
        return Nest(len(rows), values, levels)
    if type(values) is np.ndarray and values.dtype.kind in "OSUT":
        values = values.tolist()
    for splits in reversed(levels):
        values = list(RaggedArray._unchecked(values, splits))
    return gathered(values, 0, rule, depth)


def _check_row_shapes(rule: Rule, levels: list[Array], inner: tuple[int, ...]) -> None:
    lengths, firsts = np.unique(np.diff(levels[-1]), return_index=True)
    for length, first in zip(lengths.tolist(), firsts.tolist(), strict=True):
        try:
            rule.check_shape((length, *inner))
        except Refused as refusal:
            refusal.index = row_holding(levels[:-1], first)
            raise


def row_holding(levels: Sequence[Array], index: int) -> int:
    """The outermost row that holds an item of the last level."""
    for splits in reversed(levels):
        index = int(splits.searchsorted(index, "right")) - 1
    return index


def _mapping_of(array: Any) -> mmap.mmap | None:
    """The mapped file behind an array, unless it is copy-on-write and may hold its own changes."""
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    base: Any = array.base if isinstance(array, np.memmap) and array.mode != "c" else None
    return base if isinstance(base, mmap.mmap) else None


def forget_pages(column: Any, start: int, stop: int) -> None:
    """Unmap the rows of a memory-mapped file, which would otherwise count as this process's."""
    while isinstance(column, RaggedArray):
        column, start, stop = column.values, column.row_splits[start], column.row_splits[stop]
    if not (mapping := _mapping_of(column)):
        return
    rows = column[start:stop]
    if not rows.size or max(map(abs, rows.strides)) > abs(rows.strides[0]):
        return  # These rows are spread over all the file, and the next ones need the same pages.
    spans = [(size - 1) * stride for size, stride in zip(rows.shape, rows.strides, strict=True)]
    first = rows.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    low = first + sum(span for span in spans if span < 0)
    high = first + sum(span for span in spans if span > 0) + rows.itemsize
    # Faults map neighbours too, on either side.
    low, high = max(0, low - _MOST_MAPPED) // mmap.PAGESIZE * mmap.PAGESIZE, high + _MOST_MAPPED
    with contextlib.suppress(OSError):  # Locked pages stay.
        mapping.madvise(mmap.MADV_DONTNEED, low, high - low)
