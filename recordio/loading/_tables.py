"""One plain pass over files, for those who make tables of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from recordio.errors import ParseError
from recordio.example._batch import Batch
from recordio.example.wire._block import Block
from recordio.loading._file_source import FileSource
from recordio.storage._damage import Damage, DamageLog

_BATCH_BYTES = 1 << 22
_RECORD_COST = 64


def joined(blocks: Iterable[Block], size: int = _BATCH_BYTES) -> Iterator[Block]:
    """Join blocks until they have about `size` bytes."""
    held: list[Block] = []
    total = 0
    for block in blocks:
        held.append(block)
        total += block.nbytes + _RECORD_COST * len(block)
        if total >= size:
            yield Block.join(held)
            held, total = [], 0
    if total:
        yield Block.join(held)


def all_blocks(source: FileSource, log: DamageLog) -> Iterator[Block]:
    """Every intact record, in file order."""
    for file in range(len(source.locations)):
        for records in source.stream(file, log.report, log.skips, deferred=False):
            yield records.load()[0]


def decode_with_nulls(
    source: FileSource, block: Block, on_damage: Callable[[Damage], None]
) -> Batch:
    """Decode a block so that a missing feature is a null. Malformed payloads go to `on_damage`."""
    decode = source.decoder.decode_packed
    kept: list[Block] = []
    # A stack of what is left to try. Halving keeps many faults from taking quadratic time.
    waiting = [block]
    while waiting:
        part = waiting.pop()
        try:
            batch = decode(part)
        except ParseError as error:
            row = error.record
            damage = source.place(error, part)
            if not error._malformed or row is None:
                raise
            on_damage(damage)
            kept.append(part.cut(0, row))
            middle = (row + 1 + len(part)) // 2
            waiting += [part.cut(middle, len(part)), part.cut(row + 1, middle)]
        else:
            if part is block:
                return batch
            kept.append(part)
    return decode(Block.join(kept))
