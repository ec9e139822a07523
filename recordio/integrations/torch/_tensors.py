"""From numpy results to tensors on the same memory."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from recordio.example._arrays import RaggedArray, SparseArray
from recordio.example._batch import Batch
from recordio.example._dtypes import Array


class MaskedTensor(NamedTuple):
    """An optional feature. As in `numpy.ma`, `mask` is true where the value is missing."""

    data: Any
    mask: Any

    @property
    def shape(self) -> Any:
        """That of `data`, and of `mask`."""
        return self.data.shape

    def __getitem__(self, rows: Any) -> Any:
        """Some rows, by a slice, a list or a mask. A number gives a field, as in any tuple."""
        if isinstance(rows, int):
            return (self.data, self.mask)[rows]
        return MaskedTensor(self.data[rows], self.mask[rows])

    def filled(self, fill: Any = 0) -> Any:
        """One tensor, with `fill` where the value is missing."""
        return torch.where(self.mask, self.data.new_full((), fill), self.data)

    def to(self, *args: Any, **kwargs: Any) -> MaskedTensor:
        """As `Tensor.to`. A dtype applies to `data` alone."""
        return MaskedTensor(self.data.to(*args, **kwargs), _moved(self.mask, args, kwargs))


class TorchRaggedArray(RaggedArray):
    """A `RaggedArray` of tensors. Bytes and text are in a list."""

    __slots__ = ()

    @property
    def dtype(self) -> Any:
        return getattr(self.values, "dtype", np.dtype(object))

    def to(self, *args: Any, **kwargs: Any) -> RaggedArray:
        """As `Tensor.to`. A dtype applies to the values alone."""
        values = _call(self.values, "to", *args, **kwargs)
        return self._unchecked(values, _moved(self.row_splits, args, kwargs))

    def pin_memory(self) -> RaggedArray:
        return self._unchecked(_call(self.values, "pin_memory"), self.row_splits.pin_memory())

    def to_dense(self, fill: Any = None, shape: Sequence[int | None] | None = None) -> Any:
        """As for any `RaggedArray`, but the result is a tensor, or nested lists."""

        def densify(values: Array, fill: Any) -> Array:
            ragged: Any = values
            for splits in reversed(self.nested_row_splits):
                ragged = RaggedArray._unchecked(ragged, splits.cpu().numpy())
            return RaggedArray.to_dense(ragged, fill, shape)

        return _dense(self.flat_values, fill, densify)

    def _take(self, rows: Array) -> RaggedArray:
        splits = self.row_splits.cpu().numpy()
        places = RaggedArray._unchecked(np.arange(splits[-1]), splits)._take(rows)
        if isinstance(self.values, list):
            values = [self.values[place] for place in places.values]
        else:
            values = self.values[places.values]
        return self._unchecked(values, self.row_splits.new_tensor(places.row_splits))


class TorchSparseArray(SparseArray):
    """A `SparseArray` of tensors. Bytes and text are in a list."""

    __slots__ = ()

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices, self.values, self.dense_shape = indices, values, dense_shape

    @property
    def dtype(self) -> Any:
        return getattr(self.values, "dtype", np.dtype(object))

    def to(self, *args: Any, **kwargs: Any) -> TorchSparseArray:
        """As `Tensor.to`. A dtype applies to the values alone, and the shape stays on the CPU."""
        values = _call(self.values, "to", *args, **kwargs)
        return TorchSparseArray(_moved(self.indices, args, kwargs), values, self.dense_shape)

    def pin_memory(self) -> TorchSparseArray:
        values = _call(self.values, "pin_memory")
        return TorchSparseArray(self.indices.pin_memory(), values, self.dense_shape)

    def to_dense(self, fill: Any = None) -> Any:
        """As for any `SparseArray`, but the result is a tensor, or nested lists."""

        def densify(values: Array, fill: Any) -> Array:
            return SparseArray(self.indices.cpu().numpy(), values, self.dense_shape).to_dense(fill)

        return _dense(self.values, fill, densify)


def _call(values: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    return values if isinstance(values, list) else getattr(values, method)(*args, **kwargs)


def _moved(tensor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Apply the arguments of `Tensor.to`, except for the dtype."""
    device = tensor.new_empty(0).to(*args, **kwargs).device
    return tensor.to(device, non_blocking=kwargs.get("non_blocking", False))


def _dense(values: Any, fill: Any, densify: Callable[[Array, Any], Array]) -> Any:
    if isinstance(values, list):
        is_nested = bool(values) and isinstance(values[0], list)
        items = np.array(values, object) if is_nested else np.fromiter(values, object, len(values))
        return densify(items, fill).tolist()
    # Lay out the values' numbers and gather, which suits any device and dtype, and gradients.
    places = densify(np.arange(1, values.numel() + 1).reshape(tuple(values.shape)), 0)
    choices = torch.cat([values.new_full((1,), 0 if fill is None else fill), values.reshape(-1)])
    return choices[torch.from_numpy(places)]


def to_tensors(value: Any, min_bytes: int = 0) -> Any:
    """Convert the arrays in a batch, or in whatever a transform made of it.

    Numeric arrays of less than `min_bytes` are left for a later call.
    """
    if isinstance(value, np.ndarray):
        return _from_array(value, min_bytes)
    if isinstance(value, dict):
        converted = value.copy() if type(value) is Batch else copy.copy(value)
        converted.update({key: to_tensors(item, min_bytes) for key, item in value.items()})
        if isinstance(converted, Batch) and "lengths" in vars(converted):
            converted.lengths = to_tensors(converted.lengths, min_bytes)
        return converted
    if isinstance(value, RaggedArray):
        return TorchRaggedArray._unchecked(*to_tensors([value.values, value.row_splits], min_bytes))
    if isinstance(value, SparseArray):
        parts = [value.indices, value.values, value.dense_shape]
        return TorchSparseArray(*to_tensors(parts, min_bytes))
    if type(value) is list and set(map(type, value)) <= {bytes, str, type(None)}:
        return value
    if type(value) in (list, tuple):
        return type(value)(to_tensors(item, min_bytes) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*to_tensors(list(value), min_bytes))
    if isinstance(value, (np.number, np.bool_)):
        return _from_array(np.asarray(value), min_bytes)
    return value


def _from_array(array: Array, min_bytes: int) -> Any:
    if array.dtype.kind in "OSUT":
        return to_tensors(array.tolist(), min_bytes)  # A masked item becomes None.
    if isinstance(array, np.ma.MaskedArray):
        return MaskedTensor(*to_tensors([array.data, np.ma.getmaskarray(array)], min_bytes))
    if array.nbytes < min_bytes or array.dtype.kind not in "biufc":
        return array
    is_shareable = array.flags.writeable and array.flags.aligned and array.dtype.isnative
    if not is_shareable or any(step < 0 or step % array.itemsize for step in array.strides):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.char in "qQ":  # torch knows only one of numpy's two names for these.
        array = array.view(array.dtype.name)
    return torch.from_numpy(array)
