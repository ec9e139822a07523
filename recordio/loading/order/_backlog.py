"""Records that a stream has given and no task has taken yet."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from recordio.containers._scan import Records


class Backlog:
    """Reads a stream as far as it is asked to.

    Attributes:
        count: The records that are waiting.
        mean_size: The bytes in a recent record.
        error: What ended the stream, which is due once the records before it are delivered.
    """

    def __init__(self, stream: Iterator[Records]) -> None:
        self._stream = stream
        self._waiting: collections.deque[Records] = collections.deque()
        self._bytes_read = self._records_read = 0
        self.count = self.mean_size = 0
        self.ended = False
        self.error: Exception | None = None

    def read(self) -> None:
        """Add the stream's next records, or note its end."""
        try:
            records = next(self._stream, None)
        except Exception as error:
            records, self.error = None, error
        if records is None:
            self._stream, self.ended = iter(()), True
            return
        self._waiting.append(records)
        self.count += (count := len(records))
        # Recent records weigh most, since some may be far larger than earlier ones.
        self._records_read = self._records_read // 4 + count
        self._bytes_read = self._bytes_read // 4 + records.nbytes
        self.mean_size = self._bytes_read // (self._records_read or 1)

    def fill(self, count: int) -> None:
        while self.count < count and not self.ended:
            self.read()

    def peek(self, count: int) -> list[Records]:
        """Up to `count` of the first records, which stay in the backlog."""
        runs = self.take(count)
        self._waiting.extendleft(reversed(runs))
        self.count += sum(map(len, runs))
        return runs

    def take(self, count: int) -> list[Records]:
        if self.count < count:
            self.fill(count)
            count = min(count, self.count)
        self.count -= count
        runs: list[Records] = []
        while count:
            records = self._waiting.popleft()
            if (size := len(records)) > count:
                self._waiting.appendleft(records.cut(count, size))
                return [*runs, records.cut(0, count)]
            runs.append(records)
            count -= size
        return runs
