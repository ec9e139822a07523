"""Carries the keys by which an index names records over to a copy of those records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from recordio.cli._inputs import Inputs
from recordio.cli.convert._source import source_changed
from recordio.example.encode._table import PAYLOAD_KEY, Column, Table
from recordio.example.wire._block import Block

Keys: TypeAlias = Sequence[dict[int, bytes]]
"""For each file, the key of the record at each position."""

_KEY_COLUMN = "key"


@runtime_checkable
class KeyedWriter(Protocol):
    """What a batch writer also offers if its format's index may have keys of its own."""

    def write_keyed(self, block: Block, keys: Iterable[bytes]) -> None: ...


def indexes_with_keys(inputs: Inputs) -> list[str]:
    """The side files whose keys do more than count the records."""
    return list(filter(None, map(inputs.upkeep.index_with_keys, inputs.files)))


def own_keys(inputs: Inputs) -> Keys | None:
    """All keys, if they do more than count, each record has one, and no two share one."""
    if not indexes_with_keys(inputs):
        return None
    found = [keys for keys in map(inputs.upkeep.record_keys, inputs.files) if keys is not None]
    distinct = {key for keys in found for key in keys.values()}
    is_whole = len(found) == len(inputs.files) and len(distinct) == sum(map(len, found))
    return found if is_whole else None


def with_keys(blocks: Iterable[Block], keys: Keys) -> Iterator[Table]:
    """Tables of payloads and their keys, so that a shuffle moves the two together."""
    for block in blocks:
        origins = map(block.origin, range(len(block)))
        try:
            own = np.fromiter((keys[file][offset] for file, _, offset in origins), object)
        except KeyError:
            raise source_changed() from None
        table = Table.of_payloads(block)
        table.columns[_KEY_COLUMN] = Column.of(bytes, own)
        yield table


def write_keyed(writer: object, table: Table) -> None:
    """Write a table from `with_keys`."""
    assert isinstance(writer, KeyedWriter)
    payloads, keys = (table.columns[name].values for name in (PAYLOAD_KEY, _KEY_COLUMN))
    writer.write_keyed(Block.of(payloads), keys)
