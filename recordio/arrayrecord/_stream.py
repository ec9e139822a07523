"""A file's records in order. They need no footer, which is compared with them when it comes."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.arrayrecord._chunks import decode, fill, renumber
from recordio.arrayrecord._footer import VERSION, entries_in, footer_span, pointer_in, summary_in
from recordio.arrayrecord._runs import Run, decoded_ahead
from recordio.arrayrecord._tables import (
    BLOCK,
    BLOCK_HEADER,
    COUNT,
    DECODED,
    EXTENT,
    LONG_RECORD,
    OFFSET,
    PADDING,
    SIGNATURE,
    damage_of,
    in_runs,
    starts_of,
)
from recordio.arrayrecord._walking import Walker
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._foreign import PLAIN_TEXT, foreign_kind
from recordio.storage._listing import GLOB_HINT
from recordio.storage._location import Location, SeekableLocation

_RUN_BYTES = 1 << 20
_NO_ENDING = (
    "the file ends without its footer and postscript, so it is cut, unfinished or plain Riegeli;"
    " `recordio repair` copies the records that it has"
)


class Sound(NamedTuple):
    """Intact chunks and their records."""

    table: Array
    block: Block


def looks_like_arrayrecord(head: bytes) -> bool:
    """Either of the two hashes that every file starts with will do."""
    return any(head[at : at + 8] == SIGNATURE[at : at + 8] for at in (0, BLOCK_HEADER))


def refuse_foreign(location: Location, head: bytes, salvage: bool) -> None:
    """Text may only have overwritten the start of a file, which a salvaging reader gets past."""
    known = None if looks_like_arrayrecord(head) else foreign_kind(head)
    if known and not (salvage and known[0] == PLAIN_TEXT):
        advice = known[1] or (GLOB_HINT if location.listed else "")
        reason = f"expected an ArrayRecord file, found {known[0]}{advice and '; '}{advice}"
        raise CorruptRecordError(reason, location.name, 0, 0)


def stream_file(
    location: Location, file: int, most: int, salvage: bool
) -> Iterator[Sound | Damage]:
    """Without `salvage`, damage is the last item."""
    source = location.open()
    refuse_foreign(location, location.head_of(source), salvage)
    walker, ledger = Walker(location, source, file, most), _Ledger(location)
    runs = decoded_ahead(walker) if isinstance(location, SeekableLocation) else walker

    def items() -> Iterator[Sound | Damage]:
        for run in runs:
            yield from [ledger.lose(run)] if isinstance(run, Damage) else ledger.sort(run)
        yield from ledger.end(walker.position)

    return _numbered(items(), salvage)


def stream_chunks(
    location: SeekableLocation, table: Array, most: int, salvage: bool
) -> Iterator[Sound | Damage]:
    """The same for consecutive chunks that the footer lists."""

    def items() -> Iterator[Sound | Damage]:
        first, stop = int(table[0, OFFSET]), int(table[-1, OFFSET] + table[-1, EXTENT])
        source = location.open_at(first, stop)
        for chunks in (table[rows] for rows in in_runs(table, _RUN_BYTES)):
            raw = np.zeros((size := int(chunks[:, EXTENT].sum())) + PADDING, np.uint8)
            if fill(source, raw[:size], size) < size:
                reason = "the file shrank while it was read"
                raise TruncatedFileError(reason, location.name, None, int(chunks[0, OFFSET]))
            yield from _sifted(location.name, chunks, *decode(raw, chunks, most))

    return _numbered(items() if len(table) else iter(()), salvage)


def _numbered(items: Iterator[Sound | Damage], salvage: bool) -> Iterator[Sound | Damage]:
    records = 0
    for item in items:
        if isinstance(item, Damage):
            item.error.record = records
        else:
            renumber(item.block, records)
            records += len(item.block)
        yield item
        if isinstance(item, Damage) and not salvage:
            return


def _sifted(name: str, table: Array, block: Block, faults: Array) -> Iterator[Sound | Damage]:
    starts = starts_of(table)
    for bad, stop in itertools.pairwise([-1, *np.flatnonzero(faults).tolist(), len(table)]):
        if bad >= 0:
            yield damage_of(name, faults[bad], 0, table[bad, OFFSET], table[bad, EXTENT])
        if (count := starts[stop] - starts[bad + 1]) > 0:
            is_all = count == len(block)
            records = block if is_all else block.cut(starts[bad + 1], starts[stop])
            yield Sound(table[bad + 1 : stop], records)


def _digests(entries: Array, earlier: tuple[int, ...] = (0, 0, 0)) -> tuple[int, ...]:
    """Of the offsets, decoded sizes and counts of the chunks that have records."""
    columns = entries.T if entries[:, 2].all() else entries[entries[:, 2] > 0].T
    return tuple(map(zlib.crc32, np.ascontiguousarray(columns), earlier))


class _Ledger:
    """Tells the chunks of records from a file's ending, and holds them to what that says.

    Another file may start after an ending, as when files were joined.
    """

    def __init__(self, location: Location) -> None:
        self._location = location
        self._start(0)

    def _start(self, base: int) -> None:
        self._base = base
        self._chunks = 0
        self._digests: tuple[int, ...] = (0, 0, 0)
        self._footer: int | None = None
        self._has_ended = False
        self._damaged_to: int | None = None

    @lazy
    def _footer_span(self) -> range | None:
        return footer_span(self._location)

    def lose(self, damage: Damage) -> Damage:
        self._damaged_to = (damage.error.offset or 0) + (damage.size or 0)
        return damage

    def _fault(self, reason: str, chunk: Array) -> Damage:
        error = CorruptRecordError(reason, self._location.name, 0, int(chunk[OFFSET]))
        return self.lose(Damage(error, int(chunk[EXTENT])))

    def sort(self, run: Run) -> Iterator[Sound | Damage]:
        table, (block, faults) = run.table, run.decoded()
        offset, extent, _, count = table[0, OFFSET : COUNT + 1].tolist()
        if offset and not offset % BLOCK and (extent, count) == (len(SIGNATURE), 0):
            yield from self.end(offset)
            self._start(offset)
        elif not offset % BLOCK and (pointer := pointer_in(block.cut(0, count))) is not None:
            if self._damaged_to is None and self._footer != self._base + pointer:
                yield self._fault("the postscript does not lead to the footer", table[0])
            self._has_ended = True
            table, faults, block = table[1:], faults[1:], block.cut(count, len(block))
        if (self._has_ended or self._footer is not None) and table[faults == 0, COUNT].any():
            yield self._fault("records follow the footer, which does not list them", table[0])
            self._has_ended, self._footer = False, None
        footer = None
        if len(block) and faults[-1] in (0, LONG_RECORD):
            last = block.cut(len(block) - table[-1, COUNT], len(block))
            if self._is_footer(last, table):
                footer = last, table[-1]
                table, faults = table[:-1], faults[:-1]
        self._chunks += int(np.count_nonzero(table[:, COUNT]))
        entries = table[:, [OFFSET, DECODED, COUNT]] - (self._base, 0, 0)
        self._digests = _digests(entries, self._digests)
        for item in _sifted(self._location.name, table, block, faults):
            yield self.lose(item) if isinstance(item, Damage) else item
        if footer:
            yield from self._compare(*footer)

    def _is_footer(self, records: Block, table: Array) -> bool:
        """By its content only where the file's end cannot say, since a record may hold anything."""
        first = records[0] if records.cut(0, 1).nbytes < BLOCK else b""
        if (summary := summary_in(first)) is None:
            return False
        if self._footer_span is not None:
            return bool(table[-1, OFFSET] == self._footer_span.start)
        before = self._chunks + int(np.count_nonzero(table[:-1, COUNT]))
        could_list = summary[1] == before or (self._damaged_to is not None and summary[1] > before)
        return b"group_size:" in first or (
            could_list and summary[:2] == [VERSION, len(records) - 1]
        )

    def _compare(self, footer: Block, chunk: Array) -> Iterator[Damage]:
        self._footer = int(chunk[OFFSET])
        if (entries := entries_in(footer)) is None:
            yield self._fault("the footer is of another version, or contradicts itself", chunk)
        elif self._damaged_to is None:
            # Decoded sizes are optional.
            step = 2 if (entries[:, 1] < 0).any() else 1
            if _digests(entries)[::step] != self._digests[::step]:
                yield self._fault("the footer does not list the chunks that the file has", chunk)

    def end(self, position: int) -> Iterator[Damage]:
        """Damage in the last block explains why the ending is missing."""
        is_explained = self._damaged_to is not None and self._damaged_to > position - BLOCK
        is_explained = is_explained and (self._damaged_to == position or self._footer is not None)
        if not ((self._has_ended and not position % BLOCK) or is_explained):
            yield Damage(TruncatedFileError(_NO_ENDING, self._location.name, 0, position), None)
