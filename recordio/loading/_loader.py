"""Batches for a training loop."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from recordio.errors import LoaderStateError, Skipped
from recordio.example._decoding import Features
from recordio.loading._dataset import Dataset
from recordio.loading._file_source import FileSource
from recordio.loading._object_source import ObjectSource, is_indexable_source
from recordio.loading._pass import Pass, Position
from recordio.loading._source import Source
from recordio.loading._state import restore_state, save_state
from recordio.loading.order._schedule import schedule_for
from recordio.loading.order._settings import DEFAULT_SHUFFLE_BUFFER, OrderSettings, checked_int
from recordio.loading.workers._running import Resources, Runner
from recordio.loading.workers._worker import Transform, Worker
from recordio.storage._damage import DamageLog, warn_user

_BY_ITER = "another iter(loader); look at a batch with peek(), or give each loop its own Loader"


class Loader:
    """Iterates batches of numpy arrays, which threads read, check and parse ahead of the caller.

    Each `for` loop is one epoch. The order depends on the data, the epoch and the arguments from
    `batch_size` to `world_size`, and never on threads, processes or timing.

    Args:
        paths: A file, glob, folder, binary file object or pipe, or a list of them; a `Dataset`;
            or any object with `__len__` and a `__getitem__` that gives a dict.
        features: A dict of specs or a `Schema`; a list of keys; None for everything; or `bytes`
            for whole payloads, under the key "record".
        batch_size: The rows in each of this rank's batches.
        shuffle: Whether each epoch is another permutation of all records.
        seed: Fixes the shuffle and `batch.rng`. All ranks must give the same.
        shuffle_buffer: Stream the files through a buffer of this many records, in place of
            reading by position. Compressed files and pipes always do.
        last_batch: What becomes of the rows that do not fill the last step: "keep", "drop",
            "pad" or "roll_over".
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
        rank: int = 0,
        world_size: int = 1,
        threads: int | None = None,
        prefetch: int | None = None,
        transform: Transform | None = None,
        processes: int = 0,
        compression: str | None = "auto",
        on_corrupt: str = "raise",
    ) -> None:
        self._settings = OrderSettings(
            batch_size, shuffle, seed, shuffle_buffer, last_batch, rank, world_size
        ).checked()
        self._resources = Resources(threads, prefetch, processes).checked()
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be callable, found {transform!r}")
        self._transform = transform
        self._log = DamageLog(on_corrupt)
        self._source = self._open(paths, features, compression)
        self._choose_shuffle()
        self._position = Position(0)
        self._loaded_end: Position | None = None
        self._pass: weakref.ref[Pass] | None = None
        self._peeked: Pass | None = None
        self._runners: weakref.WeakSet[Runner] = weakref.WeakSet()

    def _open(self, paths: Any, features: Features, compression: str | None) -> Source:
        if isinstance(paths, Dataset) and type(paths).__getitem__ is Dataset.__getitem__:
            self._log.skips |= paths._log.skips
            source = paths._source.skipping() if self._log.skips else paths._source
            return source if features is None else source.with_features(features)
        if is_indexable_source(paths):
            return ObjectSource(paths, features)
        return FileSource(paths, features, compression, self._log.skips)

    def _choose_shuffle(self) -> None:
        settings = self._settings
        if settings.shuffle and not settings.shuffle_buffer and not self._source.is_positional:
            self._settings = settings._replace(shuffle_buffer=DEFAULT_SHUFFLE_BUFFER)
            warn_user(
                "compressed files and pipes cannot be read by position, so they are shuffled"
                f" through a buffer of {DEFAULT_SHUFFLE_BUFFER:,} records; pass shuffle_buffer to"
                " choose its size, or decompress them for a full shuffle"
            )

    @property
    def features(self) -> Any:
        """The specs of what the batches hold before `transform`, or `bytes`."""
        return self._source.features

    @property
    def batch_size(self) -> int:
        """The rows in each of this rank's full batches."""
        return self._settings.batch_size

    @property
    def epoch(self) -> int:
        """The epoch of the last `iter()`, or of the next one if that was set or restored since."""
        return self._position.epoch

    @property
    def skipped(self) -> list[Skipped]:
        """The ranges left out so far, each listed once."""
        return self._log.skipped

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The number of batches in the whole of the running epoch, or else of the next one."""
        if not self._running():
            self._source = self._source.current()
        for damage in self._source.known_damage():
            self._log.report(damage)
        return self._steps((self._position if self._running() else self._upcoming()).epoch)

    def _steps(self, epoch: int) -> int:
        return schedule_for(self._source.count(), self._settings).steps(epoch)

    def __iter__(self) -> Iterator[Any]:
        return self._begin(None)

    def _begin(self, runner: Runner | None) -> Pass:
        position, current = self._upcoming(), self._peeked
        self._peeked = self._loaded_end = None
        self._end_pass()
        if current is None or current.position != position:
            self._source = self._source.current()
            self._choose_shuffle()
            if runner is not None:
                runner.worker.source, runner.worker.settings = self._source, self._settings
            current = Pass(runner or self._runner(), position, self._log)
        current.position.started = True
        self._position, self._pass = current.position, weakref.ref(current)
        return current

    def _runner(self, resources: Resources | None = None, keeps_processes: bool = False) -> Runner:
        worker = Worker(self._source, self._settings, self._log.skips, self._transform)
        runner = Runner(worker, resources or self._resources, keeps_processes)
        self._runners.add(runner)
        return runner

    def _upcoming(self) -> Position:
        """Where the next `iter()` starts."""
        position = self._position
        return Position(position.epoch + 1) if position.started else dataclasses.replace(position)

    def _running(self) -> Pass | None:
        current = self._pass and self._pass()
        return (
            current if current and current.is_open and current.position is self._position else None
        )

    def _end_pass(self, cause: str = _BY_ITER) -> None:
        if current := self._pass and self._pass():
            current.interrupt(cause)
        self._pass = None

    def repeat(self, epochs: int | None = None) -> Iterator[Any]:
        """Iterate that many epochs, or without end. Worker processes last through all of them."""
        return self._repeat(None if epochs is None else checked_int(epochs, "epochs", 0))

    def _repeat(self, epochs: int | None) -> Iterator[Any]:
        with contextlib.closing(self._runner(keeps_processes=True)) as runner:
            for _ in itertools.count() if epochs is None else range(epochs):
                current = self._begin(runner)
                yield from current
                if epochs is None and not current.position.step and not self._fills_up_later():
                    raise ValueError("an epoch has no batch, so an endless repeat would hang")

    def _fills_up_later(self) -> bool:
        return self._settings.last_batch == "roll_over" and self._source.count() > 0

    def peek(self) -> Any:
        """Return the next batch, and change nothing: it is still the next.

        Raises:
            ValueError: The loader has no batch at all.
        """
        if (current := self._running()) and (found := current.upcoming()):
            return _copy_of(found[0])
        position = self._upcoming()
        if isinstance(self._source, FileSource) and self._source.has_pipe:
            # Its bytes come only once, so the next `iter()` takes this pass over.
            self._peeked = self._peeked or Pass(self._runner(), position, self._log)
            found = _copy_of(self._peeked.upcoming())
        else:
            found = self._first_batch(position)
        if not found:
            raise ValueError("the loader has no batch")
        return found[0]

    def _first_batch(self, position: Position) -> list[Any]:
        if not self._running():
            self._source = self._source.current(asks_stores=False)
        runner = self._runner(Resources(0, 0, min(self._resources.processes, 1)))
        while True:
            with contextlib.closing(Pass(runner, position, self._log)) as trial:
                if (found := trial.upcoming()) or not (position.step or self._fills_up_later()):
                    return found
            position = Position(position.epoch + 1)

    def set_epoch(self, epoch: int) -> None:
        """Make the next `iter()` this epoch. A state that was loaded for it stays in force.

        Raises:
            LoaderStateError: A state was just loaded, and is from a later epoch.
        """
        epoch = checked_int(epoch, "epoch", 0)
        loaded = self._loaded_end or self._position
        if epoch < loaded.epoch and loaded.step and not loaded.started:
            raise LoaderStateError(
                f"set_epoch({epoch}) would discard the state that was just loaded, at step"
                f" {loaded.step} of epoch {loaded.epoch}; count the epochs from the loader's"
                " `epoch`, or load no state to start over"
            )
        if self._loaded_end is not None and self._loaded_end.epoch == epoch:
            self._position = dataclasses.replace(self._loaded_end)
        elif self._position.started or self._position.epoch != epoch:
            self._position = Position(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Describe what the caller has consumed. It survives JSON, and is the same on each rank."""
        if not self._position.started:
            self._source = self._source.current(asks_stores=False)
        return save_state(self._position, self._settings, self._source.fingerprint())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next `iter()` give the batches that were still to come when it was saved.

        Raises:
            LoaderStateError: The state is from other data or order settings, or is malformed.
        """
        self._source = self._source.current()
        saved = restore_state(state, self._settings, self._source.fingerprint())
        position, loaded_end = Position(saved.epoch, saved.step), None
        if saved.started or saved.step:
            steps = self._steps(saved.epoch)
            if saved.step > steps:
                raise LoaderStateError(f"the state is at step {saved.step} of only {steps}")
            if saved.step == steps:
                position, loaded_end = Position(saved.epoch + 1), position
        self._end_pass("load_state_dict()")
        self._position, self._loaded_end = position, loaded_end

    def close(self) -> None:
        """End the running pass, stop its workers and close the files. A later loop starts anew."""
        self._end_pass("close() or the end of the loader's with block")
        self._peeked = None
        for runner in list(self._runners):
            runner.close()
        self._source.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        position = dataclasses.replace(self._position)
        return vars(self) | {
            "_position": position,
            "_pass": None,
            "_peeked": None,
            "_runners": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _runners=weakref.WeakSet())


def _copy_of(batch: Any) -> Any:
    """So that changing a peeked batch does not change the one that the loop gets."""
    try:
        return copy.deepcopy(batch)
    except (TypeError, RuntimeError):  # A transform may return what cannot be copied.
        return batch
