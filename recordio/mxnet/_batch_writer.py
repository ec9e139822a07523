"""Writes columns as packed records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._block import Block
from recordio.example._dtypes import Array
from recordio.mxnet._fields import pack_rows
from recordio.mxnet._output import RecOutput
from recordio.mxnet._packing import pack
from recordio.mxnet._part_writer import check_sizes
from recordio.storage._output import Target
from recordio.storage._session import Session

_FIELDS = ("data", "label", "id", "id2")


class BatchWriter:
    """Writes batches to a .rec and, if `idx` is given, a .idx. They appear at `close`.

    Attributes:
        count: The records so far.
    """

    def __init__(self, rec: Target, idx: Target | None = None) -> None:
        self._output = RecOutput(rec, idx)
        self._session = Session(self, self._output)
        self.count = 0

    def write_batch(self, columns: Mapping[str, Any]) -> None:
        """Add rows. A bad batch raises `SchemaError` and writes nothing.

        `data` holds bytes. `label` is `[N]`, `[N, k]` or a `RaggedArray`, and 0 if left out. `id`
        is also the key in the .idx, and counts the records if left out. `id2` is 0 if left out.
        In their place, `record` gives whole payloads, whose keys count the records.
        """
        with self._session.lock:
            if set(columns) == {"record"}:
                block = _contents(columns["record"], "record")
                keys: Any = range(self.count, self.count + len(block))
            else:
                block, keys = self._packed(columns)
            check_sizes(block)
            self._session.run(self._output.add_block, block, keys)
            self.count += len(block)

    def _packed(self, columns: Mapping[str, Any]) -> tuple[Block, list[int]]:
        for key in columns:
            if key not in _FIELDS:
                raise SchemaError("a .rec file has only 'data', 'label', 'id' and 'id2'", key)
        if "data" not in columns:
            raise SchemaError("it is required", "data")
        data = _contents(columns["data"], "data")
        count = len(data)
        ids = _ids(columns.get("id", np.arange(self.count, self.count + count)), "id", count)
        ids2 = _ids(columns.get("id2", np.zeros(count, np.uint64)), "id2", count)
        labels = columns.get("label", np.zeros(count, np.float32))
        if not isinstance(labels, RaggedArray):
            labels = _numbers(labels, "label", "biuf")
        if not count and not np.size(getattr(labels, "flat_values", labels)):
            return data, []
        if isinstance(labels, RaggedArray):
            _numbers(labels.values, "label", "biuf")
            if len(labels) != count or not labels.row_lengths().all():
                raise SchemaError(f"expected {count} rows of at least one label", "label")
            rows = zip(labels, ids.tolist(), ids2.tolist(), data, strict=True)
            return Block.of(pack((0, *header), content) for *header, content in rows), ids.tolist()
        if labels.shape[:1] != (count,) or not labels.size:
            raise SchemaError(f"expected {count} rows of labels, found {labels.shape}", "label")
        with np.errstate(over="ignore"):
            table = np.require(labels.reshape(count, -1), np.float32, ["C", "A"])
        return pack_rows(data, table, labels.ndim == 1, ids, ids2), ids.tolist()

    def close(self) -> None:
        self._session.close()

    def __enter__(self) -> BatchWriter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._session.abandon()


def _contents(values: Any, key: str) -> Block:
    if np.ma.is_masked(values) or getattr(values, "dtype", np.dtype(object)).kind not in "OSU":
        raise SchemaError("expected bytes in every row", key)
    try:
        return Block.of(value.encode() if isinstance(value, str) else value for value in values)
    except (TypeError, UnicodeError) as error:
        raise SchemaError(str(error), key) from None


def _numbers(values: Any, key: str, kinds: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise SchemaError("its rows differ in length", key) from None
    if np.ma.is_masked(values) or (array.size and array.dtype.kind not in kinds):
        expected = "numbers" if "f" in kinds else "integers"
        found = "missing values" if np.ma.is_masked(values) else array.dtype
        raise SchemaError(f"expected {expected}, found {found}", key)
    return array


def _ids(values: Any, key: str, count: int) -> Array:
    # numpy makes floats of a list that mixes small integers with those from 2**63 on.
    if isinstance(values, list) and all(type(v) is int and 0 <= v < 2**64 for v in values):
        values = np.array(values, np.uint64)
    ids = _numbers(values, key, "iu")
    if ids.shape != (count,) or (ids < 0).any():
        raise SchemaError(f"expected {count} integers from 0 to 2**64 - 1, one for each row", key)
    return np.require(ids, np.uint64, ["C", "A"])
