"""Lets a loader stop its threads in the middle of a long read."""

from __future__ import annotations

import threading

_local = threading.local()


class Cancelled(BaseException):
    """Unwinds a worker thread whose result nobody wants any more."""


def cancel_on(event: threading.Event) -> None:
    """Make `check_cancelled` raise in this thread once `event` is set."""
    _local.event = event


def check_cancelled() -> None:
    event = getattr(_local, "event", None)
    if event is not None and event.is_set():
        raise Cancelled
