"""Writing one TFRecord file."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from recordio.containers._record_writer import RecordWriter, indexable_path
from recordio.storage._compression import Compression, compression_named
from recordio.storage.publish import (
    AppendedFile,
    Deflated,
    Target,
    checked_level,
    open_output,
)
from recordio.tfrecord._destination import RecordFile, compression_for

if TYPE_CHECKING:
    from recordio.containers._container import Container
    from recordio.example._schema import SpecMapping


def _appendable(file: AppendedFile, asked: Compression) -> Compression:
    """Check every record that the file has, and find how it is compressed."""
    from recordio.tfrecord._reader import TFRecordReader
    from recordio.tfrecord._stream import compression_of

    found = compression_of(file.head(512))
    if asked not in ("auto", found):
        raise ValueError(f"cannot append with compression {asked!r}: {file.name!r} has {found!r}")
    if found != "zlib":
        with TFRecordReader(file.name, found, max_record_size=max(file.size, 2**31)) as reader:
            if not sum(map(len, reader._blocks())):
                # TensorFlow can stop at an empty gzip member, and miss the ones after it.
                file.start_over()
    return found


def _format() -> type[Container]:
    from recordio.tfrecord._format import TFRecordFiles

    return TFRecordFiles


def _refuse_zlib(compression: Compression) -> None:
    if compression == "zlib":
        raise ValueError("cannot append to a zlib file: readers stop at the end of its one stream")


class TFRecordWriter(RecordWriter):
    """Writes records to a TFRecord file, which appears whole or not at all.

    The records go to a hidden file, which replaces `path` at `close` or at the first `flush`.
    Symlinks are followed, an older file's mode is kept, and its index is removed. A URL is uploaded
    at `close`, so `flush` and `fsync` have no effect on it.

    Threads may share a writer, and the rows of one batch stay together. A forked child cannot use
    it. Uncompressed files are byte for byte those that TensorFlow writes for the same payloads.

    Args:
        path: A path, a URL, or a binary file object, which is left open. File objects, devices and
            pipes are written directly. HTTP URLs, chained URLs and those with a query are refused.
        compression: "gzip", "zlib" or None. "auto" goes by the suffix, ".gz" or ".zz", and does not
            compress a file object. Compression runs on all cores.
        level: From 0 (stored) to 9 (smallest). The default is 6, and 1 compresses as 2 does.
        features: Specs or a `Schema`, by which dicts and batches are checked and encoded, as by
            `encode_example`.
        append: Add to a local file in place, after checking all of it. A missing file is created. A
            damaged file, a zlib file, another `compression` than the file's own, and a file that
            another writer is appending to are refused.
        fsync: Make `flush` and `close` wait until the data and the file's name are on the disk.
        index: Have `close` read a local file once more and write `path.rioidx`, so that no reader
            has to build it. It is off by default, since TensorFlow's globs would take that file for
            a shard.
    """

    def __init__(
        self,
        path: Target,
        compression: str | None = "auto",
        *,
        level: int | None = None,
        features: SpecMapping | None = None,
        append: bool = False,
        fsync: bool = False,
        index: bool = False,
    ) -> None:
        super().__init__(features)
        asked, level = compression_named(compression), checked_level(level)
        self._path = indexable_path(path) if index else ""
        if append and isinstance(path, (str, os.PathLike)) and not os.path.exists(path):
            _refuse_zlib(compression_for(os.fsdecode(path), asked))  # Before it is created.
        output = open_output(path, append=append, fsync=fsync)
        try:
            is_path = isinstance(path, (str, bytes, os.PathLike))
            chosen = compression_for(output.name if is_path else "", asked)
            has_records = isinstance(output, AppendedFile) and output.size > 0
            if has_records and isinstance(output, AppendedFile):
                chosen = _appendable(output, asked)
            if append:
                _refuse_zlib(chosen)
            if chosen != "none":
                output = Deflated(output, chosen, level, optional=has_records)
            self._open(RecordFile(output), _format() if index else None)
        except BaseException:
            output.discard()
            raise

    def _local_paths(self) -> list[str]:
        return [self._path]
