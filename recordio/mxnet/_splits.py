"""One byte range of a .rec file."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from recordio.containers._splits import stream_split
from recordio.example.wire._block import Block
from recordio.mxnet._faces import images_in_range
from recordio.mxnet._scanner import Scanner
from recordio.mxnet._stream import MAGIC
from recordio.storage._damage import Damage
from recordio.storage._input import Input
from recordio.storage._location import SeekableLocation

_SEARCH_STEP = 1 << 18
_MAGIC_WORD = int.from_bytes(MAGIC, "little")
# From here on, the word after the magic has a flag that starts no record.
_LATER_PART = 2 << 29


def find_boundary(location: SeekableLocation, start: int, stop: int) -> int | None:
    """The first aligned magic that starts a record. MXNet leaves none in a payload."""
    for base in range(start + -start % 4, stop, _SEARCH_STEP):
        data = location.read_at(base, min(_SEARCH_STEP, stop - base) + 7)
        words = np.frombuffer(data, "<u4", len(data) // 4)
        found = np.flatnonzero((words[:-1] == _MAGIC_WORD) & (words[1:] < _LATER_PART))
        if len(found):
            return base + 4 * int(found[0])
    return None


def stream_range(
    location: SeekableLocation, file: int, start: int, stop: int, salvage: bool
) -> Iterator[Block | Damage]:
    def scan(source: Input, position: int) -> Scanner:
        return Scanner(source, location.name, file, salvage, False, None, position)

    return images_in_range(stream_split(location, start, stop, find_boundary, scan), location)
