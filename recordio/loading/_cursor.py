"""Moves through the epochs of a source."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import weakref
from collections.abc import Callable, Generator, Mapping
from typing import Any

from recordio._runtime._arguments import checked_int
from recordio._runtime._sharing import shareable
from recordio.errors import LoaderStateError
from recordio.example._dtypes import Array
from recordio.loading._pass import Pass
from recordio.loading._state import restore_state, save_state
from recordio.loading.order._position import Position
from recordio.loading.order._settings import DEFAULT_SHUFFLE_BUFFER, OrderSettings
from recordio.loading.workers._running import Resources, Runner
from recordio.loading.workers._worker import Transform, Worker
from recordio.sources._feed import BlockFeed, Feed
from recordio.sources._source import RecordSource
from recordio.storage._damage import DamageLog, warn_user

_DEFAULT_BUFFER_BYTES = 2**31
_BY_ITER = "another iter(loader); look at a batch with peek(), or give each loop its own Loader"


class Cursor:
    """Where a loader is, and the one pass that moves it. A framework's data set holds it too.

    Anyone may read `feed`, `settings`, `log` and `position`. Only the methods replace them.
    """

    def __init__(
        self,
        feed: Feed,
        settings: OrderSettings,
        resources: Resources,
        transform: Transform | None,
        log: DamageLog,
    ) -> None:
        self.feed = feed
        self.settings = settings
        self.log = log
        self.position = Position(0)
        self._resources = resources
        self._transform = transform
        self._loaded_end: Position | None = None
        self._peeked: Pass | None = None
        self.disown()
        self._lengths = self._measured(feed)
        self._choose_shuffle()

    def disown(self) -> None:
        """Forget the running pass and its workers, which after a fork are the parent's."""
        self._pass: weakref.ref[Pass] | None = None
        self._runners: weakref.WeakSet[Runner] = weakref.WeakSet()

    def place(self, rank: int, world_size: int, cores: int, in_worker: bool) -> None:
        """Say whose share the next pass reads, and where it runs: see `Resources`."""
        before = self.settings.world_size
        is_loaded = self.position.step or self.position.origin
        if world_size != before and is_loaded and not self.position.started:
            raise LoaderStateError(
                f"the state was loaded with world_size={before}, not {world_size}"
            )
        self.settings = self.settings._replace(rank=rank, world_size=world_size).checked()
        self._resources = self._resources._replace(cores=cores, in_worker=in_worker)

    def prepare(self) -> None:
        """Do now what each copy in another process would do again in each epoch."""
        if not self.feed.source.is_live:
            self.feed.prepare(self.settings.shuffle and not self.settings.shuffle_buffer)

    def mostly_inflates(self) -> bool:
        """Whether processes that divide the steps would each repeat most of the work."""
        source = self.feed.source
        is_compressed = isinstance(source, RecordSource) and source.is_compressed
        if not is_compressed or self._transform is not None or self.feed.runs_python:
            return False
        # Images take longer to decode than to inflate, so one process would need all the cores.
        has_all_cores = self._resources.threads is None and not self._resources.processes
        return has_all_cores or not (
            isinstance(self.feed, BlockFeed) and self.feed.decoder.is_costly
        )

    def _refresh(self, asks_stores: bool = True) -> None:
        if (feed := self.feed.current(asks_stores=asks_stores)) is not self.feed:
            self.feed, self._lengths = feed, self._measured(feed)

    def _measured(self, feed: Feed) -> Array | None:
        """The length of each row, if `bucket` needs it."""
        if (key := self.settings.bucket) is None:
            return None
        from recordio.sources._mix import Mixed
        from recordio.sources.views._lengths import lengths_of
        from recordio.sources.views._stored import as_view

        rows = feed.joined if isinstance(feed, Mixed) else feed
        if not isinstance(rows, BlockFeed):
            raise TypeError("bucket needs files, a Dataset or a Mix, not a source of your own")
        view = as_view(rows)
        view.refuse_if_compressed("bucket sorts its rows", "leave bucket out")
        for damage in view.known_damage():
            self.log.report(damage)
        return lengths_of(view, key, self.log)

    def _choose_shuffle(self) -> None:
        settings = self.settings
        if settings.shuffle and not settings.shuffle_buffer and not self.feed.source.is_positional:
            self.settings = settings._replace(shuffle_buffer=DEFAULT_SHUFFLE_BUFFER)
            self._resources = self._resources._replace(buffer_bytes=_DEFAULT_BUFFER_BYTES)
            warn_user(
                "compressed files and pipes cannot be read by position, so they are shuffled"
                f" through a buffer of {DEFAULT_SHUFFLE_BUFFER:,} records; pass shuffle_buffer to"
                " choose its size, or decompress them for a full shuffle"
            )
        if self.settings.shuffle_buffer and not self.log.skips:
            self.feed = self.feed.by_catalogue()

    def upcoming(self) -> Position:
        """Where the next pass starts."""
        position = self.position
        return position.next_epoch() if position.started else dataclasses.replace(position)

    def running(self) -> Pass | None:
        current = self._pass() if self._pass else None
        is_running = current and current.is_open and current.position is self.position
        return current if is_running else None

    def steps(self) -> int:
        """The batches in the whole of the running epoch, or else of the next one."""
        if not self.running():
            self._refresh()
        for damage in self.feed.source.known_damage():
            self.log.report(damage)
        return self._steps_at(self.position if self.running() else self.upcoming())

    def _steps_at(self, position: Position) -> int:
        return position.steps(self.feed.source.count(), self.settings).stop

    def begin(
        self, runner: Runner | None = None, start: Position | None = None, stride: int = 1
    ) -> Pass:
        """End the running pass, and start one over every `stride`th batch from `start`."""
        position, current = start or self.upcoming(), self._peeked
        self._peeked = self._loaded_end = None
        self._end_pass(_BY_ITER)
        if current is None or start is not None or current.position != position:
            self._refresh()
            self._choose_shuffle()
            if runner is not None:
                runner.worker.feed, runner.worker.settings = self.feed, self.settings
                runner.lengths = self._lengths
            current = Pass(runner or self._runner(), position, self.log, stride)
        current.position.started = True
        self.position, self._pass = current.position, weakref.ref(current)
        return current

    def _runner(self, resources: Resources | None = None, keeps_processes: bool = False) -> Runner:
        worker = Worker(self.feed, self.settings, self.log.skips, self._transform)
        runner = Runner(worker, resources or self._resources, keeps_processes)
        runner.lengths = self._lengths
        self._runners.add(runner)
        return runner

    def _end_pass(self, cause: str) -> None:
        if current := self._pass and self._pass():
            current.interrupt(cause)
        self._pass = None

    def repeat(
        self, epochs: int | None, begin: Callable[[Runner], Pass]
    ) -> Generator[Any, None, None]:
        """The batches of that many passes, each from `begin`, on the same worker processes."""
        rounds = itertools.count() if epochs is None else range(checked_int(epochs, "epochs", 0))

        def batches() -> Generator[Any, None, None]:
            with contextlib.closing(self._runner(keeps_processes=True)) as runner:
                for _ in rounds:
                    current = begin(runner)
                    yield from current
                    if epochs is None and not current.position.step and not self._fills_up_later():
                        raise ValueError("an epoch has no batch, so an endless repeat would hang")

        return shareable(batches())

    def _fills_up_later(self) -> bool:
        return self.settings.last_batch == "roll_over" and self.feed.source.count() > 0

    def peek(self) -> list[Any]:
        """The next batch in a list, or an empty list if there is none at all."""
        if (current := self.running()) and (found := current.upcoming()):
            return _copy_of(found)
        position = self.upcoming()
        if self.feed.source.is_live:  # Rows come once, so the next `begin` takes this pass over.
            self._peeked = self._peeked or Pass(self._runner(), position, self.log)
            return _copy_of(self._peeked.upcoming())
        if not self.running():
            self._refresh(asks_stores=False)
        processes = min(self._resources.processes, 1)
        runner = self._runner(self._resources._replace(threads=0, prefetch=0, processes=processes))
        while True:
            with contextlib.closing(Pass(runner, position, self.log)) as trial:
                if (found := trial.upcoming()) or not (position.step or self._fills_up_later()):
                    return found
            position = position.next_epoch()

    def move_to(self, position: Position) -> None:
        """Take over a position that a copy in another process has reached."""
        self.position, self._loaded_end = position, None

    def set_epoch(self, epoch: int) -> None:
        loaded = self._loaded_end or self.position
        if epoch < loaded.epoch and loaded.step and not loaded.started:
            raise LoaderStateError(
                f"set_epoch({epoch}) would discard the state that was just loaded, at step"
                f" {loaded.step} of epoch {loaded.epoch}; count the epochs from the loader's"
                " `epoch`, or load no state to start over"
            )
        if self._loaded_end is not None and self._loaded_end.epoch == epoch:
            self.position = dataclasses.replace(self._loaded_end)
        elif self.position.started or self.position.epoch != epoch:
            self.position = self.position.at_epoch(epoch)

    def chosen_epoch(self) -> int:
        """The epoch that `set_epoch` chose, if nothing was read or loaded since, or else 0."""
        position = self.position
        return 0 if position.started or position.step or self._loaded_end else position.epoch

    def state_at(self, position: Position) -> dict[str, Any]:
        if not position.started:
            self._refresh(asks_stores=False)
        return save_state(position, self.settings, self.feed.source)

    def position_in(self, state: Mapping[str, Any], strict: bool = True) -> Position:
        """Raises `LoaderStateError` unless the state is from this data and these settings."""
        self._refresh()
        return restore_state(state, self.settings, self.feed.source, strict)

    def resume(self, saved: Position) -> None:
        """Make the next pass give what was still to come at `saved`."""
        position, loaded_end = saved.at_step(saved.step), None
        if saved.started or saved.step:
            steps = self._steps_at(saved)
            if saved.step > steps:
                raise LoaderStateError(f"the state is at step {saved.step} of only {steps}")
            if saved.step == steps:
                position, loaded_end = saved.next_epoch(), position
        self._end_pass("load_state_dict()")
        self.position, self._loaded_end = position, loaded_end

    def close(self) -> None:
        self._end_pass("close() or the end of the loader's with block")
        self._peeked = None
        for runner in list(self._runners):
            runner.close()
        self.feed.source.close()

    def __getstate__(self) -> dict[str, Any]:
        position = dataclasses.replace(self.position)
        return vars(self) | {"position": position, "_pass": None, "_peeked": None, "_runners": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.disown()


def _copy_of(found: list[Any]) -> list[Any]:
    """So that changing a peeked batch does not change the one that the loop gets."""
    try:
        return copy.deepcopy(found)
    except (TypeError, RuntimeError):  # A transform may return what cannot be copied.
        return found
