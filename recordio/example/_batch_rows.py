"""The values in a batch, and their rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import Array

Path: TypeAlias = tuple[str, ...]


def leaves(tree: Mapping[str, Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


def key_of(path: Path) -> str:
    return "/".join(map(str, path))


def is_under(path: Path, key: str) -> bool:
    """Whether `key` names this leaf, or a folder that holds it."""
    return f"{key_of(path)}/".startswith(f"{key}/")


def positions(rows: Any, count: int) -> Array:
    """The rows that a mask or some numbers choose, in a new array."""
    if isinstance(rows, range) and rows:  # It may be too long for an array.
        positions([rows[0], rows[-1]], count)
    numbers = np.asarray(rows)
    if numbers.dtype == object and numbers.size and all(type(n) is int for n in numbers.flat):
        numbers = numbers.clip(-(2**63), 2**63 - 1).astype(np.int64)
    if numbers.dtype == bool:
        if numbers.shape != (count,):
            raise ValueError(f"expected a mask of {count} rows, found the shape {numbers.shape}")
        return np.flatnonzero(rows.filled(False) if np.ma.isMaskedArray(rows) else numbers)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        found = f"{numbers.dtype} of shape {numbers.shape}" if numbers.ndim else repr(rows)
        raise TypeError(f"expected a slice, a flat list of positions or a mask, found {found}")
    if np.ma.is_masked(rows):
        raise ValueError("some of the positions are masked; pass their compressed()")
    for extreme in (int(numbers.min()), int(numbers.max())) if numbers.size else ():
        if not -count <= extreme < count:
            raise IndexError(f"row {extreme} is out of range for {count} rows")
    numbers = numbers.astype(np.int64)
    numbers[numbers < 0] += count
    return numbers


def taken(value: Any, rows: Array) -> Any:
    """These rows of any value that a batch may hold."""
    if isinstance(value, Mapping):
        return {key: taken(item, rows) for key, item in value.items()}
    if isinstance(value, SparseArray):
        entries = _by_row(value)[rows]
        indices = value.indices[entries.values]
        indices[:, 0] = _like(np.repeat(np.arange(len(rows)), entries.row_lengths()), indices)
        shape = _like(np.array([len(rows), *value.dense_shape.tolist()[1:]]), value.dense_shape)
        return SparseArray(indices, value.values[entries.values], shape)
    if isinstance(value, RaggedArray) and not isinstance(value.row_splits, np.ndarray):
        splits = np.asarray(value.row_splits.tolist())
        items = RaggedArray._unchecked(np.arange(splits[-1]), splits)[rows]
        splits = _like(items.row_splits, value.row_splits)
        return RaggedArray._unchecked(taken(value.values, items.values), splits)
    if isinstance(value, (list, tuple)) and not hasattr(value, "shape"):
        return [value[row] for row in rows.tolist()]
    has_rows = isinstance(value, RaggedArray) or len(getattr(value, "shape", ())) > 0
    return value[rows] if has_rows else value


def _like(array: Array, model: Any) -> Any:
    """A tensor on the device of `model`, if that is one."""
    return model.new_tensor(array) if hasattr(model, "new_tensor") else array


def _by_row(sparse: SparseArray) -> RaggedArray:
    """The places of each row's entries."""
    owners = sparse.indices[:, 0]
    owners = np.asarray(owners.cpu() if hasattr(owners, "cpu") else owners)
    counts = np.bincount(owners, minlength=int(sparse.dense_shape[0]))
    return RaggedArray._unchecked(np.argsort(owners, kind="stable"), splits_of(counts))


def unpadded(padded: Any, lengths: Any) -> RaggedArray:
    values, counts = np.asanyarray(padded), np.asarray(lengths)
    steps = values[np.arange(values.shape[1]) < counts[:, np.newaxis]]
    return RaggedArray(steps, splits_of(counts))


def splits_of(counts: Array) -> Array:
    splits = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=splits[1:])
    return splits
