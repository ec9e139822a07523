"""A loader, presented as a DataIter."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._dtypes import Array
from recordio.mxnet.compat._protocol import DataBatch, DataDesc, WholeBatchIter, close_if_possible

_Keys: TypeAlias = "str | Sequence[str] | Mapping[str, str]"
_END = object()


def _keys_by_name(keys: _Keys | None) -> dict[str, str]:
    if isinstance(keys, Mapping):
        return dict(keys)
    return {keys: keys} if isinstance(keys, str) else {key: key for key in keys or ()}


def _dense(batch: Any, key: str) -> Array:
    if not isinstance(batch, Mapping):
        raise TypeError(f"the loader must yield dicts of arrays, found {type(batch).__name__}")
    if key not in batch:
        raise SchemaError(f"not in the loader's batches, which have {list(batch)}", key)
    value = batch[key]
    if isinstance(value, (RaggedArray, SparseArray, Mapping)):
        raise SchemaError(
            f"expected a dense array, found a {type(value).__name__}; make it dense in the"
            " loader's transform",
            key,
        )
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
        raise SchemaError("some values are missing; give the feature a default_value", key)
    return np.asarray(value)


class RecordIter(WholeBatchIter):
    """Presents a `Loader` as a `DataIter`. Order, padding and workers are the loader's.

    Arrays keep their dtypes and must be dense, so pad ragged features in the loader's `transform`
    and give optional ones a default. A batch's `pad` is 0 unless the loader has `last_batch="pad"`.
    After `next` has raised an error, it raises `RuntimeError` until `reset`.

    For a checkpoint, use `loader.state_dict()`. `Module.fit` takes the next batch before its batch
    callback, and `PrefetchingIter` reads one more, so those batches count as consumed.

    Args:
        loader: The loader, which is also an attribute. Closing the iterator closes it.
        data: A key, a list of keys, or `{input name: key}`. A bare key is also the input's name.
        label: The same for the labels.
    """

    def __init__(self, loader: Any, data: _Keys, label: _Keys | None = None) -> None:
        self.loader = loader
        self._data = _keys_by_name(data)
        self._label = _keys_by_name(label)
        if not self._data:
            raise ValueError("data must name at least one key")
        self._epoch: Iterator[Any] | None = None
        self._failure: BaseException | None = None
        self._forms: dict[str, tuple[tuple[int, ...], Any]] = {}

    # These wait until they are asked for, since they cost a batch.
    @functools.cached_property
    def batch_size(self) -> int:  # type: ignore[override]
        return max(self._sample_rows(), getattr(self.loader, "batch_size", 0))

    @functools.cached_property
    def provide_data(self) -> list[DataDesc]:  # type: ignore[override]
        return [self._describe(name, key) for name, key in self._data.items()]

    @functools.cached_property
    def provide_label(self) -> list[DataDesc]:  # type: ignore[override]
        return [self._describe(name, key) for name, key in self._label.items()]

    def reset(self) -> None:
        """End this epoch, if it has begun. The next `next` begins the loader's next one."""
        self._epoch = self._failure = self.current_batch = None

    def close(self) -> None:
        """End this epoch, and close the loader."""
        self.reset()
        close_if_possible(self.loader)

    def _advance(self) -> DataBatch | None:
        if self._failure is not None:  # Going on would pass for a complete epoch.
            raise RuntimeError("this epoch has failed; reset() starts the next") from self._failure
        try:
            if self._epoch is None:
                self._epoch = iter(self.loader)
            batch = next(self._epoch, _END)
            if batch is _END:
                return None
            if not self._forms:
                self._note_forms(batch)
            return DataBatch(
                [_dense(batch, key) for key in self._data.values()],
                [_dense(batch, key) for key in self._label.values()],
                getattr(batch, "pad", 0),
            )
        except BaseException as error:
            self._failure = error
            raise

    def _note_forms(self, batch: Any) -> None:
        arrays = {key: _dense(batch, key) for key in (*self._data.values(), *self._label.values())}
        self._forms = {key: (array.shape, array.dtype.type) for key, array in arrays.items()}

    def _sample_rows(self) -> int:
        if not self._forms:
            self._note_forms(self.loader.peek())
        shape, _ = next(iter(self._forms.values()))
        return shape[0] if shape else 0

    def _describe(self, name: str, key: str) -> DataDesc:
        rows = self._sample_rows()
        shape, dtype = self._forms[key]
        if shape[:1] == (rows,):  # The batch that we saw may have been a short one.
            shape = (self.batch_size, *shape[1:])
        return DataDesc(name, shape, dtype)
