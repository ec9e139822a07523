"""Reads records by their rows in the index."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from recordio.arrayrecord._chunks import decode, read
from recordio.arrayrecord._groups import flattened, gather, grouped
from recordio.arrayrecord._shelf import Need, Shelf
from recordio.arrayrecord._tables import (
    COUNT,
    DECODED,
    EXTENT,
    FILE,
    OFFSET,
    ROW,
    damage_of,
    in_runs,
    starts_of,
)
from recordio.containers._scan import Loaded
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles

# A smaller group inflates in about the time that keeping it would take.
_WORTH_KEEPING = 1 << 13
# About so much is inflated at a time, however many groups the records are in.
_BYTES_AT_ONCE = 1 << 22


class Fetch:
    """One call for records."""

    def __init__(self, files: OpenFiles, wanted: Array, most: int, shelf: Shelf) -> None:
        self._files, self._wanted, self._most, self._shelf = files, wanted, most, shelf
        self._damage: dict[int, Damage] = {}

    def loaded(self) -> Loaded:
        wanted, counts = self._wanted, self._wanted[:, COUNT]
        if not len(wanted):
            return Block.of(()), ()
        self._require((wanted[:, ROW].view(np.uint64) < counts.view(np.uint64)) & (counts > 0))
        self._require(counts <= wanted[:, EXTENT])
        if counts.max() == 1:
            return self._singles()
        firsts, self._which = grouped(wanted)
        self._chunks = wanted[firsts]
        self._require(counts[firsts][self._which] == counts)
        rows, blocks = zip(*self._parts(), strict=True)
        if len(blocks) == 1:
            return blocks[0], sorted(self._damage.items())
        order = np.empty(len(wanted), np.int64)
        order[np.concatenate(rows)] = np.arange(len(wanted))
        return Block.join(blocks).take(order), sorted(self._damage.items())

    def _singles(self) -> Loaded:
        """Short runs stay in the processor's cache, but each would be a round trip to a store."""
        wanted, blocks = self._wanted, []
        is_remote = self._files.locations[wanted[0, FILE]].is_remote
        for run in [slice(0, None)] if is_remote else in_runs(wanted, _BYTES_AT_ONCE):
            block, losses = self._decoded(wanted[run])
            blocks.append(block)
            self._damage |= {run.start + row: loss for row, loss in losses.items()}
        return Block.join(blocks), sorted(self._damage.items())

    def _require(self, is_sound: Array) -> None:
        if not is_sound.all():
            name = self._files.locations[self._wanted[is_sound.argmin(), FILE]].name
            raise CorruptRecordError("its index is damaged; delete the index", name)

    def _parts(self) -> Iterator[tuple[Array, Block]]:
        """Some rows of what is wanted, and their records."""
        chunks, shelf = self._chunks, self._shelf
        sizes = chunks[:, DECODED] + 8 * chunks[:, COUNT]
        is_kept = (sizes >= _WORTH_KEEPING) & (chunks[:, COUNT] > 1)
        small, due = np.flatnonzero(~is_kept), np.flatnonzero(is_kept)
        for run in in_runs(chunks[small], _BYTES_AT_ONCE) if len(small) else ():
            yield self._inflated(small[run])
        facts = [
            chunks[:, [FILE, OFFSET, COUNT]],
            sizes + chunks[:, EXTENT],
            np.bincount(self._which),
        ]
        needs = [Need(tuple(row[:3]), *row[3:]) for row in np.column_stack(facts)[due].tolist()]
        while needs:
            claims: dict[int, Need] = {}
            try:
                found = shelf.look_up(needs, _BYTES_AT_ONCE, claims)
                if claims:
                    yield self._inflated(due[list(claims)], list(claims.values()))
            finally:
                shelf.release(claims.values())
            is_done = np.array([each is not None for each in found])
            if is_done.any():
                rows, which = self._rows_in(due[is_done])
                groups = [each for each in found if each is not None]
                wanted = self._wanted if len(rows) == len(self._wanted) else self._wanted[rows]
                yield rows, gather(groups, which, wanted, shelf.descriptor)
            is_done[list(claims)] = True
            due, needs = due[~is_done], list(itertools.compress(needs, ~is_done))

    def _rows_in(self, groups: Array) -> tuple[Array, Array]:
        """The wanted rows that lie in these groups, and in which of them."""
        places = np.full(len(self._chunks), -1, np.int64)
        places[groups] = np.arange(len(groups))
        rows = np.flatnonzero((which := places[self._which]) >= 0)
        return rows, which[rows]

    def _inflated(self, groups: Array, kept: Sequence[Need] = ()) -> tuple[Array, Block]:
        """With `kept`, which has one for each group, put the groups on the shelf."""
        chunks = self._chunks[groups]
        (block, losses), starts = self._decoded(chunks), starts_of(chunks)
        rows, which = self._rows_in(groups)
        for at in np.flatnonzero(np.isin(which, list(losses))).tolist() if losses else ():
            self._damage[int(rows[at])] = losses[which[at]]
        for at, need in enumerate(kept):
            if at not in losses:
                self._shelf.put(need, flattened(block.cut(starts[at], starts[at + 1])))
        return rows, block.take(starts[which] + self._wanted[rows, ROW]).detached()

    def _decoded(self, chunks: Array) -> tuple[Block, dict[int, Damage]]:
        raw, torn = read(self._files, chunks)
        block, faults = decode(raw, chunks, self._most)
        losses = {}
        for at in np.flatnonzero(faults).tolist():
            file, number, offset, extent, _, _, row = chunks[at].tolist()
            name = self._files.locations[file].name
            losses[at] = damage_of(name, faults[at], number - row, offset, extent)
        for at in torn:
            error = losses[at].error
            reason = "the file shrank while it was read"
            shrank = TruncatedFileError(reason, error.path, error.record, error.offset)
            losses[at] = losses[at]._replace(error=shrank)
        return block, losses
