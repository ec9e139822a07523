"""Where each record of a list of files lies."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio._runtime._lazy import lazy
from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import ordered_map
from recordio.containers._index_cache import obtain_index
from recordio.containers._index_file import MAGIC, FileIndex, Subject, unsealed
from recordio.containers._promises import BrokenPromise, broken_promises
from recordio.errors import CorruptRecordError
from recordio.example._dtypes import Array
from recordio.loading._formats import Format, Loaded
from recordio.loading._remote import REMOTE_THREADS
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._location import SeekableLocation

# A larger index is read in place, at the cost of one more system call for each record.
RESIDENT_BYTES = 1 << 24


def subject_of(format: Format, file: int, location: SeekableLocation) -> Subject:
    stamp = location.stamp()
    width = format.index_width if format.is_positional(file) else 0
    return Subject(location, format.name, width, stamp, location.fingerprint(stamp.size))


class Index:
    """Numbers the intact records of all files in one run, and reads them by those numbers.

    Attributes:
        starts: The number of each file's first record, and then the total.
    """

    def __init__(self, format: Format, locations: Sequence[SeekableLocation]) -> None:
        self._format = format
        self._locations = locations
        width = REMOTE_THREADS if any(each.is_remote for each in locations) else usable_cores()
        threads = min(width, len(locations), 16)
        self.files = list(ordered_map(self._index_file, range(len(locations)), threads))
        self.starts = np.cumsum([0, *(index.records for index in self.files)], dtype=np.int64)
        self.count = int(self.starts[-1])
        # Weighted by bytes, so that a file of tiny records does not hide one of huge records.
        weighted = sum(index.payload_bytes**2 // max(index.records, 1) for index in self.files)
        self.mean_size = weighted // max(sum(index.payload_bytes for index in self.files), 1)
        self.damage = [
            damage
            for index in self.files
            for damage in index.damage or broken_promises(index.subject.location, index.records)
        ]

    def _index_file(self, file: int, rebuild: bool = False) -> FileIndex:
        subject = subject_of(self._format, file, self._locations[file])

        def scan() -> Iterator[Array | Damage]:
            return (item for item in self._format.scan(file) if not isinstance(item, BrokenPromise))

        return obtain_index(subject, scan, rebuild=rebuild)

    def fetch(self, numbers: Array) -> Loaded:
        """Read records of positional files. The caller has checked that the numbers exist."""
        wanted = np.empty((len(numbers), 2 + self._format.index_width), np.int64)
        files = self.starts.searchsorted(numbers, "right") - 1
        wanted[:, 0] = files
        wanted[:, 1] = numbers - self.starts[files]
        if self._resident_rows is not None:
            wanted[:, 2:] = self._resident_rows.take(numbers, axis=0)
        else:
            row_size = 8 * self._format.index_width
            rows = self._stores.gather(files, len(MAGIC) + wanted[:, 1] * row_size, row_size)
            wanted[:, 2:], is_sound = unsealed(rows.view("<i8"), wanted[:, 1])
            if not is_sound.all():
                index = self.files[files[is_sound.argmin()]]
                raise CorruptRecordError(
                    f"its index is damaged; delete {index.store.name!r}",
                    index.subject.location.name,
                )
        data = self._data
        block, damage = self._format.fetch(data, wanted)
        if not damage:
            data.watch(files)
        return block, damage

    def prepare(self) -> None:
        """Do now what the first `fetch` would, so that threads and forks share the result."""
        _ = self._data, self._stores if self._resident_rows is None else None

    @lazy
    def _resident_rows(self) -> Array | None:
        if 8 * self._format.index_width * self.count > RESIDENT_BYTES:
            return None
        table = np.zeros((self.count, self._format.index_width), np.int64)
        for file, index in enumerate(self.files):
            if index.subject.width:
                table[self.starts[file] : self.starts[file + 1]] = self._checked_rows(file)
        return table

    def _checked_rows(self, file: int) -> Array:
        known = self.files[file]
        with contextlib.suppress(FileNotFoundError):  # Someone cleared the cache.
            if (rows := known.read_rows()) is not None:
                return rows
        rebuilt = self._index_file(file, rebuild=True)
        rows = rebuilt.read_rows()
        if rows is None or rebuilt.rows_crc != known.rows_crc:
            raise CorruptRecordError(
                "the file has changed since it was indexed; open the data again",
                known.subject.location.name,
            )
        self.files[file] = rebuilt
        return rows

    @lazy
    def _data(self) -> OpenFiles:
        return OpenFiles(self._locations)

    @lazy
    def _stores(self) -> OpenFiles:
        return OpenFiles([index.store.pinned() for index in self.files])

    def close(self) -> None:
        """Close the files, once the reads that are under way have ended. They reopen on use."""
        self.__dict__.pop("_data", None)
        self.__dict__.pop("_stores", None)

    def __getstate__(self) -> dict[str, Any]:
        rebuilt_on_use = ("_data", "_stores", "_resident_rows")
        return {name: value for name, value in vars(self).items() if name not in rebuilt_on_use}
