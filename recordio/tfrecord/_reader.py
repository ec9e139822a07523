"""Reads TFRecord files record by record."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Generator, Iterator

from recordio._runtime._arguments import whole_number
from recordio._runtime._sharing import shareable
from recordio.containers._container import MAX_RECORD_SIZE
from recordio.containers._scan import blocks
from recordio.containers._shard_sets import find_shards
from recordio.errors import Skipped
from recordio.example.wire._block import Block, payloads_in
from recordio.storage._compression import Compression, compression_named
from recordio.storage._damage import DamageLog
from recordio.storage._each_file import in_turn
from recordio.storage._listing import Listing
from recordio.storage._location import Location, Pipe
from recordio.storage._paths import Paths, current_versions
from recordio.tfrecord._stream import (
    compression_of,
    looks_like_tfrecord,
    refuse_foreign,
    stream_file,
)


class TFRecordReader:
    """Iterates the payloads of TFRecord files as `bytes`, with both CRCs checked.

    Each `for` loop starts at the first record. Once `next(reader)` was called, the reader has one
    position, as a file does, which loops and further calls share. It is a context manager.

    `paths`, here and in every other reader, is one of these or a list of them:

    - A file or a URL. A name that exists, such as `run[1]`, is never taken for a glob.
    - A folder, or a glob, in which `**` goes into subfolders. The files are read in sorted order.
    - `name@64.gz`, which stands for the shards `name-00000-of-00064.gz` and so on.
    - A binary file object, which is read from its current position and left open.
    - A pipe or device, which is read once. A record of 8 bytes may wait for the bytes after it.

    Folders and globs leave out hidden files, indexes, checksums, `_SUCCESS`, Spark's `_temporary`,
    the files that Databricks' logs show to be unfinished or overwritten, and notes such as
    `README.md` or `stats.json`. A file with a note's name is still read if it starts like a record
    file. Any other unknown file, or a subfolder, is an error that suggests a glob.

    When skipping, records that are nested in a damaged record's payload can pass for records of the
    file in three cases: both halves of the outer header are damaged, the file is cut exactly where
    a nested record ends, or the payload has over 64 MiB.

    Args:
        paths: What to read, as described above.
        compression: "auto" detects it from each file's content. "gzip", "zlib", or None or "" for
            plain files, in any letter case, refuse a file that is otherwise. A gzip file may have
            several members. Hadoop's Snappy and LZ4 framing is not read.
        on_corrupt: "raise", or "skip" to go on at the next good record, warn, and list each loss in
            `skipped`.
        max_record_size: A longer record counts as damage, and nothing is allocated for it.

    Raises:
        FileNotFoundError: There is nothing to read, or a folder or glob lacks a shard.
        CorruptRecordError: A file is damaged. It is raised while iterating, once the records before
            the damage were delivered.
    """

    _cursor: Iterator[bytes] | None = None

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
        self._is_stepped = False

    @property
    def skipped(self) -> list[Skipped]:
        """The ranges left out so far, each listed once."""
        return self._log.skipped

    def __iter__(self) -> Iterator[bytes]:
        cursor = payloads_in(self._blocks())
        if self._is_stepped:  # In one step, so that threads end up with the same.
            cursor = vars(self).setdefault("_cursor", cursor)
        else:
            self._cursor = cursor
        return cursor

    def __next__(self) -> bytes:
        self._is_stepped = True
        return next(self._cursor or iter(self))

    def _blocks(self) -> Iterator[Block]:
        found = _read(self._locations, self._compression, self._log, self._max_record_size)
        return self._passes.watch(shareable(found))

    def close(self) -> None:
        """Close the file that is being read. A file object that was given stays open."""
        vars(self).pop("_cursor", None)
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
        location, most = locations[file], max_record_size
        stream = functools.partial(
            stream_file, location, file, compression, salvage=log.skips, max_record_size=most
        )
        if location.is_remote:
            from recordio.containers._second_look import cached_stream

            is_positional = compression_of(location.head) == "none"
            yield from blocks(cached_stream(stream, location, is_positional, log.skips), log.report)
        else:
            yield from blocks(stream(), log.report)


def tf_record_iterator(path: Paths, compression: str | None = "auto") -> Iterator[bytes]:
    """Iterate the payloads of a TFRecord file, under TensorFlow 1's name for that.

    Args:
        path: What to read, as for `TFRecordReader`.
        compression: As for `TFRecordReader`.
    """
    return iter(TFRecordReader(path, compression))
