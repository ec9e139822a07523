"""The stored index of one file.

An index file is `MAGIC`, the rows as little-endian int64, a JSON summary, and then the summary's
size and CRC-32 as two little-endian uint32. A compressed file's index has no rows.

The summary has a CRC-32 of all rows. For reading in place, each row also has a seal in the high
16 bits of its last number: a hash of the row and of the record's number.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Callable, Iterable
from typing import IO, Any, NamedTuple

import numpy as np

from recordio.containers._index_rows import sealed
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.example._dtypes import Array
from recordio.storage._damage import Damage
from recordio.storage._location import SeekableLocation, Stamp

MAGIC = b"recordio-index-1"
AS_LISTED = " as listed"
"""Marks the format of an index that trusts a file's own list. A checked one may stand in."""
_TRAILER = struct.Struct("<II")
# Which records count as intact beside damage. An index made by other rules is made again.
_SALVAGE = 2
_UNSEALED = 2**48 - 1


class Subject(NamedTuple):
    """The file that an index describes, as it is now."""

    location: SeekableLocation
    format: str
    width: int
    """The numbers in a row, or 0 if the file cannot be read by position."""
    stamp: Stamp
    known_fingerprint: str | None
    payload_bytes: Callable[[Array], int]

    @property
    def fingerprint(self) -> str:
        return self.known_fingerprint or self.location.fingerprint(self.stamp.size)


class Shipped(list[Array | Damage]):
    """A scan that was copied from the index beside the file."""


class FileIndex(NamedTuple):
    subject: Subject
    store: SeekableLocation
    records: int
    payload_bytes: int
    rows_crc: int
    damage: list[Damage]
    was_shipped: bool = False
    is_new: bool = False
    """Whether this process has added it to the cache."""

    @property
    def rows_size(self) -> int:
        return 8 * self.records * self.subject.width

    def read_rows(self) -> Array | None:
        """All the rows, or None if they are damaged."""
        data = self.store.read_at(len(MAGIC), self.rows_size)
        if len(data) != self.rows_size or zlib.crc32(data) != self.rows_crc:
            return None
        rows = np.frombuffer(data, "<i8").reshape(self.records, self.subject.width).copy()
        rows[:, -1:] &= _UNSEALED
        return rows


def write_index(
    output: IO[bytes], subject: Subject, scan: Iterable[Array | Damage]
) -> dict[str, Any]:
    """Return the summary."""
    import json

    output.write(MAGIC)
    records = payload_bytes = rows_crc = 0
    damage = []
    for item in scan:
        if isinstance(item, Damage):
            error = item.error
            truncated = isinstance(error, TruncatedFileError)
            damage.append([error.record, error.offset, item.size, truncated, error.reason])
            continue
        if subject.width:
            rows = sealed(np.ascontiguousarray(item, np.int64), records)
            rows_crc = zlib.crc32(rows, rows_crc)
            output.write(rows)
        records += len(item)
        payload_bytes += subject.payload_bytes(item)
    summary = {
        "format": subject.format,
        "width": subject.width,
        "stamp": subject.stamp,
        "fingerprint": subject.fingerprint,
        "records": records,
        "payload_bytes": payload_bytes,
        "rows_crc": rows_crc,
        "damage": damage,
        "salvage": _SALVAGE,
        "starts": _start_crcs(subject.location.head),
    }
    if isinstance(scan, Shipped):
        summary["shipped"] = True
    text = json.dumps(summary).encode()
    output.write(text + _TRAILER.pack(len(text), zlib.crc32(text)))
    return summary


def agrees_with(index: FileIndex, scan: Iterable[Array | Damage]) -> bool:
    """Whether an index is whole, and says what a new scan of its file does."""
    with open(os.devnull, "wb") as nowhere:
        summary = write_index(nowhere, index.subject, scan)
    stored = (index.records, index.rows_crc, len(index.damage))
    found = (summary["records"], summary["rows_crc"], len(summary["damage"]))
    return stored == found and index.read_rows() is not None


def read_index(store: SeekableLocation, subject: Subject, *, any_time: bool) -> FileIndex | None:
    """Open an index, unless it is absent, damaged, or of another file or version.

    With `any_time`, the file's times need not match: they change when a data set is copied.
    They must even then if the index holds damage, since mending it may leave the samples alone.
    """
    try:
        size = store.stamp().size
        summary = _read_summary(store, size)
        if (
            summary["format"] not in (subject.format, subject.format.removesuffix(AS_LISTED))
            or summary["width"] != subject.width
            or (summary["damage"] and summary.get("salvage") != _SALVAGE)
            or not (
                (any_time and not summary["damage"]) or Stamp(*summary["stamp"]) == subject.stamp
            )
        ):
            return None
        fingerprint = summary["fingerprint"]
        damage = [_damage(subject.location.name, *entry) for entry in summary["damage"]]
        counts = [int(summary[key]) for key in ("records", "payload_bytes", "rows_crc")]
        index = FileIndex(
            subject, store, counts[0], counts[1], counts[2], damage, "shipped" in summary
        )
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None
    # Only now, since a store's failure to give the samples must not pass for a bad index.
    fits = index.records >= 0 and index.rows_size < size and fingerprint == subject.fingerprint
    return index if fits else None


def _start_crcs(head: bytes) -> list[int]:
    sizes = (*range(16, 64, 4), 64, 128, 256, 512)
    return [zlib.crc32(head[:size]) for size in sizes if size <= len(head)]


def was_cut(store: SeekableLocation, file: SeekableLocation) -> bool:
    """Whether an index is of a longer file, of which `file` may be what is left."""
    size, starts = file.stamp().size, _start_crcs(file.head)
    try:
        summary = _read_summary(store, store.stamp().size)
        records, width = int(summary["records"]), int(summary["width"])
        if size >= summary["stamp"][0] or not records:
            return False
        if summary.get("starts", starts)[: len(starts)] != starts:  # It is other data.
            return False
        if not width:  # A compressed file's index has no positions to compare.
            return True
        rows = store.read_at(len(MAGIC), min(8 * records * width, store.stamp().size))
        return size in np.frombuffer(rows, "<i8")[::width]
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return False


def _read_summary(store: SeekableLocation, size: int) -> Any:
    import json

    if size < len(MAGIC) + _TRAILER.size or store.read_at(0, len(MAGIC)) != MAGIC:
        raise ValueError("not an index of this version")
    trailer = store.read_at(size - _TRAILER.size, _TRAILER.size).ljust(_TRAILER.size, b"\xff")
    text_size, text_crc = _TRAILER.unpack(trailer)
    if text_size > size - len(MAGIC) - _TRAILER.size:
        raise ValueError("the index is cut")
    text = store.read_at(size - _TRAILER.size - text_size, text_size)
    if zlib.crc32(text) != text_crc:
        raise ValueError("the index is damaged")
    return json.loads(text)


def _damage(
    path: str, record: int, offset: int, size: int | None, truncated: bool, reason: str
) -> Damage:
    kind = TruncatedFileError if truncated else CorruptRecordError
    return Damage(kind(reason, path, record, offset), size)
