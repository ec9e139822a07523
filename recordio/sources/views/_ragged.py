"""The features of documents, each as a ragged array."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray, _as_array
from recordio.example._batch import Batch
from recordio.example._batch_rows import Path, key_of, leaves, splits_of
from recordio.example._dtypes import Array
from recordio.sources.views._lengths import row_lengths
from recordio.sources.views._merging import described
from recordio.sources.views._reading import every_batch
from recordio.sources.views._view import View
from recordio.storage._damage import DamageLog

SUFFIXES = ("", "_segment_ids", "_positions")
_MOST_SAMPLED = 64


def model_of(parent: View, log: DamageLog) -> dict[Path, RaggedArray]:
    """Each feature's values for no document."""
    empty = parent.sample(0)
    is_clear = empty is not None and all(isinstance(v, RaggedArray) for _, v in leaves(empty))
    batch = empty if is_clear else _telling_row(parent, log) or empty
    if not batch:
        raise ValueError("pack() needs a row to tell what the features are, and there is none")
    model = {path: ragged[:0] for path, ragged in ragged_values(batch).items()}
    for path in model:
        for suffix in SUFFIXES[1:]:
            if (*path[:-1], path[-1] + suffix) in model:
                reason = f"pack() makes this key for {key_of(path)!r}; leave it out of the features"
                raise SchemaError(reason, key_of(path) + suffix)
    return {path: RaggedArray(r.values.copy(), r.row_splits) for path, r in model.items()}


def _telling_row(parent: View, log: DamageLog) -> Batch | None:
    """An empty list shows no dtype."""
    batch = None
    for batch in itertools.islice(every_batch(parent, log, singly=True), _MOST_SAMPLED):
        if all(len(ragged.values) for ragged in ragged_values(batch).values()):
            break
    return batch


def like(model: RaggedArray, ragged: RaggedArray, key: str) -> RaggedArray:
    """In the model's dtype, so that all batches have one."""
    values, dtype = ragged.values, model.values.dtype
    if values.dtype == dtype or not {values.dtype.kind, dtype.kind} & set("iufb"):
        return ragged
    if not len(values):
        return RaggedArray._unchecked(model.values, ragged.row_splits)
    if {values.dtype.kind, dtype.kind} <= set("iufb"):
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
            is_same = (cast == values) & (cast.astype(values.dtype) == values)
        if (is_same | (np.isnan(cast) & np.isnan(values))).all():
            return RaggedArray._unchecked(cast, ragged.row_splits)
    reason = f"its first row is {dtype}, which does not hold these {values.dtype} values"
    raise SchemaError(f"{reason}; give them all one dtype", key)


def ragged_values(batch: Batch) -> dict[Path, RaggedArray]:
    found = {}
    for path, value in leaves(batch):
        ragged = value
        if isinstance(value, SparseArray) and len(value.dense_shape) == 2:
            counts = row_lengths(value)
            if np.array_equal(value.indices[:, 1], positions_in(counts)):
                ragged = RaggedArray._unchecked(value.values, splits_of(counts))
        elif _is_list_of_vectors(value):
            values = _joined(value, key_of(path))
            ragged = RaggedArray._unchecked(values, splits_of(row_lengths(value)))
        if not isinstance(ragged, RaggedArray) or getattr(ragged.values, "ndim", 0) != 1:
            raise SchemaError(
                f"pack() needs every feature to be 1-d and ragged, but this one is"
                f" {described(value)}; read it with RaggedFeature, or leave it out of the features",
                key_of(path),
            )
        found[path] = ragged
    return found


def _is_list_of_vectors(value: Any) -> bool:
    is_list = isinstance(value, list) or (type(value) is np.ndarray and value.dtype == object)
    return is_list and all(
        isinstance(row, (list, tuple)) or getattr(row, "ndim", 0) == 1 for row in value
    )


def _joined(rows: Any, key: str) -> Array:
    """An empty row has no say in the dtype, since numpy takes it for floats."""
    if any(map(np.ma.is_masked, rows)):
        raise SchemaError("pack() has no place for masked values; fill them or drop them", key)
    rows = [list(row) if _is_untyped(row) else row for row in rows]
    typed = [row for row in rows if not isinstance(row, list)]
    try:
        filled = [_as_array(row) for row in rows if len(row)]
        values = np.asarray(np.concatenate(filled or typed or [np.empty(0, np.int64)]))
    except ValueError:
        raise SchemaError("pack() needs each of its rows to be a flat list", key) from None
    if values.dtype.kind not in "iub" and _was_changed(values, rows):
        raise SchemaError("joining its values would change some; give them all one dtype", key)
    return values


def _is_untyped(row: Any) -> bool:
    is_objects = isinstance(row, np.ndarray) and row.dtype == object and len(row) > 0
    return is_objects or isinstance(row, tuple)


def _was_changed(values: Array, rows: Any) -> bool:
    """numpy makes text of numbers beside text, and floats of int64 beside uint64."""
    types: set[type] = set()
    for row in rows:
        types.update(map(type, row if isinstance(row, list) else np.asarray(row)[:1]))
    kinds = {np.dtype(each).kind for each in types}
    if values.dtype.kind != "f":
        return bool(kinds & set("SU") and kinds & set("iufb"))
    return bool(kinds & set("iu") and ("f" not in kinds or float(np.nanmax(abs(values))) >= 2**53))


def positions_in(counts: Array) -> Array:
    splits = splits_of(counts)
    return np.asarray(np.arange(splits[-1]) - splits[:-1].repeat(counts))
