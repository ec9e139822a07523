"""Reads and writes Parquet files."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from recordio._runtime._platform import import_extra

if not TYPE_CHECKING:
    import_extra("pyarrow", "arrow")

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recordio.cli.convert._source import Source
from recordio.containers._batch_writer import BatchWriter
from recordio.errors import CorruptRecordError, ParseError, SchemaError
from recordio.example._arrow_types import (
    SEQUENCE_MARK,
    leaf_type,
    nested_type,
    stored_type,
    value_type,
)
from recordio.example.encode._arrow import NullInList, column_of, flattened
from recordio.example.encode._table import Column, Outline, Table
from recordio.integrations.arrow._export import record_batch
from recordio.sources._tables import rows_per_table
from recordio.storage._location import Location, SeekableLocation
from recordio.storage.publish import Output

_TABLE_BYTES = 1 << 22
_VALUE_COST = 16
_READ_SIZE = 1 << 18
_ROW_GROUP_BYTES = 1 << 25
_FLOAT64_DIGITS = 15


class _Readable(io.RawIOBase):
    """A location as the file object that pyarrow takes."""

    def __init__(self, location: SeekableLocation) -> None:
        self._location = location
        self._at, self._size = 0, location.stamp().size

    def seekable(self) -> bool:
        return True

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def read(self, size: int = -1) -> bytes:
        rest = max(self._size - self._at, 0)
        data = self._location.read_at(self._at, rest if size < 0 else min(size, rest))
        self._at += len(data)
        return data


class ParquetSource(Source):
    def tables(self) -> Iterator[Table]:
        for location in self.locations:
            first = 0
            for batch in _batches(location):
                try:
                    yield self.with_partitions(location.name, self._table(batch))
                except NullInList as error:
                    reason = "a list holds a null, which cannot be converted; --drop leaves it out"
                    raise ParseError(
                        reason, location.name, first + error.row, key=error.key
                    ) from None
                except SchemaError as error:
                    raise ParseError(error.reason, location.name, key=error.key) from None
                first += len(batch)

    def _table(self, batch: pa.RecordBatch) -> Table:
        columns: dict[str, Column] = {}
        for field, array in zip(batch.schema, batch.columns, strict=True):
            is_sequence = SEQUENCE_MARK.items() <= (field.metadata or {}).items()
            for key, values, levels, absent in flattened(field.name, array, self.wants):
                if key in columns:
                    raise SchemaError("two columns have this name", key)
                if key != field.name:
                    self.notes.add("nested fields became columns of their own", key)
                values = self._plain(key, values)
                if (dtype := value_type(stored_type(values.type))) is None:
                    reason = f"its type {values.type} cannot be converted; --drop leaves it out"
                    raise SchemaError(reason, key)
                rows = column_of(key, values, levels, absent)
                if not levels and values.null_count:
                    present = values.is_valid().to_numpy(zero_copy_only=False)
                    columns[key] = Column(dtype, np.asarray(rows)[present], present)
                else:
                    columns[key] = Column.of(dtype, rows)
                if is_sequence and len(levels) < 3:
                    columns[key] = columns[key].flattened(2)
        return Table(len(batch), columns)

    def _plain(self, key: str, values: pa.Array) -> pa.Array:
        """Turn what only Arrow has a type for into numbers or text."""
        type = values.type
        if pa.types.is_duration(type):
            self.notes.add(f"durations became whole numbers of {type.unit}", key)
            return values.cast(pa.int64())
        if pa.types.is_decimal(type) and type.precision <= _FLOAT64_DIGITS:
            return values.cast(pa.string()).cast(pa.float64())
        if pa.types.is_decimal(type):
            self.notes.add("decimals with more digits than a float64 became text", key)
            return values.cast(pa.string())
        if pa.types.is_temporal(type) and not pa.types.is_interval(type):
            self.notes.add("dates and times became text", key)
            return values.cast(pa.string())
        return values


def _batches(location: Location) -> Iterator[pa.RecordBatch]:
    assert isinstance(location, SeekableLocation)
    try:
        file = pq.ParquetFile(
            _Readable(location),
            buffer_size=_READ_SIZE,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        schema = file.schema_arrow  # Not from_pylist, which cannot make every extension type.
        ranges, done = _named_ranges(schema, file.metadata.num_rows), 0
        none = [pa.nulls(0, each) for each in schema.types]
        yield _with_ranges(pa.RecordBatch.from_arrays(none, schema=schema), ranges, 0)
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            values = sum(group.column(at).num_values for at in range(group.num_columns))
            size = group.total_byte_size + _VALUE_COST * values + 1
            row_size = size / max(group.num_rows, 1)
            rows = max(int(rows_per_table(_TABLE_BYTES, row_size, len(schema))), 1)
            for batch in file.iter_batches(rows, [number], use_threads=False):
                batch.validate(full=True)
                yield _with_ranges(batch, ranges, done)
                done += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        reason = f"it is no sound Parquet file: {' '.join(str(error).split())}"
        raise CorruptRecordError(reason, location.name) from None


def _named_ranges(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas keeps an index of evenly spaced integers in the metadata alone."""
    ranges = {}
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        for each in schema.pandas_metadata["index_columns"]:
            if isinstance(each, dict) and isinstance(name := each["name"], str):
                values = range(*np.array([each["start"], each["stop"], each["step"]], np.int64))
                if len(values) == rows and name not in schema.names:
                    ranges[name] = values
    return ranges


def _with_ranges(batch: pa.RecordBatch, ranges: Mapping[str, range], first: int) -> pa.RecordBatch:
    for name, values in ranges.items():
        batch = batch.append_column(name, pa.array(values[first : first + len(batch)], pa.int64()))
    return batch


class _Writable(io.RawIOBase):
    """An output as the file object that pyarrow takes."""

    def __init__(self, output: Output) -> None:
        self.output: Output | None = output

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.output is not None:
            self.output.write(memoryview(data).cast("B"))
        return len(data)


class ParquetWriter(BatchWriter):
    title: ClassVar[str] = "a Parquet file"
    compressions: ClassVar[tuple[str, ...]] = ("snappy", "none", "gzip", "zstd")

    def __init__(
        self, target: str, shards: int | None, compression: str, outlines: Mapping[str, Outline]
    ) -> None:
        super().__init__(target, shards, "none", outlines)  # Parquet compresses its own pages.
        self._codec = compression
        self._schema = pa.schema([(key, _type_of(each)) for key, each in outlines.items()])
        self._open: tuple[pq.ParquetWriter, _Writable] | None = None
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = 0

    def _start(self, path: str) -> None:
        super()._start(path)
        file = _Writable(self.outputs[-1])
        writer = pq.ParquetWriter(
            file, self._schema, compression=self._codec, write_page_checksum=True
        )
        self._open = writer, file

    def write(self, table: Table) -> None:
        columns = {
            key: column.spread() if len(column.rows) else [None] * table.records
            for key, column in table.columns.items()
        }
        self._held.append(record_batch(columns, self._schema))
        self._held_bytes += self._held[-1].nbytes
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._held and self._open:
            self._open[0].write_table(pa.Table.from_batches(self._held))
        self._held, self._held_bytes = [], 0

    def finish(self) -> None:
        self._flush()
        if self._open:
            self._open[0].close()
        super().finish()

    def discard(self) -> None:
        if self._open:
            self._open[1].output = None  # A footer would make what a pipe got look whole.
            with contextlib.suppress(pa.ArrowException, OSError):
                self._open[0].close()
        super().discard()


def _type_of(outline: Outline) -> pa.DataType:
    # Older releases of pyarrow cannot read a fixed-size list that is null.
    shape = [None] * outline.lists + list(outline.shape[outline.lists :])
    return nested_type(leaf_type(outline.dtype), shape, fixed=not outline.has_nulls)
