"""Reading text files: their compression, encoding and lines."""

from __future__ import annotations

import codecs
import io
import zlib
from collections.abc import Iterator
from typing import Any

from recordio.errors import CorruptRecordError, ParseError
from recordio.sources._tables import rows_per_table
from recordio.storage._inflate import GZIP_MAGIC, inflated
from recordio.storage._location import HEAD_SIZE, Location

LONGEST_LINE = 1 << 28
_TABLE_CHARACTERS = 1 << 19
_READ_SIZE = 1 << 18
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def line_error(name: str, line: int, reason: str, key: str | None = None) -> ParseError:
    column = "" if key is None else f", column {key!r}"
    return ParseError(f"line {line}{column}: {reason}", name)


def fills_table(rows: int, characters: int, width: int) -> bool:
    if characters < _TABLE_CHARACTERS:
        return False
    return rows >= rows_per_table(_TABLE_CHARACTERS, characters / rows, width)


def stored_chunks(location: Location) -> Iterator[bytes]:
    source = location.open()
    while chunk := source.take(_READ_SIZE):
        yield chunk
    if source.failure:
        raise source.failure


def _content(location: Location) -> Iterator[bytes]:
    is_packed = location.head.startswith(GZIP_MAGIC)
    try:
        yield from inflated(location.open(), "gzip") if is_packed else stored_chunks(location)
    except CorruptRecordError as error:
        error.path = location.name
        raise


def inner_head(location: Location) -> bytes:
    """The first bytes, after inflating as far as the file's own first bytes go."""
    head = location.head
    if not head.startswith(GZIP_MAGIC):
        return head
    try:
        return zlib.decompressobj(31).decompress(head, HEAD_SIZE)
    except zlib.error:
        return head


def marked_encoding(head: bytes) -> str | None:
    """What a byte order mark says."""
    return next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(rest), len(buffer))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


class TextFile:
    """Its encoding is that of its byte order mark, or else the given one, or else UTF-8."""

    def __init__(self, location: Location, encoding: str | None) -> None:
        self.name = location.name
        self._location = location
        self._encoding = marked_encoding(inner_head(location)) or encoding or "utf-8"

    def lines(self) -> Iterator[str]:
        """Each keeps its ending, which is LF, CRLF or CR."""
        stream, number = io.BufferedReader(_Stream(_content(self._location))), 1
        with io.TextIOWrapper(stream, self._encoding, newline="") as text:
            try:
                line = text.readline(LONGEST_LINE).removeprefix("\ufeff")
                if "\0" in line:
                    reason = (
                        "it holds a NUL; pass --encoding utf-16-le or utf-16-be if it is UTF-16"
                    )
                    raise line_error(self.name, 1, reason)
                while line:
                    if len(line) >= LONGEST_LINE - 1:
                        reason = f"it has {LONGEST_LINE:,} characters or more"
                        raise line_error(self.name, number, reason)
                    yield line
                    number += 1
                    line = text.readline(LONGEST_LINE)
            except UnicodeError as error:
                found = "it"
                if isinstance(error, UnicodeDecodeError):  # Decoding runs some lines ahead.
                    before = error.object[: error.start].decode(self._encoding, "replace")
                    number += before.count("\n") or before.count("\r")
                    found = repr(error.object[error.start : error.end])
                reason = (
                    f"{found} is not {self._encoding}; pass --encoding with the file's own, such"
                    " as cp1252, cp1251 or gbk"
                )
                raise line_error(self.name, number, reason) from None
