"""The results that a plain ndarray cannot hold."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio.example._dtypes import Array
from recordio.example._pytrees import register_fields


def _check_whole(fill: Any, dtype: np.dtype[Any]) -> None:
    """numpy would cut a fraction off, and wrap some integers around."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for item in (fill,) if type(fill) is int else np.ravel(fill).tolist():
        if not (isinstance(item, (int, float)) and low <= item <= high and item == int(item)):
            raise ValueError(f"fill must fit {dtype}, found {item!r}")


def _filled(shape: Sequence[int], fill: Any, values: Array) -> Array:
    dtype = values.dtype
    if fill is not None and dtype.kind in "SU":  # The fill may be longer than any value.
        dtype = np.promote_types(dtype, np.array(fill, dtype.kind).dtype)
    elif fill is not None and dtype.kind in "biu":
        _check_whole(fill, dtype)
    dense = np.zeros(shape, dtype)
    if fill is None and values.dtype == object:
        fill = "" if values.size and isinstance(values.flat[0], str) else b""
    if fill is not None:
        # Going through an object array keeps the trailing NULs of a bytes value.
        dense[...] = np.array(fill, object) if values.dtype == object else fill
    return dense


def _place_rows(dense: Array, values: Array, splits: Array) -> None:
    """Copy one level of rows. A mask is several times quicker than coordinates."""
    splits, width = splits[: len(dense) + 1], dense.shape[1]
    lengths = np.diff(splits)
    values = values[: splits[-1]]
    if lengths.max(initial=0) > width:
        values = values[np.arange(len(values)) < np.repeat(splits[:-1] + width, lengths)]
    dense[: len(lengths)][np.arange(width) < lengths[:, None]] = values


def _as_array(values: Any) -> Any:
    """Convert lists, and leave alone arrays of any library."""
    if not isinstance(values, (list, tuple)):
        return values
    array = np.asarray(values)
    return np.array(values, object) if array.dtype.kind in "SU" else array


class RaggedArray:
    """Rows of differing lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    `len` counts the rows, and a loop gives them one by one. Both arguments are also attributes.

    Args:
        values: All rows' values in one array, or in another `RaggedArray` where rows nest.
        row_splits: Where each row starts in `values`, and then where the last one ends.

    Raises:
        ValueError: `row_splits` does not rise from 0 to `len(values)`.
    """

    __slots__ = ("row_splits", "values")
    values: Any
    row_splits: Any

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values = _as_array(values)
        self.row_splits = _as_array(row_splits)
        splits = np.asarray(self.row_splits)
        if splits.ndim != 1 or splits.dtype.kind not in "iu" or not splits.size:
            raise ValueError("row_splits must be a 1-d array of at least one integer")
        if splits[0] != 0 or splits[-1] != len(self.values) or (splits[1:] < splits[:-1]).any():
            raise ValueError(f"row_splits must rise from 0 to the {len(self.values)} values")

    @classmethod
    def _unchecked(cls, values: Any, row_splits: Any) -> RaggedArray:
        ragged = object.__new__(cls)
        ragged.values = values
        ragged.row_splits = row_splits
        return ragged

    @property
    def flat_values(self) -> Any:
        """The innermost values, under every level of rows."""
        return self.values.flat_values if isinstance(self.values, RaggedArray) else self.values

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        """The row splits of every level, outermost first."""
        inner = self.values.nested_row_splits if isinstance(self.values, RaggedArray) else ()
        return (self.row_splits, *inner)

    @property
    def dtype(self) -> Any:
        """The dtype of the values."""
        return self.values.dtype

    def row_lengths(self) -> Any:
        """The number of items in each row."""
        return self.row_splits[1:] - self.row_splits[:-1]

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __iter__(self) -> Iterator[Any]:
        for start, stop in itertools.pairwise(self.row_splits.tolist()):
            yield self.values[start:stop]

    def __getitem__(self, rows: Any) -> Any:
        """One row for an integer; a `RaggedArray` for a slice, a list of rows or a mask."""
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            if step != 1:
                return self._take(np.arange(start, stop, step))
            splits = self.row_splits[start : max(start, stop) + 1]
            return self._unchecked(self.values[splits[0] : splits[-1]], splits - splits[0])
        if isinstance(rows, tuple):
            raise TypeError("a RaggedArray is indexed by rows only; write ragged[i][j]")
        if np.ndim(rows):
            return self._take(np.arange(len(self))[rows])
        row = operator.index(rows)
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for {len(self)} rows")
        row %= len(self)
        return self.values[self.row_splits[row] : self.row_splits[row + 1]]

    def _take(self, rows: Array) -> RaggedArray:
        old = np.asarray(self.row_splits)
        lengths = old[rows + 1] - old[rows]
        splits = np.zeros(len(rows) + 1, old.dtype)
        np.cumsum(lengths, out=splits[1:])
        picks = np.repeat(old[rows] - splits[:-1], lengths) + np.arange(splits[-1])
        return self._unchecked(self.values[picks], splits)

    def to_list(self) -> list[Any]:
        """The rows as nested Python lists."""
        values = self.values
        items = values.to_list() if isinstance(values, RaggedArray) else values
        items = items if isinstance(items, list) else items.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(self.row_splits.tolist())]

    def to_dense(self, fill: Any = None, shape: Sequence[int | None] | None = None) -> Array:
        """Pad the rows into one numpy array.

        Args:
            fill: The value that pads, by default 0 or an empty string. One that an integer or bool
                dtype cannot hold is a `ValueError`.
            shape: One size for each axis, the first included. An axis is padded or cut to its size,
                and None or -1 makes it just large enough.
        """
        values = np.asarray(_as_array(self.flat_values))
        levels = [np.asarray(splits).astype(np.int64) for splits in self.nested_row_splits]
        needed = [len(self), *(int(np.diff(splits).max(initial=0)) for splits in levels)]
        needed += values.shape[1:]
        if shape is not None and len(shape) != len(needed):
            raise ValueError(f"shape must have {len(needed)} dimensions, found {tuple(shape)}")
        sizes = [
            need if size is None or size == -1 else size
            for need, size in zip(needed, needed if shape is None else shape, strict=True)
        ]
        dense = _filled(sizes, fill, values)
        if len(levels) == 1 and sizes[2:] == needed[2:]:
            _place_rows(dense, values, levels[0])
            return dense
        coordinates = [np.arange(len(self))]
        for splits in levels:
            lengths = np.diff(splits)
            coordinates = [np.repeat(axis, lengths) for axis in coordinates]
            coordinates.append(np.arange(splits[-1]) - np.repeat(splits[:-1], lengths))
        kept: Array = np.all([axis < sizes[i] for i, axis in enumerate(coordinates)], axis=0)
        inner: list[Any] = [slice(min(pair)) for pair in zip(needed, sizes, strict=True)]
        del inner[: len(coordinates)]
        targets: list[Any] = [axis[kept] for axis in coordinates]
        dense[(*targets, *inner)] = values[(kept, *inner)]
        return dense

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._unchecked, (self.values, self.row_splits)

    def __repr__(self) -> str:
        return f"RaggedArray(values={self.values!r}, row_splits={self.row_splits!r})"


class SparseArray:
    """Values at coordinates: `values[i]` lies at `indices[i]` in an array of `dense_shape`.

    All three arguments are also attributes.

    Args:
        indices: An integer array with one row of coordinates for each value.
        values: A 1-d array.
        dense_shape: The size of each dimension.
    """

    __slots__ = ("dense_shape", "indices", "values")
    indices: Any
    values: Any
    dense_shape: Any

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices = _as_array(indices)
        self.values = _as_array(values)
        self.dense_shape = _as_array(dense_shape)

    @property
    def dtype(self) -> Any:
        """The dtype of the values."""
        return self.values.dtype

    def to_dense(self, fill: Any = None) -> Array:
        """One numpy array with `fill` where there is no value: by default 0 or an empty string.

        Where an index is repeated, its last value wins.
        """
        values = np.asarray(_as_array(self.values))
        dense = _filled(self.dense_shape.tolist(), fill, values)
        if len(values):
            dense[tuple(np.asarray(self.indices).T)] = values
        return dense

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.indices, self.values, self.dense_shape)

    def __repr__(self) -> str:
        return (
            f"SparseArray(indices={self.indices!r}, values={self.values!r},"
            f" dense_shape={self.dense_shape!r})"
        )


register_fields(RaggedArray, ("values", "row_splits"))
register_fields(SparseArray, ("indices", "values", "dense_shape"))
