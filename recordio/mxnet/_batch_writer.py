"""Writes rows from another format as packed records, with a .idx."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recordio.containers._batch_writer import BatchWriter
from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._dtypes import Array
from recordio.example.encode._table import Outline, Table
from recordio.example.wire._block import Block
from recordio.mxnet._fields import pack_rows
from recordio.mxnet._index_text import idx_beside, is_stream
from recordio.mxnet._output import RecOutput
from recordio.mxnet._packing import pack
from recordio.mxnet._part_writer import check_sizes
from recordio.storage.publish import shard_names

_FIELDS = ("data", "label", "id", "id2")


class RecBatchWriter(BatchWriter):
    """Unless they are given, the keys in a .idx count its shard's records, since ids may repeat."""

    title, suffixes, required = "a .rec file", (".rec",), ("data",)
    _count = 0

    @staticmethod
    def files(target: str, shards: int | None) -> list[list[str]]:
        names = shard_names(target, shards)
        return [[name] if is_stream(target) else [name, idx_beside(name)] for name in names]

    @staticmethod
    def stored(key: str, outlines: Mapping[str, Outline]) -> tuple[str, Outline]:
        dtype, shape, _, has_nulls = outline = outlines[key]
        name = "data" if key == _content_key(outlines) else key
        kind = dtype.kind if isinstance(dtype, np.dtype) else "O"
        if name not in _FIELDS:
            raise SchemaError("its records have only 'data', 'label', 'id' and 'id2'", key)
        if has_nulls:
            raise SchemaError("some records lack it", key)
        if name == "data":
            if kind != "O" or shape:
                raise SchemaError("it must be one bytes or text value", key)
            return name, outline
        if name != "label":
            if kind not in "iu" or shape:
                raise SchemaError("it must be one integer", key)
            return name, Outline(np.dtype(np.uint64))
        if kind == "O" or None in shape[1:]:
            raise SchemaError("it must be a number or a list of numbers", key)
        size = None if None in shape else math.prod(filter(None, shape))
        return name, Outline(np.dtype(np.float32), (size,) if shape else ())

    def _start(self, path: str, idx: str | None = None) -> None:
        self._shard = RecOutput(path, idx)
        self.outputs += self._shard.outputs
        self._shard_start = self._count

    def write(self, table: Table) -> None:
        columns = {key: column.rows for key, column in table.columns.items()}
        if "label" in columns and (shape := self._outlines["label"].shape):
            labels = table.columns["label"].flattened(1)
            columns["label"] = labels.values.reshape(-1, shape[0]) if shape[0] else labels.rows
        self.write_payloads(packed_batch(columns, self._count))

    def write_payloads(self, block: Block) -> None:
        check_sizes(block)
        first = self._count - self._shard_start
        self._shard.add_block(block, range(first, first + len(block)))
        self._count += len(block)

    def write_keyed(self, block: Block, keys: Iterable[bytes]) -> None:
        """Like `write_payloads`, with these keys in the .idx. The target must have one."""
        check_sizes(block)
        for key, payload in zip(keys, block, strict=True):
            self._shard.add_indexed(key, payload)
        self._count += len(block)

    def finish(self) -> None:
        self._shard.finish()


def _content_key(outlines: Mapping[str, Outline]) -> str:
    """The column called "data", or else the only one of bytes, or else the only one of text."""
    for dtype in () if "data" in outlines else (bytes, str):
        keys = [key for key, each in outlines.items() if each.dtype is dtype and key not in _FIELDS]
        if keys:
            return "data" if keys[1:] else keys[0]
    return "data"


def packed_batch(columns: Mapping[str, Any], first_id: int) -> Block:
    """Put an `IRHeader` in front of each row's `data`. The columns are as `stored` promised.

    `label` is `[N]`, `[N, k]` or a `RaggedArray`. It and `id2` are 0 if left out, and `id` counts
    from `first_id`.
    """
    try:
        data = Block.of(row.encode() if isinstance(row, str) else row for row in columns["data"])
    except (TypeError, UnicodeError) as error:
        raise SchemaError(str(error), "data") from None
    count = len(data)
    ids = _ids(columns.get("id", np.arange(first_id, first_id + count)), "id", count)
    ids2 = _ids(columns.get("id2", np.zeros(count, np.uint64)), "id2", count)
    labels = columns.get("label", np.zeros(count, np.float32))
    if isinstance(labels, RaggedArray):
        if len(labels) != count or not labels.row_lengths().all():
            raise SchemaError(f"expected {count} rows of at least one label", "label")
        rows = zip(labels, ids.tolist(), ids2.tolist(), data, strict=True)
        return Block.of(pack((0, *header), content) for *header, content in rows)
    if len(labels) != count or not labels.size:
        raise SchemaError(f"expected {count} rows of labels, found {labels.shape}", "label")
    table = np.require(labels.reshape(count, -1), np.float32, ["C", "A"])
    return pack_rows(data, table, labels.ndim == 1, ids, ids2)


def _ids(ids: Array, key: str, count: int) -> Array:
    if ids.shape != (count,):
        raise SchemaError(f"expected {count} integers from 0 to 2**64 - 1, one for each row", key)
    return np.require(ids, np.uint64, ["C", "A"])
