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
