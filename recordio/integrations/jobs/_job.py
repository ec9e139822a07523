"""The commit protocol: tasks fill a hidden folder, and the driver publishes the files Spark chose.

Every attempt has a file of its own, so retries and speculation need no coordination. Old data goes
only once all the new is in place.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Iterator, Sequence

from recordio.errors import RecordIOError
from recordio.example._schema import Schema
from recordio.integrations.jobs._folder import folder_at
from recordio.sources._formats import LISTING, format_of
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._each_file import for_each_file
from recordio.storage._listing import SIDE_SUFFIXES
from recordio.storage._location import Location, SeekableLocation
from recordio.storage._paths import location_of_path
from recordio.storage.remote._url import public_name
from recordio.tfrecord._writer import TFRecordWriter

_SUCCESS = "_SUCCESS"
_SUFFIXES = {"gzip": ".tfrecord.gz", "zlib": ".tfrecord.zz"}
_OWN_PART = r"part-[0-9]+-[0-9a-f]{16}\.tfrecord(\.gz|\.zz)?"


class Job:
    """One write into a folder. `staged` lists each partition's file, or None if it has none.

    Raises:
        FileExistsError: The folder is to be overwritten, and holds more than a data set.
        NotADirectoryError: The path is a file.
    """

    def __init__(
        self, path: str, overwrite: bool, compression: Compression, level: int | None = None
    ) -> None:
        self._folder = folder_at(path)
        self._overwrite = overwrite
        self._compression = compression
        self._level = level
        self._id = os.urandom(8).hex()
        self._staging = f".recordio-{self._id}"
        present = self._folder.entries()
        old, others = self._sorted_out(present) if overwrite else ([], [])
        if others:
            raise FileExistsError(
                errno.EEXIST,
                "Overwriting deletes only record files, and this is none; move it or choose another"
                " folder",
                public_name(self._folder.path_of(others[0])),
            )
        # After a power cut, the old files must not be gone while the new ones are still empty.
        self._fsync = bool(old)

    @contextlib.contextmanager
    def attempt(self, features: Schema | None) -> Iterator[tuple[str, TFRecordWriter]]:
        """Give a new staged file's name and writer. If the block raises, nothing is left."""
        name = os.urandom(12).hex()
        self._folder.make(self._staging)
        path = self._folder.path_of(self._staged(name))
        writer = TFRecordWriter(
            path, self._compression, level=self._level, features=features, fsync=self._fsync
        )
        hidden = writer._destination.hidden_files()
        try:
            with writer:
                yield name, writer
        finally:
            for file in hidden:
                file.discard()

    def commit(self, staged: Sequence[str | None]) -> None:
        """Publish. If this fails, `abort` decides between the old data and the new."""
        if not any(staged):  # Readers refuse a folder that has no file.
            with self.attempt(None) as (name, _):
                staged = [name]
        moves = self._moves(staged)
        if missing := sorted(
            set(filter(None, staged)) - self._folder.entries(self._staging).keys()
        ):
            raise FileNotFoundError(
                errno.ENOENT,
                "The driver cannot see a file that a task wrote; the folder must be on a file"
                " system that all machines share",
                public_name(self._folder.path_of(self._staged(missing[0]))),
            )
        present = self._folder.entries()
        old = self._sorted_out(present)[0] if self._overwrite else []
        if _SUCCESS in present:
            with contextlib.suppress(FileNotFoundError):  # Another append took it first.
                self._folder.move([(_SUCCESS, self._staged(_SUCCESS))])
        self._folder.move(moves)
        if old:
            self._folder.sync()
            self._folder.remove(old)
        TFRecordWriter(self._folder.path_of(_SUCCESS), None).close()
        self._clear_staging()

    def abort(self, staged: Sequence[str | None]) -> None:
        """Undo the job, unless it has come far enough to have deleted old files."""
        present = self._folder.entries()
        published = [name for name in present if re.fullmatch(_OWN_PART, name) and self._id in name]
        if not (self._overwrite and len(published) >= max(len(self._moves(staged)), 1)):
            self._folder.remove(published)
            if _SUCCESS in self._folder.entries(self._staging):
                self._folder.move([(self._staged(_SUCCESS), _SUCCESS)])
        self._clear_staging()

    def _staged(self, name: str) -> str:
        return f"{self._staging}/{name}"

    def _moves(self, staged: Sequence[str | None]) -> list[tuple[str, str]]:
        """The names sort in the order of the partitions, however many there are."""
        width = max(len(str(len(staged) - 1)), 5)
        suffix = _SUFFIXES.get(self._compression, ".tfrecord")
        return [
            (self._staged(name), f"part-{partition:0{width}}-{self._id}{suffix}")
            for partition, name in enumerate(staged)
            if name is not None
        ]

    def _clear_staging(self) -> None:
        # An attempt that lost may still be writing. What it leaves stays hidden.
        with contextlib.suppress(OSError):
            self._folder.remove(map(self._staged, self._folder.entries(self._staging)))
            self._folder.remove_empty(self._staging)

    def _sorted_out(self, entries: dict[str, bool]) -> tuple[list[str], list[str]]:
        """The files of the data set in the folder, and the entries that readers would stop at."""
        visible = sorted(name for name in entries if not name.startswith("."))
        data = {name for name in visible if re.fullmatch(_OWN_PART, name) and not entries[name]}
        unknown = [name for name in visible if name not in data and not entries[name]]
        locations = [location_of_path(self._folder.path_of(name)) for name in unknown]
        verdicts = for_each_file(lambda file: _holds_records(locations[file]), locations)
        data.update(name for name, verdict in zip(unknown, verdicts, strict=True) if verdict)
        stems = data | {os.path.splitext(name)[0] for name in data}
        beside = {stem + suffix for stem in stems for suffix in SIDE_SUFFIXES}
        beside.update(f".{name}.crc" for name in data)  # Hadoop's checksums.
        old = [name for name in sorted(entries) if name in data or name in beside]
        rest = {name: at for name, at in zip(unknown, locations, strict=True) if name not in data}
        files = list(rest.values())
        unread = for_each_file(lambda file: _is_left_out(files[file]), files)
        known = data.union(name for name, verdict in zip(rest, unread, strict=True) if verdict)
        others = [name for name in visible if name not in known]
        return [name for name in old if not entries[name]], others


def _is_left_out(location: Location) -> bool:
    return isinstance(location, SeekableLocation) and LISTING.leaves_out(location, False)


def _holds_records(location: Location) -> bool:
    """Its first bytes are not enough to tell, since any gzip file could be a TFRecord."""
    if not isinstance(location, SeekableLocation):
        return False
    try:
        first = next(format_of([location])([location], "auto").stream(0, False, False), None)
    except RecordIOError:
        return False
    if first is None:  # With no record, only the name can tell.
        return bool(re.search(r"^part-|\.(tfrec|mindrecord|rec$)", os.path.basename(location.name)))
    return not isinstance(first, Damage)
