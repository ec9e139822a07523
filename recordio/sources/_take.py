"""A source that takes one range from each file, and joins the ranges."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.containers._scan import Item, Loaded, between, blocks, raise_damage
from recordio.errors import ParseError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.sources._files import Files
from recordio.sources._source import FileSource
from recordio.storage._damage import Damage
from recordio.storage._listing import INDEX_SUFFIX


class Range(NamedTuple):
    """Of a file's intact records, up to its end if there is no `stop`.

    A range `in_bytes` has the records that belong to those bytes, and can only be streamed.
    """

    start: int = 0
    stop: int | None = None
    in_bytes: bool = False


class Take(FileSource):
    """A file may be listed several times, for several ranges of it."""

    def __init__(self, files: Files, ranges: Sequence[Range]) -> None:
        self.files, self.parts = files, files.parts
        self._ranges = ranges
        # Where a catalogue lists the records of each file, a count needs no index.
        if all(location.catalogued is not None for location in files.locations):
            totals = (location.catalogued or 0 for location in files.locations)
            self._promised = _starts(list(map(_size_of, ranges, totals)))
            self.promised_count = int(self._promised[-1])

    @lazy
    def firsts(self) -> Array:
        return np.array([each.start for each in self._ranges], np.int64)

    @lazy
    def starts(self) -> Array:
        return _starts([self.count_in(part) for part in range(self.parts)])

    @lazy
    def _shifts(self) -> Array:
        """What turns each range's numbers into the files'."""
        return np.asarray(self.files.starts[:-1] + self.firsts - self.starts[:-1])

    def count(self) -> int:
        return int(self.starts[-1])

    def count_in(self, part: int) -> int:
        return _size_of(self._ranges[part], self.files.count_in(part))

    def fingerprint(self) -> str:
        bounds = [each[:2] for each in self._ranges]
        return hex_digest(f"{self.files.fingerprint()} {bounds}".encode(), 32)

    def current(self, asks_stores: bool = True) -> Take:
        files = self.files.current(asks_stores)
        return self if files is self.files else type(self)(files, self._ranges)

    def by_catalogue(self) -> Take:
        if self.promised_count is None or self.files.is_indexed or not self._is_costly_to_index:
            return self
        return Catalogued(self.files, self._ranges)

    @lazy
    def _is_costly_to_index(self) -> bool:
        """Remote files are, unless their indexes lie beside them. The first stands for all."""
        if not all(each.is_remote for each in self.locations):
            return False
        first = self.locations[0]
        try:
            return not first.sibling(os.path.basename(first.name) + INDEX_SUFFIX).head
        except OSError:
            return True

    def expect_all(self) -> None:
        if self.count() == self.files.count():
            self.files.expect_all()

    def fetch(self, numbers: Array) -> Loaded:
        parts = self.starts.searchsorted(numbers, "right") - 1
        return self.files.fetch(numbers + self._shifts[parts])

    def fetch_promised(self, numbers: Array) -> Loaded:
        if not len(numbers):
            return Block.of(()), ()
        index = self.files.index
        parts = self._promised.searchsorted(numbers, "right") - 1
        part = int(parts[0])
        # A look at one record must not cost a scan of every file, nor fail for another's damage.
        is_alone = not (index.is_complete and not index.damage) and (parts == part).all()
        for damage in index.damage_in(part) if is_alone else index.damage:
            raise copy.copy(damage.error)
        if is_alone:
            return index.fetch_in(part, numbers - self._promised[part] + self._ranges[part].start)
        return self.fetch(numbers)

    def stream(self, part: int, salvage: bool, lazy: bool = False) -> Iterator[Item]:
        start, stop, in_bytes = self._ranges[part]
        if in_bytes and stop is not None:
            for item in self.files.stream_bytes(part, start, stop, salvage):
                yield self._unnumbered(item, part) if isinstance(item, Damage) else item
            return
        location = self.files.locations[part]
        items = self.files.stream(part, salvage, lazy)
        yield from between(items, start, stop)
        if stop == location.catalogued:  # Go on to the end, where the count is checked.
            yield from (item for item in items if isinstance(item, Damage))
        location.confirm()

    def stream_range(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Block]:
        first = self._ranges[part].start
        return self.files.stream_range(part, first + start, first + stop, salvage)

    def place(self, error: ParseError, block: Block) -> Damage:
        if error.record is None or error.path is not None:
            return Damage(error, None)
        part = block.origin(error.record)[0]
        return self._unnumbered(self.files.place(error, block), part)

    def _unnumbered(self, damage: Damage, part: int) -> Damage:
        start, _, in_bytes = self._ranges[part]
        if in_bytes and start:  # Nobody has counted the records before it.
            damage.error.record = None
        return damage


class Catalogued(Take):
    """Streams by the catalogue's counts, so that a rank fetches no file outside its share.

    Any damage is an error, since it would shift the numbers.
    """

    def count_in(self, part: int) -> int:
        return int(self._promised[part + 1] - self._promised[part])

    def known_damage(self) -> list[Damage]:
        return []

    def by_catalogue(self) -> Take:
        return self

    def numbers_of(self, block: Block) -> Array:
        parts, numbers = block.origins()
        return np.asarray(numbers + self.starts[parts] - self.firsts[parts])

    def stream_range(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Block]:
        if start >= stop:
            return
        first, total = self._ranges[part].start, self.files.locations[part].catalogued
        items = self.files.stream(part, False)
        yield from blocks(between(items, first + start, first + stop), raise_damage)
        if first + stop == total:  # Go on to the end, where the count is checked.
            yield from blocks((item for item in items if isinstance(item, Damage)), raise_damage)


def _size_of(taken: Range, records: int) -> int:
    return len(range(records)[taken.start : taken.stop])


def _starts(counts: Sequence[int]) -> Array:
    return np.cumsum([0, *counts], dtype=np.int64)
