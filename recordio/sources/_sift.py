"""Finds the rows of a block that some work fails on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from recordio._runtime._cancel import check_cancelled
from recordio.errors import ParseError
from recordio.example.wire._block import Block
from recordio.sources._source import RecordSource
from recordio.storage._damage import Damage

Fault = TypeVar("Fault", bound=Exception)


def faulty_rows(
    block: Block, attempt: Callable[[Block, int], object], kind: type[Fault], first: int = 0
) -> Iterator[tuple[int, Fault]]:
    """Yield in order each row that raises `kind` alone, with its error.

    It halves the block. Dropping one row and starting again would take quadratic time. `attempt`
    takes some of the rows, and the place of the first.
    """
    check_cancelled()
    try:
        attempt(block, first)
        return
    except kind as error:
        if not len(block):
            raise
        fault = error.with_traceback(None)
    if len(block) == 1:
        yield first, fault
    else:
        half = len(block) // 2
        yield from faulty_rows(block.cut(0, half), attempt, kind, first)
        yield from faulty_rows(block.cut(half, len(block)), attempt, kind, first + half)


def malformed_rows(
    block: Block,
    decode: Callable[[Block, int], object],
    source: RecordSource,
    step: int | None = None,
) -> Iterator[tuple[int, Damage]]:
    """The rows that no specs could read. One that only does not fit the specs raises.

    At most `step` rows are tried at once.
    """
    step = step or len(block) or 1
    for first in range(0, len(block), step):
        part = block.cut(first, min(first + step, len(block)))
        for row, error in faulty_rows(part, decode, ParseError, first):
            damage = source.place(error, block.cut(row, row + 1))
            if not error._malformed:
                raise error
            yield row, damage


def without(block: Block, rows: Iterable[int]) -> Block:
    if not (dropped := set(rows)):
        return block
    return block.select(row for row in range(len(block)) if row not in dropped)
