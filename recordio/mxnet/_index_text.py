"""The .idx file: a line with a key, a tab and a position for each record."""

from __future__ import annotations

import array
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from recordio.errors import CorruptRecordError, SchemaError, TruncatedFileError
from recordio.mxnet._fields import Fields
from recordio.mxnet._stream import intact_blocks
from recordio.storage._location import SeekableLocation
from recordio.storage._paths import location_of_path
from recordio.storage.publish import AtomicFile
from recordio.storage.remote._url import is_url, public_name, without_file_scheme

MAX_LINE = 1 << 16
_LINES_AT_ONCE = 1 << 16


class IndexLineError(CorruptRecordError, ValueError):
    """A line of a .idx cannot be read. MXNet raises `ValueError` for that."""


class CutIndexError(TruncatedFileError, IndexLineError):
    """A .idx ends inside a position."""


def idx_beside(rec: str) -> str:
    return rec.removesuffix(".rec") + ".idx"


def is_stream(target: str) -> bool:
    """Whether a .rec goes to a device, pipe or descriptor, beside which no .idx can lie."""
    is_device = os.path.exists(target) and not os.path.isfile(target)
    return is_device or target.startswith(("/dev/fd/", "/dev/std"))


def read_index(path: str, key_type: Callable[[Any], Any]) -> tuple[list[Any], dict[Any, int]]:
    """The keys in line order, and the last position that is given for each."""
    keys: list[Any] = []
    offsets: dict[Any, int] = {}
    for key, offset in index_entries(path, key_type):
        keys.append(key)
        offsets[key] = offset
    return keys, offsets


def _open_text(path: str) -> io.TextIOWrapper:
    if not is_url(path := without_file_scheme(path)):
        return open(path, encoding="utf-8", errors="surrogateescape")
    location = location_of_path(path)
    assert isinstance(location, SeekableLocation)
    content = io.BytesIO(location.read_at(0, location.stamp().size))
    return io.TextIOWrapper(content, encoding="utf-8", errors="surrogateescape")


def index_entries(path: str, key_type: Callable[[Any], Any]) -> Iterator[tuple[Any, int]]:
    earlier = array.array("q")
    with _open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            if line.isspace():
                continue
            fields = line.strip().split("\t")
            try:
                key, offset = key_type(fields[0]), int(fields[1])
            except (ValueError, IndexError):
                offset = -1
            if not 0 <= offset < 2**62 or len(line) > MAX_LINE:
                kind = getattr(key_type, "__name__", key_type)
                raise IndexLineError(
                    f"line {number}: expected a key of type {kind}, a tab and a position,"
                    f" found {line[:60]!r}",
                    public_name(path),
                )
            # A last line needs no line break, but a number that lost digits can be another's.
            if line[-1] != "\n" and len(fields) == 2 and offset and offset in earlier:
                raise CutIndexError(
                    f"line {number} has no line break and repeats the position of another, so the"
                    f" file seems to be cut inside {line[:60]!r}",
                    public_name(path),
                )
            earlier.append(offset)
            yield key, offset


def key_text(key: Any) -> bytes:
    """How a key is written, provided that it would be read back."""
    if type(key) is int:
        return b"%d" % key
    text = str(key)
    if not text[:1].strip() or len(text) > MAX_LINE - 32 or any(c in text for c in "\t\r\n"):
        raise SchemaError(
            "a key must not be empty, start with a space, hold a tab or a line break, or have"
            f" over {MAX_LINE - 32} characters, found {text[:60]!r}"
        )
    return text.encode(errors="surrogateescape")


def index_lines(keys: Iterable[int], offsets: Iterable[int]) -> bytes:
    return b"".join([b"%d\t%d\n" % line for line in zip(keys, offsets, strict=True)])


def rebuild_index(rec: str | os.PathLike[str], idx: str | os.PathLike[str]) -> int:
    """Write the .idx of a .rec, and return the number of records.

    The keys are the ids, as im2rec and InsightFace have it, if every record has an IRHeader and
    no two ids are equal. Otherwise they count from 0.

    Raises:
        CorruptRecordError: The .rec is damaged. Nothing is written.
    """
    if os.path.exists(idx) and os.path.samefile(rec, idx):
        raise ValueError(f"the .rec and the .idx must be two files, found {rec!r} twice")
    offsets, ids = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
    for block in intact_blocks(location_of_path(os.fsdecode(rec))):
        fields = Fields(block)
        offsets.append(block.extents()[:, 0].copy())
        ids.append(fields.id[: len(fields.data)])
    positions, keys = np.concatenate(offsets), np.concatenate(ids)
    if len(np.unique(keys)) != len(positions):
        keys = np.arange(len(positions), dtype=np.uint64)
    with AtomicFile(idx) as file:
        for start in range(0, len(keys), _LINES_AT_ONCE):
            rows = slice(start, start + _LINES_AT_ONCE)
            file.write(index_lines(keys[rows].tolist(), positions[rows].tolist()))
    return len(keys)
