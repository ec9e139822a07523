"""Leaves out the records of an InsightFace data set that are no images.

Any one of them could be an ordinary record, so the first stops the stream until the rest of the
file has shown what it is. Only the .rec decides: its .idx may be missing or wrong.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import IO, TypeAlias

from recordio.errors import TruncatedFileError
from recordio.example.wire._block import Block
from recordio.mxnet._census import Census, first_range, without_ranges
from recordio.mxnet._scanner import Scanner
from recordio.storage._damage import Damage
from recordio.storage._location import Location, SeekableLocation

Item: TypeAlias = "Block | Damage"
Gap: TypeAlias = tuple[int, int]
"""The positions between which a data set of faces has only images, whatever they look like."""

_NO_GAP = (0, 0)
_RANGE_SPAN = 40
# Up to this much of a file is simply counted, and this much of a pipe waits in memory.
_SMALL = 1 << 24


def images_only(items: Iterator[Item], location: Location) -> Iterator[Item]:
    """Pass on a file's items, less the header and the identities if it is a data set of faces."""
    census = Census()
    for item in items:
        if isinstance(item, Block) and (row := first_range(item)) >= 0:
            break
        _count(census, item)
        yield item
    else:
        return
    if row:
        census.add(before := item.cut(0, row))
        yield before
    rest = itertools.chain([item.cut(row, len(item))], items)
    if isinstance(location, SeekableLocation):
        yield from _filtered(rest, _look_ahead(location, census, item.cut(row, row + 1)))
        return
    import tempfile

    with tempfile.SpooledTemporaryFile(_SMALL) as spool:
        waiting = _spooled(rest, census, spool)
        gap = _NO_GAP if census.is_face_set() else None
        yield from _filtered(itertools.chain(waiting, rest), gap)


def images_in_range(items: Iterator[Item], location: SeekableLocation) -> Iterator[Item]:
    """The same for a part of a file. Only a part that holds a range has to judge the whole."""
    for item in items:
        if isinstance(item, Block) and first_range(item) >= 0:
            yield from _filtered(itertools.chain([item], items), _judge(location))
            return
        yield item


def _judge(location: SeekableLocation) -> Gap | None:
    census = Census()
    for item in _items_from(location, 0):
        if isinstance(item, Block) and (row := first_range(item)) >= 0:
            census.add(item.cut(0, row))
            return _look_ahead(location, census, item.cut(row, row + 1))
        _count(census, item)
    return None


def _count(census: Census, item: Item) -> None:
    if isinstance(item, Block):
        census.add(item)
    else:
        census.lose(item.size or 0, item.size is None or isinstance(item.error, TruncatedFileError))


def _filtered(items: Iterable[Item], gap: Gap | None) -> Iterator[Item]:
    if gap is None:
        yield from items
        return
    dropped = 0
    for item in items:
        if isinstance(item, Damage):
            item.error.record = (item.error.record or 0) - dropped
            yield item
            continue
        images = without_ranges(item, dropped, *gap)
        dropped += len(item) - len(images)
        if len(images):
            yield images


def _look_ahead(location: SeekableLocation, census: Census, first: Block) -> Gap | None:
    """Judge the file from its first range on. None means that it is an ordinary one."""
    offset, size = first.origin(0)[2], location.stamp().size
    if size - offset > _SMALL and (tail := _identities_at_end(location, first, size)):
        return offset + 1, tail
    for item in _items_from(location, offset):
        _count(census, item)
        if census.refuted:
            break
    return _NO_GAP if census.is_face_set() else None


def _identities_at_end(location: SeekableLocation, header: Block, size: int) -> int | None:
    """Where the people of `header` start, if they end the file. That saves reading the images."""
    census = Census()
    census.add(header)
    # Rounded labels promise a few people too many, so this may start inside the last image.
    start = size - _RANGE_SPAN * census.people
    if size % 4 or start <= header.origin(0)[2] + _RANGE_SPAN:
        return None
    for item in _items_from(location, start):
        if isinstance(item, Block):
            census.add(item)
        if census.images or census.refuted:
            return None
    return start if census.lists_everyone() else None


def _items_from(location: SeekableLocation, offset: int) -> Iterator[Item]:
    source = location.open_at(offset, offset)
    return iter(Scanner(source, location.name, 0, True, False, None, offset))


def _spooled(items: Iterator[Item], census: Census, spool: IO[bytes]) -> Iterator[Item]:
    """Count a pipe's items as far as it takes, and give those again."""
    import pickle

    count = 0
    for item in items:
        _count(census, item)
        pickle.dump(item, spool, pickle.HIGHEST_PROTOCOL)
        count += 1
        if census.refuted:
            break
    spool.seek(0)
    return (pickle.load(spool) for _ in range(count))
