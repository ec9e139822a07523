"""Encodes a batch in two passes: one that finds any bad row, and one that makes the records."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, TypeVar

from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import Pipeline
from recordio.errors import SchemaError
from recordio.example._dtypes import Array, Kind
from recordio.example.encode._columns import forget_pages
from recordio.example.encode._fields import Field
from recordio.example.encode._rows import Lists, Rows
from recordio.example.encode._rule import Rule, settle
from recordio.example.values._narrowing import Refused
from recordio.example.wire._block import Block

# The bytes of values that are converted at a time: over all columns, and for each.
_BUDGET = 1 << 23
_LEAST_PIECE = 1 << 13
_LARGEST_PIECE = 1 << 20
# What the first pass converts is kept for the second, up to this many bytes.
_MOST_KEPT = 1 << 23
_MAX_RECORD_SIZE = 2**31 - 1
# A block should still be in the cache when it is written, or be worth waking a thread for.
_BLOCK_SIZE = 1 << 17
_THREADS_BLOCK_SIZE = 1 << 20
_RECORD_COST = 40
_THREADS_FROM = 1 << 22
_MOST_THREADS = 4

_T = TypeVar("_T")


class Column:
    """A user's column with its field, and the pieces of it that are at hand."""

    __slots__ = ("field", "kept", "key", "lengths", "piece", "rows", "start", "stop")

    def __init__(self, key: str, field: Field, rows: Any, lengths: Array | None = None) -> None:
        self.key = key
        self.field = field
        self.rows = rows
        self.lengths = lengths
        self.kept: list[list[Lists]] = []
        self.piece: list[Lists] = []
        self.start = self.stop = 0


class _Task(NamedTuple):
    rows: Rows
    start: int
    stop: int
    first_row: int  # Where `rows` begins in the batch.
    spent: list[tuple[Any, int, int]]  # The pieces that only earlier tasks read.


def _collected(result: tuple[_Task, _T]) -> _T:
    task, finished = result
    for rows, start, stop in task.spent:
        forget_pages(rows, start, stop)
    return finished


class BatchEncoding:
    """Raises `SchemaError` for any bad row when it is made. Then it can give the records.

    With `numbered`, errors name the row.
    """

    def __init__(self, columns: list[Column], count: int, sequences: bool, numbered: bool) -> None:
        self._columns = columns
        self._count = count
        self._sequences = sequences
        self._numbered = numbered
        self._budget = max(_LEAST_PIECE, min(_BUDGET // max(len(columns), 1), _LARGEST_PIECE))
        self._room = _MOST_KEPT
        self._size = 0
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
            collections.deque(self.blocks(), maxlen=0)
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
                self._size += lists.size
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

    def blocks(self) -> Generator[Block, None, None]:
        return self.finished(lambda block: block, margin=0)

    def finished(self, finish: Callable[[Block], _T], margin: int) -> Generator[_T, None, None]:
        """Give `finish` of each block, in order. It runs on the thread that encoded the block.

        The blocks have `margin` free bytes around each record, for a format's framing.
        """
        threads = min(usable_cores(), _MOST_THREADS) if self._size >= _THREADS_FROM else 1
        if threads == 1:
            for task in self._tasks(_BLOCK_SIZE, margin):
                yield _collected(self._run(task, finish))
            return
        # The threads work while the caller writes. They never touch the user's objects.
        ahead: Pipeline[tuple[_Task, _T]] = Pipeline(threads)
        with contextlib.closing(ahead):
            for task in self._tasks(_THREADS_BLOCK_SIZE, margin):
                ahead.put(functools.partial(self._run, task, finish))
                yield from map(_collected, ahead.results(leave=threads))
            yield from map(_collected, ahead.results())

    def _run(self, task: _Task, finish: Callable[[Block], _T]) -> tuple[_Task, _T]:
        room = (task.stop - task.start) * (task.rows.row_size * 3 // 2 + _RECORD_COST)
        try:
            return task, finish(task.rows.encode(task.start, task.stop, room))
        except Refused as refusal:
            raise self._error(refusal, task.first_row, None) from None

    def _tasks(self, block_size: int, margin: int) -> Iterator[_Task]:
        row = 0
        for column in self._columns:
            column.start = column.stop = 0
        while row < self._count:
            spent, stop = [], self._count
            for column in self._columns:
                if column.stop == row:
                    if row:
                        spent.append((column.rows, column.start, row))
                    kept = column.kept
                    column.piece = kept.pop(0) if kept else self._cut(column, column.field, row)[0]
                    column.start, column.stop = row, row + column.piece[0].rows
                if column.stop < stop:
                    stop = column.stop
            parts = [(column.piece[place], row - column.start) for column, place in self._order]
            rows = Rows(parts, stop - row, self._sequences, margin)
            step = block_size // (rows.row_size + _RECORD_COST) + 1
            for start in range(0, rows.count, step):
                yield _Task(rows, start, min(start + step, rows.count), row, spent)
                spent = []
            row = stop
