"""Lines for people. Whatever text they hold, it cannot act on the terminal."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TextIO, TypeAlias

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

Styled: TypeAlias = "str | tuple[str, str]"
"""Text, or text and a rich style such as "bold"."""

_COLOURS = {"error": "red", "warning": "yellow"}

overlays: list[Callable[[], AbstractContextManager[object]]] = []
"""For what is drawn below the last line: a way to take it off the screen for a moment."""


def printable(text: str) -> str:
    """Spell out control characters, line breaks, bidi controls and undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def _escape(char: str) -> str:
    if "\udc80" <= char <= "\udcff":  # How Python holds a file name's byte that is not UTF-8.
        return f"\\x{ord(char) - 0xDC00:02x}"
    return repr(char)[1:-1]


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def say(*parts: Styled) -> None:
    """Print one line of a command's result on stdout."""
    _print(sys.stdout, parts)


def note(text: str) -> None:
    """Print one line on stderr. One that starts with "error:" or "warning:" gets its colour."""
    _print(sys.stderr, [(text, _COLOURS.get(text.partition(":")[0], ""))])


def _print(stream: TextIO | None, parts: Sequence[Styled]) -> None:
    if stream is None:
        return
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    on_screen = is_terminal(stream)
    if on_screen and not os.environ.get("NO_COLOR") and any(style for _, style in pairs):
        from rich.style import Style

        line = "".join(Style.parse(style).render(printable(text)) for text, style in pairs)
    else:
        line = "".join(printable(text) for text, _ in pairs)
    if on_screen and overlays:
        with overlays[-1]():
            print(line, file=stream, flush=True)
    else:
        print(line, file=stream)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def byte_size(size: int) -> str:
    if size < 1000:
        return counted(size, "byte")
    amount, units = size / 1000, ["kB", "MB", "GB", "TB", "PB"]
    while amount >= 999.95 and units[1:]:
        amount, units = amount / 1000, units[1:]
    return f"{amount:.1f} {units[0]}"


def width_of(text: str) -> int:
    """The columns that `say` takes for it."""
    shown = printable(text)
    if shown.isascii():
        return len(shown)
    from rich.cells import cell_len

    return cell_len(shown)


def padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))
