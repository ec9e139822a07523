"""Batches from arrays in memory."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import Array
from recordio.example.values._narrowing import Changed, narrowed
from recordio.mxnet.compat._protocol import (
    BatchArray,
    DataBatch,
    DataDesc,
    WholeBatchIter,
    count_argument,
)

_MODES = ("pad", "discard", "roll_over")
_NO_ROWS = np.empty(0, np.intp)


class _Input:
    """One named array, which is cut and converted a batch at a time."""

    def __init__(self, name: str, value: Any, layout: str, dtype: Any) -> None:
        is_mxnet = hasattr(value, "asnumpy") and not isinstance(value, np.ndarray)
        if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
            raise ValueError(f"{name!r} has masked values; fill them first")
        self.name = name
        self.array: Array = np.asarray(value.asnumpy() if is_mxnet else value)
        self.dtype = np.dtype(self.array.dtype if is_mxnet or dtype is None else dtype)
        if self.array.ndim == 0:
            raise TypeError(f"{name!r} must be an array of rows, found {type(value).__name__}")
        if not np.can_cast(self.array.dtype, self.dtype, "same_kind"):
            raise TypeError(
                f"cannot convert {name!r} from {self.array.dtype} to {self.dtype};"
                " dtype=None keeps each array's own"
            )
        # A plain vector of labels goes with time-major data too.
        self.layout = layout if layout.index("N") < self.array.ndim else "N"
        self.axis = self.layout.index("N")
        self._is_numeric = self.array.dtype.kind in "iufc" and self.dtype.kind in "iufc"

    def describe(self, batch_size: int) -> DataDesc:
        shape = list(self.array.shape)
        shape[self.axis] = batch_size
        return DataDesc(self.name, tuple(shape), self.dtype.type, self.layout)

    def take(self, rows: Array) -> Array:
        # Not np.take, which first copies the whole of an array that is not contiguous.
        found = self.array[(slice(None),) * self.axis + (rows,)]
        if not self._is_numeric:
            return np.ascontiguousarray(found, self.dtype)
        try:
            converted = narrowed(found, self.dtype, rounds=False)
        except Changed as change:
            row = rows[np.unravel_index(change.index, found.shape)[self.axis]]
            remedy = "pass dtype=None to keep it"
            remedy += f", or an array of {self.dtype} to have it rounded" * change.is_rounding
            raise SchemaError(f"row {row}: {change.cause}; {remedy}", self.name) from None
        return converted


def _named(arrays: Any, default_name: str) -> list[tuple[str, Any]]:
    if arrays is None:
        return []
    if not isinstance(arrays, Mapping):
        items = arrays if isinstance(arrays, (list, tuple)) else [arrays]
        arrays = {
            f"_{i}_{default_name}" if len(items) > 1 else default_name: item
            for i, item in enumerate(items)
        }
    return [(name, arrays[name]) for name in sorted(arrays)]


class NDArrayIter(WholeBatchIter):
    """Gives the same batches from arrays as MXNet's class does.

    Numpy arrays are read a batch at a time, so a memory map may exceed memory. Anything else, such
    as an HDF5 data set or a sparse MXNet array, is first read whole into a dense array.

    Unlike MXNet's, it keeps rolled-over rows through a second `reset`, its `iter_next` always
    agrees with `next`, and arrays of unequal length are a `ValueError`.

    Args:
        data: An array, a list of arrays, or a dict of them, which is sorted by name.
        label: The same for the labels.
        batch_size: The number of rows in a batch.
        shuffle: Shuffles each epoch, with numpy's global generator.
        last_batch_handle: What becomes of the rows that do not fill a batch. "pad" fills up from
            the start of the epoch, and `pad` counts the filler at the end. "discard" leaves them
            out. "roll_over" puts them first in the next epoch, once this one has reported its end.
            `pad` then counts those real rows at the front, so do not trim them.
        data_name: The input's name, if `data` is no dict.
        label_name: The label's name, if `label` is no dict.
        layout: Rows lie along the axis of its `N`. MXNet always counts along the first.
        dtype: The type that numpy arrays are converted to, or None to keep each array's own. A
            batch raises `SchemaError` if a value would overflow, an integer would change, or
            float32 would round a float from 2^24 to 2^53. To have those rounded, pass a float32
            array.

    Attributes:
        num_data: The number of rows.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(count_argument("batch_size", batch_size, 1))
        if last_batch_handle not in _MODES:
            raise ValueError(
                f"last_batch_handle must be one of {_MODES}, found {last_batch_handle!r}"
            )
        if "N" not in layout:
            raise ValueError(f"layout must have the batch axis N, found {layout!r}")
        self._data = [_Input(*pair, layout, dtype) for pair in _named(data, data_name)]
        self._label = [_Input(*pair, layout, dtype) for pair in _named(label, label_name)]
        if not self._data:
            raise ValueError("data must hold at least one array")
        counts = [(item.name, item.array.shape[item.axis]) for item in self._data + self._label]
        self.num_data: int = counts[0][1]
        if any(count != self.num_data for _, count in counts):
            raise ValueError(f"the arrays must have the same number of rows, found {counts}")
        self.shuffle = shuffle
        self.last_batch_handle = last_batch_handle
        self.layout = layout
        self._order = np.arange(self.num_data)
        self._permutation = np.arange(self.num_data)
        self._carry: Array = _NO_ROWS
        NDArrayIter.reset(self)  # A subclass's own reset may need what it has yet to set up.

    # Cached, so that a subclass may either assign these or override them.
    @functools.cached_property
    def provide_data(self) -> list[DataDesc]:  # type: ignore[override]
        return [item.describe(self.batch_size) for item in self._data]

    @functools.cached_property
    def provide_label(self) -> list[DataDesc]:  # type: ignore[override]
        return [item.describe(self.batch_size) for item in self._label]

    @functools.cached_property
    def data(self) -> list[tuple[str, Any]]:
        """The name and the whole array of each input, in its own dtype."""
        return [(item.name, item.array.view(BatchArray)) for item in self._data]

    @functools.cached_property
    def label(self) -> list[tuple[str, Any]]:
        """The name and the whole array of each label, in its own dtype."""
        return [(item.name, item.array.view(BatchArray)) for item in self._label]

    def reset(self) -> None:
        """Start the next epoch. Rows that were rolled over stay until a batch delivers them."""
        if self.shuffle:
            # MXNet shuffles one permutation in place and applies it to the last epoch's order.
            # Doing the same gives the same batches from the same seed.
            np.random.shuffle(self._permutation)
            self._order = self._order[self._permutation]
        self._rows = np.concatenate([self._carry, self._order]) if len(self._carry) else self._order
        self._cursor = 0
        self.current_batch = None

    def hard_reset(self) -> None:
        """Start the next epoch without the rows that were rolled over."""
        self._carry = _NO_ROWS
        self.reset()

    def _advance(self) -> DataBatch | None:
        rows = self._rows[self._cursor : self._cursor + self.batch_size]
        missing = self.batch_size - len(rows)
        if missing and (self.last_batch_handle != "pad" or not len(rows)):
            if self.last_batch_handle == "roll_over":
                self._carry = rows
            return None
        if missing:
            rows = np.concatenate([rows, np.resize(self._order[:missing], missing)])
        batch = DataBatch(
            [item.take(rows) for item in self._data],
            [item.take(rows) for item in self._label],
            pad=missing or len(self._carry),
        )
        self._carry = _NO_ROWS
        self._cursor += self.batch_size
        return batch
