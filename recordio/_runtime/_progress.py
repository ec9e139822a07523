"""A progress bar for long waits inside the library. It is only ever drawn for a person."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from typing import TextIO

from recordio._runtime._descriptors import try_lock, unlock

DELAY_SECONDS = 2.0
REDRAW_SECONDS = 0.2
_WIDTH = 20
# Those of torchrun, Slurm, Open MPI and other MPIs.
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")

screen = threading.Lock()
"""Held by whatever draws on this process's last line."""


def _is_watched(stream: TextIO | None) -> bool:
    if stream is None or os.environ.get("RECORDIO_PROGRESS") == "0":
        return False
    if any(os.environ.get(name, "0") not in ("", "0", "-1") for name in _RANK_VARIABLES):
        return False
    if any(kind.__module__.startswith("ipykernel.") for kind in type(stream).__mro__):
        return True
    try:
        return stream.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):  # It is a logger's stand-in, or closed.
        return False


class ProgressBar:
    """A context manager. Any thread may call `advance`, with amounts that add up to `total`."""

    def __init__(self, action: str, total: int) -> None:
        self._action, self._total, self._done = action, max(total, 1), 0
        self._counting = threading.Lock()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def advance(self, amount: int) -> None:
        with self._counting:
            self._done += amount

    def __enter__(self) -> ProgressBar:
        if _is_watched(sys.stderr):
            arguments = sys.stderr, time.monotonic()
            thread = threading.Thread(None, self._run, "recordio-progress", arguments, daemon=True)
            with contextlib.suppress(RuntimeError):  # The system has no thread to spare.
                thread.start()
                self._thread = thread
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._thread is not None:
            self._thread.join()

    def _run(self, stream: TextIO, began: float) -> None:
        if self._ended.wait(DELAY_SECONDS) or not screen.acquire(blocking=False):
            return
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            stack.callback(screen.release)
            # Ranks that no variable names still share their terminal, and one gets its lock.
            with contextlib.suppress(OSError):
                terminal = os.open(os.ttyname(stream.fileno()), os.O_WRONLY | os.O_NOCTTY)
                stack.callback(os.close, terminal)
                if not try_lock(terminal):
                    return
                stack.callback(unlock, terminal)
            self._draw(stream, began)

    def _draw(self, stream: TextIO, began: float) -> None:
        width = 0
        while True:
            line = self._line(time.monotonic() - began)
            width = max(width, len(line))
            print(f"\r{line:{width}}", end="", file=stream, flush=True)
            if self._ended.wait(REDRAW_SECONDS):
                break
        print(f"\r{'':{width}}\r", end="", file=stream, flush=True)

    def _line(self, seconds: float) -> str:
        share = min(self._done / self._total, 1)
        line = f"{self._action} [{'#' * int(share * _WIDTH):{_WIDTH}}] {int(100 * share):3}%"
        if share:
            minutes, rest = divmod(round(seconds / share - seconds), 60)
            line += f"  {minutes}:{rest:02} left"
        return line
