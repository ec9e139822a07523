"""Which documents go into which packed row. Users rely on that never changing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio.example._batch_rows import splits_of
from recordio.example._dtypes import Array
from recordio.sources.views._fitting import Fitting
from recordio.sources.views._numbering import shuffle

# Whole documents are fitted in groups, which grow until they fill their rows well, or are so
# large in both documents and rows that more would not help.
_FIRST_GROUP = 1024
_GOOD_PERCENT = 99
_LARGE_GROUP, _MANY_ROWS = 8192, 256
# For each document and key. Ten times as many gain about half a percent.
_TRIALS = 400


class Layout(NamedTuple):
    """Where the documents go.

    Attributes:
        order: The documents that have values, as they follow each other.
        bounds: With splitting, where each starts in the joined stream. Without, where each row
            starts in `order`. The end comes last.
        groups: The first row of each run whose documents may have changed places.
    """

    order: Array
    bounds: Array
    groups: Array | None = None


class Segments(NamedTuple):
    """What some rows hold, as `row_spans` gives it. `places` are in the layout's `order`."""

    places: Array
    splits: Array
    cuts: Array | None


def joined(order: Array, sizes: Array) -> Layout:
    bounds = np.zeros(len(order) + 1, np.int64)
    sizes.take(order, out=bounds[1:], mode="clip")
    return Layout(order, bounds.cumsum(out=bounds))


def fitted(order: Array, sizes: Sequence[Array], room: Array) -> Layout:
    """Keeps documents whole. `sizes` and `room` have an entry for each key. It changes `order`."""
    counts, start, size = [np.empty(0, np.int64)], 0, _FIRST_GROUP
    while start < len(order):
        check_cancelled()
        is_last = start + 2 * size > len(order)  # A few that were left over would fit badly.
        group = order[start:] if is_last else order[start : start + size]
        rows, is_good = _rows_of(np.stack([each[group] for each in sizes], axis=1), room)
        if not (
            is_last or is_good or (size >= _LARGE_GROUP and len(np.unique(rows)) >= _MANY_ROWS)
        ):
            size *= 2
            continue
        group[:] = group[np.argsort(rows, kind="stable")]
        counts.append(np.unique(rows, return_counts=True)[1])
        start += len(group)
    groups = splits_of(np.array([len(each) for each in counts[1:]], np.int64))
    return Layout(order, splits_of(np.concatenate(counts)), groups)


def _rows_of(sizes: Array, room: Array) -> tuple[Array, bool]:
    """A row for each document, of which the first has row 0, and whether they are well filled.

    Only integers decide, so that every platform agrees.
    """
    # In hundredths of a row. The key that needs the most rows should count by far the most.
    needs = (100 * sizes.sum(axis=0) // room + 1).tolist()
    total = sum(need**4 for need in needs)
    bulks = (sizes * np.array([(need**4 << 30) // total for need in needs]) // room).sum(axis=1)
    good = max(needs) // _GOOD_PERCENT
    enough = max(good, -(-(max(needs) - 1) // 100))

    def attempt(turns: Array) -> tuple[int, Array]:
        fitting, rows = Fitting(sizes[turns], bulks[turns], room), np.empty_like(turns)
        fitting.tighten(enough, _TRIALS * sizes.size)
        rows[turns] = fitting.chosen()
        return fitting.rows, rows

    # Longest first is best where short documents can fill the gaps. Where there are none, it
    # leaves rows of like documents, which have little to trade.
    count, rows = attempt(np.argsort(-bulks, kind="stable"))
    shuffle((at_random := np.arange(len(sizes)))[1:], 0)
    if count > enough and (other := attempt(at_random))[0] < count:
        count, rows = other
    # A row takes the number of a random one of its documents, so the order says nothing of lengths.
    used, firsts = np.unique(rows[at_random], return_index=True)
    return at_random[firsts][used.searchsorted(rows)], count <= good
