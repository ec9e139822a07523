"""Reading ahead on threads."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from recordio.mxnet.compat._protocol import (
    DataBatch,
    DataDesc,
    WholeBatchIter,
    batch_size_of,
    close_if_possible,
    descriptors,
    next_or_none,
)

_Renames = Sequence[Mapping[str, str]]


class _MismatchError(ValueError, AssertionError):
    """Iterators that are read side by side disagree. Code for MXNet expects AssertionError."""


def _serve(iterator: Any, requests: SimpleQueue[Future[Any] | None]) -> None:
    while (request := requests.get()) is not None:
        try:
            request.set_result(next_or_none(iterator))
        except BaseException as error:
            request.set_exception(error)
        # A raised error refers to the consumer's frames, and so to this thread's owner.
        del request


class _Fetcher:
    """A thread that reads one iterator on request, and ends when this object is dropped."""

    def __init__(self, iterator: Any) -> None:
        self._requests: SimpleQueue[Future[Any] | None] = SimpleQueue()
        # A daemon, unlike an executor's threads, so that a stuck iterator cannot block exit.
        self._thread = threading.Thread(
            target=_serve, args=(iterator, self._requests), name="recordio-prefetch", daemon=True
        )
        self._stop = weakref.finalize(self, self._requests.put, None)
        self._thread.start()

    def fetch(self) -> Future[Any]:
        request: Future[Any] = Future()
        self._requests.put(request)
        return request

    def close(self) -> None:
        self._stop()
        self._thread.join()


class _Inputs:
    """The descriptors of one iterator's data or labels, under their new names."""

    def __init__(self, iterator: Any, attribute: str, names: Mapping[str, str]) -> None:
        self._attribute = attribute
        self._names = names
        self._declared = descriptors(iterator, attribute)
        known = [desc.name for desc in self._declared]
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"cannot rename {unknown}: the iterator's {attribute} has {known}")

    def describe(self, batch: Any = None, arrays: Sequence[Any] = ()) -> list[DataDesc]:
        """Describe a batch by its own shapes, since MXNet fails on a short one that claims more."""
        shapes = {i: array.shape for i, array in enumerate(arrays) if hasattr(array, "shape")}
        return [
            DataDesc(
                self._names.get(desc.name, desc.name),
                shapes.get(i, desc.shape),
                desc.dtype,
                desc.layout,
            )
            for i, desc in enumerate(descriptors(batch, self._attribute) or self._declared)
        ]


def _inputs_of(iters: list[Any], attribute: str, renames: _Renames | None) -> list[_Inputs]:
    renames = [{}] * len(iters) if renames is None else renames
    if isinstance(renames, Mapping) or len(renames) != len(iters):
        raise ValueError(f"renaming takes a list of one dict for each of {len(iters)} iterators")
    return [_Inputs(item, attribute, names) for item, names in zip(iters, renames, strict=True)]


class PrefetchingIter(WholeBatchIter):
    """Reads one batch ahead of each iterator on a thread, and joins their batches side by side.

    An iterator's error is raised by `next`, and again until `reset`, where MXNet's class blocks for
    ever. Reading starts at an epoch's first `next`, so a `reset` before that discards nothing.

    Args:
        iters: An iterator, or a list of them.
        rename_data: One `{old name: new name}` for each iterator's inputs.
        rename_label: The same for their labels.
    """

    def __init__(
        self, iters: Any, rename_data: _Renames | None = None, rename_label: _Renames | None = None
    ) -> None:
        self.iters = list(iters) if isinstance(iters, (list, tuple)) else [iters]
        if not self.iters or len(set(map(id, self.iters))) < len(self.iters):
            raise ValueError("iters must hold one or more distinct iterators")
        super().__init__(batch_size_of(self.iters[0]))
        self._data = _inputs_of(self.iters, "provide_data", rename_data)
        self._label = _inputs_of(self.iters, "provide_label", rename_label)
        self.provide_data = [desc for inputs in self._data for desc in inputs.describe()]
        self.provide_label = [desc for inputs in self._label for desc in inputs.describe()]
        if hasattr(self.iters[0], "default_bucket_key"):
            self.default_bucket_key = self.iters[0].default_bucket_key
        self._fetchers: list[_Fetcher] = []
        self._pending: list[Future[Any]] = []
        self._process = os.getpid()
        self._closed = False

    def reset(self) -> None:
        self._check_usable()
        for request in self._pending:
            request.exception()  # Waits, so that no thread is inside an iterator as it resets.
        self._pending = []
        self.current_batch = None
        for iterator in self.iters:
            iterator.reset()

    def close(self) -> None:
        """Wait for the batch being read, end the threads, and close the inner iterators."""
        self._closed = True
        for fetcher in self._fetchers:
            fetcher.close()
        self._fetchers, self._pending = [], []
        for iterator in self.iters:
            close_if_possible(iterator)

    def _check_usable(self) -> None:
        if self._closed:
            raise ValueError("the iterator is closed")
        if self._fetchers and self._process != os.getpid():
            raise RuntimeError("a PrefetchingIter's threads do not survive a fork; make a new one")

    def _request(self) -> None:
        if not self._fetchers:
            self._process = os.getpid()
            self._fetchers = [_Fetcher(iterator) for iterator in self.iters]
        self._pending = [fetcher.fetch() for fetcher in self._fetchers]

    def _advance(self) -> DataBatch | None:
        self._check_usable()
        if not self._pending:
            self._request()
        batches = [request.result() for request in self._pending]
        ended = [i for i, batch in enumerate(batches) if batch is None]
        if len(ended) == len(batches):
            return None
        if ended:
            raise _MismatchError(f"the iterators at {ended} ended before the others")
        pads = [getattr(batch, "pad", None) for batch in batches]
        if len({pad or 0 for pad in pads}) > 1:
            raise _MismatchError(f"the iterators differ in length: their pads are {pads}")
        joined = self._join(batches, pads[0])
        self._request()
        return joined

    def _join(self, batches: list[Any], pad: int | None) -> DataBatch:
        index, bucket_key = (getattr(batches[0], name, None) for name in ("index", "bucket_key"))
        joined = DataBatch([], [], pad, index, bucket_key, [], [])
        for batch, data, label in zip(batches, self._data, self._label, strict=True):
            labels = getattr(batch, "label", None) or []
            joined.data += batch.data
            joined.label += labels
            joined.provide_data += data.describe(batch, batch.data)
            joined.provide_label += label.describe(batch, labels)
        return joined
