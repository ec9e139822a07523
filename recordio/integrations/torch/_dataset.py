"""A loader whose copies in `DataLoader` workers keep in step with it."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Generator, Iterator, Mapping
from multiprocessing.context import get_spawning_popen
from typing import Any

from torch.utils.data import IterableDataset, get_worker_info

from recordio.containers._container import MAX_RECORD_SIZE
from recordio.errors import LoaderStateError, RecordIOError, Skipped
from recordio.example._decoding import Features
from recordio.integrations.torch import _accelerate as accelerate
from recordio.integrations.torch import _stateful as stateful
from recordio.integrations.torch._ledger import Ledger
from recordio.integrations.torch._ranks import current_job
from recordio.integrations.torch._tensors import to_tensors
from recordio.integrations.torch._workers import Parcel, WholeError, is_fetched_plainly
from recordio.loading._loader import Loader, cursor_of
from recordio.loading._pass import Pass
from recordio.loading.order._position import Position
from recordio.loading.workers._running import Runner
from recordio.loading.workers._worker import Transform


class RecordDataset(Loader, IterableDataset):  # type: ignore[misc, type-arg, unused-ignore]
    """A `Loader` of tensors. Iterate it alone, or in `DataLoader(dataset, batch_size=None)`.

    Numeric arrays become tensors on the same memory. torch has few operations for uint16, uint32
    and uint64, so ask for int64 if you compute with them. Object arrays become lists, masked
    numbers a `MaskedTensor`, and masked strings a list with None. Ragged and sparse arrays hold
    tensors, and have `to` and `pin_memory`.

    `batch.to(device)` keeps `pad`, `lengths` and `rng`. Code that rebuilds a batch from its items
    does not, and reading them then raises `RuntimeError`. Accelerate's prepared loaders,
    `DistributedDataParallel` with `device_ids`, and Lightning's change of precision all do that, so
    have `transform` store what you need under a key.

    In a `DataLoader` with workers:

    - The batches and epochs are the same for any `num_workers`, unless you pass `in_order=False`.
      Each pass begins the next epoch, so you need not call `set_epoch`.
    - Unless you pass `threads`, a worker runs `transform` itself, and seeds `random`, numpy and
      torch for each batch.
    - Errors are raised in the parent, and its `skipped` lists the losses. With a `collate_fn`, or
      inside another data set, torch keeps only an error's type and text.
    - The first worker alone reads gzip and zlib files. The workers divide the batches instead, and
      each inflates the rank's whole share, if there is a `transform`, a `collate_fn`, an image of
      an open shape, or an image and your own `threads` or `processes`.
    - Only one worker can read a pipe.
    - A data set that wraps this one must start it equally often in every persistent worker, which
      `ChainDataset` may not do if you leave a pass early.

    On several ranks, `accelerator.prepare` refuses its `DataLoader`, since Accelerate would divide
    each share again. With `world_size=1`, rank 0 reads everything and Accelerate deals it out,
    which works only for dense tensors and repeats rows to even out the last step.

    The arguments are `Loader`'s, with these differences.

    Args:
        rank: By default from `torch.distributed`, or else from `RANK`. It is looked up when a pass
            starts, so the process group may be made later. Pass it and `world_size` where ranks
            share data, as in tensor parallelism.
        world_size: By default found in the same way. Pass 1 to read everything on each rank.
        threads: By default the cores are divided among the workers and the local ranks. A rank that
            Slurm or `taskset` has bound to cores of its own keeps them all.
        transform: It gets numpy arrays. Those that it returns become tensors, also inside dicts,
            lists and tuples.
        processes: Not used in a `DataLoader`'s workers, which take their place.
    """

    _is_read_ahead = False  # By Accelerate, in a pass that has not reached its end.
    _epoch_before_load = 0
    _checkpoint: Mapping[str, Any] | None = None  # What the workers were launched to load.
    _loaded: tuple[int, int, Position] | None = None  # A state's epoch and step, and ours for them.
    _is_solo = False  # The first worker makes all batches of this pass, so that it alone inflates.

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
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        prefetch: int | None = None,
        transform: Transform | None = None,
        processes: int = 0,
        compression: str | None = "auto",
        on_corrupt: str = "raise",
        max_record_size: int = MAX_RECORD_SIZE,
    ) -> None:
        super().__init__(
            paths,
            features,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            shuffle_buffer=shuffle_buffer,
            last_batch=last_batch,
            bucket=bucket,
            # What is left out is settled on use, since the process group may start later.
            rank=0 if rank is None or world_size is None else rank,
            world_size=1 if world_size is None else world_size,
            threads=threads,
            prefetch=prefetch,
            transform=transform,
            processes=processes,
            compression=compression,
            on_corrupt=on_corrupt,
            max_record_size=max_record_size,
        )
        self._held = cursor_of(self)
        self._given_place = rank, world_size
        self._job = current_job()
        self._by_workers, self._edition = False, 0
        self._open_ledger()
        self._launches: dict[int, int] = {}
        self._launcher = 0
        # These two are for the copies in workers.
        self._passes = 0
        self._resumed: Position | None = None
        self._held.prepare()
        _datasets[id(self)] = self

    def _open_ledger(self) -> None:
        self._ledger = Ledger(self._held.position, self._by_workers, self._held.log.skips)

    def _catch_up(self) -> None:
        """In the parent, learn the rank and what the workers have done."""
        if get_worker_info() is not None:
            return
        self._job = current_job()
        if self._ledger.owner != os.getpid():  # Ranks that were forked or spawned count apart.
            self._open_ledger()
        entry = self._ledger.read()
        self._by_workers, self._edition = entry.by_workers, entry.edition
        if entry.by_workers:
            self._held.move_to(entry.position)

    def _settle(self) -> None:
        self._catch_up()
        self._refuse_second_division()
        rank, size = self._job.place(*self._given_place)
        worker = get_worker_info()
        cores = self._job.cores // (worker.num_workers if worker and not self._is_solo else 1)
        self._held.place(rank, size, max(cores, 1), in_worker=worker is not None)

    def _refuse_second_division(self) -> None:
        if self._job.world_size > 1:
            accelerate.refuse_losses(self._given_place[1] or self._job.world_size)

    def _publish(self) -> None:
        if (worker := get_worker_info()) is None:
            self._ledger.publish(self._held.position)
        else:  # It speaks for itself alone: another worker may have begun the pass already.
            start = self._held.upcoming()
            self._resumed = start.at_step(start.step + worker.id)

    def __iter__(self) -> Iterator[Any]:
        is_sent = is_fetched_plainly(self) and get_worker_info() is not None
        if self._resumed is None:  # A pass goes on as it began.
            self._is_solo = is_sent and self._held.mostly_inflates()
        return _Batches(self, self._next_pass(), is_sent)

    def _next_pass(self, runner: Runner | None = None) -> Pass:
        self._settle()
        if (worker := get_worker_info()) is None:
            current = self._held.begin(runner)
            self._is_read_ahead = accelerate.is_prepared()
            self._publish()
            return current
        resumed, self._resumed = self._resumed, None
        self._passes += 1
        # One thread launches a DataLoader's workers in their order, so they all find one name.
        name = self._launcher, self._launches.get(self._launcher, 0) - worker.id, self._passes
        at_launch = (self._edition, self._held.upcoming()) if self._passes == 1 else None
        start = self._ledger.join(name, worker.num_workers, at_launch, resumed)
        # The DataLoader asks its workers in turn, which restores the order.
        return self._pass_from(resumed or start.at_step(start.step + worker.id))

    def _pass_from(self, position: Position) -> Pass:
        worker = get_worker_info()
        if worker is None or not self._is_solo:
            return self._held.begin(start=position, stride=worker.num_workers if worker else 1)
        current = self._held.begin(start=position)
        if worker.id:
            current.close()
        return current

    def repeat(self, epochs: int | None = None) -> Iterator[Any]:
        """Iterate that many epochs, or without end. Worker processes last through all of them."""
        return self._in_tensors(self._held.repeat(epochs, self._next_pass))

    def _in_tensors(self, batches: Generator[Any, None, None]) -> Iterator[Any]:
        self._settle()
        with contextlib.closing(batches):
            reported = len(self._held.log.skipped)
            for batch in batches:
                reported = self._share_losses(reported)
                yield to_tensors(batch)

    def _share_losses(self, reported: int) -> int:
        """In a worker, pass on the losses after the first `reported`."""
        losses = self._held.log.skipped
        if len(losses) > reported and get_worker_info() is not None:
            self._ledger.exchange_losses(losses[reported:])
        return len(losses)

    @property
    def epoch(self) -> int:
        """The epoch that began last, here or in workers, or the next one if that was set since."""
        self._catch_up()
        return super().epoch

    @property
    def skipped(self) -> list[Skipped]:
        """The ranges left out so far, here or in workers, each listed once."""
        self._catch_up()
        for loss in self._ledger.exchange_losses([]):
            self._held.log.note(loss)
        return super().skipped

    def __len__(self) -> int:
        """The number of this rank's batches in an epoch, over all workers."""
        if not self._held.running():
            self._settle()
        return super().__len__()

    def peek(self) -> Any:
        """Return the next batch, and change nothing. With workers, the next epoch's first."""
        if not self._held.running():
            self._settle()
        return to_tensors(super().peek())

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch, also in persistent workers. Call it before `iter()`."""
        self._catch_up()
        self._refuse_second_division()
        if accelerate.is_counting_epochs():  # It knows of no loaded state, nor of an epoch we set.
            return
        resumed = self._resumed
        super().set_epoch(epoch)
        if resumed is None or resumed.epoch != epoch:
            self._publish()

    def state_dict(self) -> dict[str, Any]:
        """Describe what the caller has consumed. It survives JSON, and is the same on each rank.

        Raises:
            LoaderStateError: A `DataLoader`'s workers do the reading. Use `StatefulDataLoader`.
                Or Accelerate has read ahead. Use its `use_stateful_dataloader`.
        """
        self._catch_up()
        if not self._held.position.started:
            self._settle()
        if (worker := get_worker_info()) is not None and (self._passes or self._resumed):
            state = self._held.state_at(self._resumed or self._held.position)
            state["worker"] = [worker.id, worker.num_workers]
            return state | ({"solo": True} if self._is_solo else {})
        if self._by_workers and worker is None:
            raise LoaderStateError(
                "a DataLoader's workers read this data set, so it cannot know what was consumed;"
                " use torchdata's StatefulDataLoader and its state_dict(), or num_workers=0"
            )
        is_midway = self._held.position.started and self._held.position.step
        if self._is_read_ahead and is_midway and worker is None and not accelerate.is_prepared():
            raise LoaderStateError(
                "Accelerate reads this data set ahead of the loop, so it cannot know what was"
                " consumed; leave the loader out of accelerator.prepare(), or set"
                " use_stateful_dataloader=True and save the prepared loader's state_dict()"
            )
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next pass give the batches that were still to come, with or without workers.

        It also takes the whole checkpoint of a `StatefulDataLoader` that had workers. Use that to
        change `num_workers` or to pass `strict`, which torchdata cannot do. Such a checkpoint loads
        with another `batch_size` or `world_size` if it was taken at a multiple of
        `snapshot_every_n_steps`.

        A `StatefulDataLoader`'s checkpoint from inside the loop, after an epoch's last batch,
        resumes with an empty pass. One from after the loop resumes with the next epoch, and only
        that lets workers follow a `set_epoch` of a later one.

        Raises:
            LoaderStateError: The state is from other data or order settings, or is malformed.
        """
        self._settle()
        self._epoch_before_load = self._held.chosen_epoch()
        if stateful.is_checkpoint(state):
            state = stateful.earliest_state(state, None)
            self._held.resume(self._held.position_in(state, strict))
            self._publish()
            return
        if not isinstance(state, Mapping) or "worker" not in state:
            position = self._held.position_in(state, strict)
            self._held.resume(position)
            self._loaded = state["epoch"], state["step"], position.at_step(position.step)
            self._publish()
            return
        worker = get_worker_info()
        if worker is None or list(state["worker"]) != [worker.id, worker.num_workers]:
            raise LoaderStateError(
                "the state is that of one worker; load the whole checkpoint into a"
                " StatefulDataLoader with the same num_workers"
            )
        position, settings = self._held.position_in(state), self._held.settings
        if (state["batch_size"], state["world_size"]) != (settings.batch_size, settings.world_size):
            # The DataLoader goes on with the worker whose turn it was, so they keep their turns.
            earliest = stateful.earliest_state(self._checkpoint, state["data"])
            position = self._held.position_in(earliest)
            position.step += state["step"] - earliest["step"]
        self._resumed, self._is_solo = position, bool(state.get("solo"))
        self._loaded = state["epoch"], state["step"], position.at_step(position.step)

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        state = super().__getstate__() | {"_held": None}
        if get_spawning_popen() is None:  # A copy that goes its own way.
            return state | {"_ledger": None, "_launches": {}}
        self._refuse_second_division()  # A spawned worker cannot see who started it.
        self._count_launch()
        return state | {"_launcher": threading.get_ident(), "_checkpoint": self._checkpoint}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._held = cursor_of(self)
        if state["_ledger"] is None:
            self._open_ledger()
        _datasets[id(self)] = self

    def _count_launch(self) -> None:
        """Number the processes that this thread starts with a copy of the data set."""
        thread, self._checkpoint = threading.get_ident(), stateful.checkpoint_being_loaded()
        self._launches[thread] = self._launches.get(thread, 0) + 1


class _Batches:
    """One pass, in tensors. `StatefulDataLoader` saves and restores it after the data set."""

    def __init__(self, dataset: RecordDataset, current: Pass, is_sent: bool) -> None:
        self._dataset = dataset
        self._pass = current
        self._is_sent = is_sent  # Straight into the queue to the parent.
        self._reported = len(dataset._held.log.skipped)
        self._error_at_end: LoaderStateError | None = None

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        try:
            batch = self._next()
        except RecordIOError as error:
            if self._is_sent:
                return WholeError(error)
            raise
        finally:
            self._reported = self._dataset._share_losses(self._reported)
        return Parcel(batch) if self._is_sent else to_tensors(batch)

    def _next(self) -> Any:
        if not self._pass.position.started:
            self._pass.position.started = True
            self._dataset._publish()
        try:
            return next(self._pass)
        except StopIteration:
            if self._error_at_end is not None:
                raise self._error_at_end from None
            if self._pass.position is self._dataset._held.position:
                self._dataset._is_read_ahead = False
            raise

    def close(self) -> None:
        self._pass.close()

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self._pass.position.epoch, "step": self._pass.position.step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        dataset, is_parent = self._dataset, get_worker_info() is None
        # A StatefulDataLoader loads only in `iter()`, so after a `set_epoch` that came later.
        current, wanted = self._pass.position, dataset._epoch_before_load
        saved = current.at_epoch(state["epoch"]).at_step(state["step"])
        if dataset._loaded and dataset._loaded[:2] == (state["epoch"], state["step"]):
            saved = dataset._loaded[2]
        is_overruled = wanted > saved.epoch
        if is_overruled and is_parent:
            self._restart(saved.at_epoch(wanted))
            # If its loop had ended, the StatefulDataLoader drops this pass unread.
            self._pass.position.started = False
        elif (saved.epoch, saved.step) != (current.epoch, current.step):
            # A data set that was saved at an epoch's end has moved on to the next. The
            # StatefulDataLoader will do that too, which would skip an epoch.
            self._restart(saved.at_step(saved.step))
        if is_parent:
            dataset._publish()
        elif is_overruled:
            # Workers read ahead even in a pass that is dropped, so they cannot tell whether the
            # later epoch would be used up. An error in a dropped pass is never seen.
            self._error_at_end = LoaderStateError(
                f"set_epoch({wanted}) was called, but the StatefulDataLoader's checkpoint was saved"
                f" inside the loop over epoch {saved.epoch}, and its workers can only finish that;"
                f" resume with set_epoch({saved.epoch}), or save after the loop"
            )

    def _restart(self, position: Position) -> None:
        self._pass.close()
        self._pass = self._dataset._pass_from(position)


_datasets: weakref.WeakValueDictionary[int, RecordDataset] = weakref.WeakValueDictionary()


def _before_fork() -> None:
    """Do for a forked worker what pickling does for a spawned one."""
    if get_worker_info() is None:
        for dataset in list(_datasets.values()):
            dataset._catch_up()
            dataset._count_launch()


def _after_fork() -> None:
    if get_worker_info() is None:
        for dataset in list(_datasets.values()):
            dataset._launcher = threading.get_ident()  # The child is the thread that forked.
            dataset._held.disown()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
