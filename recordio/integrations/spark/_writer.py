"""Writes each partition of a DataFrame to one TFRecord file."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from recordio.errors import SchemaError
from recordio.example.encode._arrow import columns_of, packed_strings
from recordio.example.wire._packing import block_of
from recordio.integrations.jobs._job import Job
from recordio.integrations.spark._options import WriteOptions
from recordio.integrations.spark._types import payload_column, specs_of
from recordio.tfrecord._destination import RecordFile
from recordio.tfrecord._writer import TFRecordWriter


@dataclasses.dataclass
class _Staged(WriterCommitMessage):  # type: ignore[misc]
    """The file of the attempt that Spark chose for a partition. One with no rows has none."""

    name: str | None


def _names(messages: Sequence[_Staged | None]) -> list[str | None]:
    return [None if message is None else message.name for message in messages]


def _write_rows(writer: TFRecordWriter, batch: pa.RecordBatch) -> None:
    writer.write_batch(columns_of(batch))


def _write_payloads(writer: TFRecordWriter, batch: pa.RecordBatch) -> None:
    if batch.column(0).null_count:
        raise SchemaError("a null is no record; filter those out", batch.schema.names[0])
    file = writer._destination
    assert isinstance(file, RecordFile)
    writer._session.run(file.add_block, block_of(packed_strings(batch.column(0))))


class Writer(DataSourceArrowWriter):  # type: ignore[misc]
    """Made on the driver. `write`, `commit` and `abort` each run on a pickled copy."""

    def __init__(self, options: WriteOptions, schema: StructType, overwrite: bool) -> None:
        self._payloads = payload_column(schema) if options.record_type == "ByteArray" else None
        self._features = None
        if self._payloads is None:
            self._features = specs_of(schema, options.record_type, options.sequences)
        self._job = Job(options.path, overwrite, options.compression, options.level)

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Staged:
        batches = (batch for batch in iterator if batch.num_rows)
        if (batch := next(batches, None)) is None:
            return _Staged(None)
        with self._job.attempt(self._features) as (name, writer):
            while batch is not None:
                (_write_rows if self._payloads is None else _write_payloads)(writer, batch)
                batch = next(batches, None)
        return _Staged(name)

    def commit(self, messages: Sequence[_Staged | None]) -> None:
        self._job.commit(_names(messages))

    def abort(self, messages: Sequence[_Staged | None]) -> None:
        self._job.abort(_names(messages))
