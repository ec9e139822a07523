"""One plain pass over files, for those who make tables of them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from recordio.containers._scan import OnDamage
from recordio.errors import ParseError
from recordio.example._batch import Batch
from recordio.example._decoding import Decoder
from recordio.example.wire._block import Block
from recordio.sources._sift import malformed_rows, without
from recordio.sources._source import RecordSource

_BATCH_BYTES = 1 << 22
_RECORD_COST = 64
_USUAL_WIDTH = 256
_AMPLE_ROWS = 2048


def rows_per_table(size: int, row_size: float, width: int) -> float:
    """The rows that make about `size` bytes, or more of them if there are many columns.

    Each column of each table costs some Python. In tables of one size, that would add up to the
    square of the width.
    """
    rows = size / row_size
    return max(rows, min(rows * width / _USUAL_WIDTH, _AMPLE_ROWS))


def joined(blocks: Iterable[Block], width: int = 1) -> Iterator[Block]:
    """Join blocks until they are worth making a table of `width` columns."""
    held: list[Block] = []
    total = rows = 0
    for block in blocks:
        held.append(block)
        total += block.nbytes + _RECORD_COST * len(block)
        rows += len(block)
        if rows and rows >= rows_per_table(_BATCH_BYTES, total / rows, width):
            yield Block.join(held)
            held, total, rows = [], 0, 0
    if total:
        yield Block.join(held)


def decode_with_nulls(
    source: RecordSource, decoder: Decoder, block: Block, on_damage: OnDamage
) -> Batch:
    """Decode a block so that a missing feature is a null. Malformed payloads go to `on_damage`."""
    with contextlib.suppress(ParseError):
        return decoder.decode_packed(block)
    lost = []
    for row, damage in malformed_rows(block, lambda part, _: decoder.decode_packed(part), source):
        on_damage(damage)
        lost.append(row)
    return decoder.decode_packed(without(block, lost))
