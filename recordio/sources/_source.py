"""What rows there are, whatever holds them."""

from __future__ import annotations

import abc
from collections.abc import Iterator
from typing import TYPE_CHECKING

from recordio.containers._scan import Item, Loaded, OnDamage, blocks
from recordio.errors import ParseError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage

if TYPE_CHECKING:
    from recordio.sources._files import Files


class Source(abc.ABC):
    """Numbered rows. It never changes, so a pass that holds one reads one version. It pickles.

    Attributes:
        parts: How many runs of rows there are that can each be streamed. With none, rows are
            only read by their numbers.
        is_live: Whether rows come only once, and may be slow to.
    """

    parts = 0
    is_live = False

    @property
    def is_positional(self) -> bool:
        """Whether rows can be read by their numbers."""
        return True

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

    def close(self) -> None:  # noqa: B027
        """Let go of what is open. The source stays usable."""


class RecordSource(Source):
    """Rows that are stored records, and come as blocks.

    Attributes:
        files: Where they lie, one file for each part.
        promised_count: How many there are if all is sound, where that is known without an index.
    """

    files: Files
    promised_count: int | None = None

    @property
    def is_positional(self) -> bool:
        return self.files.first_unseekable is None

    @property
    def is_compressed(self) -> bool:
        """Whether reading a part is mostly inflating. The first part stands for all."""
        return not (self.is_live or self.files.container.is_positional(0))

    def mean_size(self) -> int:
        return self.files.index.mean_size

    def known_damage(self) -> list[Damage]:
        return self.files.index.damage

    def confirm(self) -> None:
        for location in self.files.locations:
            location.confirm()

    def close(self) -> None:
        if self.files.is_indexed:
            self.files.index.close()

    @abc.abstractmethod
    def current(self, asks_stores: bool = True) -> RecordSource: ...

    @abc.abstractmethod
    def count_in(self, part: int) -> int: ...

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

    @abc.abstractmethod
    def place(self, error: ParseError, block: Block) -> Damage:
        """Turn a decoder's row into the file, record and position."""

    def scan(self, on_damage: OnDamage, salvage: bool) -> Iterator[Block]:
        """Every intact record, in order."""
        for part in range(self.parts):
            yield from blocks(self.stream(part, salvage), on_damage)
