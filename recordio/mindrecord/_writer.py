"""Writing datasets, as MindSpore's `FileWriter` does."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from recordio.errors import SchemaError
from recordio.example._batch import lengths_of
from recordio.example._batch_rows import unpadded
from recordio.example.values._inputs import is_arrow_table
from recordio.mindrecord._arguments import FileName, integer_in, new_path_of, path_of
from recordio.mindrecord._encoder import Encoder
from recordio.mindrecord._errors import (
    SUCCESS,
    MRMAddIndexError,
    MRMAddSchemaError,
    MRMCommitError,
    MRMDefineIndexError,
    MRMGetMetaError,
    MRMInvalidHeaderSizeError,
    MRMInvalidPageSizeError,
    MRMWriteDatasetError,
    MSRStatus,
    ParamTypeError,
    ParamValueError,
)
from recordio.mindrecord._fields import Field, Layout, parse_fields
from recordio.mindrecord._header import MAX_HEADER_SIZE, MAX_PAGE_SIZE, MAX_SHARDS, PREFIX, Header
from recordio.mindrecord._index import why_not_indexable
from recordio.mindrecord._placement import Placement, place
from recordio.mindrecord._shard_set import AppendedShards, NewShards, ShardSet
from recordio.mindrecord._shards import shard_suffixes
from recordio.mindrecord._table import Table
from recordio.mindrecord._values import table_of_columns, table_of_rows
from recordio.storage._damage import warn_user
from recordio.storage.publish import Session

# No page or row group adds more JSON to a header than this.
_PAGE_JSON, _GROUP_JSON = 256, 40


class FileWriter:
    """Writes a set of MindRecord files, each with the SQLite index that MindSpore needs.

    Nothing appears before `commit`. As a context manager it commits if the block ends well, and
    discards the rows if not. A call that is refused writes nothing, and the writer stays usable.

    It differs from the class of MindSpore 2.10 in these ways:

    - A value of another type is converted if it fits. A row that lacks a field or does not fit is
      an error, where MindSpore drops it, or stores a scalar beyond int32 or float32.
    - Rows that do not divide evenly go to the shards that have fewest, so the output repeats.
    - An empty array or bytes value is stored as it is, and `"shape": []` means a 0-d array.
    - A bad index field, a late page size or a full header is refused by the call that causes it.
    - `parallel_writer` starts no processes, and keeps the header and page sizes.
    - Older files stay until `commit`. New files take their mode from the umask or from the file
      that they replace, where MindSpore gives 0600.
    - As in MindSpore 1.3, `add_schema` returns 0 and the other methods return `SUCCESS`.
    - There is no `set_enc_key`.

    Args:
        file_name: A local path. With several shards, their numbers are added to it.
        shard_num: The number of data files, from 1 to 1,000.
        overwrite: Replaces the set that was written under this name, and unlike MindSpore deletes
            its surplus shards. Shards of `parallel_writer` do not name their set, so if some of
            them would stay, the writer raises `FileExistsError`.
    """

    def __init__(self, file_name: FileName, shard_num: int = 1, overwrite: bool = False) -> None:
        name = new_path_of(file_name)
        count = integer_in(shard_num, "shard_num", 1, MAX_SHARDS)
        if not isinstance(overwrite, bool):
            raise ParamValueError(f"overwrite must be a bool, found {overwrite!r}")
        self._name = name
        self._stem = os.path.join(os.getcwd(), name)
        self._paths = [self._stem + suffix for suffix in shard_suffixes(count)]
        self._overwrite = overwrite
        self._layout: Layout | None = None
        self._description = ""
        self._index: list[Field] = []
        self._non_finite: set[str] = set()
        self._header_size, self._page_size = 1 << 24, 1 << 25
        self._parallel: bool | None = None
        self._calls = 0
        self._closed = False
        self._lock = threading.RLock()
        self._opened: tuple[ShardSet, Session] | None = None
        self._bare_header_size = 0

    @classmethod
    def open_for_append(cls, file_name: FileName) -> FileWriter:
        """Continue an existing set, with its schema, index fields and sizes.

        Committing without new rows writes missing or damaged indexes afresh, and makes renamed
        files readable for MindSpore again. If the set is replaced meanwhile, the writer raises
        `OSError` and leaves the new files alone.

        Args:
            file_name: Any shard of the set.

        Raises:
            FileNotFoundError: A shard is missing.
            CorruptRecordError: A shard is damaged.
            MRMOpenForAppendError: Another writer is appending to it, and the file system has locks.
        """
        writer = cls("unused")
        writer._name = path_of(file_name)
        shards = AppendedShards(writer._name)
        writer._layout = shards.headers[0].layout
        writer._index = list(shards.headers[0].index_fields)
        writer._adopt(shards)
        return writer

    def add_schema(self, content: Mapping[str, Any], desc: str | None = None) -> int:
        """Set the fields, and return 0.

        Args:
            content: Maps each name, of ASCII letters, digits and `_`, to a dict such as
                `{"type": "int32", "shape": [-1]}`. The types are "int32", "int64", "float32",
                "float64", "string" and "bytes". A number with a shape is an array of at most 30
                dimensions and 2^31 - 1 values, and one of its sizes may be -1.
            desc: A description to store with the schema.
        """
        if self._layout is not None:
            raise MRMAddSchemaError(f"{self._name!r} already has a schema, and can have only one")
        if not isinstance(desc, (str, type(None))):
            raise ParamTypeError(f"desc must be a str, found {type(desc).__name__}")
        if desc and desc.encode(errors="ignore").decode() != desc:
            raise ParamValueError(f"desc must be valid Unicode, found {desc!r}")
        self._layout, self._description = Layout.of(parse_fields(content)), desc or ""
        return 0

    def add_index(self, index_fields: Sequence[str]) -> MSRStatus:
        """Choose the fields that `MindPage` can look up, before the first row is written.

        Without this call, all scalar fields that the index can hold are chosen. That leaves out a
        field with NaN or infinity, which MindSpore would read from an index as 0. If you choose
        such a field, or append such a value, you get a warning.

        Args:
            index_fields: The names of at most 996 scalar fields. A name cannot start with a digit,
                be `inc`, or differ from another only in letter case.
        """
        is_list = isinstance(index_fields, (list, tuple)) and index_fields
        if not is_list or not all(isinstance(name, str) for name in index_fields):
            raise ParamTypeError(f"expected a list of field names, found {index_fields!r}")
        layout = self._known_layout()
        if self._opened:
            raise MRMAddIndexError("the index cannot be changed once rows have been written")
        fields, chosen = {field.name: field for field in layout.fields}, list(self._index)
        for name in index_fields:
            if name not in fields:
                raise MRMAddIndexError(f"there is no field {name!r}, only {layout.list_names()}")
            if fields[name].is_blob:
                raise MRMDefineIndexError(
                    f"{name!r} is {fields[name].describe()}; only scalar fields can be indexed"
                )
            if reason := why_not_indexable(name, [field.name for field in chosen]):
                raise MRMAddIndexError(f"{name!r} cannot be indexed: {reason}")
            chosen.append(fields[name])
        self._index = chosen
        return SUCCESS

    def set_header_size(self, header_size: int) -> MSRStatus:
        """Set the room for each file's header, before the first row is written.

        Args:
            header_size: A multiple of 4 from 16 KiB to 128 MiB, in place of 16 MiB. Each page of
                the file takes about 180 bytes of it.
        """
        self._header_size = self._checked_size(
            header_size, "header", 1 << 14, MAX_HEADER_SIZE, MRMInvalidHeaderSizeError
        )
        return SUCCESS

    def set_page_size(self, page_size: int) -> MSRStatus:
        """Set the size of a page, before the first row is written.

        Args:
            page_size: A multiple of 4 from 32 KiB to 256 MiB, in place of 32 MiB. A row's scalars
                must fit in one page, and so must its arrays and bytes, with 8 more bytes for each.
        """
        self._page_size = self._checked_size(
            page_size, "page", 1 << 15, MAX_PAGE_SIZE, MRMInvalidPageSizeError
        )
        return SUCCESS

    def _checked_size(
        self, size: Any, name: str, least: int, most: int, error: type[Exception]
    ) -> int:
        if not hasattr(size, "__index__"):
            raise ParamTypeError(f"the {name} size must be an integer, found {size!r}")
        if not least <= size <= most or size % 4:
            raise error(
                f"the {name} size must be a multiple of 4 from {least} to {most}, found {size}"
            )
        if self._opened and size != getattr(self._opened[0].headers[0], f"{name}_size"):
            raise error(f"the {name} size cannot be changed once rows have been written")
        return int(size)

    def write_raw_data(
        self, raw_data: Sequence[dict[str, Any]], parallel_writer: bool = False
    ) -> MSRStatus:
        """Write a list of rows, cut into one consecutive slice for each shard.

        An integer field takes any integer or bool in its range. A float field takes a float that
        does not overflow, or an integer that it holds exactly. An array field takes an array or
        nested lists of such numbers. A "string" field takes `str`, and a "bytes" field takes a
        bytes-like object, or a PIL image, which becomes a PNG.

        Args:
            raw_data: One dict for each row. Keys outside the schema are ignored.
            parallel_writer: Gives whole calls to the shards in turn. Each shard is then a set of
                its own, so read them as a list.

        Raises:
            SchemaError: A row lacks a field, or a value does not fit. No row is written. The error
                is also an `MRMWriteDatasetError`.
            MRMWriteDatasetError: There is no row, one exceeds a page, or the header is full.
        """
        if not isinstance(raw_data, (list, tuple)):
            raise ParamTypeError(f"expected a list of dicts, found {type(raw_data).__name__}")
        if not isinstance(parallel_writer, bool):
            raise ParamTypeError(f"parallel_writer must be a bool, found {parallel_writer!r}")
        table = table_of_rows(self._known_layout(), tuple(raw_data))
        if not table.rows:
            raise MRMWriteDatasetError(f"there is no row to write to {self._name!r}")
        self._write(table, parallel_writer)
        return SUCCESS

    def write_batch(self, columns: Mapping[str, Any]) -> MSRStatus:
        """Write rows that are given as one column for each field, such as a `Loader`'s batch.

        Args:
            columns: A dict of columns, or an Arrow table or record batch. A column is an array
                `[N, ...]`, a list of `N` rows, or a `RaggedArray`. Values are converted as in
                `write_raw_data`, which goes by their count alone. Here a row that has its field's
                number of dimensions must also have its sizes.

        Raises:
            SchemaError: A column is missing or unknown, or a value does not fit its field.
            MRMWriteDatasetError: A row exceeds a page, or the header is full.
        """
        if is_arrow_table(arrow := cast(Any, columns)):
            columns = dict(zip(arrow.column_names, arrow.columns, strict=True))
            if len(columns) < arrow.num_columns:
                raise SchemaError("two columns have the same name")
        if not isinstance(columns, Mapping):
            raise ParamTypeError(f"expected a dict of columns, found {type(columns).__name__}")
        if padded := lengths_of(columns):
            columns = {
                key: unpadded(column, padded[key]) if key in padded else column
                for key, column in columns.items()
            }
        table = table_of_columns(self._known_layout(), columns)
        if table.rows:
            self._write(table, bool(self._parallel))
        return SUCCESS

    def commit(self) -> MSRStatus:
        """Write the headers and indexes, make the rows visible, and end the writer.

        If a new set's commit fails, the older files are put back, where the file system has hard
        links. If the process dies during it, they remain as hidden `.old` files. An append waits
        until its rows are on the disk, and a new set does not.
        """
        with self._lock:
            if self._closed:
                raise MRMCommitError(f"the writer of {self._name!r} is already closed")
            shards, session = self._opened or self._create(self._new_headers(parallel=False))
            if not self._index:
                shards.leave_out_of_index(self._non_finite)
            self._closed = shards.committing = True
            if session.closed:  # In a forked child.
                session.refuse()
            session.close()
        return SUCCESS

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and not self._closed:
            self.commit()
        self._closed = True
        if self._opened:
            self._opened[1].abandon(None)

    def _known_layout(self) -> Layout:
        if self._layout is None:
            raise MRMGetMetaError(f"{self._name!r} has no schema yet; call add_schema first")
        return self._layout

    def _write(self, table: Table, parallel: bool) -> None:
        encoder = Encoder(table)
        with self._lock:
            if self._closed:
                raise MRMWriteDatasetError(f"the writer of {self._name!r} is already closed")
            if self._parallel not in (None, parallel):
                raise MRMWriteDatasetError("parallel_writer must be the same in every call")
            headers = self._opened[0].headers if self._opened else self._new_headers(parallel)
            self._refuse_large_rows(encoder, min(each.page_size for each in headers))
            placements: dict[int, Placement] = {}
            start = 0
            for shard, rows in self._shares(headers, table.rows, parallel):
                placements[shard] = place(headers[shard], encoder, start, start + rows)
                self._refuse_full_header(placements[shard].header, MRMWriteDatasetError)
                start += rows
            self._note_non_finite(table.non_finite())
            shards, session = self._opened or self._create(headers)
            session.run(shards.write, placements, encoder)
            self._parallel = parallel
            self._calls += 1

    def _note_non_finite(self, names: set[str]) -> None:
        """MindSpore takes index fields from the index where it can, and reads these there as 0."""
        for field in self._index:
            if field.name in names - self._non_finite:
                warn_user(
                    f"{self._name!r}: the index field {field.name!r} holds NaN or infinity, which"
                    " MindSpore reads as 0 when it is asked for index fields only"
                )
        self._non_finite |= names

    def _shares(self, headers: list[Header], rows: int, parallel: bool) -> list[tuple[int, int]]:
        """How many rows each shard gets. Those left over go to the shards that have fewest."""
        if parallel or len(headers) == 1:
            return [(self._calls % len(headers), rows)]
        each, extra = divmod(rows, len(headers))
        sizes = [header.rows for header in headers]
        favoured = set(sorted(range(len(sizes)), key=sizes.__getitem__)[:extra])
        shards = range(len(sizes)) if each else sorted(favoured)
        return [(shard, each + (shard in favoured)) for shard in shards]

    def _refuse_large_rows(self, encoder: Encoder, page_size: int) -> None:
        for bounds in (encoder.raw_bounds, encoder.blob_bounds):
            if bounds[-1] > page_size and (sizes := np.diff(bounds)).max() > page_size:
                row = int((sizes > page_size).argmax())
                raise MRMWriteDatasetError(
                    f"row {row} needs {sizes[row]} bytes of a page of {self._name!r}, whose pages"
                    f" have {page_size}; set_page_size allows up to {MAX_PAGE_SIZE}"
                )

    def _refuse_full_header(self, header: Header, error: type[Exception]) -> None:
        pages = header.page_count * _PAGE_JSON + len(header.groups) * _GROUP_JSON
        if self._opened and self._bare_header_size + pages <= header.header_size:
            return
        if (needed := _room_for(header)) > header.header_size:
            raise error(
                f"a header of {self._name!r} would need {needed} bytes, and has"
                f" {header.header_size}; use more shards, or a larger header or page size"
            )

    def _new_headers(self, parallel: bool) -> list[Header]:
        layout = self._known_layout()
        index = self._index or _automatic_index(layout)
        names = tuple(os.path.basename(path) for path in self._paths)
        sizes = self._header_size, self._page_size
        sets = [((name,), 0) if parallel else (names, shard) for shard, name in enumerate(names)]
        return [Header(layout, tuple(index), *sizes, *own, self._description) for own in sets]

    def _create(self, headers: list[Header]) -> tuple[ShardSet, Session]:
        self._refuse_full_header(headers[-1], MRMInvalidHeaderSizeError)
        return self._adopt(NewShards(self._name, self._stem, headers, self._overwrite))

    def _adopt(self, shards: ShardSet) -> tuple[ShardSet, Session]:
        self._opened = shards, Session(self, shards)
        bare = dataclasses.replace(shards.headers[-1], groups=(), page_count=0)
        self._bare_header_size = _room_for(bare)
        return self._opened


def _room_for(header: Header) -> int:
    """The bytes that a header needs, however much later calls save by packing."""
    most_saved = 2**63 if header.layout.packed else header.saved
    return PREFIX + len(dataclasses.replace(header, saved=most_saved).serialize())


def _automatic_index(layout: Layout) -> list[Field]:
    chosen: dict[str, Field] = {}
    for field in layout.scalars:
        if not why_not_indexable(field.name, chosen):
            chosen[field.name] = field
    return list(chosen.values())
