"""Writes rows from another format as Examples or SequenceExamples."""

from __future__ import annotations

from recordio.arrayrecord._chunk_file import Options
from recordio.containers._batch_writer import ExampleWriter
from recordio.example.encode._table import Table
from recordio.example.wire._block import Block
from recordio.storage.publish import open_output


class ArrayRecordBatchWriter(ExampleWriter):
    title = "an ArrayRecord"
    suffixes = (".array_record", ".arrayrecord")
    compressions = ("zstd", "none", "brotli", "snappy")

    def _start(self, path: str) -> None:
        options = Options(self._compression)
        self.outputs.append(open_output(path))
        self._file = options(self.outputs[-1])

    def write(self, table: Table) -> None:
        self._file.add_batch(self._encoded(table))

    def write_payloads(self, block: Block) -> None:
        self._file.add_block(block)

    def finish(self) -> None:
        self._file.finish()
