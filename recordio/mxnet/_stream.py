"""One .rec file from its first byte to its last."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from recordio.containers._promises import held_to_promises
from recordio.containers._scan import scan
from recordio.errors import CorruptRecordError
from recordio.example.wire._block import Block
from recordio.mxnet._scanner import Scanner
from recordio.storage._damage import Damage
from recordio.storage._foreign import PLAIN_TEXT, foreign_kind
from recordio.storage._input import ChunkInput, FileInput
from recordio.storage._location import HEAD_SIZE, Location, SeekableLocation

MAGIC = b"\x0a\x23\xd7\xce"
_GLOB_HINT = "to choose files, pass a glob such as 'folder/*.rec'"
_SEARCH_STEP = 1 << 18
_MAGIC_WORD = int.from_bytes(MAGIC, "little")
# From here on, the word after the magic has a flag that starts no record.
_LATER_PART = 2 << 29


def looks_like_rec(head: bytes) -> bool:
    """Whether the first record starts in `head` or, should that one be damaged, a later one."""
    if head.startswith(MAGIC):
        return True
    starts = range(4, len(head) - 7, 4)
    later = MAGIC in head and any(head.startswith(MAGIC, at) for at in starts)
    return later and foreign_kind(head) is None


def refuse_foreign(location: Location, head: bytes, salvage: bool) -> None:
    """Raise if a file is plainly of another kind. Text may only have overwritten its start."""
    if MAGIC.startswith(head[:4]):
        return
    kind, remedy = foreign_kind(head) or (None, "")
    if salvage and kind in (None, PLAIN_TEXT):
        return
    advice = remedy or (_GLOB_HINT if location.listed else "")
    found = kind or f"one that starts with {head[:4].hex(' ')} and not with the magic number"
    raise CorruptRecordError(
        f"expected an MXNet RecordIO file, found {found}{advice and '; '}{advice}",
        *(location.name, 0, 0),
    )


def stream_file(
    location: Location,
    source: FileInput | ChunkInput,
    file: int = 0,
    *,
    salvage: bool = False,
    lazy: bool = False,
    bold: bool = False,
    stored: dict[int, int] | None = None,
) -> Iterator[Block | Damage]:
    """Yield the records and damage of `source`, the opened `location`. See `Scanner`.

    Raises:
        CorruptRecordError: The file is of another kind.
    """
    refuse_foreign(location, source.peek(HEAD_SIZE), salvage)
    scanner = Scanner(source, location.name, file, salvage, lazy, stored)
    scanner.bold = bold
    yield from held_to_promises(scanner, location)


def intact_blocks(location: Location) -> Iterator[Block]:
    """Yield every record, and raise at the first damage."""
    return scan(stream_file(location, location.open()))


def find_boundary(location: SeekableLocation, start: int, stop: int) -> int | None:
    """The first aligned magic that starts a record. MXNet leaves none in a payload."""
    for base in range(start + -start % 4, stop, _SEARCH_STEP):
        data = location.read_at(base, min(_SEARCH_STEP, stop - base) + 7)
        words = np.frombuffer(data, "<u4", len(data) // 4)
        found = np.flatnonzero((words[:-1] == _MAGIC_WORD) & (words[1:] < _LATER_PART))
        if len(found):
            return base + 4 * int(found[0])
    return None
