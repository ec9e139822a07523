"""Shards that outlive their set, because its name was written again with another shard count."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence

from recordio.containers._shard_sets import missing_shard, two_writings
from recordio.errors import CorruptRecordError, RecordIOError
from recordio.mindrecord._header import MAX_SHARDS, Header
from recordio.mindrecord._header_file import read_header
from recordio.mindrecord._shards import paths_beside, shard_suffixes
from recordio.storage._local_file import LocalFile
from recordio.storage._location import Location, SeekableLocation


def _header_at(path: str) -> Header | None:
    """The header of a sound shard that still has the name it was written with."""
    with contextlib.suppress(CorruptRecordError, OSError):
        if os.path.isfile(path):
            header = read_header(LocalFile(path))
            if header.shard_names[header.shard_id] == os.path.basename(path):
                return header
    return None


def _is_set_of(stem: str, header: Header) -> bool:
    name, suffixes = os.path.basename(stem), shard_suffixes(len(header.shard_names))
    return header.shard_names == tuple(name + suffix for suffix in suffixes)


def _first_shards(stem: str) -> Iterator[tuple[str, Header]]:
    """Of each set that was written under the name `stem`, whatever its number of shards."""
    for width in range(len(shard_suffixes(MAX_SHARDS)[0]) + 1):
        if (header := _header_at(path := stem + "0" * width)) and _is_set_of(stem, header):
            yield path, header


def surplus_shards(stem: str, count: int) -> list[str]:
    """The files of older sets of the name `stem` that `count` new shards would not replace.

    The headers must prove that each file belongs.
    """
    replaced = {stem + suffix for suffix in shard_suffixes(count)}
    return [
        path
        for _, first in _first_shards(stem)
        for suffix in shard_suffixes(len(first.shard_names))
        if (path := stem + suffix) not in replaced
        and (header := _header_at(path))
        and (header.shard_names, header.layout) == (first.shard_names, first.layout)
    ]


def other_writing(stem: str, count: int, surplus: Sequence[str]) -> str | None:
    """A file that seems to be from an earlier writing of `stem`, and would stay beside the new."""
    own = shard_suffixes(count)
    for path, _ in _first_shards(stem):
        if path != stem + own[0] and path not in surplus:
            return path
    # The shards of `parallel_writer` do not name their set, so only the name can tell.
    following = f"{stem}{count:0{len(own[0])}}"
    if count > 1 and len(str(count)) <= len(own[0]) and following not in surplus:
        return following if _header_at(following) else None
    return None


def set_faults(locations: Sequence[Location]) -> Iterator[RecordIOError]:
    """What the headers show to be missing from a folder or glob, or left over in it."""
    present = {location.name for location in locations}
    sets: dict[str, int] = {}  # How many shards the set of each file has.
    stems: dict[str, str] = {}
    for file in locations:
        if not (file.listed and isinstance(file, SeekableLocation)) or file.name in sets:
            continue
        try:
            header = read_header(file)
        except CorruptRecordError:  # Reading reports it.
            continue
        paths = paths_beside(file.name, header) or [file.name]
        if sets.get(paths[0], len(paths)) != len(paths):
            yield CorruptRecordError(
                f"it is left over from a set of {len(paths)} shards, since {paths[0]!r} now belongs"
                f" to one of {sets[paths[0]]}; delete it, or pass a list of the files to read",
                file.name,
            )
            continue
        sets.update(dict.fromkeys(paths, len(paths)))
        stem = paths[0].removesuffix(shard_suffixes(len(paths))[0])
        if (other := stems.setdefault(stem, file.name)) != file.name:
            yield two_writings(file, other)
        absent = (os.path.basename(path) for path in paths if path not in present)
        if error := missing_shard(file, absent, len(paths)):
            yield error
