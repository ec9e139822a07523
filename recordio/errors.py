"""The errors and warnings that recordio raises. Failures of the system stay `OSError`."""

from __future__ import annotations

from typing import NamedTuple

__all__ = [
    "CorruptRecordError",
    "LoaderStateError",
    "NotSeekableError",
    "ParseError",
    "RecordIOError",
    "SchemaError",
    "Skipped",
    "SkippedDataWarning",
    "TruncatedFileError",
    "WorkerError",
]


def _printable(path: str) -> str:
    # A file name must not move the cursor or recolour the terminal that shows the error.
    return path if path.isprintable() else repr(path)


def _describe(
    reason: str, path: str | None, record: int | None, offset: int | None, key: str | None
) -> str:
    place = [] if path is None else [_printable(path)]
    position = [] if record is None else [f"record {record}"]
    if offset is not None:
        position.append(f"at byte {offset}")
    if position:
        place.append(" ".join(position))
    parts = [", ".join(place), "" if key is None else f"feature {key!r}", reason]
    return ": ".join(part for part in parts if part)


class RecordIOError(Exception):
    """The base of every error that recordio raises about data or schemas."""


class _PlacedError(RecordIOError):
    """A fault at some place in the data. Code that learns more of that place may fill it in."""

    reason: str
    path: str | None
    record: int | None
    offset: int | None

    def __init__(
        self,
        reason: str,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path
        self.record = record
        self.offset = offset

    def __str__(self) -> str:
        return _describe(
            self.reason, self.path, self.record, self.offset, getattr(self, "key", None)
        )


class CorruptRecordError(_PlacedError):
    """A checksum, frame or compressed stream is bad, or the file is of another kind.

    It is also raised for a file that changes while it is read, and for a doubled shard. The message
    names common files that are mistaken for record files, such as a Git LFS pointer, an error page,
    an archive or a Parquet file. Like the other errors, it can be pickled.

    Attributes:
        path: The file.
        record: How many intact records precede the damage in that file, if that is known.
        offset: Where the damaged record starts. In a compressed file, it counts inflated bytes.
        reason: The message without the location.
    """


class TruncatedFileError(CorruptRecordError):
    """The file ends inside a record or a compressed stream, or earlier than its index says."""


class ParseError(_PlacedError, ValueError):
    """A payload is malformed or does not fit the schema.

    Attributes:
        path: The file, or None for records given in memory.
        record: The record's number in the file, or in the batch where there is no file.
        offset: Where the record starts in the file, if there is one.
        key: The feature, if the fault lies in one.
        reason: The message without the location.
    """

    key: str | None
    # Set where the bytes are at fault and not the schema. Only those records may be skipped.
    _malformed = False
    # The bytes of the record, where a view has filled in the place.
    _size: int | None = None

    def __init__(
        self,
        reason: str,
        path: str | None = None,
        record: int | None = None,
        key: str | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(reason, path, record, offset)
        self.key = key


def _malformed(reason: str, record: int | None = None, key: str | None = None) -> ParseError:
    """Make the ParseError for bytes that no schema could read."""
    error = ParseError(reason, record=record, key=key)
    error._malformed = True
    return error


class SchemaError(RecordIOError, ValueError):
    """A spec is invalid, or a value cannot be written.

    Attributes:
        key: The feature, if it is known.
        reason: The message without the key.
    """

    reason: str
    key: str | None

    def __init__(self, reason: str, key: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.key = key

    def __str__(self) -> str:
        return _describe(self.reason, None, None, None, self.key)


class NotSeekableError(RecordIOError, TypeError):
    """A compressed file or a pipe was asked for something that needs positions."""


class LoaderStateError(RecordIOError, ValueError):
    """A saved state is malformed or does not fit the loader, or a loop was ended early."""


class WorkerError(RecordIOError, RuntimeError):
    """A worker process died, or raised an exception that could not be passed on."""


class SkippedDataWarning(UserWarning):
    """Damaged data was left out, as `on_corrupt="skip"` asked."""


class Skipped(NamedTuple):
    """One range of a file that `on_corrupt="skip"` left out.

    In a plain TFRecord file, the records and these ranges together account for every byte. In a
    compressed file, `offset` and `size` count inflated bytes.

    Attributes:
        path: The file.
        offset: Where the range starts.
        size: Its length in bytes, or None where the rest of a stream does not inflate.
        reason: What is wrong there.
    """

    path: str
    offset: int
    size: int | None
    reason: str

    def __str__(self) -> str:
        amount = "the rest of the file" if self.size is None else f"{self.size} bytes"
        return _describe(f"skipped {amount}: {self.reason}", self.path, None, self.offset, None)
