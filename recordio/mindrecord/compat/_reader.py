"""Reading rows one at a time, as MindSpore's `FileReader` does."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from recordio.containers._scan import scan
from recordio.errors import CorruptRecordError
from recordio.example.wire._block import Block
from recordio.mindrecord._arguments import FileName, integer_in, paths_of
from recordio.mindrecord._errors import MRMOpenError, ParamTypeError, ParamValueError
from recordio.mindrecord._fields import Layout
from recordio.mindrecord._header import Header
from recordio.mindrecord._header_file import read_header
from recordio.mindrecord._row_dicts import RowIterator, RowMaker
from recordio.mindrecord._shards import check_layout, open_shards
from recordio.mindrecord._stream import Shard
from recordio.storage._local_file import LocalFile

Row = dict[str, Any]


def _blocks(
    shards: list[tuple[LocalFile, Header]], statuses: list[os.stat_result], layout: Layout
) -> Iterator[tuple[Block, str]]:
    for (file, header), status in zip(shards, statuses, strict=True):
        now = os.stat(file.local_path)
        if (now.st_size, now.st_ctime_ns) != (status.st_size, status.st_ctime_ns):
            if not os.path.samestat(now, status):  # Its rows do not go with those before.
                reason = "the file was replaced after the reader was opened; open it again"
                raise CorruptRecordError(reason, file.name)
            opened, header = header, read_header(file)
            check_layout(header.layout, file.name, opened.layout, "the file that was opened")
        for run in Shard(file, header, layout).sound_runs():
            for block in scan(run.blocks()):
                yield block, file.name


class FileReader:
    """Makes one pass over a MindRecord set, and gives each row as a dict.

    It differs from the class of MindSpore 2.10 in these ways:

    - A float is always the stored float. MindSpore gives an `int`, often a wrong one, for a float
      that is very large or nearly whole.
    - It needs no `.db`, and reads renamed files as long as the shards keep their numbers.
    - The files of a list may differ in their page sizes and index fields.
    - A damaged file raises `CorruptRecordError` or `ParseError`, and never aborts the process.
    - Encrypted files are refused, and a hash at a file's end is not checked.

    Args:
        file_name: The local path of any shard, which opens its whole set, or a list of exactly the
            files to read.
        num_consumer: Any positive number. It has no effect.
        columns: The fields to read. None or an empty list means all.
        operator: Reserved by MindSpore. It must be None.

    Raises:
        FileNotFoundError: A shard is missing. The error is also an `MRMOpenError`.
        CorruptRecordError: A header is damaged, or a file is encrypted or of another kind.
    """

    def __init__(
        self,
        file_name: FileName | Sequence[FileName],
        num_consumer: int = 4,
        columns: Sequence[str] | None = None,
        operator: None = None,
    ) -> None:
        paths = paths_of(file_name)
        integer_in(num_consumer, "num_consumer", 1)
        if operator is not None:
            raise ParamValueError(f"operator must be None, found {operator!r}")
        columns = () if columns is None else columns
        if not isinstance(columns, (list, tuple)) or not all(isinstance(c, str) for c in columns):
            raise ParamTypeError(f"columns must be a list of field names, found {columns!r}")
        self._shards = open_shards(paths)
        first, header = self._shards[0]
        self._layout = header.layout
        names = [field.name for field in self._layout.fields]
        for column in columns:
            if column not in names:
                raise MRMOpenError(
                    f"{first.name!r} has no field {column!r}; it has {self._layout.list_names()}"
                )
        names = [name for name in names if not columns or name in columns]
        layout = self._layout.narrowed(set(names))
        statuses = [os.stat(file.local_path) for file, _ in self._shards]
        self._rows = RowIterator(RowMaker(layout, names), _blocks(self._shards, statuses, layout))

    def get_next(self) -> Iterator[Row]:
        """Iterate over the rows that have not been read yet, shard by shard.

        Values are `int`, `float`, `str`, `bytes` and numpy arrays.

        Raises:
            CorruptRecordError: A file is cut short or damaged, or was replaced after opening.
            ParseError: A row is at odds with the file's schema.
        """
        return self._rows

    def __iter__(self) -> Iterator[Row]:
        return self.get_next()

    def len(self) -> int:
        """The number of rows."""
        return sum(header.rows for _, header in self._shards)

    def schema(self) -> dict[str, dict[str, Any]]:
        """The fields, in the form that `FileWriter.add_schema` takes."""
        return self._layout.as_json()

    def close(self) -> None:
        """End the pass and close its file. Reading on is then an error."""
        self._rows.close()

    def __enter__(self) -> FileReader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
