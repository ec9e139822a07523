"""Streams of records with damage among them, and the one way to sort the two out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn, Protocol, TypeAlias, TypeVar

from recordio.example.wire._block import Block
from recordio.storage._damage import Damage

Loaded: TypeAlias = tuple[Block, Sequence[tuple[int, Damage]]]
"""A block, and the rows of it that turned out to be damaged and must not be used."""
OnDamage: TypeAlias = Callable[[Damage], None]
Sound = TypeVar("Sound")


class Records(Protocol):
    """Consecutive records, which may still have to be read or checked. A `Block` is one."""

    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def cut(self, start: int, stop: int) -> Records: ...
    def load(self) -> Loaded: ...


Item: TypeAlias = Records | Damage


def raise_damage(damage: Damage) -> NoReturn:
    raise damage.error


def ignore_damage(damage: Damage) -> None:
    """For a first look, where the pass that follows reports it."""


def scan(items: Iterable[Sound | Damage], on_damage: OnDamage = raise_damage) -> Iterator[Sound]:
    """Yield what is sound, and hand over each damage in its place."""
    for item in items:
        if isinstance(item, Damage):
            on_damage(item)
        else:
            yield item


def blocks(items: Iterable[Item], on_damage: OnDamage = raise_damage) -> Iterator[Block]:
    """`scan`, for a stream that is not lazy."""
    return (records.load()[0] for records in scan(items, on_damage))


def between(items: Iterable[Item], start: int, stop: int | None) -> Iterator[Item]:
    """The records with these numbers, and all damage up to them. It reads no further."""
    seen = 0
    for item in items:
        if isinstance(item, Damage):
            yield item
            continue
        first, last = max(start - seen, 0), len(item)
        if stop is not None:
            last = min(last, stop - seen)
        if first < last:
            yield item if last - first == len(item) else item.cut(first, last)
        seen += len(item)
        if stop is not None and seen >= stop:
            return
