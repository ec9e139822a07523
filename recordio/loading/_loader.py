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

    Each `for` loop is one epoch. The order depends on the data, the epoch and the arguments from
    `batch_size` to `world_size`, and never on threads, processes or timing.

    Args:
        paths: A file, glob, folder, binary file object or pipe, or a list of them; a `Dataset`;
            a `Mix`; or any object with `__len__` and a `__getitem__` that gives a dict.
        features: A dict of specs or a `Schema`; a list of keys; None for everything; or `bytes`
            for whole payloads, under the key "record".
        batch_size: The rows in each of this rank's batches.
        shuffle: Whether each epoch is another permutation of all records.
        seed: Fixes the shuffle and `batch.rng`. All ranks must give the same.
        shuffle_buffer: Stream the files through a buffer of this many records, in place of
            reading by position. Compressed files and pipes always do.
        last_batch: What becomes of the rows that do not fill the last step: "keep", "drop",
            "pad" or "roll_over".
        bucket: The key by whose `lengths` each run of 32 steps is sorted, so that the rows of a
            step need little padding.
        rank: Which of the `world_size` loaders this is. They divide the records, and all yield
            the same number of batches.
        threads: By default one for each core, up to 8, or one for a source of your own. With 0
            the caller's thread does the work.
        prefetch: How many batches may be made ahead, but at least one for each worker unless it
            is 0. By default about 2 MB of records for each worker.
        transform: A function from a batch to what the loader yields. The workers run it.
        processes: Use this many worker processes in place of threads.
        compression: "auto" to detect it from each file's content, None, "gzip" or "zlib".
        on_corrupt: "raise", or "skip" to leave out damaged frames, malformed payloads and
            undecodable images, warn, and list them in `skipped`.
        max_record_size: A longer record of a TFRecord file counts as damage, and nothing is
            allocated for it.

    Raises:
        CorruptRecordError: While iterating, for a damaged file.
        ParseError: While iterating, for a record that is malformed or does not fit `features`.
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
        """The number of batches in the whole of the running epoch, or else of the next one."""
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

        Raises:
            LoaderStateError: A state was just loaded, and is from a later epoch.
        """
        self._cursor.set_epoch(checked_int(epoch, "epoch", 0))

    def state_dict(self) -> dict[str, Any]:
        """Describe what the caller has consumed. It survives JSON, and is the same on each rank."""
        return self._cursor.state_at(self._cursor.position)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next `iter()` give the batches that were still to come when it was saved.

        With another `batch_size` or `world_size`, the epoch goes on from the first row that was
        not consumed. A loader that streams refuses that. Unless `strict`, a `Mix` may have other
        weights, names or `rows`: known names go on from their counts, and new ones start at 0.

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
