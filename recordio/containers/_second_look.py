"""Fetches the bytes of a remote file once more before their damage counts.

Bytes that were spoiled on their way would otherwise stay so, in the cache or in an index.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from recordio.containers._container import Container
from recordio.containers._promises import BrokenPromise
from recordio.containers._scan import Item, Loaded, Records, between, blocks
from recordio.errors import CorruptRecordError
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage
from recordio.storage._location import Location

if TYPE_CHECKING:
    from recordio.storage.remote._file import RemoteFile

Found = TypeVar("Found", bound="Item | Array")

_WHOLE = range(2**62)
# More than any format puts around a payload.
_FRAMING = 512
_LIKELY_SIZE = 1 << 18


def doubt_rows(container: Container, damaged: Array) -> bool:
    """Tell whether rows that `fetch` found damaged are worth fetching once more."""
    remote = [row for row in damaged.tolist() if container.locations[row[0]].is_remote]
    for file, _, *place in remote:
        for start, size in list(zip(place[::2], place[1::2], strict=False))[
            : container.index_parts
        ]:
            cast("RemoteFile", container.locations[file]).doubt(start, start + size + _FRAMING)
    return bool(remote)


def with_second_look(
    stream: Callable[[], Iterator[Found]], location: Location, is_positional: bool
) -> Iterator[Found]:
    """Give the stream of a remote file, which starts over at most twice.

    The first damage has its own range fetched again, and any other all the file.
    """
    file, doubted = cast("RemoteFile", location), range(0)
    records = losses = 0
    while True:
        suspect = _WHOLE
        try:
            for item in _after(stream(), records, losses, file.name):
                if not isinstance(item, Damage):
                    records += len(item)
                elif _is_confirmed(item, doubted):
                    losses += 1
                else:
                    if is_positional and not doubted:
                        start = item.error.offset or 0
                        suspect = range(start, start + (item.size or _LIKELY_SIZE))
                    break
                yield item
            else:
                return
        except CorruptRecordError:
            if doubted == _WHOLE:
                raise
        doubted = suspect
        file.doubt(doubted.start, doubted.stop)


def _is_confirmed(damage: Damage, doubted: range) -> bool:
    is_inside = bool(damage.size) and (damage.error.offset or 0) in doubted
    return is_inside or doubted == _WHOLE or isinstance(damage, BrokenPromise)


def _after(items: Iterable[Any], records: int, losses: int, name: str) -> Iterator[Any]:
    """Leave out what an earlier look has given."""
    for item in items:
        if not (records or losses):
            yield item
        elif isinstance(item, Damage):
            if (losses := losses - 1) < 0:
                break
        elif len(item) <= records:
            records -= len(item)
        elif losses:
            break
        else:
            yield item[records:] if isinstance(item, np.ndarray) else item.cut(records, len(item))
            records = 0
    if records or losses:
        raise CorruptRecordError("the store gave other bytes each time; read it again", name)


def cached_stream(
    stream: Callable[..., Iterator[Item]],
    location: Location,
    is_positional: bool,
    salvage: bool,
    lazy: bool = False,
) -> Iterator[Item]:
    """The stream of a remote file, with a second look if it is cached. `stream` takes `lazy`."""

    def checked(lazy: bool = False) -> Iterator[Item]:
        return with_second_look(lambda: stream(lazy=lazy), location, is_positional)

    if cast("RemoteFile", location).cached_copy() is None:
        return stream(lazy=lazy)
    # Each damaged load streams the file again, so only the first may be met that way.
    return _reloadable(checked(lazy), checked) if lazy and not salvage else checked()


def _reloadable(items: Iterable[Item], checked: Callable[[], Iterator[Item]]) -> Iterator[Item]:
    first = 0
    for item in items:
        if isinstance(item, Damage):
            yield item
        else:
            yield _Reloadable(item, first, checked)
            first += len(item)


class _Reloadable:
    """Records whose damage shows only in `load`."""

    def __init__(self, records: Records, first: int, checked: Callable[[], Iterator[Item]]) -> None:
        self._records, self._first, self._checked = records, first, checked
        self.nbytes = records.nbytes

    def __len__(self) -> int:
        return len(self._records)

    def cut(self, start: int, stop: int) -> _Reloadable:
        return _Reloadable(self._records.cut(start, stop), self._first + start, self._checked)

    def load(self) -> Loaded:
        loaded = self._records.load()
        if not loaded[1]:
            return loaded
        again = list(between(self._checked(), self._first, self._first + len(self)))
        if sum(len(item) for item in again if not isinstance(item, Damage)) < len(self):
            return loaded
        return Block.join(list(blocks(again))), ()
