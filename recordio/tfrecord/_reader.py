"""Reads TFRecord files record by record."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Generator, Iterator

from recordio._runtime._arguments import whole_number
from recordio.containers._container import MAX_RECORD_SIZE
from recordio.containers._scan import blocks
from recordio.containers._shard_sets import find_shards
from recordio.errors import Skipped
from recordio.example.wire._block import Block
from recordio.storage._compression import Compression, compression_named
from recordio.storage._damage import DamageLog
from recordio.storage._each_file import in_turn
from recordio.storage._listing import Listing
from recordio.storage._location import Location, Pipe
from recordio.storage._paths import Paths, current_versions
from recordio.tfrecord._stream import (
    looks_like_tfrecord,
    refuse_foreign,
    stream_file,
)


class TFRecordReader:
    """Iterates the payloads of TFRecord files as `bytes`, with both CRCs checked.

    Each `for` loop starts at the first record. Once `next(reader)` was called, the reader has one
    position, as a file does, which loops and further calls share.

    Args:
        paths: A file, glob, folder, URL, binary file object or pipe, or a list of them.
        compression: "auto" to detect it from each file's content, None, "gzip" or "zlib".
        on_corrupt: "raise", or "skip" to go on at the next good record, warn, and list each loss
            in `skipped`.
        max_record_size: A longer record counts as damage, and nothing is allocated for it.

    Raises:
        CorruptRecordError: While iterating, once the records before the damage were delivered.
    """

    def __init__(
        self,
        paths: Paths,
        compression: str | None = "auto",
        *,
        on_corrupt: str = "raise",
        max_record_size: int = MAX_RECORD_SIZE,
    ) -> None:
        self._compression = compression_named(compression)
        self._log = DamageLog(on_corrupt)
        self._max_record_size = min(whole_number(max_record_size, "max_record_size", 0), 2**63)
        self._locations = find_shards(paths, Listing(looks_like_tfrecord))
        for location in self._locations:
            if location.listed:
                refuse_foreign(location, self._log.skips)
        self._passes = _Passes()
        self._cursor: Iterator[bytes] | None = None
        self._is_stepped = False

    @property
    def skipped(self) -> list[Skipped]:
        """The ranges left out so far, each listed once."""
        return self._log.skipped

    def __iter__(self) -> Iterator[bytes]:
        if self._cursor is None or not self._is_stepped:
            self._cursor = itertools.chain.from_iterable(self._blocks())
        return self._cursor

    def __next__(self) -> bytes:
        self._is_stepped = True
        return next(self._cursor or iter(self))

    def _blocks(self) -> Iterator[Block]:
        found = _read(self._locations, self._compression, self._log, self._max_record_size)
        return self._passes.watch(found)

    def close(self) -> None:
        """Close the file that is being read. A file object that was given stays open."""
        self._cursor = None
        self._passes.close()

    def __enter__(self) -> TFRecordReader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Passes:
    """Ends a reader's passes. They do not refer to the reader, so dropping it closes its file."""

    def __init__(self) -> None:
        self._open: weakref.WeakSet[Generator[Block, None, None]] = weakref.WeakSet()
        self._closed = False

    def watch(self, found: Generator[Block, None, None]) -> Iterator[Block]:
        if not self._closed:
            self._open.add(found)
            yield from found
        if self._closed:  # A pass that `close` ended must not look complete.
            raise ValueError("the reader is closed")

    def close(self) -> None:
        self._closed = True
        for each in list(self._open):
            each.close()


def _read(
    locations: list[Location], compression: Compression, log: DamageLog, max_record_size: int
) -> Generator[Block, None, None]:
    locations = current_versions(locations, asks_stores=False)
    for location in locations[1:]:
        if not isinstance(location, Pipe):
            _ = location.head  # It will tell a file that has grown from one that was written over.
    for file in in_turn(range(len(locations)), locations):
        items = stream_file(
            locations[file], file, compression, salvage=log.skips, max_record_size=max_record_size
        )
        yield from blocks(items, log.report)


def tf_record_iterator(path: Paths, compression: str | None = "auto") -> Iterator[bytes]:
    """Iterate the payloads of a TFRecord file. TensorFlow 1's name for `TFRecordReader`."""
    return iter(TFRecordReader(path, compression))
