"""Records by their position."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from recordio._runtime._sharing import shareable
from recordio.containers._container import MAX_RECORD_SIZE
from recordio.errors import NotSeekableError, Skipped
from recordio.example._batch import Batch
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example.values._inputs import is_masked_array
from recordio.sources._batching import Batcher
from recordio.sources._feed import BlockFeed, Feed, RecordFeed
from recordio.sources._objects import ObjectFeed, is_indexable_source
from recordio.sources._rows import only_row
from recordio.sources._task import Outcome, Task
from recordio.storage._damage import DamageLog
from recordio.storage._paths import Paths

if TYPE_CHECKING:
    from recordio.sources.views._view import View

_ROWS_AT_ONCE = 256


class Dataset:
    """The records of one or more files, numbered in file order.

    `ds[i]` is a dict of one record's values. `ds[[i, j]]`, `ds[a:b]` and `ds[mask]` are a `Batch`.
    The index is built on first use and cached. A data set pickles, and works in forks and on many
    threads. All data sets and loaders together keep at most a quarter of the process's limit of
    open files, and open further files for each read.

    `select`, `split`, `filter`, `map`, `pack` and `windows` give views: data sets with an exact
    length, which read the same files and hold no records. A pipe has no views. Gzip and zlib files
    allow those that keep file order. `pack` and `windows` cannot follow each other or themselves. A
    view skips damage if any of its data sets does.

    Args:
        paths: A file, glob, folder, URL or binary file object, or a list of them.
        features: A dict of specs or a `Schema`; a list of keys, whose specs are inferred; None for
            all keys; or `bytes` for whole payloads, under the key "record".
        compression: "auto" to detect it, None, "gzip" or "zlib". Gzip and zlib files can be counted
            and iterated, but indexing them raises `NotSeekableError`.
        on_corrupt: "raise", or "skip" to leave out what is damaged, warn, and list it in `skipped`.
            A malformed payload keeps its number: batches lack it, and `ds[i]` raises.
        max_record_size: A longer record of a TFRecord file counts as damage, and nothing is
            allocated for it. In an ArrayRecord file, so does its whole group.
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
        self._feed: BlockFeed = RecordFeed.open(
            paths, features, compression, self._log.skips, max_record_size
        )
        self._length: int | None = None

    @classmethod
    def _of(cls, feed: BlockFeed, log: DamageLog) -> Dataset:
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
            return shareable(self[number] for number in range(len(self)))
        feed = self._settled()
        return shareable(self._rows(feed) if isinstance(feed, RecordFeed) else self._rows_of_view())

    def _rows_of_view(self) -> Iterator[dict[str, Any]]:
        from recordio.sources.views._reading import every_batch

        return map(only_row, filter(_has_rows, every_batch(view_of(self), self._log, singly=True)))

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
        feed = self._feed.reading(bytes)
        payload: bytes = self._read(feed, numbers, [1], skips=False)[0]["record"][0]
        return payload

    def select(self, rows: slice | Sequence[int] | Array) -> Dataset:
        """A view of some rows: a slice, positions in any order, or a mask of every row.

        Positions may repeat. The view keeps 8 bytes for each chosen row, and none for a slice.

        Raises:
            NotSeekableError: A file is compressed, and the rows do not rise.
        """
        from recordio.sources.views._selection import row_map, selected

        view = view_of(self)
        return self._with(selected(view, row_map(rows, view.count())))

    def split(self, *fractions: float, seed: int = 0) -> tuple[Dataset, ...]:
        """Deal the rows at random into views of these fractions, which must sum to 1.

        Each part keeps the order of its rows, and its size is within one row of its fraction. The
        choice is spread evenly: in a split of two, every 32 consecutive rows give each part its
        share. The parts depend only on the number of rows, the fractions and the seed, and are the
        same in every release. They take no memory.
        """
        from recordio.sources.views._selection import split

        return tuple(map(self._with, split(view_of(self), fractions, seed)))

    def filter(self, predicate: Callable[[Batch], Any], keys: Features = None) -> Dataset:
        """Read every row now, and `select` those that `predicate` chooses.

        Args:
            predicate: Takes a batch of any size, and gives a bool for each of its rows. It runs on
                the caller's thread.
            keys: The features that it needs, as keys or specs, which need not be among the data
                set's own. No others are parsed, so name them if the data set has images.
        """
        from recordio.sources.views._reading import rows_where

        return self.select(rows_where(view_of(self), predicate, keys, self._log))

    def map(self, function: Callable[[Batch], Mapping[str, Any]]) -> Dataset:
        """A view whose batches pass through `function`, in a loader's workers.

        It must give a dict with as many rows as it takes, and runs again at each reading. Its
        `batch.rng` changes with the epoch. Unlike a loader's `transform`, it belongs to one data
        set, so it can make sources agree before they are joined, or tokenize before `pack`. A
        lambda does not pickle, which matters where processes are spawned.
        """
        from recordio.sources.views._mapped import Mapped

        return self._with(Mapped(view_of(self), function))

    def lengths(self, key: str) -> Array:
        """Each row's count of values or steps under `key`, or the size of its one bytes value.

        The result is an int64 array, with 0 for a row that was skipped. It takes one pass that
        decodes no image, and is then cached like the index, unless it comes from `map`, `pack` or
        `windows`. To measure a dense value from `map`, the function is called for each row alone,
        so a `RaggedArray` is faster.
        """
        from recordio.sources.views._lengths import lengths_of

        return lengths_of(view_of(self), key, self._log)

    def pack(
        self, length: int | Mapping[str, int], *, split: bool = True, seed: int | None = 0
    ) -> Dataset:
        """A view that joins the rows, as documents, into rows of `length` values.

        Every feature must be 1-d and ragged: a `RaggedFeature`, a `VarLenFeature`, a
        `RawFeature([None], ...)`, or lists or arrays from a `map` that always gives the same
        lengths. Lists are fastest as int32, int64 or float32. Empty documents are left out.

        A key `k` gives `k`, `k_segment_ids`, which count from 1 in each row, and `k_positions`,
        which count from 0 in each segment. Those two are int32, and padding is 0 in all three.

        It reads every row now, unless the `lengths` are cached. It keeps up to 16 bytes for each
        document, and 8 more for each key. If documents are longer than about a third of a row, it
        reads uncompressed TFRecords once more, so that a row can later read only its own part. That
        keeps and caches 16 bytes more for each key of each row and document. In other formats and
        after `map`, a row reads the whole of each document that it touches.

        Args:
            length: The values in a row. Without `split`, it may be a dict by key.
            split: Whether a document may go on in the next row, as a new segment. Only the last row
                is then padded, and all keys must be equally long in each document. If false, a
                document that is too long is an error. Padding is then usually under 1%, and a few
                percent where most documents take over a fifth of a row.
            seed: Fixes the order of the documents, in later releases too. None keeps them in order,
                which gzip and zlib files require.
        """
        from recordio.sources.views._packing import packed

        return self._with(packed(view_of(self), length, split, seed, self._log))

    def windows(self, offsets: Mapping[str, Iterable[int]]) -> Dataset:
        """A view with a row for each step of each record.

        A sequence in `offsets` gives `[B, len(offsets), ...]`. Steps beyond the record repeat its
        edge, and `<key>_mask`, of shape `[B, len(offsets)]`, is false there. Other sequences give
        the row's own step, and all else is repeated. Only the frames in a window are decoded.

        After `map`, a value is a sequence if it has a sequence's key, or is one that was only
        renamed. Name any other in `offsets`, or it is repeated whole.

        It reads every row now, unless the `lengths` are cached, and keeps 16 bytes for each record.

        Args:
            offsets: For a sequence's key, the steps that it gives, counted from the row's own. The
                key may also be a folder of keys, such as "steps/observation", which share one mask,
                or a ragged feature of a plain record.
        """
        from recordio.sources.views._windows import Windows

        return self._with(Windows(view_of(self), offsets, self._log))

    def _with(self, view: View) -> Dataset:
        return _dataset_of(view, [self])

    def _settled(self) -> BlockFeed:
        """Follow changes of the files until their records are numbered, and then never again."""
        feed = self._feed
        if isinstance(feed, RecordFeed) and not feed.source.files.is_indexed:
            self._feed = feed.current(asks_stores=False)
        return self._feed

    def _count(self) -> int:
        feed = self._settled() if self._length is None else self._feed
        if (name := feed.source.first_unseekable) is not None:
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
        if is_masked_array(which):
            from recordio.example._batch_rows import positions

            return positions(which, self._count())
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

    def _read(self, feed: BlockFeed, numbers: Array, sizes: list[int], skips: bool) -> list[Any]:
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
        first, *others = self._feed.source.locations
        more = f" and {len(others)} more" if others else ""
        rows = "" if isinstance(self._feed, RecordFeed) else f" {len(self):,} rows from"
        return f"<recordio.{type(self).__name__} of{rows} {first.name!r}{more}>"


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """A view of the rows of several data sets, one after another. Their formats may differ.

    Pad ragged values in the loader's `transform` and not in `map`, so that the shapes agree.

    Raises:
        SchemaError: Their batches disagree in keys, dtypes or shapes, apart from padded steps.
    """
    from recordio.sources.views._concat import Concat

    if isinstance(datasets, (Dataset, Mapping, str)) or not isinstance(datasets, Iterable):
        raise TypeError(f"concat takes a list of Datasets, found {type(datasets).__name__}")
    if not (members := list(datasets)):
        raise ValueError("concat needs at least one Dataset, found none")
    views: list[View] = []
    names: list[str] = []
    for at, view in enumerate(map(view_of, members)):
        # Joining one at a time in a loop must not nest ever deeper.
        views += (own := view.parents if isinstance(view, Concat) else [view])
        names += [f"data set {at}"] * len(own)
    return _dataset_of(Concat(views, names), members)


def view_of(dataset: Dataset) -> View:
    """Its rows as they are now, counted. Damage that the count meets is raised or listed."""
    from recordio.sources.views._stored import as_view

    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a recordio.Dataset, found {type(dataset).__name__}")
    if type(dataset).__getitem__ is not Dataset.__getitem__:
        raise TypeError(
            f"{type(dataset).__name__} has its own __getitem__, which a view would bypass; use a"
            " plain Dataset, and change its batches with map()"
        )
    feed = dataset._settled()
    for damage in feed.source.known_damage():
        dataset._log.report(damage)
    return as_view(feed)


def _dataset_of(view: View, parents: Sequence[Dataset]) -> Dataset:
    log = DamageLog("skip" if any(parent._log.skips for parent in parents) else "raise")
    for parent in parents:
        log.inherit(parent._log)
    return Dataset._of(view, log)


def feed_of(
    data: Any, features: Features, compression: str | None, log: DamageLog, max_record_size: int
) -> Feed:
    """For whatever a loader is given. A `Dataset` that skips damage makes `log` do so too."""
    is_mix = hasattr(type(data), "_feed_for")  # Other loaders need not import it.
    if max_record_size != MAX_RECORD_SIZE and (is_mix or is_indexable_source(data)):
        raise ValueError("max_record_size is for files; give it to the Dataset that opens them")
    if is_mix:
        return cast(Feed, data._feed_for(features, log))
    if isinstance(data, Dataset) and type(data).__getitem__ is Dataset.__getitem__:
        log.skips |= data._log.skips
        feed = data._feed
        if isinstance(feed, RecordFeed) and log.skips != feed.salvages:
            feed = dataclasses.replace(feed, salvages=log.skips)
        if features is not None:
            feed = feed.reading(features)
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
