"""From blocks of rows to batches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from recordio.errors import ParseError
from recordio.example._batch import Batch, empty_batch
from recordio.example._dtypes import Array
from recordio.example._schema import Schema
from recordio.example._specs import FixedLenFeature, RaggedFeature, RawFeature, Spec
from recordio.example.parse._plan import Plan
from recordio.example.wire._block import Block
from recordio.mindrecord._columns import ColumnDecoder
from recordio.mindrecord._fields import Layout
from recordio.mindrecord._plan import Column, column_for, shaped_rows, unknown_field


class BatchDecoder:
    """Reads rows of `layout` as `schema` says. It is thread-safe and picklable.

    The specs are compiled as they are for Examples, so they mean the same in both formats.

    Raises:
        SchemaError: A spec does not suit its field, or names none.
    """

    def __init__(self, layout: Layout, schema: Schema) -> None:
        self._arguments = layout, schema
        fields = {field.name: field for field in layout.fields}
        arrays = {field.name for field in layout.blobs if field.shape is not None}
        specs: dict[str, Spec] = dict(schema)
        self._open_shapes: dict[str, RawFeature] = {}
        for key, spec in schema.items():
            if isinstance(spec, RawFeature) and key in arrays:
                specs[key] = self._as_list(key, spec)
        plan = Plan(Schema(specs), sequential=False, single=False)
        self._results = plan.results
        self._adapters: list[tuple[int, Callable[[Any], Any]]] = []
        self._defaults: list[tuple[int, Array]] = []
        columns: list[Column] = []
        for number, wanted in enumerate(plan.columns):
            if wanted.key in fields:
                column, adapter = column_for(wanted, fields[wanted.key])
                if adapter:
                    self._adapters.append((len(columns), adapter))
                columns.append(column)
            elif wanted.form == "fixed" and wanted.fill is not None:
                self._defaults.append((number, wanted.fill))
            else:
                raise unknown_field(wanted.key, layout)
        narrowed = layout.narrowed({column.field.name for column in columns})
        self._columns = ColumnDecoder(narrowed, columns)

    def _as_list(self, key: str, spec: RawFeature) -> Spec:
        """An array field has a type of its own, so a RawFeature only gives it a shape."""
        if None not in spec.shape:
            return FixedLenFeature(spec.shape, spec.dtype)
        self._open_shapes[key] = spec
        return RaggedFeature(spec.dtype, row_splits_dtype="int64")

    def __call__(
        self, block: Block, sizes: Sequence[int], seeds: Any = None, packed: bool = False
    ) -> list[Batch]:
        """Decode consecutive batches. A ParseError's `record` is the first faulty row."""
        try:
            return self._decode(block, sizes, packed)
        except ParseError as error:
            first = error
        # Columns are checked one after another, so an earlier row may fail in a later column.
        while stop := first.record:
            starts = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
            earlier = [min(size, stop - at) for at, size in starts if at < stop]
            try:
                self._decode(block, earlier, packed)
                break
            except ParseError as error:
                first = error
        raise first

    def _decode(self, block: Block, sizes: Sequence[int], packed: bool) -> list[Batch]:
        batches = []
        start = 0
        for size, parts in zip(sizes, self._columns.decode(block, sizes, packed), strict=True):
            try:
                batches.append(self._finish(parts, size))
            except ParseError as error:
                error.record = start + (error.record or 0)
                raise
            start += size
        return batches

    def _finish(self, parts: list[Any], size: int) -> Batch:
        for number, adapter in self._adapters:
            parts[number] = adapter(parts[number])
        for number, default in self._defaults:
            parts.insert(number, np.repeat(default[np.newaxis], size, axis=0))
        batch = empty_batch()
        for key, column, finish in self._results:
            batch[str(key)] = finish(parts) if finish else parts[column]
        for key, spec in self._open_shapes.items():
            batch[key] = shaped_rows(spec, key, batch[key])
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchDecoder, self._arguments
