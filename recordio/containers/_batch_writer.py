"""What writing rows from elsewhere needs of a format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Protocol, runtime_checkable

from recordio.example.encode._table import Outline, Table
from recordio.example.wire._block import Block


class BatchWriter(Protocol):
    """Fills one shard after another. Nothing appears before `commit`."""

    title: ClassVar[str]
    """A file of this format, in a sentence."""
    suffixes: ClassVar[tuple[str, ...]]
    compressions: ClassVar[tuple[str, ...]]
    """The first is the default."""
    required: ClassVar[tuple[str, ...]]
    """The keys that every record must have."""

    @staticmethod
    def files(target: str, shards: int | None) -> list[list[str]]:
        """For each shard, its data file and then its side files. None asks for no numbering.

        Raises:
            ValueError: The format cannot be written there, or in so many shards.
        """

    @staticmethod
    def stored(key: str, outlines: Mapping[str, Outline]) -> tuple[str, Outline]:
        """The key, dtype and shape that one of the columns will have in the file.

        Raises:
            SchemaError: The format cannot hold it.
        """

    def __init__(
        self, target: str, shards: int | None, compression: str, outlines: Mapping[str, Outline]
    ) -> None:
        """`outlines` are as `stored` gave them."""

    def next_shard(self) -> None:
        """Start a shard. It is called once for each, before its rows."""

    def write(self, table: Table) -> None:
        """Add rows. The columns have the keys and dtypes of `outlines`."""

    def commit(self) -> None: ...

    def discard(self) -> None:
        """Remove what has not appeared."""


@runtime_checkable
class PayloadWriter(Protocol):
    """What a batch writer also offers if a record of its format may be any bytes."""

    def write_payloads(self, block: Block) -> None: ...


@runtime_checkable
class SetWriter(Protocol):
    """What a batch writer also offers if replacing some shards of a set deletes the others."""

    @staticmethod
    def surplus(target: str, shards: int | None) -> list[str]:
        """The data files that `commit` would delete."""
