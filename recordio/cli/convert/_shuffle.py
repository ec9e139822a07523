"""A shuffle of all records, in bounded memory.

Each record gets a rank that depends only on the seed and its position, and they are sorted by it.
What does not fit in memory is dealt to temporary files by the rank's leading bits, as often as it
takes.
"""

from __future__ import annotations

import contextlib
import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, TypeAlias

import numpy as np

from recordio.example._dtypes import Array
from recordio.example.encode._table import Table

Ranked: TypeAlias = tuple[Array, Table]

MEMORY = 1 << 25
_BITS = 6
_RANK_COST = 32


def _mixed(words: Array) -> Array:
    """SplitMix64's finalizer. It is a bijection, so no two ranks are equal."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words


def _ranked(tables: Iterable[Table], seed: int) -> Iterator[Ranked]:
    key, first = _mixed(np.array([seed ^ 0x9E3779B97F4A7C15], np.uint64)), 0
    for table in tables:
        positions = np.arange(first, first + table.records, dtype=np.uint64)
        yield _mixed(_mixed(positions + key) ^ key), table
        first += table.records


def shuffled(tables: Iterable[Table], seed: int, folder: str | None) -> Iterator[Table]:
    """The tables must suit `Table.join`. Temporary files lie in `folder`, and have no names."""
    return _sorted(_ranked(tables, seed), 64 - _BITS, folder)


def _runs(parts: Iterable[Ranked]) -> Iterator[tuple[Ranked, bool]]:
    """As many parts as fit in memory at a time, joined, and whether more follow."""
    held: list[Ranked] = []
    size = 0
    for ranks, table in parts:
        if size >= MEMORY:
            yield _joined(held), True
            size = 0
        held.append((ranks, table))
        size += table.nbytes + _RANK_COST * table.records
    if held:
        yield _joined(held), False


def _joined(held: list[Ranked]) -> Ranked:
    ranks, tables = zip(*held, strict=True)
    held.clear()
    return np.concatenate(ranks), Table.join(tables)


def _sorted(parts: Iterable[Ranked], shift: int, folder: str | None) -> Iterator[Table]:
    with contextlib.ExitStack() as stack:
        files: dict[int, IO[bytes]] = {}
        for (ranks, table), has_more in _runs(parts):
            order = np.argsort(ranks)
            if not files and not has_more:
                step = table.records // 8 + 1
                yield from (table.take(order[at : at + step]) for at in range(0, len(order), step))
                return
            piles = (ranks[order] >> np.uint64(max(shift, 0))) & np.uint64(2**_BITS - 1)
            bounds = np.searchsorted(piles, np.arange(2**_BITS + 1, dtype=np.uint64)).tolist()
            for pile, (start, stop) in enumerate(itertools.pairwise(bounds)):
                if start < stop:
                    if pile not in files:
                        files[pile] = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                    rows = order[start:stop]
                    pickle.dump(
                        (ranks[rows], table.take(rows)), files[pile], pickle.HIGHEST_PROTOCOL
                    )
            del ranks, table
        for pile in sorted(files):
            with files[pile] as file:
                yield from _sorted(_loaded(file), shift - _BITS, folder)


def _loaded(file: IO[bytes]) -> Iterator[Ranked]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)
