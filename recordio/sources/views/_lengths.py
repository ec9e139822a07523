"""How long each row is."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._batch import Batch
from recordio.example._batch_rows import is_under, key_of
from recordio.example._dtypes import Array
from recordio.example._spec_arguments import feature_key
from recordio.example._undecoded import Column, Columns
from recordio.sources.views._concat import Concat
from recordio.sources.views._kept import keep, kept
from recordio.sources.views._reading import watched_batches
from recordio.sources.views._selection import Selection
from recordio.sources.views._view import Request, View
from recordio.storage._damage import DamageLog

_FORMAT = "lengths 2"


def lengths_of(view: View, key: str, log: DamageLog) -> Array:
    """An int64 for each row, in a new array. A row that was skipped has 0."""
    return np.asarray(np.maximum(measured(view, key, log), 0))


def measured(view: View, key: str, log: DamageLog) -> Array:
    """The same with -1 for those, in an array that the caller must not change."""
    key = feature_key(key)
    if (lengths := _at_hand(view, key)) is not None:
        return lengths
    if isinstance(view, Concat):
        return np.concatenate([measured(member, key, log) for member in view.parents])
    lengths = np.full(view.count(), -1, np.int64)
    for batch in watched_batches(_Measured(view.narrowed([key]), key), log, "Measuring"):
        lengths[batch.index] = batch["length"]
    if lengths.min(initial=0) >= 0:  # Otherwise the next reader would not hear of the losses.
        view.known_lengths[key] = lengths
        keep(_name(view, key), lengths)
    return lengths


def _at_hand(view: View, key: str) -> Array | None:
    if (lengths := view.known_lengths.get(key)) is not None:
        return lengths
    if isinstance(view, Selection) and (lengths := _at_hand(view.parent, key)) is not None:
        return lengths.take(view.rows(np.arange(view.count())))
    if isinstance(view, Concat):
        found = [each for member in view.parents if (each := _at_hand(member, key)) is not None]
        if len(found) == len(view.parents):
            return np.concatenate(found)
    if (lengths := kept(_name(view, key), view.count())) is not None:
        view.known_lengths[key] = lengths
    return lengths


def _name(view: View, key: str) -> str | None:
    return (version := view.version(key)) and f"{_FORMAT} {key!r} {version}"


class _Measured(View):
    def __init__(self, parent: View, key: str) -> None:
        super().__init__([parent], "lengths")
        self._measure = functools.partial(_measure, key)

    @property
    def starts(self) -> Array:
        return self.parent.starts

    @lazy
    def row_bytes(self) -> int:
        """No image is decoded, unless it is for a function."""
        return self.parent.row_bytes if self.runs_users_code else 0

    def decode(self, request: Request) -> list[Batch]:
        return self.parent.read(request._replace(instead=self._measure))


def _measure(key: str, view: View, request: Request) -> list[Batch]:
    seeds = request.numbers.astype(np.uint64).copy  # For a random fit below a function.
    column = columns_under(view.columns(request.rows, request.numbers, seeds), key)[0]
    lengths = column.unpadded() if column.unpadded else row_lengths(column.values)
    return [Batch(length=lengths[start:stop]) for start, stop in request.bounds()]


def columns_under(columns: Columns, key: str) -> list[Column]:
    """The one with this key, or all in this folder."""
    from recordio.example.parse._diagnose import listed_keys

    found = [column for path, column in columns.items() if key_of(path) == key]
    if not (found := found or [c for path, c in columns.items() if is_under(path, key)]):
        raise SchemaError(f"the rows have only {listed_keys(list(map(key_of, columns)))}", key)
    return found


def row_lengths(values: Any) -> Array:
    if isinstance(values, RaggedArray):
        return np.asarray(values.row_lengths(), np.int64)
    if isinstance(values, SparseArray):
        return np.bincount(values.indices[:, 0], minlength=values.dense_shape[0])
    if np.ma.isMaskedArray(values):
        is_absent = np.ma.getmaskarray(values).all(axis=tuple(range(1, values.ndim)))
        return np.where(is_absent, 0, row_lengths(values.data))
    if isinstance(values, (list, tuple)) or (values.ndim == 1 and values.dtype.kind in "OSU"):
        return np.fromiter(map(_size, values), np.int64, len(values))
    return np.full(len(values), values.shape[1] if values.ndim > 1 else 1, np.int64)


def _size(value: Any) -> int:
    if isinstance(value, str):
        return len(value.encode(errors="surrogatepass"))
    return len(value) if hasattr(value, "__len__") else int(value is not None)
