"""What a loader needs from its data."""

from __future__ import annotations

import abc
from typing import Any

from recordio.loading.order._task import Outcome, Task
from recordio.storage._damage import Damage


class Source(abc.ABC):
    """Records that can be counted and turned into batches. It must pickle."""

    runs_python = False
    """Whether each record costs enough Python that a task should be one batch."""
    thread_safe = True

    @property
    @abc.abstractmethod
    def features(self) -> Any: ...

    @property
    def is_positional(self) -> bool:
        """Whether records can be read by their numbers."""
        return True

    @abc.abstractmethod
    def count(self) -> int: ...

    def mean_size(self) -> int:
        """The bytes of a typical record."""
        return 0

    def decoded_size(self) -> int:
        """The least bytes that a row takes in a batch, which defaults can make far more."""
        return 0

    def known_damage(self) -> list[Damage]:
        """What `count` has left out."""
        return []

    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Identifies the data for a saved state, wherever it is stored."""

    @abc.abstractmethod
    def make_batches(self, task: Task, batch_size: int, skips: bool) -> Outcome:
        """Give one batch for each of the task's sizes, filled to `batch_size` if it has filler."""

    def version(self) -> object:
        """Changes when a worker process's copy of the source would number records differently."""
        return self.count()

    def current(self, asks_stores: bool = True) -> Source:
        """The data as it is now, which is this source unless it has changed. A pass keeps one."""
        return self

    def confirm(self) -> None:  # noqa: B027
        """Raise if what was read may have come from another version of the data."""

    def prepare(self, by_position: bool) -> None:  # noqa: B027
        """Do now what every worker would otherwise do for itself."""

    def close(self) -> None:  # noqa: B027
        """Let go of open files. The source stays usable."""
