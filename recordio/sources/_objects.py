"""A user's own indexable object, as the source of a `Loader`."""

from __future__ import annotations

import mmap
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recordio._runtime._cancel import check_cancelled
from recordio.errors import ParseError, SchemaError
from recordio.example._batch import Batch
from recordio.sources._feed import Feed
from recordio.sources._source import Source
from recordio.sources._task import Outcome, Task
from recordio.storage._paths import is_single


def is_indexable_source(source: Any) -> bool:
    """Tell an object that gives dicts from a path or a list of paths."""
    kind = type(source)
    if isinstance(source, (str, bytes, os.PathLike, mmap.mmap)):
        return False
    if not (hasattr(kind, "__len__") and hasattr(kind, "__getitem__")):
        return False
    if isinstance(source, (Sequence, np.ndarray)) or kind.__name__ == "Series":
        if not len(source):
            return not isinstance(source, (list, tuple))
        return not is_single(next(iter(source)))
    return True


class _Objects(Source):
    def __init__(self, rows: Any) -> None:
        self._rows = rows

    def count(self) -> int:
        return len(self._rows)

    def fingerprint(self) -> str:
        return f"{self.count()} rows"


class ObjectFeed(Feed):
    thread_safe = False  # Its `__getitem__` may seek and read one shared file.

    def __init__(self, rows: Any, keys: Any) -> None:
        if keys is not None and not isinstance(keys, (list, tuple)):
            raise SchemaError(
                "a source of your own gives arrays already, so features must be None or a list"
                f" of keys, found {keys!r}"
            )
        if isinstance(rows, Mapping) and len(rows) and 0 not in rows:
            raise TypeError(
                "expected paths, or an object that gives a dict for each row number, found a dict"
                " with other keys; to load columns, write them with TFRecordWriter.write_batch"
            )
        self._rows = rows
        self._keys = keys
        self.source = _Objects(rows)

    @property
    def features(self) -> Any:
        return self._keys

    def make_batches(self, task: Task, batch_size: int, skips: bool) -> Outcome:
        (size,) = task.sizes
        numbers = np.asarray(task.rows)
        if task.filler is not None:
            numbers = np.concatenate(
                [numbers, np.resize(np.asarray(task.filler), batch_size - size)]
            )
        # An empty batch still needs the keys, dtypes and shapes of some row.
        models = numbers.tolist() or [0]
        batch = Batch._of(
            _stack([self._row(number) for number in models], models, "", len(numbers))
        )
        batch.pad = len(numbers) - size
        batch.index = numbers
        return Outcome([batch])

    def _row(self, number: int) -> Mapping[str, Any]:
        check_cancelled()
        row = self._rows[number]
        if not isinstance(row, Mapping):
            raise TypeError(f"row {number}: expected a dict, found {type(row).__name__}")
        for key in self._keys or ():
            if key not in row:
                raise ParseError(f"it is missing; the row has {list(row)}", record=number, key=key)
        return row if self._keys is None else {key: row[key] for key in self._keys}


def _stack(values: Sequence[Any], numbers: Sequence[int], path: str, keep: int) -> Any:
    """Join the rows' values along a new first axis, and keep the first `keep`."""
    first = values[0]
    if isinstance(first, Mapping):
        for value, number in zip(values, numbers, strict=True):
            found = list(value) if isinstance(value, Mapping) else type(value).__name__
            if not isinstance(value, Mapping) or value.keys() != first.keys():
                raise ParseError(
                    f"expected the keys {list(first)}, as in row {numbers[0]}, found {found}",
                    record=number,
                    key=path or None,
                )
        return {
            key: _stack([row[key] for row in values], numbers, f"{path}{path and '/'}{key}", keep)
            for key in first
        }
    if all(type(value) is type(first) for value in values) and type(first) in (float, bool):
        return np.array(values)[:keep]
    arrays = [_as_array(value) for value in values]
    if all(array is not None and array.shape == arrays[0].shape for array in arrays):
        stack = np.ma.stack if any(map(np.ma.isMaskedArray, arrays)) else np.stack
        stacked = stack(arrays)
        # numpy would join int64 and uint64 as floats.
        if stacked.dtype.kind != "f" or any(array.dtype.kind == "f" for array in arrays):
            return stacked[:keep]
    items = (value if array is None else array for value, array in zip(values, arrays, strict=True))
    return np.fromiter(items, object, len(values))[:keep]


def _as_array(value: Any) -> Any:
    """The value as an array, or None if it must stay the object that it is."""
    if isinstance(value, (bytes, str)) or value is None:
        return None
    try:
        array = np.asanyarray(value)
    except ValueError:  # Uneven nesting.
        return None
    if array.dtype.kind in "SU":  # Those drop trailing NULs.
        return np.array(value, object)
    return None if array.dtype == object and not array.ndim else array
