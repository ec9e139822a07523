"""Records as one page that needs no other file and runs no script."""

from __future__ import annotations

import base64
import html
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from recordio._runtime._platform import import_extra
from recordio.cli.output._readable import readable
from recordio.cli.output._terminal import counted, printable
from recordio.errors import ParseError
from recordio.example.codecs._image import decode_image
from recordio.storage._damage import warn_user

THUMBNAIL_SIDE = 192
MOST_THUMBNAILS = 16
_SMALLEST_SIDE = 64
_TEXT_WIDTH = 240
_IMAGE_STARTS = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")

_START = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; font: 14px/1.5 system-ui, sans-serif; }
body { margin: 1.5rem; overflow-wrap: anywhere; }
h1 { font-size: 1.3rem; }
h2 { font-size: 1rem; margin: 0 0 .5rem; }
main { display: grid; gap: 1rem; }
main { grid-template-columns: repeat(auto-fill, minmax(min(30rem, 100%), 1fr)); }
section { border: 1px solid #8885; border-radius: 6px; padding: .75rem 1rem; }
small { font-weight: normal; opacity: .7; }
dl { display: grid; grid-template-columns: fit-content(45%) 1fr; gap: .25rem 1rem; margin: 0; }
dt { font-weight: 600; }
dd { margin: 0; font: 13px/1.6 ui-monospace, monospace; white-space: pre-wrap; }
img { margin: 0 4px 4px 0; vertical-align: top; background: #8882; max-width: 100%; }
.enlarged { image-rendering: pixelated; }
</style>
"""


def _text(text: str) -> str:
    return html.escape(printable(text))


def page(title: str, records: Iterable[tuple[str, int, dict[str, Any]]]) -> Iterator[str]:
    """The parts of a page, for records that are given as file, number and values."""
    yield f"{_START}<title>{_text(title)}</title>\n<h1>{_text(title)}</h1>\n<main>\n"
    for path, number, values in records:
        source = "" if path == title else f" <small>of {_text(path)}</small>"
        yield f"<section>\n<h2>Record {number}{source}</h2>\n<dl>\n"
        for key, value in values.items():
            yield f"<dt>{_text(key)}</dt><dd>{_cell(value)}</dd>\n"
        yield "</dl>\n</section>\n"
    yield "</main>\n</html>\n"


def _cell(value: Any) -> str:
    images = list(_images(value))
    shown = images[:MOST_THUMBNAILS]
    side = THUMBNAIL_SIDE if len(shown) == 1 else THUMBNAIL_SIDE // 2
    pictures = "".join(_thumbnail(image, side) for image in shown)
    if images[MOST_THUMBNAILS:]:
        pictures += f" and {counted(len(images) - MOST_THUMBNAILS, 'more image')}"
    text = _text(readable(value, 80 if images else _TEXT_WIDTH))
    return f"<div>{pictures}</div>{text}" if pictures else text


def _images(value: Any) -> Iterator[bytes]:
    if isinstance(value, bytes) and value.startswith(_IMAGE_STARTS):
        yield value
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        yield from itertools.chain.from_iterable(map(_images, value))


def _thumbnail(data: bytes, side: int) -> str:
    """Only pixels reach the page, so that nothing else in the file reaches the browser."""
    try:
        pillow = import_extra("PIL.Image", "image")
        pixels = decode_image(data, dtype="uint8")
    except ImportError as error:
        warn_user(f"the page has no thumbnails: {error}")
        return ""
    except ParseError as error:
        return _text(f"({error.reason}) ")
    image = pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((side, side))
    scale = max(_SMALLEST_SIDE // max(image.size), 1)
    kind = "png" if scale > 1 or "A" in image.mode else "jpeg"
    file = io.BytesIO()
    image.save(file, kind, quality=85)
    style = ' class="enlarged"' * (scale > 1)
    return (
        f'<img alt="{pixels.shape[1]}x{pixels.shape[0]} image" width="{image.width * scale}"{style}'
        f' src="data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}">'
    )
