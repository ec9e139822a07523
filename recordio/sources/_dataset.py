"""Records by their position."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from recordio.containers._container import MAX_RECORD_SIZE
from recordio.errors import NotSeekableError, Skipped
from recordio.example._batch import Batch
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.sources._batching import Batcher
from recordio.sources._feed import Feed, RecordFeed
from recordio.sources._objects import ObjectFeed, is_indexable_source
from recordio.sources._rows import only_row
from recordio.sources._task import Outcome, Task
from recordio.storage._damage import DamageLog
from recordio.storage._paths import Paths

_ROWS_AT_ONCE = 256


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
        max_record_size: A longer record of a TFRecord file counts as damage, and nothing is
            allocated for it.
    """

    def __init__(
        self,
        paths: Paths,
        features: Features = None,
        *,
        compression: str | None = "auto",
        on_corrupt: str = "raise",
        max_record_size: int = MAX_RECORD_SIZE,
    ) -> None:
        self._log = DamageLog(on_corrupt)
        self._feed = RecordFeed.open(paths, features, compression, self._log.skips, max_record_size)
        self._length: int | None = None

    @classmethod
    def _of(cls, feed: RecordFeed, log: DamageLog) -> Dataset:
        dataset = cls.__new__(cls)
        dataset._log, dataset._feed, dataset._length = log, feed, None
        return dataset

    @property
    def features(self) -> Any:
        """The specs of what the records hold, or `bytes`."""
        return self._feed.features

    @property
    def skipped(self) -> list[Skipped]:
        """The ranges left out so far, each listed once."""
        if self._log.skips and not self._feed.source.is_live:
            len(self)
        return self._log.skipped

    @property
    def _is_promised(self) -> bool:
        return self._feed.source.promised_count is not None and not self._log.skips

    def __len__(self) -> int:
        if self._is_promised:
            return self._feed.source.promised_count or 0
        if self._length is None:
            source = self._settled().source
            for damage in source.known_damage():
                self._log.report(damage)
            self._length = source.count()
        return self._length

    @overload
    def __getitem__(self, which: int | np.integer[Any]) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, which: slice | Sequence[int] | Array) -> Batch: ...

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice):
            numbers = np.arange(*which.indices(self._count()), dtype=np.int64)
        elif type(which) is int or not (isinstance(which, (list, tuple, range)) or np.ndim(which)):
            numbers = self._number(which)
            return only_row(self._read(self._feed, numbers, [1], skips=False)[0])
        else:
            numbers = self._numbers(which)
        return self._read(self._feed, numbers, [len(numbers)], self._log.skips)[0]

    def __getitems__(self, which: Sequence[int]) -> list[dict[str, Any]]:
        """The rows at `which`, read and parsed in one go. PyTorch's `DataLoader` calls this."""
        if type(self).__getitem__ is not Dataset.__getitem__:  # A subclass changes each row.
            return [self[number] for number in which]
        numbers = self._numbers(which)
        batches = self._read(self._feed, numbers, [1] * len(numbers), self._log.skips)
        return [only_row(batch) for batch in batches if _has_rows(batch)]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Every row in order. It needs no index, so compressed files and pipes work."""
        if type(self).__getitem__ is not Dataset.__getitem__:
            return (self[number] for number in range(len(self)))
        return self._rows(self._settled())

    def _rows(self, feed: RecordFeed) -> Iterator[dict[str, Any]]:
        step = (
            1 if feed.runs_python else max(min((1 << 20) // (feed.row_bytes + 1), _ROWS_AT_ONCE), 1)
        )
        for block in feed.source.scan(self._log.report, self._log.skips):
            for start in range(0, len(block), step):
                rows = block.cut(start, min(start + step, len(block)))
                task = Task(range(len(rows)), [1] * len(rows), [rows])
                outcome = self._noted(feed.make_batches(task, 0, self._log.skips))
                yield from map(only_row, filter(_has_rows, outcome.batches))
                if outcome.error is not None:
                    raise outcome.error

    def record(self, number: int) -> bytes:
        """One record's whole payload."""
        numbers = self._number(number)
        feed = dataclasses.replace(self._feed, wanted=bytes)
        payload: bytes = self._read(feed, numbers, [1], skips=False)[0]["record"][0]
        return payload

    def _settled(self) -> RecordFeed:
        """Follow changes of the files until their records are numbered, and then never again."""
        if not self._feed.source.files.is_indexed:
            self._feed = self._feed.current(asks_stores=False)
        return self._feed

    def _count(self) -> int:
        feed = self._settled() if self._length is None else self._feed
        if (name := feed.source.files.first_unseekable) is not None:
            raise NotSeekableError(
                f"{name!r} is compressed or a pipe, so its records cannot be read by position;"
                " decompress it into a file, or iterate it, or stream it with Loader"
            )
        return self._length or Dataset.__len__(self)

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

    def _read(self, feed: RecordFeed, numbers: Array, sizes: list[int], skips: bool) -> list[Any]:
        source = feed.source
        fetch: Any = source.fetch if self._log.skips else source.fetch_promised
        outcome = Batcher(fetch, feed.decoder, source, 0, skips).run(Task(range(0), sizes, numbers))
        if outcome.error is not None:
            raise outcome.error
        return self._noted(outcome).batches

    def _noted(self, outcome: Outcome) -> Outcome:
        for damage in outcome.damage:
            self._log.report(damage)
        return outcome

    def close(self) -> None:
        """Close the files that are open. They open again on use."""
        self._feed.source.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        first, *others = self._feed.source.files.locations
        more = f" and {len(others)} more" if others else ""
        return f"<recordio.{type(self).__name__} of {first.name!r}{more}>"


def feed_of(
    data: Any, features: Features, compression: str | None, log: DamageLog, max_record_size: int
) -> Feed:
    """For whatever a loader is given. A `Dataset` that skips damage makes `log` do so too."""
    if max_record_size != MAX_RECORD_SIZE and is_indexable_source(data):
        raise ValueError("max_record_size is for files; give it to the Dataset that opens them")
    if isinstance(data, Dataset) and type(data).__getitem__ is Dataset.__getitem__:
        log.skips |= data._log.skips
        feed = data._feed
        if features is not None or log.skips != feed.salvages:
            wanted = feed.wanted if features is None else features
            feed = dataclasses.replace(feed, wanted=wanted, salvages=log.skips)
        if features is not None:
            feed.prepare(False)
        return feed
    if is_indexable_source(data):
        return ObjectFeed(data, features)
    return RecordFeed.open(data, features, compression, log.skips, max_record_size)


def _has_rows(value: Any) -> bool:
    """Whether a batch still has its record, which skipping may have taken."""
    while isinstance(value, dict):
        value = next(iter(value.values()), [None])
    return bool(value.dense_shape[0] if hasattr(value, "dense_shape") else len(value))
