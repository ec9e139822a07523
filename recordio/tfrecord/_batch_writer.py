"""Writes rows from another format as Examples or SequenceExamples."""

from __future__ import annotations

from recordio.containers._batch_writer import ExampleWriter
from recordio.example.encode._table import Table
from recordio.example.wire._block import Block
from recordio.tfrecord._destination import RecordFile


class TFRecordBatchWriter(ExampleWriter):
    title = "a TFRecord"
    suffixes = (".tfrecord", ".tfrecords", ".tfrec", ".record", ".tfr")
    compressions = ("none", "gzip", "zlib")

    def _start(self, path: str) -> None:
        super()._start(path)
        self._file = RecordFile(self.outputs[-1])

    def write(self, table: Table) -> None:
        self._file.add_batch(self._encoded(table))

    def write_payloads(self, block: Block) -> None:
        self._file.add_block(block)

    def finish(self) -> None:
        self._file.finish()
