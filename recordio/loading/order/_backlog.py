"""Records that a stream has given and no task has taken yet."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from recordio.containers._scan import Records


class Backlog:
    """Reads a stream as far as it is asked to.

    Attributes:
        count: The records that are waiting.
        error: What ended the stream, which is due once the records before it are delivered.
    """

    def __init__(self, stream: Iterator[Records]) -> None:
        self._stream: Iterator[Records] | None = stream
        self._waiting: collections.deque[Records] = collections.deque()
        self._bytes_read = 0
        self._records_read = 0
        self.count = 0
        self.error: Exception | None = None

    @property
    def ended(self) -> bool:
        return self._stream is None

    @property
    def mean_size(self) -> int:
        return self._bytes_read // max(self._records_read, 1)

    def read(self) -> None:
        """Add the stream's next records, or note its end."""
        assert self._stream is not None
        try:
            records = next(self._stream, None)
        except Exception as error:
            records, self.error = None, error
        if records is None:
            self._stream = None
            return
        self._waiting.append(records)
        self.count += len(records)
        # Recent records weigh most, since some may be far larger than earlier ones.
        self._records_read = self._records_read // 4 + len(records)
        self._bytes_read = self._bytes_read // 4 + records.nbytes

    def fill(self, count: int) -> None:
        while self.count < count and not self.ended:
            self.read()

    def peek(self, count: int) -> list[Records]:
        """Up to `count` of the first records, which stay in the backlog."""
        self.fill(count)
        runs = []
        for records in self._waiting:
            if count <= 0:
                break
            runs.append(records if len(records) <= count else records.cut(0, count))
            count -= len(records)
        return runs

    def take(self, count: int) -> list[Records]:
        runs = self.peek(count)
        for run in runs:
            whole = self._waiting.popleft()
            self.count -= len(run)
            if run is not whole:
                self._waiting.appendleft(whole.cut(len(run), len(whole)))
        return runs
