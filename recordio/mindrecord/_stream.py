"""One shard from its first row to its last."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio.containers._scan import scan
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.mindrecord._fetch import fetch, find_records, row_table
from recordio.mindrecord._fields import Layout
from recordio.mindrecord._header import Group, Header
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import SeekableLocation

RUN_BYTES = 1 << 19
"""Small enough for the rows to be in the processor's cache still when they are decoded."""

_ONLY_FILE = np.zeros((1, 1), np.int64)


class _Records(NamedTuple):
    """Consecutive records of one page. `bounds` has one more entry, and counts from `start`."""

    start: int
    bounds: Array

    def cut(self, start: int, stop: int) -> _Records:
        return _Records(self.start, self.bounds[start : stop + 1])

    @property
    def nbytes(self) -> int:
        return int(self.bounds[-1] - self.bounds[0])


class Run:
    """Consecutive rows of one group that were found, but not read yet."""

    def __init__(self, shard: Shard, group: int, number: int, raw: _Records, blob: _Records):
        self._shard = shard
        self.group = group
        self.number = number
        self.raw = raw
        self.blob = blob

    def __len__(self) -> int:
        return len(self.raw.bounds) - 1

    @property
    def nbytes(self) -> int:
        return self.raw.nbytes + self.blob.nbytes

    def cut(self, start: int, stop: int) -> Run:
        raw, blob = self.raw.cut(start, stop), self.blob.cut(start, stop)
        return Run(self._shard, self.group, self.number + start, raw, blob)

    def table(self) -> Array:
        """The rows as `fetch` wants them."""
        return row_table(self.number, *self.raw, *self.blob)

    def load(self) -> tuple[Block, list[tuple[int, Damage]]]:
        return self._shard.fetch(self.table())

    def sound_block(self) -> Block:
        """Read the rows, and raise if any is damaged."""
        return self._shard.fetch_sound(self.table())

    def blocks(self) -> Iterator[Block | Damage]:
        """Read the rows, and put each loss in its place among them."""
        block, damage = self.load()
        start = 0
        for row, loss in damage:
            if start < row:
                yield block.cut(start, row)
            start = row + 1
            yield loss
        if start < len(block):
            yield block.cut(start, len(block)) if start else block


class Shard:
    """An open data file. It closes once this object and its runs are gone.

    Args:
        layout: What is wanted of each row. A record in which it has no field is not read.
        source: The number that the rows carry in blocks.
    """

    def __init__(
        self, location: SeekableLocation, header: Header, layout: Layout, source: int = 0
    ) -> None:
        location = location.pinned()
        stamp = location.stamp()
        if location.local_path is not None:
            location.fingerprint(stamp.size)  # So that it may be touched.
        self._files = OpenFiles([location])
        self._name = location.name
        self._size = stamp.size
        self._header = header
        self._layout = layout
        self._source = source

    def fetch(self, table: Array) -> tuple[Block, list[tuple[int, Damage]]]:
        layout = self._layout
        found = fetch(self._files, table, bool(layout.scalars), bool(layout.blobs), self._source)
        self._files.watch(_ONLY_FILE)
        return found

    def fetch_sound(self, table: Array) -> Block:
        block, damage = self.fetch(table)
        if damage:
            raise damage[0][1].error
        return block

    def groups_between(self, start: int, stop: int) -> list[int]:
        """The groups that a range of bytes gets if all are spread over the file, by their size."""
        sizes = [group.raw_size + group.blob_size + 1 for group in self._header.groups]
        total, befores = sum(sizes), itertools.accumulate(sizes[:-1], initial=0)
        places = (before * self._size // total for before in befores) if sizes else ()
        return [group for group, place in enumerate(places) if start <= place < stop]

    def runs(
        self, groups: Iterable[int] | None = None, run_bytes: int = RUN_BYTES
    ) -> Iterator[Run | Damage]:
        """Yield the rows in runs of about `run_bytes`, and the losses, in order."""
        number = 0
        for group in range(len(self._header.groups)) if groups is None else groups:
            check_cancelled()
            whole, damage = self._find(group, number)
            number += len(whole)
            step = max(1, run_bytes * len(whole) // max(whole.nbytes, 1))
            for start in range(0, len(whole), step):
                yield whole.cut(start, min(start + step, len(whole)))
            if damage:
                yield damage

    def sound_runs(self) -> Iterator[Run]:
        """Like `runs`, but raise at the first loss."""
        return scan(self.runs())

    def check_lengths(self) -> None:
        """Raise if the file is cut, or the lengths of a group's records do not add up."""
        for _ in self.sound_runs():
            pass

    def _find(self, index: int, number: int) -> tuple[Run, Damage | None]:
        """Find the rows of a group that can be trusted.

        With no checksums, the only evidence for a record's length is that all those of the group
        add up to what the header says. If they do not, any of them may be the wrong one.
        """
        group = self._header.groups[index]
        raw, raw_fault = self._follow(self._header.raw_start(group), group.raw_size, group)
        blob, blob_fault = self._follow(self._header.blob_start(group), group.blob_size, group)
        rows = min(len(raw.bounds), len(blob.bounds)) - 1
        run = Run(self, index, number, raw.cut(0, rows), blob.cut(0, rows))
        faults = [fault for fault in (raw_fault, blob_fault) if fault]
        if not faults:
            return run, None
        error = next((each for each in faults if type(each) is CorruptRecordError), None)
        if error:
            run = run.cut(0, 0)
        else:
            error = faults[-1] if len(blob.bounds) < len(raw.bounds) else faults[0]
        error.record = number + len(run)
        first, last = group.first_row + len(run), group.first_row + group.rows - 1
        error.reason += f"; rows {first} to {last} are lost" if first <= last else ""
        return run, Damage(error, group.raw_size + group.blob_size - run.nbytes)

    def _follow(
        self, start: int, size: int, group: Group
    ) -> tuple[_Records, CorruptRecordError | None]:
        present = min(size, max(self._size - start, 0))
        bounds = find_records(self._files, start, present, group.rows)
        records, found, end = _Records(start, bounds), len(bounds) - 1, int(bounds[-1])
        if found == group.rows and end == size:
            return records, None
        if present < size and found < group.rows:
            reason = f"the file ends after {self._size} bytes, but has data up to {start + size}"
            return records, TruncatedFileError(reason, self._name, offset=start + end)
        reason = (
            f"expected {group.rows} records in the {size} bytes of a row group, but their lengths"
            f" give {found} in {end} bytes"
        )
        return records, CorruptRecordError(reason, self._name, offset=start)
