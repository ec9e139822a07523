"""What every kind of input offers."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from recordio.cli.convert._hive import Partitions
from recordio.cli.output._terminal import note
from recordio.errors import CorruptRecordError
from recordio.example.encode._table import Table
from recordio.storage._location import Location

_LISTED_KEYS = 8


class Options(NamedTuple):
    """The command's options."""

    to: str | None = None
    shards: int | None = None
    compression: str | None = None
    shuffle: bool = False
    seed: int | None = None
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    rename: Sequence[str] = ()
    text: Sequence[str] = ()
    round: Sequence[str] = ()
    exact: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    footer_rows: int | None = None
    quotes: bool | None = None
    class_level: int | None = None
    force: bool = False
    with_index: bool = False


def listed(keys: Iterable[str]) -> str:
    names = list(keys)
    more = f" and {len(names) - _LISTED_KEYS:,} more" if names[_LISTED_KEYS:] else ""
    return ", ".join(map(repr, names[:_LISTED_KEYS])) + more


class Notes:
    """What the user should know. Each sentence is said once, with all the keys that it is about."""

    def __init__(self) -> None:
        self._keys: dict[str, dict[str, None]] = {}

    def add(self, sentence: str, key: str | None = None) -> None:
        keys = self._keys.setdefault(f"note: {sentence}", {})
        if key is not None:
            keys[key] = None

    def warn(self, sentence: str) -> None:
        self._keys.setdefault(f"warning: {sentence}", {})

    def clear(self) -> None:
        self._keys.clear()

    def show(self) -> None:
        for sentence, keys in self._keys.items():
            note(f"{sentence}: {listed(keys)}" if keys else sentence)


class Revised(Exception):
    """Later rows showed that a pass gave earlier ones in the wrong form. The next gets it right."""


def source_changed() -> CorruptRecordError:
    return CorruptRecordError("the source changed while it was being converted")


class Source(abc.ABC):
    """An input that can be read several times.

    Attributes:
        keys: Every key that was met so far, wanted or not.
        extras: The keys that only describe the rest, which a target may do without.
        added: More such keys: those that a folder's name gave every record alike.
    """

    is_decimal: ClassVar[bool] = False
    """Whether its floats were written in digits, so that those are all there is to keep."""
    holds_float64 = True
    """Whether a decimal that is converted to this format stays a float64."""
    extras: ClassVar[tuple[str, ...]] = ()

    def __init__(self, locations: Sequence[Location], options: Options, notes: Notes) -> None:
        self.locations = locations
        self.options = options
        self.notes = notes
        self.keys: dict[str, None] = {}
        self.added: set[str] = set()
        self.partitions = Partitions([location.name for location in locations])

    def wants(self, key: str) -> bool:
        self.keys[key] = None
        keep, drop = self.options.keep, self.options.drop
        return not is_named(key, drop) and (not keep or is_named(key, keep))

    def with_partitions(self, name: str, table: Table) -> Table:
        """Add to a table of the file `name` the columns that only its folders' names hold."""
        for key in self.partitions.keys:
            if key not in table.columns and self.wants(key):
                self.notes.add("folders named KEY=VALUE gave these columns", key)
                self.added |= self.partitions.constant & {key}
                table.columns[key] = self.partitions.column(name, key, table.records)
        return table

    @abc.abstractmethod
    def tables(self) -> Iterator[Table]:
        """One pass, a few megabytes at a time. A table may lack the keys that no row of it has.

        Raises:
            Revised: At the end of a pass that has to be made again.
        """

    def preview(self) -> Iterator[Table]:
        """Like `tables`, but a long bytes value may be cut short."""
        return self.tables()


def is_named(key: str, names: Iterable[str]) -> bool:
    """A name also stands for the keys that are nested under it."""
    return any(key == name or key.startswith(f"{name}/") for name in names)
