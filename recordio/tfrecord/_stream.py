"""One TFRecord file from its first byte to its last."""

from __future__ import annotations

from collections.abc import Iterator

from recordio.containers._container import MAX_RECORD_SIZE
from recordio.containers._promises import held_to_promises
from recordio.errors import CorruptRecordError
from recordio.example.wire._block import Block
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._foreign import PLAIN_TEXT, TABLES, foreign_kind
from recordio.storage._inflate import GZIP_MAGIC, inflated, looks_like_zlib
from recordio.storage._input import ChunkInput
from recordio.storage._listing import GLOB_HINT
from recordio.storage._location import HEAD_SIZE, Location, SeekableLocation
from recordio.tfrecord._chains import unbroken_chains
from recordio.tfrecord._fetch import Unchecked
from recordio.tfrecord._scanner import Scanner, starts_with_header

_REACH = 1 << 20
"""How far a chain of headers must hold. A payload with more of framed records can mislead."""
_SEARCH_STEP = 1 << 19
_HEADER_SIZE = 12
_CONVERT = "`recordio convert` makes records of CSV, JSON Lines and Parquet"
_UNKNOWN = "a file of an unknown kind"
_DESCRIPTIONS = {"none": "not compressed", "gzip": "gzip-compressed", "zlib": "zlib-compressed"}


def compression_of(head: bytes) -> Compression:
    """Detect the compression from a file's first bytes."""
    # A first record of 35,615 bytes spells gzip's magic, so the length's CRC decides first.
    if starts_with_header(head):
        return "none"
    # A MindRecord header of 559,903 bytes spells it too, and then opens a JSON object.
    if head.startswith(GZIP_MAGIC) and head[2:3] in (b"\x08", b"") and head[8:9] != b"{":
        return "gzip"
    return "zlib" if looks_like_zlib(head) and not foreign_kind(head) else "none"


def looks_like_tfrecord(head: bytes) -> bool:
    return starts_with_header(head) or compression_of(head) != "none"


def refuse_foreign(location: Location, salvage: bool) -> None:
    """Raise if a file is plainly of another kind, so that a long job does not fail late."""
    if not looks_like_tfrecord(location.head):
        _foreign_error(location, location.head, "none", salvage)


def refuse_other_compression(location: Location, head: bytes, expected: Compression) -> None:
    if expected == "auto" or not looks_like_tfrecord(head):
        return
    if (found := compression_of(head)) != expected:
        raise CorruptRecordError(
            f"expected a file that is {_DESCRIPTIONS[expected]}, found one that is"
            f" {_DESCRIPTIONS[found]}; compression='auto' detects it",
            *(location.name, 0, 0),
        )


def stream_file(
    location: Location,
    file: int,
    compression: Compression,
    *,
    salvage: bool,
    lazy: bool = False,
    bold: bool = False,
    max_record_size: int = MAX_RECORD_SIZE,
) -> Iterator[Block | Unchecked | Damage]:
    """Yield a file's records and damage in order. Without `salvage`, damage is the last item.

    With `lazy`, checking and some reading are left to each item's `load`.

    Raises:
        CorruptRecordError: The file is of another kind or compression.
    """
    source = location.open()
    head = location.head_of(source)
    refuse_other_compression(location, head, compression)
    found = compression_of(head)
    if found != "none":
        source = ChunkInput(inflated(source, found))
        head = source.peek(HEAD_SIZE)
    doubt = None if starts_with_header(head) else _foreign_error(location, head, found, salvage)
    lazy = lazy and not salvage
    scanner = Scanner(source, location.name, file, max_record_size, salvage, lazy)
    scanner.bold = bold
    for item in held_to_promises(scanner, location):
        if isinstance(item, Damage):
            yield _with_hint(item, location)
        else:
            doubt = None
            yield Unchecked(item, scanner.hop_input, location.name) if lazy else item
    if doubt:
        raise doubt


def _foreign_error(
    location: Location, head: bytes, compression: Compression, salvage: bool
) -> CorruptRecordError | None:
    """Raise for a file of a known other kind.

    Text or unknown bytes may only have overwritten the start of a record file. A salvaging reader
    gets that error returned, to raise if it finds no record.
    """
    known = foreign_kind(head)
    # Even a damaged length has zeros in its high bytes.
    if known is None and salvage and location.listed and len(head) >= 8 and 0 not in head[5:8]:
        known = _UNKNOWN, ""
    if known is None:
        return None
    kind, remedy = known
    wrapping = "" if compression == "none" else f" inside {compression} compression"
    advice = remedy or (GLOB_HINT if location.listed else _CONVERT if kind in TABLES else "")
    error = CorruptRecordError(
        f"expected a TFRecord file, found {kind}{wrapping}{advice and '; '}{advice}",
        *(location.name, 0, 0),
    )
    if salvage and kind in (PLAIN_TEXT, _UNKNOWN):
        return error
    raise error


def _with_hint(damage: Damage, location: Location) -> Damage:
    is_in_header = any(words in damage.error.reason for words in ("length's", "header's"))
    if damage.error.offset == 0 and is_in_header:
        damage.error.reason += "; this may not be a TFRecord file"
        if location.listed:
            damage.error.reason += f"; {GLOB_HINT}"
    return damage


def find_boundary(location: SeekableLocation, start: int, stop: int) -> int | None:
    """The first header from which others follow for `_REACH` bytes, or just to the file's end."""
    size = location.stamp().size
    for base in range(start, min(stop, size), _SEARCH_STEP):
        starts = min(_SEARCH_STEP, stop - base)
        data = location.read_at(base, min(starts + _REACH + _HEADER_SIZE, size - base))
        for first, landing in unbroken_chains(data, starts, _REACH):
            at = base + landing
            if at == size or (at < size and starts_with_header(location.read_at(at, _HEADER_SIZE))):
                return base + first
    return None
