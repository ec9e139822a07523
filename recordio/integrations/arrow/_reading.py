"""What `read_table` and the Spark reader do between the files and `record_batch`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from recordio.example.wire._block import Block
from recordio.integrations.arrow._export import MAX_OFFSET
from recordio.sources._tables import joined


def batch_blocks(blocks: Iterable[Block], width: int) -> Iterator[Block]:
    """One block for each Arrow batch: worth converting, yet within reach of 32-bit offsets."""
    for block in joined(blocks, width):
        yield from _halved(block)


def _halved(block: Block) -> Iterator[Block]:
    if block.nbytes <= MAX_OFFSET or len(block) == 1:
        yield block
    else:
        yield from _halved(block.cut(0, len(block) // 2))
        yield from _halved(block.cut(len(block) // 2, len(block)))
