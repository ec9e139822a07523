"""What rows there are, whatever holds them."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.containers._scan import Item, Loaded, OnDamage, blocks
from recordio.errors import ParseError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._each_file import in_turn
from recordio.storage._location import Location

if TYPE_CHECKING:
    from recordio.sources._files import Files


class Source(abc.ABC):
    """Numbered rows. It never changes, so a pass that holds one reads one version. It pickles.

    Attributes:
        parts: How many runs of rows there are that can each be streamed. With none, rows are
            only read by their numbers.
        is_mix: Whether it is endless, and counts only the rows of an epoch.
        is_live: Whether rows come only once, and may be slow to.
        needs_count: Whether even a pass in order must know how many rows there are.
    """

    parts = 0
    is_live = False
    is_mix = False
    needs_count = False

    @property
    def is_positional(self) -> bool:
        """Whether rows can be read by their numbers."""
        return True

    @property
    def is_remote(self) -> bool:
        """Whether reading may wait for a store."""
        return False

    @abc.abstractmethod
    def count(self) -> int: ...

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Identifies the data for a saved state, wherever it is stored."""

    def mean_size(self) -> int:
        """The bytes of a typical row."""
        return 0

    def known_damage(self) -> list[Damage]:
        """What `count` has left out."""
        return []

    def current(self, asks_stores: bool = True) -> Source:
        """The data as it is now, which is this source unless it has changed."""
        return self

    def confirm(self) -> None:  # noqa: B027
        """Raise if what was read may have come from another version of the data."""

    def expect_all(self) -> None:  # noqa: B027
        """Hear that this process is about to read every row, in no order."""

    def close(self) -> None:  # noqa: B027
        """Let go of what is open. The source stays usable."""


class RecordSource(Source):
    """Rows that come as blocks, by number or in streams.

    Attributes:
        promised_count: How many there are if all is sound, where that is known without an index.
    """

    promised_count: int | None = None

    @property
    @abc.abstractmethod
    def locations(self) -> Sequence[Location]:
        """The files behind it."""

    @property
    @abc.abstractmethod
    def first_unseekable(self) -> str | None:
        """The name of the first input that can only be read in order."""

    @property
    def is_positional(self) -> bool:
        return self.first_unseekable is None

    @lazy
    def is_remote(self) -> bool:
        return any(location.is_remote for location in self.locations)

    @property
    @abc.abstractmethod
    def is_compressed(self) -> bool:
        """Whether reading a part is mostly inflating. The first part stands for all."""

    def confirm(self) -> None:
        for location in self.locations:
            location.confirm()

    @abc.abstractmethod
    def count_in(self, part: int) -> int: ...

    @lazy
    def starts(self) -> Array:
        """The number of each part's first row, and then the total."""
        self.count()  # It indexes several files at once.
        return np.cumsum([0, *map(self.count_in, range(self.parts))], dtype=np.int64)

    def shared_runs(self) -> Array | None:
        """Where rows share records: the first row of each run that must be held as one."""
        return None

    @abc.abstractmethod
    def fetch(self, numbers: Array) -> Loaded:
        """Read by number. The caller has checked that the numbers exist."""

    def fetch_promised(self, numbers: Array) -> Loaded:
        """Like `fetch`, by the numbers that `promised_count` counts. Damage shifts none."""
        return self.fetch(numbers)

    @abc.abstractmethod
    def stream(self, part: int, salvage: bool, lazy: bool = False) -> Iterator[Item]:
        """A part's records and damage, with no need of an index. See `Container.stream`."""

    @abc.abstractmethod
    def stream_range(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Block]:
        """The records with these numbers in a part, which the index has vouched for."""

    def join(self, blocks: Sequence[Block]) -> Block:
        return Block.join(blocks)

    @abc.abstractmethod
    def numbers_of(self, block: Block) -> Array | None:
        """The numbers of rows that a stream gave, unless that would take a count."""

    @abc.abstractmethod
    def place(self, error: ParseError, block: Block) -> Damage:
        """Turn a decoder's row into the file, record and position."""

    def in_turn(self, parts: Iterable[int]) -> Iterator[int]:
        """Give back parts that will each be streamed. Remote ones get a head start."""
        return iter(parts)

    def scan(self, on_damage: OnDamage, salvage: bool) -> Iterator[Block]:
        """Every intact record, in order."""
        for part in self.in_turn(range(self.parts)):
            yield from blocks(self.stream(part, salvage), on_damage)


class FileSource(RecordSource):
    """Rows that are stored records.

    Attributes:
        files: Where they lie, one file for each part.
    """

    files: Files

    @property
    def locations(self) -> Sequence[Location]:
        return self.files.locations

    @property
    def first_unseekable(self) -> str | None:
        return self.files.first_unseekable

    @property
    def is_compressed(self) -> bool:
        return not (self.is_live or self.files.container.is_positional(0))

    @lazy
    def firsts(self) -> Array:
        """The number that each part's first row has in its file."""
        return np.zeros(self.parts, np.int64)

    def numbers_of(self, block: Block) -> Array | None:
        if not (self.files.is_indexed and self.files.index.is_complete):
            return None
        parts, numbers = block.origins()
        return np.asarray(numbers + self.starts[parts] - self.firsts[parts])

    def in_turn(self, parts: Iterable[int]) -> Iterator[int]:
        if self.is_live or not self.files.container.streams_from_start:
            return iter(parts)
        return in_turn(parts, self.files.locations)

    def by_catalogue(self) -> FileSource:
        """The same rows for streaming alone, counted without an index where that saves much."""
        return self

    def mean_size(self) -> int:
        return self.files.index.mean_size

    def known_damage(self) -> list[Damage]:
        return self.files.index.damage

    def close(self) -> None:
        if self.files.is_indexed:
            self.files.index.close()
            self.files.container.close()

    @abc.abstractmethod
    def current(self, asks_stores: bool = True) -> FileSource: ...
