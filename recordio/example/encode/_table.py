"""Rows on their way from one format to another: any value may be missing, and none is padded."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio.example._arrays import RaggedArray
from recordio.example._dtypes import Array, ValueType
from recordio.example._nulls import WithNulls, with_nulls
from recordio.example.encode._columns import row_holding
from recordio.example.encode._sparse import splits_of

PAYLOAD_KEY = "record"
_OBJECT_COST = 64


class Outline(NamedTuple):
    """What a column holds, over all of its rows.

    Attributes:
        shape: The size of each axis of a value, or None where it varies or is 0.
        lists: How many of those axes, from the first on, are lists and not an array's.
    """

    dtype: ValueType
    shape: tuple[int | None, ...] = ()
    lists: int = 0
    has_nulls: bool = False


class Column(NamedTuple):
    """The values of one key.

    Attributes:
        rows: An ndarray or a `RaggedArray`, with a row for each record that has the key.
        present: For each record, whether it has the key.
    """

    dtype: ValueType
    rows: Any
    present: Array

    @classmethod
    def of(cls, dtype: ValueType, column: Any) -> Column:
        """From an ndarray, a masked array, a `RaggedArray` or `WithNulls`."""
        if isinstance(column, WithNulls):
            present, rows = ~column.absent, column.values
            return cls(dtype, rows if isinstance(rows, np.ndarray) else rows[present], present)
        if np.ma.isMaskedArray(column):
            present = ~np.asarray(np.ma.getmaskarray(column).any(tuple(range(1, column.ndim))))
            return cls(dtype, np.asarray(column)[present], present)
        return cls(dtype, column, np.ones(len(column), bool))

    @classmethod
    def nested(
        cls, dtype: ValueType, values: Array, levels: Sequence[Array], present: Array
    ) -> Column:
        """From the innermost values and the splits around them, outermost first."""
        rows: Any = values
        for splits in reversed(levels):
            rows = RaggedArray._unchecked(rows, splits)
        return cls(dtype, rows, present)

    @classmethod
    def absent(cls, dtype: ValueType, count: int) -> Column:
        values = np.empty(0, dtype if isinstance(dtype, np.dtype) else object)
        return cls(dtype, values, np.zeros(count, bool))

    @property
    def values(self) -> Array:
        values: Array = getattr(self.rows, "flat_values", self.rows)
        return values

    @property
    def levels(self) -> tuple[Array, ...]:
        return getattr(self.rows, "nested_row_splits", ())

    def with_values(self, dtype: ValueType, values: Array) -> Column:
        return self.nested(dtype, values.reshape(self.values.shape), self.levels, self.present)

    def record_of(self, index: int) -> int:
        """The record that holds a value, which is counted in C order."""
        row = row_holding(self.levels, index // math.prod(self.values.shape[1:]))
        return int(np.flatnonzero(self.present)[row])

    def flattened(self, depth: int) -> Column:
        """Make each value `depth` levels of lists, the last of which takes in all further axes."""
        values, levels = self.values, [splits.astype(np.int64) for splits in self.levels]
        count = len(values)
        for size in values.shape[1:]:
            levels.append(np.arange(count + 1) * size)
            count *= size
        while len(levels) > depth:
            inner = levels.pop()
            levels[-1] = inner[levels[-1]]
        while len(levels) < depth:
            levels.append(np.arange(count + 1))
        return self.nested(self.dtype, values.reshape(-1), levels, self.present)

    def spread(self) -> Any:
        """The rows, as `WithNulls` if a record lacks the key."""
        rows = self.rows
        if isinstance(rows, RaggedArray):
            rows = RaggedArray._unchecked(rows.values, rows.row_splits[splits_of(self.present)])
        return with_nulls(rows, ~self.present)

    def take(self, records: Array) -> Column:
        present = self.present[records]
        if len(self.rows) < len(self.present):
            records = splits_of(self.present)[records[present]]
        return Column(self.dtype, self.rows[records], present)

    @property
    def nbytes(self) -> int:
        """About how much memory it takes."""
        values = self.values
        size = values.nbytes + self.present.nbytes + sum(each.nbytes for each in self.levels)
        if values.dtype == object:
            size += sum(map(len, values.flat)) + _OBJECT_COST * values.size
        return size


def _joined(parts: Sequence[Any]) -> Any:
    if not isinstance(parts[0], RaggedArray):
        return np.concatenate(parts)
    splits = splits_of(np.concatenate([part.row_lengths() for part in parts]))
    return RaggedArray._unchecked(_joined([part.values for part in parts]), splits)


class Table(NamedTuple):
    """Consecutive records."""

    records: int
    columns: dict[str, Column]

    @classmethod
    def of_payloads(cls, payloads: Iterable[bytes]) -> Table:
        rows = np.fromiter(payloads, object)
        return cls(len(rows), {PAYLOAD_KEY: Column.of(bytes, rows)})

    @classmethod
    def join(cls, tables: Sequence[Table]) -> Table:
        """The tables must have the same keys, and under each the same kind of rows, or none."""
        columns = {}
        for key, first in tables[0].columns.items():
            parts = [table.columns[key] for table in tables]
            rows = _joined([part.rows for part in parts if len(part.rows)] or [first.rows])
            columns[key] = Column(first.dtype, rows, np.concatenate([p.present for p in parts]))
        return cls(sum(table.records for table in tables), columns)

    def take(self, records: Array) -> Table:
        return Table(len(records), {key: each.take(records) for key, each in self.columns.items()})

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())
