"""Runs of chunks, which a loader's idle threads decode before their turns."""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterable, Iterator

from recordio._runtime._chores import current_chores
from recordio.arrayrecord._chunks import decode
from recordio.arrayrecord._tables import COUNT, DECODED
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage

_MOST_BYTES_AHEAD = 1 << 26


class Run:
    """Chunks that have been read. The first thread that asks decodes them."""

    def __init__(self, raw: Array, table: Array, most: int) -> None:
        self.table = table
        self.size = int((table[:, DECODED] + 40 * table[:, COUNT]).sum())
        self._raw: Array | None = raw
        self._most = most
        self._busy = threading.Lock()
        self._outcome: tuple[Block, Array] | BaseException

    def try_decoding(self) -> bool:
        """It never raises or waits."""
        if self._raw is None or not self._busy.acquire(blocking=False):
            return False
        try:
            if self._raw is not None:
                self._outcome = decode(self._raw, self.table, self._most)
        except BaseException as error:
            self._outcome = error.with_traceback(None)
        finally:
            self._raw = None
            self._busy.release()
        return True

    @property
    def is_decoded(self) -> bool:
        return self._raw is None

    def decoded(self) -> tuple[Block, Array]:
        """The records, and the fault of each chunk."""
        self.try_decoding()
        with self._busy:
            if isinstance(self._outcome, BaseException):
                raise self._outcome
            return self._outcome


def decoded_ahead(items: Iterable[Run | Damage]) -> Iterator[Run | Damage]:
    """Give the same items, having read a few more for other threads to work on."""
    if (chores := current_chores()) is None:
        yield from items
        return
    waiting: collections.deque[Run | Damage] = collections.deque()

    def runs() -> list[Run]:
        return [each for each in waiting.copy() if isinstance(each, Run)]

    def chore(is_idle: bool) -> bool:
        return is_idle and any(run.try_decoding() for run in runs())

    def first() -> Run | Damage:
        while isinstance(item := waiting[0], Run) and not item.is_decoded and chore(True):
            pass
        return waiting.popleft()

    chores.offers.append(chore)
    try:
        failure = None
        try:
            for item in items:
                waiting.append(item)
                while len(waiting) > chores.threads or (
                    sum(run.size for run in runs()) > _MOST_BYTES_AHEAD
                ):
                    yield first()
        except Exception as error:  # It is due after what was read before it.
            failure = error
        while waiting:
            yield first()
        if failure:
            raise failure
    finally:
        chores.offers.remove(chore)
        failure = None  # Its traceback holds this frame.
