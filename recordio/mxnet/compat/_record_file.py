"""MXNet's classes for reading and writing a .rec file one record at a time."""

from __future__ import annotations

import errno
import functools
import io
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

from recordio.containers._promises import broken_promises
from recordio.containers._scan import scan
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.mxnet._index_text import key_text, read_index
from recordio.mxnet._output import RecOutput, RecSession, catch_up_with_writers
from recordio.mxnet._packing import as_payload
from recordio.mxnet._part_writer import check_size
from recordio.mxnet._stream import refuse_foreign, stream_file
from recordio.mxnet.compat._reader import Reader
from recordio.storage._input import FileInput
from recordio.storage._local_file import LocalFile
from recordio.storage._location import Location, SeekableLocation, location_of_object
from recordio.storage._paths import location_of_path
from recordio.storage._side_files import attach_neighbours
from recordio.storage.remote._url import public_name

_FileT = TypeVar("_FileT", bound="MXRecordIO")


class _PipeReader:
    """`Reader`, for what cannot be read by position."""

    def __init__(self, location: Location) -> None:
        self._items = scan(stream_file(location, location.open()))
        self._records: Iterator[bytes] = iter(())
        self._failure: BaseException | None = None
        self._fetching = threading.RLock()

    def read(self) -> bytes | None:
        while (record := next(records := self._records, None)) is None:
            with self._fetching:
                if self._records is records and not self._fetch():
                    return None
        return record

    def _fetch(self) -> bool:
        if self._failure:  # A generator that has raised would now look like the end.
            raise self._failure
        try:
            item = next(self._items, None)
        except BaseException as error:
            self._failure = error
            raise
        if item is not None:
            self._records = iter(item)
        return item is not None


class MXRecordIO:
    """Reads or writes the records of a .rec file in order.

    It is a context manager, and a loop over a reader gives the remaining records. A reader may be
    shared by threads, used after a fork, and pickled; the copy goes on from the same place.

    It differs from the class of MXNet 1.9.1 in these ways:

    - A writer's file appears at `close` or `flush`, and an older file stays until then. A writer
      that is dropped without `close` warns, and names the command that keeps its records.
    - Damaged framing raises `CorruptRecordError`, and a missing file `OSError`. That includes what
      MXNet accepts silently: a file that ends between the parts of a record, parts out of order,
      padding that is not zero, and a length that is too short or swallows other records. Stray
      bytes after a record are reported at that record, since a short length looks the same.
    - A record from a live pipe is given only once the next header or the end has arrived.
    - Reading a writer or writing a reader raises `io.UnsupportedOperation`, and pickling an open
      writer raises `TypeError`.
    - The attributes `handle`, `pid` and `fidx` do not exist.

    MXNet cuts a payload into parts wherever it contains the magic number. A payload that another
    writer left uncut is read too, unless it ends in whole records. SageMaker's split records are
    refused, unless every continued part has a multiple of 4 bytes. They then look exactly like
    MXNet's, and are joined with the magic number between the parts.

    Args:
        uri: A path, a URL, a pipe, or a binary file object, which is left open.
        flag: "r" to read or "w" to write.
    """

    def __init__(self, uri: Any, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ValueError(f"flag must be 'r' or 'w', found {flag!r}")
        self.uri = os.fsdecode(uri) if isinstance(uri, (str, bytes, os.PathLike)) else uri
        self.flag = flag
        self.writable = flag == "w"
        self.is_open = False
        self._location: Location | None = None
        self._reader: Reader | _PipeReader | None = None
        self._session: RecSession | None = None
        self.open()

    def open(self) -> None:
        """Start from the first record. For a writer, that starts the file anew."""
        self.close()
        if self.writable:
            self._session = RecSession(self, self._new_output())
        else:
            self._open_reader()
        self.is_open = True

    def _new_output(self) -> RecOutput:
        return RecOutput(self.uri)

    def _open_reader(self) -> None:
        if isinstance(self.uri, str):
            catch_up_with_writers(self.uri)
            if os.path.isdir(self.uri):  # It would pass for a pipe until the first read.
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), self.uri)
            if isinstance(self._location, LocalFile):
                self._location = self._location.current()
            else:
                self._location = location_of_path(self.uri)
                if isinstance(self._location, LocalFile):
                    attach_neighbours([self._location], None)
        elif not hasattr(self.uri, "read"):
            raise TypeError(f"expected a path or a binary file object, found {self.uri!r}")
        location = self._location = self._location or location_of_object(self.uri)
        if not isinstance(location, SeekableLocation):
            self._reader = _PipeReader(location)
        elif isinstance(location, LocalFile):
            self._reader = Reader(FileInput(location.local_path, location.name).peek, location.name)
        else:
            self._reader = Reader(lambda size, at: location.read_at(at, size), location.name)
        if isinstance(self._reader, Reader):
            owner = weakref.proxy(self)  # A cycle would keep the file open after the last use.
            self._reader.check_end = lambda end: owner._check_end(end)

    def close(self) -> None:
        """Close the file. A writer's file appears now."""
        self.is_open, self._reader = False, None
        if self._session is not None:
            self._session.close()
            self._session = None

    def reset(self) -> None:
        """Go back to the first record. For a writer, that starts the file anew."""
        self.close()
        self.open()

    def read(self) -> bytes | None:
        """The next record, or None at the end.

        Raises:
            CorruptRecordError: The framing is damaged, or the file ends inside the record.
        """
        reader = self._reader or self._refuse("r")
        try:
            return reader.read()
        except CorruptRecordError as error:
            if error.offset == 0 and isinstance(self._location, SeekableLocation):
                refuse_foreign(self._location, self._location.head, salvage=False)
            raise

    def _check_end(self, end: int) -> None:
        location = self._location
        assert isinstance(location, SeekableLocation)
        location.confirm()
        if location.neighbours and end == location.stamp().size:
            for loss in broken_promises(location, None):
                raise loss.error

    def write(self, buf: bytes | bytearray | memoryview) -> None:
        """Add the bytes-like object `buf` as a record.

        Raises:
            SchemaError: It has 2^29 bytes or more. The writer stays usable.
        """
        session = self._session or self._refuse("w")
        payload = buf if type(buf) is bytes else as_payload(buf)
        with session.lock:
            if not (session.ready and session.output.parts.offer(payload)):
                check_size(len(payload))
                session.run(session.output.parts.add, payload)

    def flush(self) -> None:
        """Let readers see the file, with the records so far."""
        session = self._session or self._refuse("w")
        session.run(session.output.flush)

    def tell(self) -> int:
        """The position of the next record that is written or read."""
        if self._session is not None:
            return self._session.output.parts.position
        return self._positional().position

    def _positional(self) -> Reader:
        reader = self._reader or self._refuse("r")
        if isinstance(reader, _PipeReader):
            raise io.UnsupportedOperation(f"{self._name!r} is a pipe, which has no positions")
        return reader

    @property
    def _name(self) -> object:
        return public_name(self.uri) if isinstance(self.uri, str) else self.uri

    def _refuse(self, needed: str) -> NoReturn:
        if not self.is_open:
            raise ValueError(f"{self._name!r} is closed")
        raise io.UnsupportedOperation(
            f"{self._name!r} was opened with the flag {self.flag!r}, and this needs {needed!r}"
        )

    def __iter__(self) -> Iterator[bytes]:
        """The remaining records."""
        # `iter(self.read, None)` drops one thread's record if another finds the end meanwhile.
        reads: Iterator[Any] = map(type(self).read, itertools.repeat(self))
        return itertools.takewhile(functools.partial(operator.is_not, None), reads)

    def __enter__(self: _FileT) -> _FileT:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any = None, *_: object) -> None:
        if kind is not None and self._session is not None:
            self._session.abandon(error)
            self._session = None
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self._session is not None or isinstance(self._reader, _PipeReader):
            raise TypeError(f"cannot pickle the open writer or pipe {self._name!r}")
        reader = self._reader
        return {**vars(self), "_reader": reader and (reader.position, reader.number)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _reader=None)
        if state["_reader"]:
            MXRecordIO._open_reader(self)
            reader = self._positional()
            reader.position, reader.number = state["_reader"]


class MXIndexedRecordIO(MXRecordIO):
    """Reads or writes a .rec file by key, with the positions in a .idx file.

    The .idx is held in memory. It is UTF-8 in any locale, its blank lines are passed over, and a
    line may have 65,536 characters. A line that cannot be read raises a `CorruptRecordError` that
    is also a `ValueError`. The reader cannot tell that a position leads to another record than the
    key's, or that the .idx has lost whole lines; `recordio verify` finds lost lines.

    Args:
        idx_path: The path or URL of the .idx.
        uri: The .rec, as for `MXRecordIO`.
        flag: "r" to read or "w" to write.
        key_type: Makes a key from its text in the .idx, and from what `write_idx` is given.

    Attributes:
        keys: The keys in the order of the .idx.
        idx: The position of each key's record. Of a repeated key, the last.
    """

    def __init__(
        self,
        idx_path: str | os.PathLike[str],
        uri: Any,
        flag: str,
        key_type: Callable[[Any], Any] = int,
    ) -> None:
        self.idx_path = idx_path
        self.key_type = key_type
        self.keys: list[Any] = []
        self.idx: dict[Any, int] = {}
        super().__init__(uri, flag)

    def _new_output(self) -> RecOutput:
        self.keys, self.idx = [], {}
        return RecOutput(self.uri, self.idx_path)

    def _open_reader(self) -> None:
        path = os.fsdecode(self.idx_path)
        catch_up_with_writers(path)
        self.keys, self.idx = read_index(path, self.key_type)
        super()._open_reader()

    def _check_end(self, end: int) -> None:
        super()._check_end(end)
        if end in self.idx.values():
            reason = "the file ends here, but its .idx lists more records; fetch the file again"
            raise TruncatedFileError(reason, str(self._name), None, end)

    def seek(self, idx: Any) -> None:
        """Make the record with the key `idx` the next that `read` gives."""
        reader, offset = self._positional(), self.idx[idx]
        reader.read_at(offset)  # Past the end of a cut file, `read` would only give None.
        reader.position, reader.number = offset, -1

    def read_idx(self, idx: Any) -> bytes:
        """The record with the key `idx`. `read` goes on after it.

        Raises:
            KeyError: There is no such key.
            CorruptRecordError: No whole record starts where the index says. For a position past the
                end of the file, MXNet returns None instead.
        """
        return self._positional().read_at(self.idx[idx])

    def write_idx(self, idx: Any, buf: bytes | bytearray | memoryview) -> None:
        """Add the bytes-like object `buf` as a record, under the key `idx`.

        Raises:
            SchemaError: The record is too long, or the key could not be read back, since it is
                empty, starts with a space, or holds a tab or line break.
        """
        session = self._session or self._refuse("w")
        key = self.key_type(idx)
        text = key_text(key)
        hash(key)  # Raise before anything is written.
        payload = buf if type(buf) is bytes else as_payload(buf)
        parts = session.output.parts
        with session.lock:
            offset = parts.position
            if not (session.ready and parts.offer(payload, text)):
                check_size(len(payload))
                session.run(session.output.add_indexed, text, payload)
            self.idx[key] = offset
            self.keys.append(key)
