"""A clock for the retries of requests, on which a pause takes no time."""

import asyncio
import contextvars

from recordio.storage.remote import _retry
from recordio.storage.remote._store import Store


class Clock:
    """Each request has its own time, so that pauses side by side do not add up.

    `now` is the furthest that any has got, and where the next one starts.
    """

    def __init__(self):
        self.now = 0.0
        self._own = contextvars.ContextVar("time")

    def monotonic(self):
        self._own.set(self._own.get(self.now))
        return self._own.get()

    async def sleep(self, store, seconds):
        self._own.set(self.monotonic() + seconds)
        self.now = max(self.now, self.monotonic())
        if store._is_async:
            await asyncio.sleep(0)


def fake_clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_retry, "time", clock)
    monkeypatch.setattr(_retry, "FIRST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(_retry, "_last_notice", -_retry.PATIENCE_SECONDS)
    monkeypatch.setattr(Store, "sleep", lambda store, seconds: clock.sleep(store, seconds))
    return clock
