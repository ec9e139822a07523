"""Writing one TFRecord file, and what all writers of the format share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from recordio.example.encode._encode import Encoder
from recordio.example.wire._payloads import memory_of
from recordio.storage._compression import Compression, compression_named
from recordio.storage.publish import (
    AppendedFile,
    Deflated,
    Session,
    Target,
    checked_level,
    open_output,
    path_or_url,
)
from recordio.storage.remote._url import is_url
from recordio.tfrecord._destination import BUFFER_SIZE, Destination, RecordFile, compression_for

if TYPE_CHECKING:
    from recordio.example._schema import SpecMapping

_WriterT = TypeVar("_WriterT", bound="Writer")


def _has_keys(record: Any) -> bool:
    """Whether this is a mapping, or one row of a structured array."""
    return isinstance(record, Mapping) or (isinstance(record, np.void) and bool(record.dtype.names))


def _bytes_of(record: Any) -> bytes | memoryview:
    if hasattr(record, "SerializeToString") and not isinstance(record, type):
        record = record.SerializeToString()
    if type(record) is bytes:
        return record
    if (view := memory_of(record)) is None:
        hint = "; encode it first" if isinstance(record, str) else ""
        raise TypeError(
            "a record is bytes, a protobuf message or a dict of values,"
            f" found {type(record).__name__}{hint}"
        )
    # Only a large record is worth the risk that it changes while it is written.
    return view.cast("B") if view.c_contiguous and view.nbytes > BUFFER_SIZE else view.tobytes()


class Writer:
    """The methods that `TFRecordWriter` and `ShardedWriter` share."""

    def __init__(self, features: SpecMapping | None) -> None:
        self._encoder = Encoder(features)
        self._encoder.check_flat()

    def _open(self, destination: Destination, index: bool) -> None:
        self._owes_index = index
        self._destination = destination
        self._session = Session(self, destination)

    def write(self, record: Any) -> None:
        """Write one record.

        Args:
            record: A dict of values, as for `encode_example`, or a row of a structured array; a
                message with `SerializeToString`; or a bytes-like object. A `str` is a `TypeError`.
                Messages and bytes are not checked against `features`.

        Raises:
            SchemaError: A value cannot be written, or without `features` its kind differs from that
                in an earlier record, as 0.5 after 1. The writer stays usable.
        """
        session = self._session
        if type(record) is not bytes:
            is_dict = type(record) is dict or _has_keys(record)
            record = self._encoder.record(record) if is_dict else _bytes_of(record)
        with session.lock:
            if not (session.ready and type(record) is bytes and self._destination.offer(record)):
                session.run(self._destination.add, record)

    def write_batch(self, columns: Any, *, lengths: Mapping[str, Any] | None = None) -> None:
        """Write one record for each row of `columns`, in bounded memory.

        Every row is checked before the first is written, so do not change the columns during the
        call. Numeric arrays, and `RaggedArray`s of them, are fastest. A loader's batch can be
        written back by the same specs. Its filler rows, if it has any, are written too.

        A column may be any of these, and its values are stored as by `encode_example`:

        - An array or tensor `[N, ...]`. It may be masked or memory-mapped.
        - A list or an object array of N rows.
        - A `RaggedArray`, or a `SparseArray` whose rows have no gaps. Under a `SparseFeature` they
          may have gaps. A `SparseArray` does not show empty steps at the end of a row, so those are
          lost.
        - A pandas column. A gap in a nullable or categorical column leaves the key out, and so does
          NaN among strings or lists. Among numbers, NaN is a value.
        - An Arrow column, in which a null leaves the key out. Cast dates and decimals first.
        - A dict of columns or an Arrow struct, which gives the keys `outer/inner`.

        Args:
            columns: A dict, a DataFrame, a structured array, or an Arrow table or record batch.
            lengths: For each padded sequence feature, the number of steps in each row. A `Batch`
                brings its own.

        Raises:
            SchemaError: A row cannot be written. Then none is, and the writer stays usable.
        """
        self._session.run(self._destination.add_batch, self._encoder.batch(columns, lengths))

    def flush(self) -> None:
        """Hand every record so far to the system. A `TFRecordWriter`'s file appears now."""
        self._session.run(self._destination.flush)

    def close(self) -> None:
        """Finish the output and make it appear. Closing again does nothing."""
        with self._session.lock:
            self._session.close()
            if self._owes_index and not self._destination.hidden_files():
                from recordio.containers._index_beside import index_beside
                from recordio.tfrecord._format import TFRecordFiles

                for path in self._local_paths():
                    index_beside(TFRecordFiles, path)
                self._owes_index = False

    def _local_paths(self) -> list[str]:
        return [output.file.named for output in self._destination.outputs if output.file]

    def __enter__(self: _WriterT) -> _WriterT:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any = None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._owes_index = False
            self._session.abandon(error)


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


def indexable_path(target: Any) -> str:
    """The absolute path of what is to be written with `index=True`."""
    if isinstance(target, (str, bytes, os.PathLike)) and not is_url(path := path_or_url(target)):
        is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
        if not (is_special or path.startswith(("/dev/std", "/dev/fd/", "/proc/"))):
            return os.path.join(os.getcwd(), path)
    raise ValueError(
        "index=True needs the path of a local file, so that the index can lie beside it"
    )


def _refuse_zlib(compression: Compression) -> None:
    if compression == "zlib":
        raise ValueError("cannot append to a zlib file: readers stop at the end of its one stream")


class TFRecordWriter(Writer):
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
            self._open(RecordFile(output), index)
        except BaseException:
            output.discard()
            raise

    def _local_paths(self) -> list[str]:
        return [self._path]
