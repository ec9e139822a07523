"""Writes rows from another format as one set of shards."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from recordio.containers._batch_writer import BatchWriter
from recordio.errors import SchemaError
from recordio.example._spec_arguments import open_shape
from recordio.example.encode._table import Outline, Table
from recordio.mindrecord._arguments import integer_in, new_path_of
from recordio.mindrecord._fields import NUMBER_TYPES, Field
from recordio.mindrecord._header import MAX_SHARDS, Header
from recordio.mindrecord._index import SUFFIX
from recordio.mindrecord._leftovers import surplus_shards
from recordio.mindrecord._shards import shard_suffixes
from recordio.mindrecord._writer import FileWriter


def _field_of(key: str, outline: Outline) -> Field:
    """The field that holds such values. Narrow types are widened."""
    dtype = outline.dtype
    shape = [-1 if size is None else size for size in open_shape(outline.shape)]
    if not isinstance(dtype, np.dtype):
        if shape:
            raise SchemaError("a MindRecord field holds one string, and not a list of them", key)
        return Field(key, "string" if dtype is str else "bytes")
    if shape.count(-1) > 1:
        raise SchemaError("its values vary in more than one dimension", key)
    if 0 in shape:
        reason = f"a MindRecord array has no size of 0, found {shape}; keep such values as bytes"
        raise SchemaError(reason, key)
    for name in NUMBER_TYPES:
        if (dtype.kind == "f") == name.startswith("float") and np.can_cast(dtype, name):
            return Field(key, name, tuple(shape) or None)
    if dtype != np.uint64:
        raise SchemaError(f"a MindRecord cannot hold {dtype} values", key)
    return Field(key, "int64", tuple(shape) or None)  # Writing refuses a value beyond it.


class _ShardByShard(FileWriter):
    """Keeps the order of the rows, where `FileWriter` would divide each batch."""

    shard = -1

    def _shares(self, headers: list[Header], rows: int, parallel: bool) -> list[tuple[int, int]]:
        return [(self.shard, rows)]


class MindRecordBatchWriter(BatchWriter):
    title, suffixes = "a MindRecord", (".mindrecord", ".mr")

    @staticmethod
    def files(target: str, shards: int | None) -> list[list[str]]:
        is_device = os.path.exists(target) and not os.path.isfile(target)
        if is_device or "://" in target or target.startswith(("/dev/fd/", "/dev/std")):
            raise ValueError("a MindRecord must be a regular local file")
        name = new_path_of(target)
        ends = shard_suffixes(integer_in(shards or 1, "the number of shards", 1, MAX_SHARDS))
        return [[name + end, name + end + SUFFIX] for end in ends]

    @staticmethod
    def surplus(target: str, shards: int | None) -> list[str]:
        return surplus_shards(new_path_of(target), shards or 1)

    @staticmethod
    def stored(key: str, outlines: Mapping[str, Outline]) -> tuple[str, Outline]:
        outline = outlines[key]
        if outline.has_nulls:
            raise SchemaError("some records lack it", key)
        name = re.sub(r"[^0-9A-Za-z_]", "_", key)
        if not name:
            raise SchemaError("a MindRecord field needs a name", key)
        kind = _field_of(key, outline).type
        is_number = isinstance(outline.dtype, np.dtype)
        return name, outline._replace(dtype=np.dtype(kind)) if is_number else outline

    def __init__(
        self, target: str, shards: int | None, compression: str, outlines: Mapping[str, Outline]
    ) -> None:
        if not outlines:
            raise SchemaError("there are no columns, and a MindRecord needs at least one")
        self._outlines = outlines
        self._writer = _ShardByShard(target, shards or 1, overwrite=True)
        schema = {key: _field_of(key, outline).as_json() for key, outline in outlines.items()}
        self._writer.add_schema(schema)

    def next_shard(self) -> None:
        self._writer.shard += 1

    def write(self, table: Table) -> None:
        columns: dict[str, Any] = {
            key: column.flattened(1).rows if self._outlines[key].shape else column.rows
            for key, column in table.columns.items()
        }
        self._writer.write_batch(columns)

    def finish(self) -> None:
        self._writer.commit()

    def discard(self) -> None:
        self._writer.__exit__(BaseException)
