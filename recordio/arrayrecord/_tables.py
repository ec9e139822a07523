"""Tables of chunks, and what can be wrong with a chunk.

A table is int64 with a row for each chunk, or for each record and the chunk that has it. From
`OFFSET` on, that is a row of the index.
"""

from __future__ import annotations

import numpy as np

from recordio.errors import CorruptRecordError
from recordio.example._dtypes import Array
from recordio.storage._damage import Damage

FILE, NUMBER, OFFSET, EXTENT, DECODED, COUNT, ROW = range(COLUMNS := 7)
"""The record's file and number there; the chunk's place, its bytes in the file, the bytes and the
count of its records; and which of them is meant."""

BLOCK = 1 << 16
BLOCK_HEADER, HEADER = 24, 40
SIGNATURE = bytes.fromhex(
    "83af70d10d884a3f 0000000000000000 4000000000000000 91bac23c9287e1a9"
    "0000000000000000 e19f13c0e9b1c372 7300000000000000 0000000000000000"
)
MAGIC = 0x71930E704FDAE05E
PADDING = 64
"""What `decode` needs after the chunks."""

BAD_HEADER, LONG_RECORD = 1, 8
_REASONS = (
    "",
    "the chunk's header does not match its hash",
    "the chunk is not what the footer or the index says of it",
    "a block header in the chunk is damaged",
    "the chunk's data does not match its hash",
    "the chunk would inflate to more than the limit; if it is sound, raise max_record_size",
    "the chunk's compression is unknown, or its data does not inflate to the stated size",
    "the chunk matches its hashes, but its records cannot be told apart",
    "a record of the chunk is longer than max_record_size",
)


def damage_of(name: str, fault: int, record: int, offset: int, extent: int) -> Damage:
    return Damage(CorruptRecordError(_REASONS[fault], name, int(record), int(offset)), int(extent))


def starts_of(table: Array) -> Array:
    """Where each chunk's records start among those of all, and then the total."""
    return np.concatenate([[0], np.cumsum(table[:, COUNT])])


def in_runs(table: Array, size: int) -> list[slice]:
    """Cut a table into runs that take about `size` bytes, or one chunk."""
    costs = table[:, EXTENT] + np.minimum(table[:, DECODED], size) + 40 * table[:, COUNT]
    cuts = np.flatnonzero(np.diff(np.cumsum(costs) // size)) + 1
    edges = [0, *cuts.tolist(), len(table)]
    return list(map(slice, edges, edges[1:])) if len(table) else []


def index_rows(table: Array) -> Array:
    """A row of the index for each record of the chunks."""
    starts = starts_of(table)
    rows = np.repeat(table[:, OFFSET:], table[:, COUNT], axis=0)
    rows[:, -1] = np.arange(starts[-1]) - np.repeat(starts[:-1], table[:, COUNT])
    return rows
