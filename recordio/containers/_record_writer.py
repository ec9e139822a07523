"""What the writers of Examples share, whatever their format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from recordio.containers._destination import BUFFER_SIZE, Destination
from recordio.example.encode._encode import Encoder
from recordio.example.wire._payloads import memory_of
from recordio.storage.publish import Session, path_or_url
from recordio.storage.remote._url import is_url

if TYPE_CHECKING:
    from recordio.containers._container import Container
    from recordio.example._schema import SpecMapping

_WriterT = TypeVar("_WriterT", bound="RecordWriter")


def _has_keys(record: Any) -> bool:
    """Whether this is a mapping, or one row of a structured array."""
    return isinstance(record, Mapping) or (isinstance(record, np.void) and bool(record.dtype.names))


def _bytes_of(record: Any) -> bytes | memoryview:
    if hasattr(record, "SerializeToString") and not isinstance(record, type):
        record = record.SerializeToString()
    if type(record) is bytes:
        return record
    if (view := memory_of(record)) is None:
        hint = "; encode it first" if isinstance(record, str) else ""
        raise TypeError(
            "a record is bytes, a protobuf message or a dict of values,"
            f" found {type(record).__name__}{hint}"
        )
    # Only a large record is worth the risk that it changes while it is written.
    return view.cast("B") if view.c_contiguous and view.nbytes > BUFFER_SIZE else view.tobytes()


class RecordWriter:
    """The methods of every writer of Examples."""

    def __init__(self, features: SpecMapping | None) -> None:
        self._encoder = Encoder(features)
        self._encoder.check_flat()

    def _open(self, destination: Destination, indexed: type[Container] | None = None) -> None:
        """`indexed` is the files' format, if each is to get an index beside it."""
        self._owes_index = indexed
        self._destination = destination
        self._session = Session(self, destination)

    def write(self, record: Any) -> None:
        """Write one record.

        Args:
            record: A dict of values, as for `encode_example`, or a row of a structured array; a
                message with `SerializeToString`; or a bytes-like object. A `str` is a `TypeError`.
                Messages and bytes are not checked against `features`.

        Raises:
            SchemaError: A value cannot be written, or without `features` its kind differs from that
                in an earlier record, as 0.5 after 1. The writer stays usable.
        """
        session = self._session
        if type(record) is not bytes:
            is_dict = type(record) is dict or _has_keys(record)
            record = self._encoder.record(record) if is_dict else _bytes_of(record)
        with session.lock:
            if not (session.ready and type(record) is bytes and self._destination.offer(record)):
                session.run(self._destination.add, record)

    def write_batch(self, columns: Any, *, lengths: Mapping[str, Any] | None = None) -> None:
        """Write one record for each row of `columns`, in bounded memory.

        Every row is checked before the first is written, so do not change the columns during the
        call. Numeric arrays, and `RaggedArray`s of them, are fastest. A loader's batch can be
        written back by the same specs. Its filler rows are written too, and so is any padding
        that its `lengths` do not cover. Read such a feature with `RaggedFeature`.

        A column may be any of these, and its values are stored as by `encode_example`:

        - An array or tensor `[N, ...]`. It may be masked or memory-mapped.
        - A list or an object array of N rows.
        - A `RaggedArray`, or a `SparseArray` whose rows have no gaps. Under a `SparseFeature` they
          may have gaps. A `SparseArray` does not show empty steps at the end of a row, so those are
          lost.
        - A pandas column. A gap in a nullable or categorical column leaves the key out, and so does
          NaN among strings or lists. Among numbers, NaN is a value.
        - An Arrow column, in which a null leaves the key out. Cast dates and decimals first.
        - A dict of columns or an Arrow struct, which gives the keys `outer/inner`.

        Args:
            columns: A dict, a DataFrame, a structured array, or an Arrow table or record batch.
                A DataFrame's named index is a column too, unless `features` leaves it out.
            lengths: For each padded sequence feature, the number of steps in each row. A `Batch`
                brings its own.

        Raises:
            SchemaError: A row cannot be written. Then none is, and the writer stays usable.
        """
        self._session.run(self._destination.add_batch, self._encoder.batch(columns, lengths))

    def flush(self) -> None:
        """Hand every record so far to the system. A `TFRecordWriter`'s file appears now.

        An ArrayRecord file appears only at `close`, and holds back a group that is not yet whole.
        """
        self._session.run(self._destination.flush)

    def close(self) -> None:
        """Finish the output and make it appear. Closing again does nothing."""
        with self._session.lock:
            self._session.close()
            if self._owes_index and not self._destination.hidden_files():
                from recordio.containers._index_beside import index_beside

                for path in self._local_paths():
                    index_beside(self._owes_index, path)
                self._owes_index = None

    def _local_paths(self) -> list[str]:
        return [output.file.named for output in self._destination.outputs if output.file]

    def __enter__(self: _WriterT) -> _WriterT:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: Any = None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._owes_index = None
            self._session.abandon(error)


def indexable_path(target: Any) -> str:
    """The absolute path of what is to be written with `index=True`."""
    if isinstance(target, (str, bytes, os.PathLike)) and not is_url(path := path_or_url(target)):
        is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
        if not (is_special or path.startswith(("/dev/std", "/dev/fd/", "/proc/"))):
            return os.path.join(os.getcwd(), path)
    raise ValueError(
        "index=True needs the path of a local file, so that the index can lie beside it"
    )
