"""Finds a cut between two records, which only the files beside the data can show."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import TypeVar

from recordio.containers._index_file import was_cut
from recordio.errors import CorruptRecordError, TruncatedFileError
from recordio.storage._damage import Damage
from recordio.storage._listing import INDEX_SUFFIX, TEXT_INDEX_SUFFIXES
from recordio.storage._location import Location, SeekableLocation
from recordio.storage._side_files import CATALOGUE, SHARD_NUMBER, TFDS_FORMATS, listed_starts

Item = TypeVar("Item", bound="Sized | Damage")

_MOST_CATALOGUE_BYTES = 1 << 28


class BrokenPromise(Damage):
    """No index stores it, since it ends once the file that made the promise is gone."""

    __slots__ = ()


def read_catalogues(files: Sequence[Location]) -> None:
    """Set `catalogued` on the shards that a TFDS folder's description lists."""
    known: dict[str, dict[tuple[str, int], list[int]]] = {}
    for file in files:
        if CATALOGUE not in file.neighbours:
            continue
        folder, name = os.path.split(file.name)
        if shard := SHARD_NUMBER.fullmatch(name):
            if folder not in known:
                known[folder] = _shard_lengths(file.sibling(CATALOGUE))
            counts = known[folder].get((shard[1], int(shard[4])), [])
            if int(shard[2]) < len(counts) and not shard[5]:
                file.catalogued = counts[int(shard[2])]


def _shard_lengths(info: SeekableLocation) -> dict[tuple[str, int], list[int]]:
    """By the start of the shards' names and their count. Other tools use the file's name too."""
    import json

    lengths = {}
    with contextlib.suppress(_excused(info), ValueError, KeyError, TypeError, RecursionError):
        content = json.loads(info.read_at(0, min(info.stamp().size, _MOST_CATALOGUE_BYTES)))
        for split in content["splits"]:
            counts = [int(count) for count in split["shardLengths"]]
            for format in TFDS_FORMATS:
                lengths[f"{content['name']}-{split['name']}.{format}-", len(counts)] = counts
    return lengths


def held_to_promises(items: Iterable[Item], file: Location) -> Iterator[Item | Damage]:
    """Pass on all of a file's records and damage, and add the loss that only its end can show."""
    records, is_sound, count = 0, True, 0
    for item in items:
        count += 1
        if isinstance(item, Damage):
            is_sound = False
            file.confirm()  # A file that is being written over looks damaged.
        else:
            records += len(item)
        yield item
    if count > 1:  # Else it was read in one go, right after it was checked.
        file.confirm()
    if is_sound and (file.neighbours or file.catalogued is not None or not records):
        yield from broken_promises(file, records)


def broken_promises(file: Location, records: int | None, fits_index: bool = False) -> list[Damage]:
    """The loss in a file that shows no damage, and has this many records if they were counted.

    `fits_index` says that the index beside it is known to be its own.
    """
    listed = file.catalogued
    if listed is not None and records not in (None, listed):
        kind = TruncatedFileError if (records or 0) < listed else CorruptRecordError
        reason = f"expected the {listed} records that {CATALOGUE} lists for it, found {records}"
        return [BrokenPromise(kind(reason, file.name, min(records or 0, listed)), None)]
    if not records and file.name.lower().endswith((".gz", ".zz")) and _is_empty(file):
        reason = "the file is empty, which no compressed file is; fetch it again"
        return [BrokenPromise(TruncatedFileError(reason, file.name, 0, 0), None)]
    if not (file.neighbours and isinstance(file, SeekableLocation)):
        return []
    size = file.stamp().size
    for name in file.neighbours:
        with contextlib.suppress(_excused(file)):
            index = file.sibling(name)
            if (name.endswith(INDEX_SUFFIX) and not fits_index and was_cut(index, file)) or (
                name.endswith(TEXT_INDEX_SUFFIXES) and size in listed_starts(index, file.name, size)
            ):
                reason = (
                    f"the file ends here, but {index.name!r} lists more records; fetch the file"
                    " again, or delete that index if the file is meant to be shorter"
                )
                return [BrokenPromise(TruncatedFileError(reason, file.name, records, size), None)]
    return []


def _excused(file: Location) -> type[OSError]:
    """A side file may be gone, or locally not ours to read. A store's failure excuses nothing."""
    return FileNotFoundError if file.is_remote else OSError


def _is_empty(file: Location) -> bool:
    return isinstance(file, SeekableLocation) and not file.head
