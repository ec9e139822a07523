"""One run through an epoch."""

from __future__ import annotations

import collections
import dataclasses
import threading
from collections.abc import Iterator
from typing import Any

from recordio._runtime._sharing import FREE_THREADED
from recordio.errors import LoaderStateError
from recordio.loading.order._position import Position
from recordio.loading.workers._running import Runner
from recordio.sources._task import Outcome
from recordio.storage._damage import DamageLog


class Pass:
    """Iterates every `stride`th batch from `position`, which it moves as the caller takes them.

    Dropping it stops the workers. Threads that share it get each batch once.
    """

    def __init__(self, runner: Runner, position: Position, log: DamageLog, stride: int = 1) -> None:
        self.position = position
        self.is_open = True
        self._stride = stride
        self._runner = runner
        self._outcomes = runner.outcomes(dataclasses.replace(position), stride)
        self._log = log
        self._ahead: collections.deque[Outcome] = collections.deque()
        self._current = Outcome([])  # Its batches are reversed.
        self._interruption: str | None = None
        self._turn = threading.RLock()

    def __iter__(self) -> Iterator[Any]:
        return self

    def _take(self) -> Any:
        """Under the GIL only `_advance` needs the lock, whose cost would show in small batches."""
        while True:
            current = self._current
            try:
                batch = current.batches.pop()
                break
            except IndexError:
                pass
            with self._turn:
                if self._current is current:
                    self._advance()
        if current.batches or not current.cut_short:
            # A step that lacks rows is not done: resuming after it would lose them silently.
            self.position.step += self._stride
        return batch

    def _take_in_turn(self) -> Any:
        with self._turn:
            return self._take()

    __next__ = _take_in_turn if FREE_THREADED else _take

    def _advance(self) -> None:
        try:
            if not self.is_open:
                raise StopIteration
            if self._current.error is not None:
                raise self._current.error
            outcome = self._ahead.popleft() if self._ahead else next(self._outcomes)
            for damage in outcome.damage:
                self._log.report(damage)
        except BaseException as error:
            self.close()
            if self._interruption and isinstance(error, StopIteration):
                raise LoaderStateError(
                    f"this loop over epoch {self.position.epoch} was ended early, at step"
                    f" {self.position.step}, by {self._interruption}"
                ) from None
            raise
        outcome.batches = outcome.batches[::-1]
        self._current = outcome

    def upcoming(self) -> list[Any]:
        """The next batch in a list, or an empty list at the end. It stays due, as does an error."""
        with self._turn:
            return self._upcoming()

    def _upcoming(self) -> list[Any]:
        if found := self._current.batches[-1:]:
            return found
        outcome = self._ahead[-1] if self._ahead else self._current
        while not outcome.batches:
            if outcome.damage and not self._log.skips:
                self._log.report(outcome.damage[0])
            if outcome.error is not None:
                raise outcome.error
            try:
                outcome = next(self._outcomes)
            except StopIteration:
                return []
            except BaseException as error:
                outcome = Outcome([], error=error)
            self._ahead.append(outcome)
        return outcome.batches[:1]

    def interrupt(self, cause: str) -> None:
        """Close it under its user, to whom that must not look like the end of the epoch."""
        if self.is_open:
            self._interruption = cause
        self.close()

    def close(self) -> None:
        self.is_open = False
        if not self._turn.acquire(blocking=False):  # Another thread is waiting in it.
            self._runner.close()
            return
        try:
            self._ahead.clear()
            self._current = Outcome([])
            self._outcomes.close()
        except ValueError:  # A signal's handler has interrupted this thread's wait.
            self._runner.close()
        finally:
            self._turn.release()
