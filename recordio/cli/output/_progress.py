"""One line on a terminal's stderr that shows how far a command has got."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from recordio._runtime._progress import screen
from recordio.cli.output._terminal import byte_size, counted, is_terminal, overlays, printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

Part = TypeVar("Part")

# A command that ends sooner draws nothing, and does not load rich for it.
_DELAY_SECONDS = 0.3
_REDRAW_SECONDS = 0.1


class Progress:
    """A context manager. Any thread may call `advance`, and `say` and `note` work meanwhile.

    Args:
        total_bytes: What the sizes given to `advance` will add up to, if that is known.
    """

    def __init__(self, action: str, total_bytes: int | None = None) -> None:
        self._action = printable(action)
        self._total = total_bytes
        self.records = self._bytes = 0
        self._began = time.monotonic()
        self._counting = threading.Lock()
        self._drawing = threading.RLock()
        self._ended = threading.Event()
        self._live: Live | None = None
        self._thread = threading.Thread(target=self._draw, name="recordio-progress", daemon=True)

    def advance(self, records: int, size: int = 0) -> None:
        with self._counting:
            self.records += records
            self._bytes += size

    def counting(self, parts: Iterable[Part], records_in: Callable[[Part], int]) -> Iterator[Part]:
        for part in parts:
            self.advance(records_in(part))
            yield part

    def __enter__(self) -> Progress:
        if is_terminal(sys.stderr):
            self._has_screen = screen.acquire(blocking=False)  # The library then draws no bar.
            overlays.append(self._lifted)
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._lifted in overlays:
            overlays.remove(self._lifted)
            self._erase()
            self._thread.join()
            if self._has_screen:
                screen.release()

    @contextlib.contextmanager
    def _lifted(self) -> Iterator[None]:
        with self._drawing:
            self._erase()
            yield

    def _erase(self) -> None:
        with self._drawing:
            if self._live is not None:
                self._live.stop()
                self._live = None

    def _draw(self) -> None:
        if self._ended.wait(_DELAY_SECONDS):
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        with contextlib.suppress(OSError):  # The terminal has gone.
            while not self._ended.wait(_REDRAW_SECONDS):
                line = self._line()
                with self._drawing:
                    if self._live is not None:
                        self._live.update(line, refresh=True)
                    elif not self._ended.is_set():
                        self._live = Live(
                            line,
                            console=console,
                            auto_refresh=False,
                            transient=True,
                            redirect_stdout=False,
                            redirect_stderr=False,
                        )
                        self._live.start(refresh=True)
                        console.show_cursor()  # Or a kill would leave the shell without one.

    def _line(self) -> RenderableType:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        facts = [counted(self.records, "record")]
        if self._bytes:
            rate = int(self._bytes / (time.monotonic() - self._began))
            facts += [byte_size(self._bytes), f"{byte_size(rate)}/s"]
        if self._total:
            facts.insert(0, f"{min(self._bytes / self._total, 1):.0%}")
        line = Table.grid(padding=(0, 1))
        line.add_row(
            Text(self._action, no_wrap=True),
            ProgressBar(self._total or None, self._bytes, width=20),
            Text("  ".join(facts), no_wrap=True),
        )
        return line
