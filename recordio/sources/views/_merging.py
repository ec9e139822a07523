"""Puts batches together: from their leaves, or from the rows of several."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray, _filled
from recordio.example._batch import Batch, empty_batch, lengths_of
from recordio.example._batch_rows import Path, key_of, leaves, splits_of, taken
from recordio.example._dtypes import Array


def batch_of(values: Mapping[Path, Any]) -> Batch:
    """The inverse of `leaves`."""
    batch = empty_batch()
    for path, value in values.items():
        branch: dict[str, Any] = batch
        for parent in path[:-1]:
            branch = branch.setdefault(parent, {})
        branch[path[-1]] = value
    return batch


def described(value: Any, with_shape: bool = True) -> str:
    """What must be alike in values whose rows are put together."""
    if isinstance(value, RaggedArray):
        return f"ragged {described(value.values, with_shape)}"
    if isinstance(value, SparseArray):
        return f"sparse {value.dtype} of {len(value.dense_shape) - 1} dimensions"
    if not hasattr(value, "dtype"):
        return f"a {type(value).__name__}"
    kind = f"{'masked ' * np.ma.isMaskedArray(value)}{value.dtype}"
    kind = "strings" if getattr(value.dtype, "kind", "") in ("S", "U") else kind
    if len(value.shape) < 2:
        return kind
    return f"{kind} {list(value.shape[1:])}" if with_shape else f"{kind} {value.ndim - 1}-d"


def string_type(value: Any) -> type | None:
    """`str` or `bytes`, which share a dtype, if its first item tells."""
    items = value.values if isinstance(value, SparseArray) else getattr(value, "flat_values", value)
    if isinstance(items, np.ndarray):
        items = np.asarray(items).flat[:1] if items.dtype.kind in "OSU" else ()
    first = items[0] if isinstance(items, (list, np.ndarray)) and len(items) else None
    return str if isinstance(first, str) else bytes if isinstance(first, bytes) else None


def check_strings(batches: Sequence[Batch | None], names: Sequence[str]) -> None:
    seen: dict[Path, tuple[type, str]] = {}
    for name, batch in zip(names, batches, strict=True):
        for path, value in leaves(batch or {}):
            if (kind := string_type(value)) and seen.setdefault(path, (kind, name))[0] is not kind:
                reason = f"it is {seen[path][0].__name__} in {seen[path][1]}, but {kind.__name__}"
                raise SchemaError(f"{reason} in {name}; give both the same features", key_of(path))


def check_alike(batches: Sequence[Batch], names: Sequence[str], loose: Any = ()) -> None:
    """Raise unless their rows can be put together. The keys in `loose` may differ in shape."""
    first = dict(leaves(batches[0]))
    for name, batch in zip(names[1:], batches[1:], strict=True):
        values = dict(leaves(batch))
        for path in sorted(first.keys() ^ values.keys(), key=key_of):
            has, lacks = (names[0], name) if path in first else (name, names[0])
            raise SchemaError(f"{has} has it, but {lacks} does not", key_of(path))
        for path, value in values.items():
            with_shape = key_of(path) not in loose
            ours, theirs = described(first[path], with_shape), described(value, with_shape)
            if ours != theirs:
                reason = f"it is {ours} in {names[0]}, but {theirs} in {name}"
                raise SchemaError(f"{reason}; give both the same features", key_of(path))
    check_strings(batches, names)


def merged(
    batches: Sequence[Batch], places: Sequence[Array], fills: Mapping[str, Sequence[Any]]
) -> Batch:
    """One batch that has the rows of each at its `places`. `fills` has what pads each, by key."""
    order = np.empty(sum(map(len, places)), np.int64)
    order[np.concatenate(places)] = np.arange(len(order))

    def merge(values: Sequence[Any], key: str) -> Any:
        if isinstance(values[0], Mapping):
            return {name: merge([each[name] for each in values], name) for name in values[0]}
        if key in fills and isinstance(values[0], np.ndarray) and values[0].ndim > 1:
            values = _equally_wide(values, fills[key])
        if type(values[0]) is not np.ndarray or values[0].dtype.kind in "SU":
            return taken(_joined(values), order)
        result = np.empty((len(order), *values[0].shape[1:]), values[0].dtype)
        for value, rows in zip(values, places, strict=True):
            result[rows] = value
        return result

    batch = Batch._of(merge(batches, ""))
    if keys := [
        key for key in lengths_of(batches[0]) if all(key in lengths_of(b) for b in batches)
    ]:
        batch.lengths = {key: _joined([b.lengths[key] for b in batches])[order] for key in keys}
    return batch


def _equally_wide(arrays: Sequence[Array], fills: Sequence[Any]) -> list[Array]:
    width, wide = max(array.shape[1] for array in arrays), []
    model = max(arrays, key=np.size)
    for array, fill in zip(arrays, fills, strict=True):
        wide.append(_filled((len(array), width, *array.shape[2:]), fill, model))
        wide[-1][:, : array.shape[1]] = array
    return wide


def _joined(values: Sequence[Any]) -> Any:
    first = values[0]
    if isinstance(first, RaggedArray):
        splits = splits_of(np.concatenate([each.row_lengths() for each in values]))
        if splits[-1] < 2**31:
            splits = splits.astype(np.result_type(*(each.row_splits for each in values)))
        return RaggedArray._unchecked(_joined([each.values for each in values]), splits)
    if isinstance(first, SparseArray):
        shapes = np.array([each.dense_shape for each in values])
        indices = np.concatenate([each.indices for each in values])
        firsts = splits_of(shapes[:, 0])
        indices[:, 0] += firsts[:-1].repeat([len(each.values) for each in values])
        shape = np.array([firsts[-1], *shapes.max(axis=0)[1:]])
        return SparseArray(indices, _joined([each.values for each in values]), shape)
    if np.ma.isMaskedArray(first):
        data = np.concatenate([each.data for each in values])
        mask = np.concatenate([np.ma.getmaskarray(each) for each in values])
        return np.ma.MaskedArray(data, mask, fill_value=vars(first).get("_fill_value"))
    if isinstance(first, (list, tuple)):
        return [item for each in values for item in each]
    if not isinstance(first, np.ndarray):
        raise TypeError(
            f"the rows of several data sets cannot be put into one {type(first).__name__}; have"
            " map() give numpy arrays, and convert them in the loader's transform"
        )
    return np.concatenate(values)
