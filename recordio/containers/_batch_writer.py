"""What writing rows from elsewhere needs of a format."""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.errors import SchemaError
from recordio.example._dtypes import INT64
from recordio.example._schema import Schema
from recordio.example._spec_arguments import feature_key
from recordio.example._specs import RaggedFeature
from recordio.example.encode._batch import BatchEncoding
from recordio.example.encode._encode import Encoder
from recordio.example.encode._table import Column, Outline, Table
from recordio.example.wire._block import Block
from recordio.storage._compression import compression_named
from recordio.storage.publish import Files, Output, open_compressed, shard_names


class BatchWriter(Files):
    """Fills one shard after another. They appear when its `with` block ends well.

    The defaults suit a format that holds any column as it is, in one file for each shard.
    """

    title: ClassVar[str]
    """A file of this format, in a sentence."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    compressions: ClassVar[tuple[str, ...]] = ("none",)
    """The first is the default."""
    required: ClassVar[tuple[str, ...]] = ()
    """The keys that every record must have."""

    @staticmethod
    def files(target: str, shards: int | None) -> list[list[str]]:
        """For each shard, its data file and then its side files. None asks for no numbering.

        Raises:
            ValueError: The format cannot be written there, or in so many shards.
        """
        return [[name] for name in shard_names(target, shards)]

    @staticmethod
    def surplus(target: str, shards: int | None) -> list[str]:
        """The data files of an older set that publishing would delete."""
        return []

    @staticmethod
    def stored(key: str, outlines: Mapping[str, Outline]) -> tuple[str, Outline]:
        """The key, dtype and shape that one of the columns will have in the file.

        Raises:
            SchemaError: The format cannot hold it.
        """
        return key, outlines[key]

    def __init__(
        self, target: str, shards: int | None, compression: str, outlines: Mapping[str, Outline]
    ) -> None:
        """`outlines` are as `stored` gave them."""
        self.outputs: list[Output] = []
        self._paths = iter(self.files(target, shards))
        self._compression = compression
        self._outlines = outlines

    def next_shard(self) -> None:
        """It is called once for each shard, before its rows."""
        if self.outputs:
            self.finish()
        self._start(*next(self._paths))

    def _start(self, path: str) -> None:
        """Open a shard's `files`, and add them to `outputs`."""
        self.outputs.append(open_compressed(path, compression_named(self._compression)))

    @abc.abstractmethod
    def write(self, table: Table) -> None:
        """Add rows. The columns have the keys and dtypes of `outlines`."""

    def finish(self) -> None:
        """End the shard at hand."""
        self.outputs[-1].finish()


@runtime_checkable
class PayloadWriter(Protocol):
    """What a batch writer also offers if a record of its format may be any bytes."""

    def write_payloads(self, block: Block) -> None: ...


class ExampleWriter(BatchWriter):
    """For a format of Examples and SequenceExamples. Its `write` frames what `_encoded` gives."""

    @staticmethod
    def stored(key: str, outlines: Mapping[str, Outline]) -> tuple[str, Outline]:
        """Arrays are flattened, and lists of lists become feature lists."""
        dtype, shape, lists, has_nulls = outlines[feature_key(key)]
        if isinstance(dtype, np.dtype):
            dtype = np.dtype(np.float32) if dtype.kind == "f" else INT64
        if None in shape[2:]:
            raise SchemaError(f"its lists nest {len(shape)} deep, and a record's at most 2", key)
        if len(shape) > 1 and (None in shape or lists == len(shape) == 2):
            shape = (shape[0], _product(shape[1:]))
        elif shape:
            shape = (_product(shape),)
        return key, Outline(dtype, shape, len(shape), has_nulls)

    @lazy
    def _encoder(self) -> Encoder:
        groups: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        for key, outline in self._outlines.items():
            groups[outline.lists == 2][key] = RaggedFeature(outline.dtype)
        return Encoder(Schema(*groups))

    def _encoded(self, table: Table) -> BatchEncoding:
        return self._encoder.batch(
            {key: _encodable(each, self._outlines[key]) for key, each in table.columns.items()}
        )


def _product(shape: Any) -> int | None:
    return None if None in shape else math.prod(shape)


def _encodable(column: Column, outline: Outline) -> Any:
    if outline.shape or column.values.dtype != object:
        return column.flattened(max(outline.lists, 1)).spread()
    strings = np.full(len(column.present), None, object)  # The encoder's quick way for these.
    strings[column.present] = column.values
    return strings
