"""Batches for a training loop."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from recordio._runtime._arguments import checked_int
from recordio.containers._container import MAX_RECORD_SIZE
from recordio.errors import Skipped
from recordio.example._decoding import Features
from recordio.loading._cursor import Cursor
from recordio.loading.order._settings import OrderSettings
from recordio.loading.workers._running import Resources
from recordio.loading.workers._worker import Transform
from recordio.sources._dataset import feed_of
from recordio.storage._damage import DamageLog


class Loader:
    """Iterates batches of numpy arrays, which threads read, check and parse ahead of the caller.

    Each `for` loop is one epoch, and batches run across file boundaries. The order depends on the
    data, the epoch and the arguments from `batch_size` to `world_size`. It never depends on
    threads, processes or timing, and later releases keep it.

    A loader has one pass at a time. If `iter()`, `load_state_dict` or `close` ends a pass early,
    its loop raises `LoaderStateError`. Leaving a loop, Ctrl-C and exit stop the workers, but a
    thread that is inside your `transform` for more than a second is left to finish that call.

    In place of files, it takes any object with `__len__` and a `__getitem__` that gives a dict. The
    rows are stacked key by key, nested dicts too. Strings, other objects, and arrays whose shapes
    differ within a batch become object arrays. One thread calls such a source unless you pass
    `threads` or `processes`, and its exceptions are never skipped.

    On Linux, data sets of up to 256 MiB in all are mapped into memory, which makes a shuffle of
    short records faster. The variable `RECORDIO_MAP_SIZE` sets that limit in bytes. Mapped pages
    are the page cache's own, but `top` and some job schedulers count them for every process.

    Args:
        paths: A file, glob, folder, URL, binary file object or pipe, or a list of them; a
            `Dataset`; a `Mix`; or a source of your own.
        features: A dict of specs or a `Schema`; a list of keys, whose specs are inferred; None for
            all keys; or `bytes` for whole payloads, under the key "record". With a `Dataset`, None
            keeps its specs. A source of your own takes only keys or None.
        batch_size: The rows in each of this rank's batches.
        shuffle: Whether each epoch is another permutation of all records.
        seed: Fixes the shuffle, random crops and `batch.rng`. It is from 0 to `2**64 - 1`, and all
            ranks must give the same.
        shuffle_buffer: Stream the files through a buffer of this many records, in place of reading
            by position. Gzip files, zlib files and pipes always stream. They then use 10,000 with a
            warning, and raise `ValueError` if those take over 2 GiB. A rank that streams reads one
            consecutive range of the epoch's files.
        last_batch: What becomes of the rows that do not fill the last step. "keep" puts them into
            short batches in the last step or two, which are empty only if a rank has fewer records
            than steps. "drop" leaves them out. "pad" fills up from the start of the rank's order,
            and `batch.pad` counts that filler. "roll_over" opens the next epoch with them, so that
            `len` varies.
        bucket: A key, by whose `Dataset.lengths` each run of 32 steps is sorted over all ranks, so
            that the rows of a step need little padding. The run's steps are then shuffled, and a
            last step that is not full stays unsorted. The lengths are measured when the loader is
            made, and take 8 bytes for each row. Streaming and sources of your own are refused.
        rank: Which of the `world_size` loaders this is, from 0.
        world_size: How many loaders divide the records. All yield the same number of batches.
        threads: By default one for each usable core, up to 8. Images of a fixed shape without a
            `transform` get up to 64, and on free-threaded Python a `transform` or a `map` gets up
            to 32, while the waiting batches stay under 2 GiB. With 0, the caller's thread does the
            work.
        prefetch: How many batches may be made ahead, but at least one for each worker unless it is
            0. By default each worker has two batches, or a few MB of small ones.
        transform: A function from a `Batch` to what the loader yields, which the workers run. A
            dict that it returns becomes a `Batch`, and None is an error. If it drops, adds or
            reorders rows, or cuts steps, it must set `batch.pad` and `batch.lengths` to match.
        processes: Decode and transform in this many processes, in place of threads. They use
            multiprocessing's start method, return arrays through shared memory, and seed `random`,
            numpy and torch for each batch. Each `for` loop starts its own.
        compression: "auto" to detect it from each file's content, None, "gzip" or "zlib".
        on_corrupt: "raise", or "skip" to leave out damaged frames, malformed payloads and
            undecodable images, warn, and list them in `skipped`. A malformed payload makes its
            batch shorter, or even empty, unless `last_batch` is "pad". Even that leaves it empty if
            all its rows are malformed, as are the rank's first `batch_size + 64`. A record that
            does not fit `features` always raises.
        max_record_size: A longer record of a TFRecord file counts as damage, and nothing is
            allocated for it. In an ArrayRecord file, so does its whole group. Lower it for
            compressed files that you do not trust.

    Raises:
        CorruptRecordError: While iterating, for a damaged file.
        ParseError: While iterating, for a record that is malformed or does not fit `features`.
        WorkerError: While iterating, if a worker process dies.
    """

    def __init__(
        self,
        paths: Any,
        features: Features = None,
        batch_size: int = 256,
        *,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_buffer: int | None = None,
        last_batch: str = "keep",
        bucket: str | None = None,
        rank: int = 0,
        world_size: int = 1,
        threads: int | None = None,
        prefetch: int | None = None,
        transform: Transform | None = None,
        processes: int = 0,
        compression: str | None = "auto",
        on_corrupt: str = "raise",
        max_record_size: int = MAX_RECORD_SIZE,
    ) -> None:
        settings = OrderSettings(
            batch_size, shuffle, seed, shuffle_buffer, last_batch, rank, world_size, bucket
        ).checked()
        resources = Resources(threads, prefetch, processes).checked()
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, found {transform!r}")
        log = DamageLog(on_corrupt)
        feed = feed_of(paths, features, compression, log, max_record_size)
        self._cursor = Cursor(feed, settings, resources, transform, log)

    @property
    def features(self) -> Any:
        """The specs of what the batches hold before `transform`, or `bytes`."""
        return self._cursor.feed.features

    @property
    def batch_size(self) -> int:
        """The rows in each of this rank's full batches."""
        return self._cursor.settings.batch_size

    @property
    def epoch(self) -> int:
        """The epoch of the last `iter()`, or of the next one if that was set or restored since."""
        return self._cursor.position.epoch

    @property
    def skipped(self) -> list[Skipped]:
        """The ranges left out so far, each listed once."""
        return self._cursor.log.skipped

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The number of batches in the whole of the running epoch, or else of the next one.

        It needs the index, and `list(loader)` calls it. On a pipe it raises `TypeError`.
        """
        return self._cursor.steps()

    def __iter__(self) -> Iterator[Any]:
        return self._cursor.begin()

    def repeat(self, epochs: int | None = None) -> Iterator[Any]:
        """Iterate that many epochs, or without end. Worker processes last through all of them."""
        return self._cursor.repeat(epochs, self._cursor.begin)

    def peek(self) -> Any:
        """Return the next batch, and change nothing: it is still the next.

        Raises:
            ValueError: The loader has no batch at all.
        """
        if not (found := self._cursor.peek()):
            raise ValueError("the loader has no batch")
        return found[0]

    def set_epoch(self, epoch: int) -> None:
        """Make the next `iter()` this epoch. A state that was loaded for it stays in force.

        If that state was taken after the epoch's last batch, the pass is empty.

        Raises:
            LoaderStateError: A state was just loaded, and is from a later epoch.
        """
        self._cursor.set_epoch(checked_int(epoch, "epoch", 0))

    def state_dict(self) -> dict[str, Any]:
        """Describe what the caller has consumed. It survives JSON, and is the same on each rank.

        It knows files by their order, their sizes and four samples of 4 KiB from each, never by
        path or time. It knows a view by its arguments and chosen rows, a `map` only by its
        function's name, and a source of your own only by its length. For a `Mix`,
        `state["sources"][name]["count"]` is the number of rows that a source has given.
        """
        return self._cursor.state_at(self._cursor.position)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next `iter()` give the batches that were still to come when it was saved.

        Uncompressed files resume at once. A streamed shuffle reads only the files that it still
        needs.

        With another `batch_size` or `world_size`, the epoch goes on from the first row that was not
        consumed, and `len` counts the steps before and after the change. If their product stays, so
        do the global batches, apart from the last two under "keep" and the filler of "pad". Random
        crops stay with their rows, but `batch.rng` does not. With `bucket`, the run that was begun
        keeps its order. A loader that streams refuses the change, unless it reads a `Mix`.

        Args:
            state: What `state_dict` gave, on any rank.
            strict: If false, a `Mix` may have other weights, names or `rows`. Known names go on
                from their counts, and new ones start at 0. A name that is left out loses its count,
                so give it the weight 0 to keep that. Other data under a known name is still
                refused. With `bucket`, the rows of up to 31 steps come again.

        Raises:
            LoaderStateError: The state is from other data or order settings, or is malformed.
        """
        self._cursor.resume(self._cursor.position_in(state, strict))

    def close(self) -> None:
        """End the running pass, stop its workers and close the files. A later loop starts anew."""
        self._cursor.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cursor": copy.copy(self._cursor)}  # A copy goes its own way.


def cursor_of(loader: Loader) -> Cursor:
    """For an integration, which needs more of a loader than its users do."""
    return loader._cursor
