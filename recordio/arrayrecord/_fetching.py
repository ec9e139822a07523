"""Reads records by their rows in the index."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from recordio.arrayrecord._chunks import decode, flattened, gather, read
from recordio.arrayrecord._shelf import Shelf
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
    """One call for records. `bases` has the bytes of the files before each."""

    def __init__(
        self, files: OpenFiles, wanted: Array, most: int, shelf: Shelf, bases: Array
    ) -> None:
        self._files, self._wanted, self._most = files, wanted, most
        self._shelf, self._bases = shelf, bases
        self._damage: list[tuple[int, Damage]] = []

    def loaded(self) -> Loaded:
        wanted = self._wanted
        if not len(wanted):
            return Block.of(()), ()
        is_sound = (wanted[:, ROW] >= 0) & (wanted[:, ROW] < wanted[:, COUNT])
        if not (is_sound := is_sound & (wanted[:, COUNT] <= wanted[:, EXTENT])).all():
            name = self._files.locations[wanted[is_sound.argmin(), FILE]].name
            raise CorruptRecordError("its index is damaged; delete the index", name)
        if wanted[:, COUNT].max() == 1:
            block, losses = self._decoded(wanted)
            return block, sorted(losses.items())
        keys = self._bases[wanted[:, FILE]] + wanted[:, OFFSET]
        self._keys, firsts, self._which = np.unique(keys, return_index=True, return_inverse=True)
        self._chunks = wanted[firsts]
        if (self._chunks[self._which, COUNT] != wanted[:, COUNT]).any():
            name = self._files.locations[wanted[0, FILE]].name
            raise CorruptRecordError("its index is damaged; delete the index", name)
        rows, blocks = zip(*self._parts(), strict=True)
        if len(blocks) == 1:
            return blocks[0], sorted(self._damage, key=lambda each: each[0])
        order = np.empty(len(wanted), np.int64)
        order[np.concatenate(rows)] = np.arange(len(wanted))
        return Block.join(blocks).take(order), sorted(self._damage, key=lambda each: each[0])

    def _parts(self) -> Iterator[tuple[Array, Block]]:
        """Some rows of what is wanted, and their records."""
        chunks, shelf = self._chunks, self._shelf
        sizes = chunks[:, DECODED] + 8 * chunks[:, COUNT]
        is_kept = (sizes >= _WORTH_KEEPING) & (chunks[:, COUNT] > 1)
        small, due = np.flatnonzero(~is_kept), np.flatnonzero(is_kept)
        for run in in_runs(chunks[small], _BYTES_AT_ONCE) if len(small) else ():
            yield self._inflated(small[run])
        facts = np.stack([self._keys, sizes + chunks[:, EXTENT], np.bincount(self._which)], 1)
        while len(due):
            found, claims = shelf.look_up(facts[due].tolist(), _BYTES_AT_ONCE)
            try:
                if claims:
                    yield self._inflated(due[claims], facts[due[claims], 2])
            finally:
                shelf.release(self._keys[due[claims]].tolist())
            is_done = np.array([each is not None for each in found])
            if is_done.any():
                rows, which = self._rows_in(due[is_done])
                groups = [each for each in found if each is not None]
                yield rows, gather(groups, which, self._wanted[rows], shelf.descriptor)
            is_done[claims] = True
            due = due[~is_done]

    def _rows_in(self, groups: Array) -> tuple[Array, Array]:
        """The wanted rows that lie in these groups, and in which of them."""
        places = np.full(len(self._chunks), -1, np.int64)
        places[groups] = np.arange(len(groups))
        rows = np.flatnonzero((which := places[self._which]) >= 0)
        return rows, which[rows]

    def _inflated(self, groups: Array, taken: Array | None = None) -> tuple[Array, Block]:
        """With `taken`, which counts the wanted records of each group, keep the groups."""
        chunks = self._chunks[groups]
        (block, losses), starts = self._decoded(chunks), starts_of(chunks)
        rows, which = self._rows_in(groups)
        for at in np.flatnonzero(np.isin(which, list(losses))).tolist() if losses else ():
            self._damage.append((int(rows[at]), losses[which[at]]))
        for at, key in enumerate(self._keys[groups].tolist()):
            if taken is None:
                break
            if at not in losses:
                group = block.cut(starts[at], starts[at + 1])
                self._shelf.put(key, flattened(group), len(group), int(taken[at]))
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
