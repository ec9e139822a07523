"""Writes rows from another format as Examples or SequenceExamples."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.errors import SchemaError
from recordio.example._dtypes import INT64
from recordio.example._schema import Schema
from recordio.example._spec_arguments import feature_key
from recordio.example._specs import RaggedFeature
from recordio.example.encode._encode import Encoder
from recordio.example.encode._table import Column, Outline, Table
from recordio.example.wire._block import Block
from recordio.storage.publish import Series, shard_names
from recordio.tfrecord._frame_writer import OVERHEAD, Frames
from recordio.tfrecord._writer import RecordFile


def _product(shape: Any) -> int | None:
    return None if None in shape else math.prod(shape)


class TFRecordBatchWriter:
    title: ClassVar[str] = "a TFRecord"
    suffixes: ClassVar[tuple[str, ...]] = (".tfrecord", ".tfrecords", ".tfrec", ".record", ".tfr")
    compressions: ClassVar[tuple[str, ...]] = ("none", "gzip", "zlib")
    required: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def files(target: str, shards: int | None) -> list[list[str]]:
        return [[name] for name in shard_names(target, shards)]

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

    def __init__(
        self, target: str, shards: int | None, compression: str, outlines: Mapping[str, Outline]
    ) -> None:
        self._outlines = outlines
        self._series = Series(shard_names(target, shards), compression)
        self._file: RecordFile | None = None

    @lazy
    def _encoder(self) -> Encoder:
        groups: tuple[dict[str, Any], dict[str, Any]] = {}, {}
        for key, outline in self._outlines.items():
            groups[outline.lists == 2][key] = RaggedFeature(outline.dtype)
        return Encoder(Schema(*groups))

    def next_shard(self) -> None:
        if self._file is not None:
            self._file.drain()
        self._file = RecordFile(self._series.next())

    def write(self, table: Table) -> None:
        assert self._file is not None
        columns = {
            key: _encodable(each, self._outlines[key]) for key, each in table.columns.items()
        }
        with contextlib.closing(self._encoder.batch(columns).finished(Frames, OVERHEAD)) as stream:
            for frames in stream:
                self._file.add_all(frames)

    def write_payloads(self, block: Block) -> None:
        assert self._file is not None
        self._file.add_block(block)

    def commit(self) -> None:
        assert self._file is not None
        self._file.drain()
        self._series.commit()

    def discard(self) -> None:
        self._series.discard()


def _encodable(column: Column, outline: Outline) -> Any:
    if outline.shape or column.values.dtype != object:
        return column.flattened(max(outline.lists, 1)).spread()
    strings = np.full(len(column.present), None, object)  # The encoder's quick way for these.
    strings[column.present] = column.values
    return strings
