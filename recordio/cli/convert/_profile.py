"""What a source holds, found by reading all of it before anything is written."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from recordio.cli.convert._floats import shortest
from recordio.cli.convert._source import Source, is_named
from recordio.cli.output._progress import Progress
from recordio.errors import ParseError
from recordio.example._dtypes import Array, ValueType, type_name
from recordio.example.encode._table import Column, Outline, Table
from recordio.example.values._narrowing import Changed, narrowed


class Finding(NamedTuple):
    record: int
    value: Any
    became: Any = None


def as_text(column: Column) -> Column:
    """Numbers in the fewest digits that keep them."""
    values = column.values
    if values.dtype == object:
        return column
    exact = shortest(values) if values.dtype.kind == "f" else values
    return column.with_values(str, exact.astype(str).astype(object))


class ColumnProfile:
    """One column's form, and the values that a narrower dtype would change.

    Attributes:
        has_rows: Whether any record has it.
        first_null: The first record that lacks it.
        least, most: The extremes of its integers.
        overflow: The first value that is too large for float32.
        lost: The first that no writer rounds to float32 unasked.
        is_whole: Whether its floats are all integers, and small enough to be exact.
        rounded: The float that float32 changes most. A decimal may change below its last digit.
    """

    def __init__(self, key: str, dtype: ValueType, first_record: int) -> None:
        self._key = key
        self._dtype = dtype
        self._form: tuple[str, int, tuple[int, ...]] | None = None
        self._sizes: list[set[int]] = []
        self.has_rows = False
        self.first_null = 0 if first_record else None
        self.least = self.most = Finding(0, 0)
        self.overflow: Finding | None = None
        self.lost: Finding | None = None
        self.is_whole = True
        self.rounded: Finding | None = None

    @property
    def outline(self) -> Outline:
        _, lists, inner = self._form or ("", 0, ())
        sizes = [*(min(each) if len(each) == 1 else None for each in self._sizes), *inner]
        shape = tuple(size or None for size in sizes)
        return Outline(self._dtype, shape, lists, self.first_null is not None)

    def add(self, column: Column, first: int, is_decimal: bool) -> None:
        if self.first_null is None and not column.present.all():
            self.first_null = first + int(column.present.argmin())
        form = type_name(column.dtype), len(column.levels), column.values.shape[1:]
        if form != self._form:
            self._change_form(form, column, first)
        if not len(column.rows):
            return
        self.has_rows = True
        for sizes, splits in zip(self._sizes, column.levels, strict=True):
            if len(sizes) < 2 and len(lengths := np.diff(splits)):
                sizes.update((int(lengths.min()), int(lengths.max())))
        values = column.values.reshape(-1)
        if values.size and values.dtype.kind in "iuf":
            self._measure(column, values, first, is_decimal)

    def _change_form(self, form: Any, column: Column, first: int) -> None:
        if not self.has_rows:
            self._form, self._dtype = form, column.dtype
            self._sizes = [set() for _ in column.levels]
        elif len(column.rows):
            before = described(self.outline)
            shape = (*[None] * len(column.levels), *column.values.shape[1:])
            reason = f"it changes from {before} to {described(Outline(column.dtype, shape))}"
            raise ParseError(f"{reason}; convert the files one by one", record=first, key=self._key)

    def _measure(self, column: Column, values: Array, first: int, is_decimal: bool) -> None:
        def finding(at: Any, became: Any = None) -> Finding:
            return Finding(first + column.record_of(int(at)), values[at].item(), became)

        if values.dtype.kind != "f":
            self.least = min(self.least, finding(values.argmin()), key=lambda each: each.value)
            self.most = max(self.most, finding(values.argmax()), key=lambda each: each.value)
        elif values.dtype.itemsize < 8:
            return
        try:
            if not self.lost:
                narrowed(values, np.float32, rounds=False)
        except Changed as refusal:
            with np.errstate(over="ignore"):
                self.lost = finding(refusal.index, values[refusal.index].astype(np.float32).item())
        if values.dtype.kind != "f" or self.overflow:
            return
        try:
            narrow = narrowed(values, np.float32, rounds=True)
        except Changed as refusal:
            self.overflow = finding(refusal.index)
            return
        if self.is_whole:
            self.is_whole = bool(((np.abs(values) < 2**53) & (np.trunc(values) == values)).all())
        with np.errstate(invalid="ignore"):
            change = np.where(np.isfinite(narrow), np.abs(narrow - values), 0)
        worst = abs(self.rounded.value - self.rounded.became) if self.rounded else 0
        # Finding the digits is slow, and only the values that change most can matter.
        suspects = np.flatnonzero(change > worst / 2)
        became = shortest(narrow[suspects]) if is_decimal else narrow[suspects].astype(np.float64)
        change = np.abs(became - values[suspects])
        if change.max(initial=0) > worst:
            self.rounded = finding(suspects[change.argmax()], became[change.argmax()].item())


def described(outline: Outline) -> str:
    name = "text" if outline.dtype is str else type_name(outline.dtype)
    sizes = ", ".join("?" if size is None else str(size) for size in outline.shape)
    return f"{name}[{sizes}]" if outline.shape else name


def with_text(tables: Iterable[Table], names: Iterable[str]) -> Iterable[Table]:
    for table in tables:
        for key, column in table.columns.items():
            if is_named(key, names):
                table.columns[key] = as_text(column)
        yield table


class Profile:
    """One pass over a source.

    Raises:
        Revised: The source has to be read again.
    """

    def __init__(self, source: Source) -> None:
        self.records = 0
        self.columns: dict[str, ColumnProfile] = {}
        with Progress("Checking") as progress:
            for table in with_text(source.preview(), source.options.text):
                for key in self.columns.keys() - table.columns.keys() if table.records else ():
                    if self.columns[key].first_null is None:
                        self.columns[key].first_null = self.records
                for key, column in table.columns.items():
                    if key not in self.columns:
                        self.columns[key] = ColumnProfile(key, column.dtype, self.records)
                    self.columns[key].add(column, self.records, source.is_decimal)
                self.records += table.records
                progress.advance(table.records)
