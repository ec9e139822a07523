"""Encodes a batch in two passes: one that finds any bad row, and one that makes the records."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from recordio.errors import SchemaError
from recordio.example._block import Block
from recordio.example._dtypes import Array, Kind
from recordio.example._encoder_columns import forget_pages
from recordio.example._encoder_fields import Field
from recordio.example._encoder_rows import Lists, Rows
from recordio.example._encoder_rule import Refused, Rule, settle

# The bytes of values that are converted at a time: over all columns, and for each.
_BUDGET = 1 << 23
_LEAST_PIECE = 1 << 13
_LARGEST_PIECE = 1 << 20
# What the first pass converts is kept for the second, up to this many bytes.
_MOST_KEPT = 1 << 23
_MAX_RECORD_SIZE = 2**31 - 1


class Column:
    """A user's column with its field, and the pieces of it that are at hand."""

    __slots__ = ("field", "kept", "key", "lengths", "piece", "rows", "start", "stop")

    def __init__(self, key: str, field: Field, rows: Any, lengths: Array | None = None) -> None:
        self.key = key
        self.field = field
        self.rows = rows
        self.lengths = lengths
        self.kept: collections.deque[list[Lists]] = collections.deque()
        self.piece: list[Lists] = []
        self.start = self.stop = 0


class BatchEncoding:
    """Raises `SchemaError` for any bad row when it is made. Then it gives the records, once.

    With `numbered`, errors name the row.
    """

    def __init__(self, columns: list[Column], count: int, sequences: bool, numbered: bool) -> None:
        self._columns = columns
        self._count = count
        self._sequences = sequences
        self._numbered = numbered
        self._budget = max(_LEAST_PIECE, min(_BUDGET // max(len(columns), 1), _LARGEST_PIECE))
        self._room = _MOST_KEPT
        self._findings: list[tuple[Rule, int, int]] = []
        order = sorted(
            (column.field.sequence, rule.name, at, place)
            for at, column in enumerate(columns)
            for place, rule in enumerate(column.field.rules)
        )
        self._order = [(columns[at], place) for _, _, at, place in order]
        bound = sum(map(self._check, columns))
        # Only the encoded records show these two faults.
        if bound > _MAX_RECORD_SIZE - 16 or len({key[:2] for key in order}) < len(order):
            collections.deque(self, maxlen=0)
        settle(self._findings)

    def _error(self, refusal: Refused, start: int, key: str | None) -> SchemaError:
        place = f"row {start + refusal.index}: " if self._numbered else ""
        return SchemaError(place + refusal.reason, key)

    def _cut(self, column: Column, field: Field, start: int) -> tuple[list[Lists], int]:
        try:
            piece, made = field.piece(column.rows, start, self._budget, column.lengths)
            if not 0 < piece[0].rows <= self._count - start:
                raise Refused("the column changed while it was being read")
        except Refused as refusal:
            raise self._error(refusal, start, column.key) from None
        return piece, made

    def _check(self, column: Column) -> int:
        """Check every row, and give a bound on the bytes that one takes."""
        field, keeping = column.field, True
        start = bound = kind = 0
        while start < self._count:
            piece, held = self._cut(column, field, start)
            values = piece[0]
            if values.kind and not kind:
                kind = values.kind
                if not values.rule.kind:
                    self._findings.append((values.rule, kind, start + values.first))
            elif values.kind and values.kind != kind:
                found, earlier = Kind(values.kind).label, Kind(kind).label
                reason = f"found {found} values, but earlier ones were {earlier}"
                raise self._error(Refused(reason, values.first), start, column.key)
            size = 0
            for lists in piece:
                size += lists.bound
                held += lists.held
            bound = max(bound, size)
            if keeping and (held <= self._room or not start):
                self._room -= held
                column.kept.append(piece)
            elif keeping:
                field, keeping = field.trial(), False
            if values.rows < self._count:
                forget_pages(column.rows, start, start + values.rows)
            start += values.rows
        return bound

    def __iter__(self) -> Iterator[Block]:
        row = 0
        for column in self._columns:
            column.start = column.stop = 0
        while row < self._count:
            stop = self._count
            for column in self._columns:
                if column.stop == row:
                    self._advance(column)
                stop = min(stop, column.stop)
            parts = [(column.piece[place], row - column.start) for column, place in self._order]
            try:
                yield from Rows(parts, stop - row, self._sequences)
            except Refused as refusal:
                raise self._error(refusal, row, None) from None
            row = stop

    def _advance(self, column: Column) -> None:
        if column.stop:
            forget_pages(column.rows, column.start, column.stop)
        column.start = column.stop
        if column.kept:
            column.piece = column.kept.popleft()
        else:
            column.piece, _ = self._cut(column, column.field, column.start)
        column.stop += column.piece[0].rows
