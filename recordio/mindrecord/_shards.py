"""From one shard to the files of its set."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence

from recordio.containers._shard_sets import half_published
from recordio.errors import CorruptRecordError
from recordio.mindrecord._errors import MissingFileError
from recordio.mindrecord._fields import Layout
from recordio.mindrecord._header import Header
from recordio.mindrecord._header_file import read_header
from recordio.storage._local_file import LocalFile
from recordio.storage._location import Location, SeekableLocation
from recordio.storage._side_files import mark_name

_LIST_HINT = "to read only some shards, pass a list of them"


def shard_suffixes(count: int) -> list[str]:
    """What each shard adds to the name of its set."""
    width = len(str(count - 1))
    return [""] if count == 1 else [f"{number:0{width}}" for number in range(count)]


def local_file(path: str) -> LocalFile:
    if not os.path.exists(path):
        raise MissingFileError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not os.path.isfile(path):
        raise OSError(errno.EINVAL, "A MindRecord file must be a regular file", path)
    return LocalFile(path)


def shard_paths(path: str, header: Header) -> list[str]:
    """Every shard of the set that the file at `path` belongs to.

    Raises:
        FileNotFoundError: One of them is missing.
    """
    if len(header.shard_names) == 1:
        return [path]
    missing = None
    for candidate in (path, os.path.realpath(path)):
        if paths := paths_beside(candidate, header):
            absent = next((shard for shard in paths if not os.path.isfile(shard)), None)
            if absent is None:
                return paths
            missing = missing or absent
    if missing:
        reason = f"A shard of the set of {path!r} is missing; {_LIST_HINT}"
        raise MissingFileError(errno.ENOENT, reason, missing)
    raise _renamed(path, header)


def remote_shards(file: Location, header: Header) -> Sequence[SeekableLocation]:
    """Like `shard_paths`, for the file behind a URL."""
    from recordio.storage.remote._file import RemoteFile, look_again

    assert isinstance(file, RemoteFile)
    if len(header.shard_names) == 1:
        return [file]
    if (names := paths_beside(file.file_name, header)) is None:
        raise _renamed(file.name, header)
    try:
        return look_again([file.sibling(name) for name in names])
    except FileNotFoundError as error:
        reason = f"A shard of the set of {file.name!r} is missing; {_LIST_HINT}"
        raise MissingFileError(errno.ENOENT, reason, error.filename) from None


def _renamed(path: str, header: Header) -> MissingFileError:
    reason = (
        f"This is shard {header.shard_id} of {len(header.shard_names)}, and was renamed from"
        f" {header.shard_names[header.shard_id]!r}, so the others cannot be found; {_LIST_HINT}"
    )
    return MissingFileError(errno.ENOENT, reason, path)


def paths_beside(path: str, header: Header) -> list[str] | None:
    folder, name = os.path.split(path)
    if name == header.shard_names[header.shard_id]:
        return [os.path.join(folder, shard) for shard in header.shard_names]
    # The names in the header may now belong to other data, so only a renamed set will do.
    suffixes = shard_suffixes(len(header.shard_names))
    if name.endswith(own := suffixes[header.shard_id]):
        return [path.removesuffix(own) + suffix for suffix in suffixes]
    return None


def refuse_half_published(location: Location, header: Header) -> None:
    if location.local_path is None:
        return
    path, name = os.fsdecode(location.local_path), mark_name(header.shard_names[0])
    for beside in (path, os.path.realpath(path)) if os.path.islink(path) else (path,):
        if os.path.exists(mark := os.path.join(os.path.dirname(beside), name)):
            raise half_published(location, mark)


def check_member(header: Header, path: str, number: int, opened: Header) -> None:
    """Refuse a file that has the name of shard `number` of `opened`, but is something else."""
    if (header.shard_id, len(header.shard_names)) != (number, len(opened.shard_names)):
        raise CorruptRecordError(
            f"expected shard {number} of {len(opened.shard_names)}, found shard"
            f" {header.shard_id} of {len(header.shard_names)}; {_LIST_HINT}",
            path,
        )


def check_layout(found: Layout, path: str, expected: Layout, first_path: str) -> None:
    if found == expected:
        return
    ours, theirs = ({field.name: field for field in each.fields} for each in (found, expected))
    difference = "it has another format version or order of fields"
    for name in sorted(ours.keys() | theirs.keys(), reverse=True):
        if ours.get(name) != theirs.get(name):
            here, there = (
                side[name].describe() if name in side else "absent" for side in (ours, theirs)
            )
            difference = f"the field {name!r} is {here} here, and {there} there"
    raise CorruptRecordError(f"it cannot be read with {first_path!r}: {difference}", path)


def open_shards(paths: str | Sequence[str]) -> list[tuple[LocalFile, Header]]:
    """Read the headers of one shard's whole set, or of exactly the files in a list."""
    opened = None
    if isinstance(paths, str):
        opened = read_header(local_file(paths))
        paths = shard_paths(paths, opened)
    shards: list[tuple[LocalFile, Header]] = []
    for number, path in enumerate(paths):
        file = local_file(path)
        header = opened if opened and len(paths) == 1 else read_header(file)
        refuse_half_published(file, header)
        shards.append((file, header))
        if opened:
            check_member(header, path, number, opened)
        check_layout(header.layout, path, shards[0][1].layout, paths[0])
    return shards
