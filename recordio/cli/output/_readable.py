"""A record's values in a few words each."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from recordio.cli.output._terminal import byte_size, counted, width_of
from recordio.errors import ParseError
from recordio.example.codecs._image_formats import open_image
from recordio.example.codecs._tensor import parse_tensor

_SHOWN_BYTES = 16
_SHORTEST_TEXT = 12


def readable(value: Any, width: int) -> str:
    """Describe a value in about `width` characters. What is left out is counted."""
    if value is None:
        return "null"
    if isinstance(value, bytes):
        return _bytes(value, width)
    if isinstance(value, str):
        return _text(value, width)
    if isinstance(value, list):
        return _listed(value, width, counted(len(value), "step"), _bracketed)
    if isinstance(value, np.ndarray) and value.ndim:
        return readable(value[0], width) if value.shape == (1,) else _bracketed(value, width)
    return str(value)


def _bracketed(value: Any, width: int) -> str:
    if value is None:
        return "null"
    if value.ndim == 1:
        return _listed(value, width, counted(len(value), "value"), readable)
    return f"shape {value.shape} {_listed(value.reshape(-1), width - 16, '', readable)}"


def _listed(values: Any, width: int, total: str, describe: Callable[[Any, int], str]) -> str:
    parts: list[str] = []
    room = width - 2
    for value in values:
        part = describe(value, width // min(len(values), 2))
        # The last one needs no room for the count.
        needed = len(part) + (0 if len(parts) + 1 == len(values) else len(total) + 8)
        if parts and needed > room:
            return f"[{', '.join(parts)}, ...]{total and f' ({total})'}"
        parts.append(part)
        room -= len(part) + 2
    return f"[{', '.join(parts)}]"


def _text(text: str, width: int) -> str:
    if len(text) <= width and width_of(whole := repr(text)) <= max(width, _SHORTEST_TEXT):
        return whole
    total = f"... ({counted(len(text), 'character')})"
    shown = max(width - len(total) - 2, _SHORTEST_TEXT)
    while shown > _SHORTEST_TEXT and width_of(repr(text[:shown])) + len(total) > width:
        shown -= 1
    return repr(text) if shown >= len(text) else repr(text[:shown]) + total


def _bytes(value: bytes, width: int) -> str:
    size = byte_size(len(value))
    with contextlib.suppress(ParseError):
        image = open_image(value)
        return f"<{image.kind} {image.width}x{image.height}, {size}>"
    with contextlib.suppress(UnicodeDecodeError):
        if "\0" not in (text := value.decode()) and not value.startswith(b"\x08"):
            return _text(text, width)
    if value[:1] == b"\x08" and value[2:3] == b"\x12":  # A TensorProto's dtype, and its shape.
        with contextlib.suppress(ParseError):
            tensor = parse_tensor(value)
            dtype = "bytes" if tensor.dtype == object else tensor.dtype
            start = f"<TensorProto {dtype} {tensor.shape}> "
            return start + _listed(tensor.reshape(-1), width - len(start), "", readable)
    shown = min(max((width - len(size) - 8) // 3, 4), _SHOWN_BYTES)
    return f"<{size}: {value[:shown].hex(' ')}{' ...' * (len(value) > shown)}>"
