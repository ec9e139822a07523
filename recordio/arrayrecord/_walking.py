"""Cuts a file into runs of chunks by their headers, from its first byte to its last."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio._runtime._lazy import lazy
from recordio.arrayrecord._chunks import chunk_end, fill, mended_end, walk
from recordio.arrayrecord._codecs import hash_of
from recordio.arrayrecord._footer import footer_span, listed_chunks
from recordio.arrayrecord._runs import Run
from recordio.arrayrecord._tables import (
    BAD_HEADER,
    BLOCK,
    BLOCK_HEADER,
    EXTENT,
    HEADER,
    OFFSET,
    PADDING,
    damage_of,
)
from recordio.errors import TruncatedFileError
from recordio.example._dtypes import Array
from recordio.storage._damage import Damage
from recordio.storage._input import FileInput, Input
from recordio.storage._location import Location

_READ_SIZE = 1 << 19
# Each run costs some Python, which a few long chunks would not repay.
_CHUNKS_IN_READ, _LONGEST_READ = 32, 1 << 22
_MOST_LOOKED_BACK = 1 << 20
_LONGEST_HEADER = HEADER + BLOCK_HEADER


class _Window:
    """The bytes of an input that are at hand, up to the position `stop`."""

    def __init__(self, source: Input) -> None:
        self._source = source
        self._memory: Array = np.empty(PADDING, np.uint8)
        self._start = self.stop = 0
        self._has_ended = False
        self.read_size = _READ_SIZE

    def reach(self, start: int, stop: int) -> bool:
        """Have these bytes at hand, if the input has them. Earlier ones may be dropped."""
        while self.stop < stop and not self._has_ended:
            check_cancelled()
            first = min(start, self.stop)
            kept = self.bytes_from(first)
            # A size may lie, so memory only grows with what the input has proved to hold.
            left = self._source.size - self.stop if isinstance(self._source, FileInput) else 0
            least = min(stop - self.stop, max(left * (first == start), 3 * len(kept), _READ_SIZE))
            memory = np.empty(len(kept) + max(least, self.read_size) + PADDING, np.uint8)
            memory[: len(kept)] = kept
            got = fill(self._source, memory[len(kept) : -PADDING], least)
            self._memory, self._start, self._has_ended = memory, first, got < least
            self.stop += got
        return self.stop >= stop

    def bytes_from(self, start: int, padding: int = 0) -> Array:
        return self._memory[start - self._start : self.stop - self._start + padding]


class Walker:
    """Gives runs, and damage where it finds no chunk. It does not know the records' numbers.

    Attributes:
        position: Where the next chunk starts.
    """

    def __init__(self, location: Location, source: Input, file: int, most: int) -> None:
        self._location, self._source, self._file, self._most = location, source, file, most
        self._window = _Window(source)
        self.position = 0

    def __iter__(self) -> Iterator[Run | Damage]:
        window, name = self._window, self._location.name
        while window.reach(at := self.position, at + 1):
            has_header = window.reach(at, at + _LONGEST_HEADER)
            end = chunk_end(window.bytes_from(at), at)
            if end is None and has_header:
                self.position = self._next_chunk(at)
                window.reach(self.position, self.position)
                self.position = min(self.position, window.stop)
                yield damage_of(name, BAD_HEADER, 0, at, self.position - at)
            elif end is None or not window.reach(at, end):
                self.position = window.stop
                error = TruncatedFileError("the file ends inside a chunk", name, 0, at)
                yield Damage(error, window.stop - at)
            else:
                table = walk(window.bytes_from(at), at, self._file, 2 * window.read_size)
                self.position = int(table[-1, OFFSET] + table[-1, EXTENT])
                wanted = _CHUNKS_IN_READ * (mean := (self.position - at) // len(table))
                is_alone = mean >= _READ_SIZE  # What is read past it would have to be copied.
                window.read_size = max(0 if is_alone else min(wanted, _LONGEST_READ), _READ_SIZE)
                yield Run(window.bytes_from(at, PADDING), table, self._most)
        if failure := self._source.failure:
            failure.path, failure.offset = name, self.position
            yield Damage(failure, None)

    @lazy
    def _listed_offsets(self) -> Array:
        table, span = listed_chunks(self._location, 0), footer_span(self._location)
        if table is None or span is None:
            return np.empty(0, np.int64)
        return np.append(table[:, OFFSET], span.start)

    def _next_chunk(self, damaged: int) -> int:
        """Ask the footer, the rest of the header, and the block headers. A search for anything that
        looks like a chunk could find one inside a record."""
        window, listed = self._window, self._listed_offsets
        if (place := listed.searchsorted(damaged, "right")) < len(listed):
            return int(listed[place])
        window.reach(damaged, damaged + BLOCK + 4 * _LONGEST_HEADER)
        if (end := mended_end(window.bytes_from(damaged), damaged)) is not None:
            return end
        at = damaged - damaged % BLOCK + BLOCK
        while window.reach(max(damaged, at - _MOST_LOOKED_BACK), at + BLOCK_HEADER):
            header = window.bytes_from(at)[:BLOCK_HEADER].tobytes()
            own_hash, before, after = struct.unpack("<3Q", header)
            if own_hash == hash_of(header[8:]) and after:
                is_at_hand = before < min(at - damaged, _MOST_LOOKED_BACK)
                return int(at - before if is_at_hand else at + after)
            at += BLOCK
        return window.stop
