"""Looks at some records of every file, the same ones on every machine and in every run."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator

import numpy as np

from recordio.containers._container import Container
from recordio.containers._scan import Item, between, blocks, ignore_damage
from recordio.errors import CorruptRecordError
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._each_file import in_turn, keep_in_cache
from recordio.storage._location import Pipe

# With more files than this, a share of each would be smaller than one read.
_MOST_SHARES = 128
_SLOW_PIPE_SECONDS = 2.0


class _Recording:
    """A pipe's stream, which keeps what a sample has seen for the pass that follows."""

    def __init__(self, items: Iterator[Item], salvage: bool) -> None:
        self._items = items
        self._salvage = salvage
        self._kept: collections.deque[Item] = collections.deque()
        self._error: BaseException | None = None

    def look(self) -> Iterator[Item]:
        yield from list(self._kept)
        while self._error is None:
            try:
                self._kept.append(next(self._items))
            except StopIteration:
                return
            except BaseException as error:  # It ends the stream, which must not pass for whole.
                self._error = error
            else:
                yield self._kept[-1]
        raise self._error

    def replay(self, salvage: bool) -> Iterator[Item]:
        while (item := self._kept.popleft() if self._kept else next(self._items, None)) is not None:
            if isinstance(item, Damage) and salvage and not self._salvage:
                raise item.error  # What follows it is out of reach.
            yield item
            if isinstance(item, Damage) and not salvage:
                return
        if self._error is not None:
            raise self._error


class Sampler:
    """Streams a list of files, and samples them without using up a pipe."""

    def __init__(self, container: Container) -> None:
        self._container, self._locations = container, container.locations
        self._recordings: dict[int, _Recording] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._container,)

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Item]:
        if (recording := self._recordings.pop(file, None)) is not None:
            return recording.replay(salvage)
        container, location = self._container, self._locations[file]
        if not location.is_remote:
            return container.stream(file, salvage, lazy)
        from recordio.containers._second_look import cached_stream

        stream = functools.partial(container.stream, file, salvage)
        return cached_stream(stream, location, container.is_positional(file), salvage, lazy)

    def first_blocks(self) -> Generator[Block, None, None]:
        """The intact records in order."""
        keep_in_cache(self._locations)
        first = in_turn([0], self._locations, 1)  # Its first record may be all that is wanted.
        for file in itertools.chain(first, range(1, len(self._locations))):
            yield from blocks(self._look(file, True), ignore_damage)

    def sample(
        self, max_bytes: int | None, salvage: bool, in_haste: bool = False
    ) -> Iterator[Block | Damage]:
        """Yield the first records of files all over the list, and the damage among them.

        The record that reaches `max_bytes` is the last, so data of up to that size is read whole.
        `in_haste` ends it with what a slow pipe has given soon after its first record.
        """
        deadline = _Deadline(_SLOW_PIPE_SECONDS if in_haste else math.inf)
        look = functools.partial(self._look, deadline=deadline)
        budget = 2**62 if max_bytes is None else max_bytes
        overhead = self._container.overhead
        least_share = budget // _MOST_SHARES + 1
        pipes = [file for file, each in enumerate(self._locations) if isinstance(each, Pipe)]
        waiting = collections.deque(self._spread(pipes, whole=max_bytes is None))
        unfinished: list[_Reading] = []
        keep_in_cache(self._locations)
        likely = max_bytes and max(budget // max(len(waiting), 1), least_share)
        turns = in_turn(waiting.copy(), self._locations, likely)
        while waiting and budget > 0:
            share = max(budget // (len(waiting) + bool(pipes)), min(least_share, budget))
            waiting.popleft()
            reading = _Reading(next(turns), look, salvage, overhead)
            yield from reading.take(share)
            budget -= reading.spent
            unfinished += [] if reading.is_finished else [reading]
        # Pipes take no turns: a later one may only be written once the earlier ones were read.
        for reading in [
            *(_Reading(file, look, salvage, overhead) for file in pipes),
            *unfinished,
        ]:
            if budget > 0 and not (deadline.has_passed and reading.file in pipes):
                yield from reading.take(budget)
                budget -= reading.spent

    def _spread(self, pipes: list[int], whole: bool) -> list[int]:
        """The first file, the last, then ever closer ones, so that any start covers the list."""
        files = sorted(set(range(len(self._locations))).difference(pipes))
        if whole or len(files) <= 2:
            return files
        places = sorted(range(1, len(files) - 1), key=lambda place: f"{place:064b}"[::-1])
        return [files[0], files[-1], *(files[place] for place in places)]

    def _look(self, file: int, salvage: bool, deadline: _Deadline | None = None) -> Iterator[Item]:
        if not isinstance(pipe := self._locations[file], Pipe):
            yield from self.stream(file, salvage, False)
            return
        with self._lock:
            if file not in self._recordings:
                self._recordings[file] = _Recording(self.stream(file, salvage, False), salvage)
            for item in self._recordings[file].look():
                yield item
                if deadline and not isinstance(item, Damage) and deadline.passes(pipe):
                    return


class _Deadline:
    """Runs from the first record that comes through a pipe."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: float | None = None
        self.has_passed = False

    def passes(self, pipe: Pipe) -> bool:
        """Wait until the pipe has more, or the time is up."""
        self._due = self._due or time.monotonic() + self._seconds
        left = self._due - time.monotonic()
        self.has_passed = left <= 0 or (left < math.inf and pipe.stays_silent(left))
        return self.has_passed


class _Reading:
    """How far a sample has got in one file. It holds nothing open between its turns."""

    def __init__(
        self, file: int, look: Callable[[int, bool], Iterator[Item]], salvage: bool, overhead: int
    ) -> None:
        self.file = file
        self._look = look
        self._salvage = salvage
        self._overhead = overhead
        self._taken = 0
        self.spent = 0
        self.is_finished = False

    def take(self, share: int) -> Iterator[Block | Damage]:
        """Go on for `share` bytes. It counts records, since blocks vary with a pipe's timing."""
        self.spent = 0
        passed = self._taken
        try:
            for item in between(self._look(self.file, self._salvage), passed, None):
                if isinstance(item, Damage):
                    if (item.error.record or 0) >= passed:
                        yield item
                    continue
                block = item.load()[0]
                ends = np.cumsum(block.extents()[:, 1] + self._overhead)
                if count := min(int(ends.searchsorted(share - self.spent)) + 1, len(ends)):
                    self._taken += count
                    self.spent += int(ends[count - 1])
                    yield block.cut(0, count)
                if self.spent >= share:
                    return
        except CorruptRecordError as error:
            if self._salvage:  # A file of another kind is refused even then.
                raise
            yield Damage(error, None)
        self.is_finished = True
