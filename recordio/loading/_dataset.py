"""Records by their position."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from recordio.errors import NotSeekableError, Skipped
from recordio.example._batch import Batch
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.loading._file_source import FileSource
from recordio.loading._pass import Pass, Position
from recordio.loading._rows import only_row
from recordio.loading.order._settings import OrderSettings
from recordio.loading.order._task import Task
from recordio.loading.workers._running import Resources, Runner
from recordio.loading.workers._worker import Worker
from recordio.storage._damage import DamageLog
from recordio.storage._paths import Paths

_ONE_BY_ONE = OrderSettings(1, False, 0, None, "keep", 0, 1)


class Dataset:
    """The records of one or more files, numbered in file order.

    `ds[i]` is a dict of one record's values. `ds[[i, j]]` and `ds[a:b]` are a `Batch`. The index
    is built on first use and cached. A data set pickles, and works in forks and on many threads.

    Args:
        paths: A file, glob, folder or binary file object, or a list of them.
        features: A dict of specs or a `Schema`; a list of keys; None for everything; or `bytes`
            for whole payloads, under the key "record".
        compression: "auto" to detect it. Compressed files can be counted and iterated, but not
            indexed.
        on_corrupt: "raise", or "skip" to leave out what is damaged, warn, and list it in
            `skipped`. A malformed payload keeps its number: batches lack it, and `ds[i]` raises.
    """

    def __init__(
        self,
        paths: Paths,
        features: Features = None,
        *,
        compression: str | None = "auto",
        on_corrupt: str = "raise",
    ) -> None:
        self._log = DamageLog(on_corrupt)
        self._source = FileSource(paths, features, compression, self._log.skips)
        self._reported: object = None

    @classmethod
    def _of(cls, source: FileSource, log: DamageLog) -> Dataset:
        dataset = cls.__new__(cls)
        dataset._log, dataset._source, dataset._reported = log, source, None
        return dataset

    @property
    def features(self) -> Any:
        """The specs of what the records hold, or `bytes`."""
        return self._source.features

    @property
    def skipped(self) -> list[Skipped]:
        """The ranges left out so far, each listed once."""
        if self._log.skips and not self._source.has_pipe:
            len(self)
        return self._log.skipped

    def __len__(self) -> int:
        source = self._source
        if source.promised_count is not None and not self._log.skips:
            return source.promised_count
        if not source.is_indexed:
            source = self._settled()
        if (index := source.index) is not self._reported:
            for damage in source.known_damage():
                self._log.report(damage)
            self._reported = index
        return source.count()

    @overload
    def __getitem__(self, which: int | np.integer[Any]) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, which: slice | Sequence[int] | Array) -> Batch: ...

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice):
            numbers = np.arange(*which.indices(self._count()), dtype=np.int64)
        elif not isinstance(which, (list, tuple, range)) and not np.ndim(which):
            numbers = self._number(which)
            return only_row(self._read(self._source, numbers, [1], skips=False)[0])
        else:
            numbers = self._numbers(which)
        return self._read(self._source, numbers, [len(numbers)], self._log.skips)[0]

    def __getitems__(self, which: Sequence[int]) -> list[dict[str, Any]]:
        """The rows at `which`, read and parsed in one go. PyTorch's `DataLoader` calls this."""
        if type(self).__getitem__ is not Dataset.__getitem__:  # A subclass changes each row.
            return [self[number] for number in which]
        numbers = self._numbers(which)
        batches = self._read(self._source, numbers, [1] * len(numbers), self._log.skips)
        return [only_row(batch) for batch in batches if _has_rows(batch)]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Every row in order. It needs no index, so compressed files and pipes work."""
        if type(self).__getitem__ is not Dataset.__getitem__:
            return (self[number] for number in range(len(self)))
        worker = Worker(self._settled(), _ONE_BY_ONE, self._log.skips, None)
        batches = Pass(Runner(worker, Resources(0, None, 0)), Position(0), self._log)
        return map(only_row, filter(_has_rows, batches))

    def record(self, number: int) -> bytes:
        """One record's whole payload."""
        numbers = self._number(number)  # First, so that the copy below shares the index.
        source = self._source.with_features(bytes)
        payload: bytes = self._read(source, numbers, [1], skips=False)[0]["record"][0]
        return payload

    def _settled(self) -> FileSource:
        """Follow changes of the files until their records are numbered, and then never again."""
        if not self._source.is_indexed:
            self._source = self._source.current(asks_stores=False)
        return self._source

    def _count(self) -> int:
        if (name := self._settled().first_unseekable) is not None:
            raise NotSeekableError(
                f"{name!r} is compressed or a pipe, so its records cannot be read by position;"
                " decompress it into a file, or iterate it, or stream it with Loader"
            )
        return Dataset.__len__(self)

    def _number(self, which: Any) -> Array:
        if not hasattr(which, "__index__"):
            raise TypeError(f"expected a record's position, a list or a slice, found {which!r}")
        number, count = operator.index(which), self._count()
        if not -count <= number < count:
            raise IndexError(f"record {number} is out of range for {count} records")
        return np.array([number % count], np.int64)

    def _numbers(self, which: Any) -> Array:
        numbers, count = np.asarray(which), self._count()
        if numbers.dtype == bool and numbers.shape == (count,):
            return np.flatnonzero(numbers)
        if numbers.dtype == object and numbers.ndim == 1:  # Integers beyond 64 bits.
            return np.array([self._number(each)[0] for each in numbers], np.int64)
        if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
            raise TypeError("expected a flat list of positions, or a mask of every record")
        for extreme in (numbers.min(), numbers.max()) if numbers.size else ():
            self._number(extreme)
        return numbers.astype(np.int64) % max(count, 1)

    def _read(self, source: FileSource, numbers: Array, sizes: list[int], skips: bool) -> list[Any]:
        outcome = source.make_batches(Task(range(len(sizes)), sizes, numbers), 0, skips)
        if outcome.error is not None:
            raise outcome.error
        for damage in outcome.damage:
            self._log.report(damage)
        return outcome.batches

    def close(self) -> None:
        """Close the files that are open. They open again on use."""
        self._source.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        first, *others = self._source.locations
        more = f" and {len(others)} more" if others else ""
        return f"<recordio.{type(self).__name__} of {first.name!r}{more}>"


def _has_rows(value: Any) -> bool:
    """Whether a batch still has its record, which skipping may have taken."""
    while isinstance(value, dict):
        value = next(iter(value.values()), [None])
    return bool(value.dense_shape[0] if hasattr(value, "dense_shape") else len(value))
