"""The footer, which lists the chunks, and the postscript, which says where the footer is."""

from __future__ import annotations

import re

import numpy as np

from recordio.arrayrecord._chunks import chunk_end, decode, numbers_in, walk
from recordio.arrayrecord._tables import (
    BLOCK,
    COLUMNS,
    COUNT,
    DECODED,
    EXTENT,
    FILE,
    HEADER,
    MAGIC,
    OFFSET,
    PADDING,
    SIGNATURE,
)
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._location import Location, SeekableLocation

VERSION = 1
_POSTSCRIPT_BYTES = 512
_LONGEST_RECORD = 1 << 16
_MOST_BEFORE_RECORDS = 1 << 20
# Far above any real chunk, and within what the index can hold.
_MOST_DECODED = 1 << 47


def summary_in(record: bytes) -> list[int] | None:
    """The version and the numbers of chunks and records, if this could start a footer."""
    opening = re.match(rb"\x0a[\x80-\xff]{0,2}[\x00-\x7f](?=\x08)", record)
    numbers = opening and numbers_in(Block.of([record[opening.end() :]]))
    return None if numbers is None else numbers[0].clip(0).tolist()


def entries_in(footer: Block) -> Array | None:
    """Each chunk's offset, decoded size or -1, and count. None if the footer is not consistent."""
    entries = numbers_in(footer.cut(1, len(footer)))
    if entries is None:
        return None
    counts = entries[:, 2].clip(0, out=entries[:, 2])
    return entries if summary_in(footer[0]) == [VERSION, len(entries), counts.sum()] else None


def pointer_in(records: Block) -> int | None:
    """The footer's offset, if these records are a postscript."""
    is_short = 0 < len(records) <= 8 and records.nbytes < _POSTSCRIPT_BYTES
    numbers = numbers_in(records) if is_short else None
    if numbers is None or (numbers != (numbers[0, 0], MAGIC, -1)).any():
        return None
    return int(numbers[0, 0])


def _records_at(file: SeekableLocation, offset: int, size: int) -> Block | None:
    """Those of the first chunk, if it is sound."""
    raw = np.frombuffer(bytearray(data := file.read_at(offset, size)) + bytes(PADDING), np.uint8)
    if not len(table := walk(data, offset, 0, 0)[:1]):
        return None
    block, faults = decode(raw, table, _LONGEST_RECORD)
    return None if faults[0] else block


def footer_span(file: Location) -> range | None:
    """Where the footer lies, if the file can seek and ends as one whole file does."""
    if not isinstance(file, SeekableLocation):
        return None
    last = file.stamp().size - BLOCK
    if last <= 0 or last % BLOCK:
        return None
    postscript = _records_at(file, last, _POSTSCRIPT_BYTES)
    offset = pointer_in(postscript) if postscript else None
    if offset is None or not len(SIGNATURE) <= offset < last:
        return None
    end = chunk_end(file.read_at(offset, len(SIGNATURE)), offset)
    # Only padding may follow. If files were joined, this could be the first one's footer.
    return range(offset, end) if end and 0 <= last - end < BLOCK + HEADER else None


def _records_start_at(file: SeekableLocation, offset: int) -> bool:
    """Whether only metadata and padding lie before. Decoding a chunk checks what lies after it."""
    at = start = len(SIGNATURE)
    if not start < offset <= _MOST_BEFORE_RECORDS:
        return offset == start
    data = np.frombuffer(file.read_at(start, offset - start), np.uint8)
    while len(first := walk(data[at - start :], at, 0, 0)[:1]) and not first[0, COUNT]:
        if (at := at + int(first[0, EXTENT])) == offset:
            return True
    return False


def listed_chunks(file: Location, number: int) -> Array | None:
    """The table of a file's chunks, if its footer gives one. If not, reading it all tells why."""
    if (span := footer_span(file)) is None:
        return None
    assert isinstance(file, SeekableLocation)
    footer = _records_at(file, span.start, len(span))
    if not footer or (entries := entries_in(footer)) is None:
        return None
    if not entries[:, 2].all():  # Nobody would read these, so they count as padding.
        entries = entries[entries[:, 2] > 0]
    if not _records_start_at(file, int(entries[0, 0]) if len(entries) else span.start):
        return None
    table = np.zeros((len(entries), COLUMNS), np.int64)
    table[:, FILE] = number
    table[:, OFFSET], table[:, DECODED], table[:, COUNT] = entries.T
    table[:, EXTENT] = np.diff(entries[:, 0], append=span.start)
    is_sound = (
        (table[:, OFFSET] >= len(SIGNATURE))
        & (table[:, EXTENT] >= np.maximum(table[:, COUNT], HEADER))
        & (table[:, DECODED] >= 0)
        & (table[:, DECODED] < _MOST_DECODED)
    )
    return table if is_sound.all() else None
