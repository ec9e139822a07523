"""Takes one file's records through some work on several threads, past any damage."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import TypeAlias, TypeVar

from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import ordered_map
from recordio.cli._inputs import Inputs
from recordio.cli.output._progress import Progress
from recordio.containers._scan import Item, between
from recordio.errors import CorruptRecordError, ParseError
from recordio.example.wire._block import Block
from recordio.sources._sift import faulty_rows
from recordio.storage._damage import Damage

Result = TypeVar("Result")

Work: TypeAlias = Callable[[Block, bool], Result]
"""Takes records, and whether their file holds the format's usual payloads. It changes nothing."""

_SAMPLE_RECORDS = 256
_SAMPLE_BYTES = 1 << 22
_MOST_HELD = 4096
_LEAST_SHARED_BYTES = 1 << 21


def examine(
    inputs: Inputs, file: int, work: Work[Result], progress: Progress, limit: int | None = None
) -> Iterator[Result | Damage]:
    """Yield the results for up to `limit` intact records, and all damage among them, in order."""
    threads, done = _threads_for(inputs, file), 0

    def results(
        items: Iterator[Item], start: int
    ) -> Generator[tuple[int, int, Result] | Damage, None, None]:
        is_usual, items = judged(inputs, items)

        def run(item: Item) -> tuple[int, int, Result] | Damage:
            if isinstance(item, Damage):
                return item
            block, damage = item.load()
            size = block.nbytes + inputs.format.overhead * len(block)
            return damage[0][1] if damage else (len(block), size, work(block, is_usual))

        return ordered_map(run, between(items, start, limit), threads, 3 * threads)

    def settle(records: int, size: int, result: Result) -> Result:
        nonlocal done
        done += records
        progress.advance(records, size)
        return result

    # A lazy stream leaves reading and checksums to the threads, but cannot get past damage.
    if threads > 1 and inputs.sizes is not None and inputs.format.is_positional(file):
        held = None  # Damage may show that the length of the record before it was wrong.
        with contextlib.closing(results(_stream(inputs, file, lazy=True), 0)) as outcomes:
            for outcome in itertools.chain(outcomes, [None]):
                if isinstance(outcome, Damage):
                    break
                if held is not None:
                    yield settle(*held)
                held = outcome
            else:
                return
    with contextlib.closing(results(_stream(inputs, file, lazy=False), done)) as outcomes:
        for outcome in outcomes:
            yield outcome if isinstance(outcome, Damage) else settle(*outcome)


def _stream(inputs: Inputs, file: int, lazy: bool) -> Iterator[Item]:
    """Make a file of another kind one more loss, so that the other files are still read."""
    held: list[Item] = []  # Damage at the start, which a refusal explains better.
    try:
        for number, item in enumerate(inputs.source.stream(file, not lazy, lazy)):
            if not number and isinstance(item, Damage):
                held = [item]
            else:
                yield from (*held, item)
                held = []
    except CorruptRecordError as error:
        held = [*(held if error.offset != 0 else ()), Damage(error.with_traceback(None), None)]
    yield from held


def judged(inputs: Inputs, items: Iterator[Item]) -> tuple[bool, Iterator[Item]]:
    """Tell from a file's first items whether it holds usual payloads, and give all items back."""
    held, sample = [], []
    records = size = 0
    for item in items:
        held.append(item)
        if not isinstance(item, Damage):
            block, damage = item.cut(0, min(len(item), _SAMPLE_RECORDS - records)).load()
            sample.append(block.cut(0, damage[0][0]) if damage else block)
            records, size = records + len(block), size + block.nbytes
        if records == _SAMPLE_RECORDS or size >= _SAMPLE_BYTES or len(held) == _MOST_HELD:
            break
    is_usual = inputs.upkeep.holds_usual_payloads(Block.join(sample))
    return is_usual, itertools.chain(held, items)


def _threads_for(inputs: Inputs, file: int) -> int:
    """Each file gets the cores by its share of the bytes."""
    if inputs.sizes is None:
        return usable_cores()
    size = inputs.sizes[file]
    return -(-usable_cores() * size // sum(inputs.sizes)) if size >= _LEAST_SHARED_BYTES else 1


def malformed(inputs: Inputs, block: Block) -> Iterator[tuple[int, Damage]]:
    """The rows whose payloads are not sound."""

    def check(part: Block, first: int) -> None:
        if reason := inputs.upkeep.payload_fault(part):
            raise ParseError(reason, record=0)

    for row, error in faulty_rows(block, check, ParseError):
        yield row, inputs.source.place(error, block.cut(row, row + 1))


def loss_text(damage: Damage) -> str:
    size = "" if damage.size is None else f" [{damage.size} byte{'s' * (damage.size != 1)}]"
    return f"{damage.error}{size}"
