"""What a format is to the rest of the package: framing, and little of payloads."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from recordio.containers._scan import Item, Loaded
from recordio.errors import CorruptRecordError, RecordIOError
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import Location

if TYPE_CHECKING:
    from recordio.containers._batch_writer import BatchWriter
    from recordio.containers._destination import Framing
    from recordio.containers._upkeep import Upkeep

MAX_RECORD_SIZE = 2**31


class Container(abc.ABC):
    """A list of files of one format. It must pickle, and be safe to use from several threads.

    A file is named by its place in `locations`. Each record of a block carries that as its source,
    with its number among the file's intact records and its position.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    """The name in a sentence."""
    overhead: ClassVar[int] = 0
    """The bytes that a file spends on a record besides its payload."""
    payload_at: ClassVar[int | None] = None
    """How far past a record's position its payload starts, if it lies there plain and whole."""
    index_width: ClassVar[int] = 2
    """How many numbers locate a record: usually a position and a size for each of its parts."""
    index_parts: ClassVar[int] = 1
    """How many positions and sizes those numbers start with."""
    may_be_compressed: ClassVar[bool] = False
    streams_from_start: ClassVar[bool] = False
    """Whether `stream` reads what `Location.open` gives, which can then be asked for early."""
    lists_records: ClassVar[bool] = False
    """Whether a file has a list of its records, which cannot know of damage among them."""
    trusts_listing = False
    """Whether `locate` may go by that list alone. Whoever skips damage must not."""
    max_record_size = MAX_RECORD_SIZE
    """A longer record is damage. Only a format that may be compressed needs another limit."""

    def __init__(self, locations: Sequence[Location], compression: Compression) -> None:
        if compression not in ("auto", "none") and not self.may_be_compressed:
            raise CorruptRecordError(
                f"expected a file that is {compression}-compressed, found one of the format"
                f" {self.title}, which never is; compression='auto' detects it",
                *(locations[0].name, 0, 0),
            )
        self.locations = locations
        self.compression = compression

    def limit_records(self, size: int) -> None:
        if size != MAX_RECORD_SIZE and not self.may_be_compressed:
            raise ValueError(
                f"max_record_size is not for {self.title} files such as {self.locations[0].name!r}:"
                " they are never compressed, so no record is larger than its file"
            )
        self.max_record_size = size

    @staticmethod
    @abc.abstractmethod
    def recognises(head: bytes) -> bool:
        """Tell from a file's first bytes whether it is of this format."""

    @abc.abstractmethod
    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Item]:
        """Yield the file's records and damage in order, about half a megabyte at a time.

        Without `salvage` the first damage ends it. With `lazy`, work may be left to `load`, which
        runs on several threads at once; otherwise the records are blocks.
        """

    @abc.abstractmethod
    def stream_split(self, file: int, start: int, stop: int, salvage: bool) -> Iterator[Item]:
        """Like `stream`, for a range of a positional file's bytes. Records count from its start.

        Ranges that cover the file give what `stream` does, or one raises `CorruptRecordError`.
        """

    @abc.abstractmethod
    def fetch(self, files: OpenFiles, wanted: Array) -> Loaded:
        """Read records by position. A row of `wanted` is file, number, and what `locate` gave."""

    @staticmethod
    @abc.abstractmethod
    def batch_writer() -> type[BatchWriter]:
        """What writes rows from elsewhere. It is loaded only when it is asked for."""

    @abc.abstractmethod
    def upkeep(self) -> Upkeep:
        """What the command line needs besides. It is loaded only when it is asked for."""

    # The defaults below suit a format of Examples whose files stand alone.

    def locate(self, file: int, salvage: bool = True) -> Iterator[Array | Damage]:
        """Like `stream`, but give the records as int64 `[count, index_width]`."""
        for item in self.stream(file, salvage, lazy=False):
            yield item if isinstance(item, Damage) else item.load()[0].extents()

    @staticmethod
    def payload_bytes(rows: Array) -> int:
        """Of the records that `locate` gave as these rows."""
        return int(rows[:, 1::2].sum())

    @staticmethod
    def claims(name: str) -> bool:
        """Whether a name tells of this format, for a new file or one whose content does not."""
        return False

    @staticmethod
    def framing(name: str, compression: str | None, level: int | None) -> Framing:
        """How `ShardedWriter` starts a file. Only a format that `claims` names needs it."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Let go of what `fetch` keeps. It stays usable."""

    def is_positional(self, file: int) -> bool:
        """Whether `fetch` can read this file's records."""
        return True

    def check(self, file: int, salvage: bool) -> None:  # noqa: B027
        """Raise if a quick look shows that the file does not belong. Not called for pipes."""

    @staticmethod
    def expand(location: Location) -> list[Location]:
        """The files that a path stands for when it is given alone."""
        return [location]

    @staticmethod
    def set_faults(locations: Sequence[Location]) -> Iterator[RecordIOError]:
        """What the content of listed files shows to be missing or doubled among them."""
        return iter(())

    holds_examples: ClassVar[bool] = True
    """If not, the records have fields of the format's own, which `decoder` reads."""

    def decoder(self, features: Features, first_blocks: Iterator[Block]) -> Decoder:
        """Nothing is read for `first_blocks` until they are asked for."""
        raise NotImplementedError
