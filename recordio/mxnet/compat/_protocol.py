"""The types of MXNet's DataIter protocol, over numpy arrays."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recordio.example._dtypes import Array

_Iter = TypeVar("_Iter", bound="DataIter")


class _NameAndShape(NamedTuple):
    name: str
    shape: tuple[int, ...]


class DataDesc(_NameAndShape):
    """An input's `(name, shape)`, with two more attributes that equality ignores.

    Args:
        name: The input's name.
        shape: The shape of a whole batch.
        dtype: The type of its values.
        layout: One letter for each axis, with `N` for the batch axis.
    """

    dtype: Any = np.float32
    layout: str | None = "NCHW"

    def __new__(
        cls, name: str, shape: Any, dtype: Any = np.float32, layout: str | None = "NCHW"
    ) -> DataDesc:
        desc = super().__new__(cls, name, shape)
        desc.dtype = dtype
        desc.layout = layout
        return desc

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The position of `N` in a layout: -1 if it is absent, and 0 if there is no layout."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Iterable[Any], types: Iterable[Any] | None) -> list[DataDesc]:
        """Join `(name, shape)` pairs with `(name, dtype)` pairs, or else with float32."""
        dtypes = None if types is None else dict(types)
        return [
            DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name])
            for name, shape, *_ in shapes
        ]


class BatchArray(np.ndarray[Any, np.dtype[Any]]):
    """A numpy array with the methods that MXNet's modules and metrics call on a batch."""

    def asnumpy(self) -> Array:
        """A copy, as a plain array."""
        return np.array(self)

    def copyto(self, other: Any) -> Any:
        """Copy into an MXNet or numpy array of the same shape, casting to its dtype."""
        if other.shape != self.shape:
            raise ValueError(f"cannot copy shape {self.shape} into shape {other.shape}")
        other[:] = np.asarray(self)
        return other

    def as_in_context(self, context: Any) -> Any:
        """A copy, as an MXNet array on that device."""
        mxnet = sys.modules["mxnet"]  # Whoever has a context has imported it.
        return mxnet.nd.array(np.asarray(self), context, self.dtype)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # Without this, a subclass's sum() and max() give 0-d arrays in place of numbers.
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context)


def _wrap_all(name: str, arrays: Sequence[Any] | None) -> list[Any] | None:
    if arrays is None:
        return None
    if not isinstance(arrays, (list, tuple)):
        raise TypeError(f"{name} must be a list of arrays, found {type(arrays).__name__}")
    # A view of a masked array would lose the mask.
    return [
        item.view(BatchArray)
        if isinstance(item, np.ndarray) and not hasattr(item, "mask")
        else item
        for item in arrays
    ]


class DataBatch:
    """One batch of an iterator. Every argument is also an attribute.

    Numpy arrays are wrapped, without a copy, in a subclass that adds `asnumpy`, `copyto` and
    `as_in_context`, so that `Module.fit` takes them. Other arrays are kept as they are.

    Args:
        data: A list of input arrays.
        label: A list of label arrays.
        pad: The number of filler rows at the end.
        index: The rows' ids.
        bucket_key: The batch's bucket, for MXNet's `BucketingModule`.
        provide_data: The `DataDesc`s of `data`, where they differ from batch to batch.
        provide_label: The same for `label`.
    """

    data: Any
    label: Any

    def __init__(
        self,
        data: Sequence[Any] | None,
        label: Sequence[Any] | None = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        self.data = data
        self.label = label
        self.pad = pad
        self.index = index
        self.bucket_key = bucket_key
        self.provide_data = provide_data
        self.provide_label = provide_label

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _wrap_all(name, value) if name in ("data", "label") else value)

    def __repr__(self) -> str:
        data, label = (
            [getattr(array, "shape", None) for array in arrays] if arrays else None
            for arrays in (self.data, self.label)
        )
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base of data iterators. A loop does not rewind it; `reset` starts the next epoch.

    A subclass defines `reset`, and either `next` or else `iter_next`, `getdata` and `getlabel`.
    With neither, it raises `NotImplementedError`, where MXNet's is empty.

    The four iterators of this module are also context managers, whose `close` stops their threads
    and closes the loader or iterators inside them. After `iter_next`, they have the batch
    in `current_batch`.

    Args:
        batch_size: The number of rows in a batch.

    Attributes:
        provide_data: A `DataDesc` for each array in a batch's `data`. A subclass sets it, or
            defines it as a property.
        provide_label: The same for a batch's `label`.
    """

    batch_size: int = 0
    provide_data: list[DataDesc]
    provide_label: list[DataDesc]

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self: _Iter) -> _Iter:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """Return the next batch, or raise `StopIteration`."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Start the next epoch."""

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        raise NotImplementedError(f"{type(self).__name__} does not define iter_next")

    def getdata(self) -> Any:
        """The current batch's input arrays."""
        raise NotImplementedError(f"{type(self).__name__} does not define getdata")

    def getlabel(self) -> Any:
        """The current batch's label arrays."""
        return None

    def getpad(self) -> int | None:
        """The current batch's `pad`."""
        return 0

    def getindex(self) -> Any:
        """The current batch's row ids, if the iterator has any."""
        return None


class WholeBatchIter(DataIter):
    """An iterator that makes a whole batch at a time, and answers the getters from it."""

    current_batch: Any = None

    def _advance(self) -> Any:
        """The next batch, or None at the end of the epoch and from then until `reset`."""
        raise NotImplementedError

    def iter_next(self) -> bool:
        self.current_batch = None
        self.current_batch = self._advance()
        return self.current_batch is not None

    def next(self) -> DataBatch:
        batch = super().next()  # Through the getters, which a subclass may override.
        for name in ("bucket_key", "provide_data", "provide_label"):
            setattr(batch, name, getattr(self.current_batch, name, None))
        return batch

    def _current(self, name: str) -> Any:
        if self.current_batch is None:
            raise RuntimeError("there is no current batch until iter_next() returns True")
        return getattr(self.current_batch, name, None)

    def getdata(self) -> Any:
        return self._current("data")

    def getlabel(self) -> Any:
        return self._current("label")

    def getpad(self) -> Any:
        return self._current("pad")

    def getindex(self) -> Any:
        return self._current("index")

    def close(self) -> None:
        """Stop any threads and processes, including those of the iterators inside this one."""

    def __enter__(self: _Iter) -> _Iter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def next_or_none(iterator: Any) -> Any:
    """The next batch of our iterators, MXNet's, or any with one of the two spellings of next."""
    try:
        return next(iterator) if hasattr(iterator, "__next__") else iterator.next()
    except StopIteration:
        return None


def close_if_possible(resource: Any) -> None:
    if hasattr(resource, "close"):
        resource.close()


def descriptors(owner: Any, attribute: str) -> list[DataDesc]:
    """An iterator's or batch's `provide_data` or `provide_label`, which may be plain tuples."""
    return [
        DataDesc(desc.name, desc.shape, desc.dtype, desc.layout)
        if hasattr(desc, "layout")
        else DataDesc(*desc)
        for desc in getattr(owner, attribute, None) or []
    ]


def batch_size_of(iterator: Any) -> int:
    """The iterator's own `batch_size`, or else what its first descriptor shows."""
    size: int = getattr(iterator, "batch_size", 0)
    inputs = [] if size else descriptors(iterator, "provide_data")
    return inputs[0].shape[max(DataDesc.get_batch_axis(inputs[0].layout), 0)] if inputs else size


def count_argument(name: str, value: int, least: int) -> int:
    count = operator.index(value)
    if count < least:
        raise ValueError(f"{name} must be at least {least}, found {count}")
    return count
