"""Reading a SparseArray: as rows of values, or as entries with their indices."""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np

from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import Array
from recordio.example.values._inputs import TOO_LARGE, as_array
from recordio.example.values._narrowing import Refused


def splits_of(lengths: Any) -> Array:
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=splits[1:])
    return splits


def checked_parts(sparse: SparseArray) -> tuple[Array, Array, list[int]]:
    """The indices, the values and the dense shape, once they agree with each other."""
    indices, values, shape = map(as_array, (sparse.indices, sparse.values, sparse.dense_shape))
    if shape.ndim != 1 or shape.dtype.kind not in "iu" or not shape.size or shape.min() < 0:
        raise Refused("a SparseArray's dense_shape must be a list of sizes")
    if not indices.size:
        indices = np.zeros((0, shape.size), np.int64)
    if values.ndim != 1 or indices.shape != (len(values), shape.size):
        raise Refused(
            f"a SparseArray of {shape.size} dimensions has indices of shape {indices.shape}"
            f" for values of shape {values.shape}"
        )
    if indices.dtype.kind not in "iu":
        raise Refused(f"a SparseArray's indices must be integers, found {indices.dtype}")
    return indices, values, shape.tolist()


def check_within(indices: Array, sizes: Any, rows: Array | None = None) -> None:
    outside = ((indices < 0) | (indices >= np.array(sizes, np.uint64))).any(axis=1)
    if outside.any():
        at = int(outside.argmax())
        raise Refused(
            f"the index {indices[at].tolist()} lies outside the size {list(sizes)}",
            0 if rows is None else int(rows[at]),
        )


def packed_lists(
    values: Array, lists: Array, places: Array, count: int, rows: Array
) -> RaggedArray:
    """Group values by their list. Each list must be full from its start, or indices are lost."""
    splits = splits_of(np.bincount(lists, minlength=count))
    if (lists[1:] < lists[:-1]).any() or (places != np.arange(len(places)) - splits[lists]).any():
        order = np.lexsort((places, lists))
        values, lists, places, rows = values[order], lists[order], places[order], rows[order]
        wrong = places != np.arange(len(places)) - splits[lists]
        if wrong.any():
            raise Refused(
                "the SparseArray has gaps or repeats, which only a SparseFeature can store",
                int(rows[wrong.argmax()]),
            )
    return RaggedArray._unchecked(values, splits)


def check_steps(count: int) -> None:
    if count >= 2**30:  # Each takes at least two bytes.
        raise Refused(TOO_LARGE)


class SparseColumn:
    """A batch as a SparseArray, from which runs of rows can be cut."""

    _SCAN = 1 << 16

    def __init__(self, sparse: SparseArray) -> None:
        self._indices, self._values, self.shape = checked_parts(sparse)
        if len(self.shape) < 2:
            raise Refused("a batch's SparseArray needs an axis for the rows, and at least one more")
        if not self._in_row_order():
            order = np.argsort(self._indices[:, 0], kind="stable")
            self._indices, self._values = self._indices[order], self._values[order]
        if len(self._values):
            check_within(self._indices[[0, -1], :1], self.shape[:1])

    def _in_row_order(self) -> bool:
        runs = (
            self._indices[start : start + self._SCAN + 1, 0]
            for start in range(0, len(self._indices), self._SCAN)
        )
        return all((run[1:] >= run[:-1]).all() for run in runs)

    def __len__(self) -> int:
        return self.shape[0]

    def entries_before(self, row: int) -> int:
        # searchsorted would copy the strided column.
        return bisect.bisect_left(self._indices[:, 0], row)

    def cut(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        """For each entry in these rows: its row among them, its other indices, and its value."""
        entries = slice(self.entries_before(start), self.entries_before(stop))
        rows = self._indices[entries, 0].astype(np.int64) - start
        indices = self._indices[entries, 1:]
        check_within(indices, self.shape[1:], rows)
        return rows, indices.astype(np.int64), self._values[entries]

    def ragged(self, start: int, stop: int) -> RaggedArray:
        """These rows of a `VarLenFeature`, in the context or among the feature lists."""
        if len(self.shape) > 3:
            raise Refused(f"a SparseArray of {len(self.shape)} dimensions needs a SparseFeature")
        rows, indices, values = self.cut(start, stop)
        if len(self.shape) == 2:
            return packed_lists(values, rows, indices[:, 0], stop - start, rows)
        steps = np.zeros(stop - start, np.int64)
        np.maximum.at(steps, rows, indices[:, 0] + 1)
        # Empty steps at the end of a row leave no entry. One row must still have them all.
        if start == 0 and stop:
            check_steps(self.shape[1])
            last = int(self._indices[:, 1].max(initial=0))
            if last + 1 < self.shape[1] or not len(self._values):
                steps[0] = self.shape[1]
        splits = splits_of(steps)
        lists = packed_lists(values, splits[rows] + indices[:, 0], indices[:, 1], splits[-1], rows)
        return RaggedArray._unchecked(lists, splits)
