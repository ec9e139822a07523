"""One byte range of a plain TFRecord file."""

from __future__ import annotations

from collections.abc import Iterator

from recordio.containers._splits import stream_split
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._input import Input
from recordio.storage._location import SeekableLocation
from recordio.tfrecord._chains import unbroken_chains
from recordio.tfrecord._scanner import Scanner, starts_with_header
from recordio.tfrecord._stream import MAX_RECORD_SIZE

REACH = 1 << 20
"""How far a chain of headers must hold. A payload with more of framed records can mislead."""
_SEARCH_STEP = 1 << 19
_HEADER_SIZE = 12


def find_boundary(location: SeekableLocation, start: int, stop: int) -> int | None:
    """The first header from which others follow for `REACH` bytes, or exactly to the file's end."""
    size = location.stamp().size
    for base in range(start, min(stop, size), _SEARCH_STEP):
        starts = min(_SEARCH_STEP, stop - base)
        data = location.read_at(base, min(starts + REACH + _HEADER_SIZE, size - base))
        for first, landing in unbroken_chains(data, starts, REACH):
            at = base + landing
            if at == size or (at < size and starts_with_header(location.read_at(at, _HEADER_SIZE))):
                return base + first
    return None


def stream_range(
    location: SeekableLocation, file: int, start: int, stop: int, salvage: bool
) -> Iterator[Block | Damage]:
    def scan(source: Input, position: int) -> Scanner:
        return Scanner(source, location.name, file, MAX_RECORD_SIZE, salvage, False, position)

    return stream_split(location, start, stop, find_boundary, scan)
