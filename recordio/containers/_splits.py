"""Reads a file in byte ranges, each on its own, with no index and no record lost or repeated.

A range starts at its first boundary: a place where, by the bytes there, a record starts. It ends
at the first boundary of the ranges after it. A payload can imitate a boundary, so each range
proves the next one's start by arriving there. If all succeed, they have done what one pass does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias, TypeVar

from recordio.errors import CorruptRecordError
from recordio.storage._damage import Damage
from recordio.storage._input import Input
from recordio.storage._location import Location, SeekableLocation

Run = TypeVar("Run", bound="_Positioned")
FindBoundary: TypeAlias = Callable[[SeekableLocation, int, int], int | None]
"""Gives the first boundary from one position up to another. What counts must depend on neither."""

_REMEDY = "read each file whole, with the option splitSize=0"


class _Positioned(Protocol):
    def extents(self) -> Any: ...
    def cut(self: Run, start: int, stop: int) -> Run: ...


def stream_split(
    location: Location,
    start: int,
    stop: int,
    find_boundary: FindBoundary,
    scan: Callable[[Input, int], Iterable[Run | Damage]],
) -> Iterator[Run | Damage]:
    """Yield the blocks and damage that belong to a range of bytes.

    Args:
        scan: Cuts an input into records, given the position in the file at which it starts.

    Raises:
        CorruptRecordError: The records do not end where the next range will start.
    """
    assert isinstance(location, SeekableLocation)
    first = find_boundary(location, start, stop) if start else 0
    if first is None:
        return
    size = location.stamp().size
    end = find_boundary(location, stop, size)
    for item in scan(location.open_at(first, size if end is None else end), first):
        if isinstance(item, Damage):
            following = item.error.offset or 0
            if end is None or following < end:
                if first and item.size is None:  # It ends the job, maybe before the proof does.
                    item.error.reason += f"; if the payloads hold framed records, {_REMEDY}"
                yield item
                if item.size is None:
                    return
                continue
        else:
            offsets = item.extents()[:, 0]
            count = len(offsets) if end is None else int(offsets.searchsorted(end))
            if count:
                yield item.cut(0, count)
            if count == len(offsets):
                continue
            following = int(offsets[count])
        if following == end:
            return
        break
    if end is not None:
        raise CorruptRecordError(
            "the file cannot be split here, since what looks like a record's start lies inside"
            f" another record or a damaged range; {_REMEDY}",
            location.name,
            offset=end,
        )
