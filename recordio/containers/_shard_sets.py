"""Refuses a folder or glob whose names show that shards are missing, doubled or of two writings.

A file that the user named is a deliberate choice. It counts as present, and is never refused.
"""

from __future__ import annotations

import collections
import contextlib
import errno
import fnmatch
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from recordio.containers._promises import read_catalogues
from recordio.errors import CorruptRecordError, RecordIOError
from recordio.storage._inflate import GZIP_MAGIC
from recordio.storage._listing import Listing
from recordio.storage._location import Location
from recordio.storage._paths import Paths, expand_paths
from recordio.storage._side_files import CATALOGUE, MARK_SUFFIX, SHARD_NUMBER

CHOICE_HINT = "to read only some files, pass a list of them, or a glob that fits only those"

TFDS_FOUND = (
    "expected record files, found a TFDS folder; open it with"
    " recordio.integrations.tfds.load(folder, split), or pass a glob of its shards"
)

_UNFINISHED = r"_\.gstmp|\.(crdownload|part|incomplete|download)"
_BACKUP = re.compile(rf"(?i)(.+?)({_UNFINISHED}|\.(bak|backup|old|orig|tmp|gz|zz)|~)+")
# These are also how people number different files, so the content has to agree.
_MAYBE_COPY = re.compile(r"(?i) ?\(\d+\)|( -|[ _-])? ?copy( \d+)?(?=\.|$)|(?<=/)copy of |\.\d+$")
_COPY_SIGN = re.compile(r"[(~]|[Cc][Oo][Pp][Yy]|\.(?!tfrecords?$|rec$)\w+$")  # A quick first look.

OnFault = Callable[[RecordIOError], None] | None


class MissingShardError(FileNotFoundError, RecordIOError):
    """The files that are there show that this one should be too."""


class _Shard(NamedTuple):
    file: Location
    start: str
    number: str
    of: str
    total: str
    end: str


def find_shards(paths: Paths, listing: Listing, on_fault: OnFault = None) -> list[Location]:
    """`expand_paths`, checked. Faults are raised, unless `on_fault` takes them."""
    files = expand_paths(paths, listing)
    _refuse_tfds_folder(files)
    read_catalogues(files)
    report(_faults(files), on_fault)
    return files


def report(faults: Iterable[RecordIOError], on_fault: OnFault) -> None:
    for fault in faults:
        if on_fault is None:
            raise fault
        on_fault(fault)


def _refuse_tfds_folder(files: Sequence[Location]) -> None:
    """Its splits must not be read as one."""
    described = (file for file in files if file.listed and CATALOGUE in file.neighbours)
    for folder, file in {os.path.dirname(file.name): file for file in described}.items():
        if fnmatch.fnmatchcase("features.json", file.pattern or ""):
            with contextlib.suppress(FileNotFoundError):
                file.sibling("features.json").stamp()
                raise CorruptRecordError(TFDS_FOUND, folder or ".")


def missing_shard(beside: Location, absent: Iterable[str], total: int) -> MissingShardError | None:
    """The error for the first of the `absent` names that the glob of `beside` would have found."""
    pattern = beside.pattern or ""
    name = next((name for name in absent if fnmatch.fnmatchcase(name, pattern)), None)
    if name is None:
        return None
    reason = f"This shard of a set of {total} is missing; {CHOICE_HINT}"
    return MissingShardError(errno.ENOENT, reason, os.path.join(os.path.dirname(beside.name), name))


def half_published(file: Location, mark: str) -> CorruptRecordError:
    return CorruptRecordError(
        "the commit of its set has not finished, so shards may be missing or left from older"
        f" data; write the set again, or delete {mark!r} to read it as it is",
        file.name,
    )


def two_writings(file: Location, other: str) -> CorruptRecordError:
    return CorruptRecordError(
        f"it and {other!r} seem to be from two writings of one data set, which would be read"
        f" twice; remove the older one; {CHOICE_HINT}",
        file.name,
    )


def _faults(files: Sequence[Location]) -> Iterator[RecordIOError]:
    marks = {
        file.sibling(name).name: file
        for file in reversed(files)
        for name in file.neighbours
        if name.endswith(MARK_SUFFIX)
    }
    yield from (half_published(file, mark) for mark, file in marks.items())
    listed = {file.name: file for file in files if file.listed}
    if not listed:
        return
    copies = dict(_copies(listed))
    yield from copies.values()
    shards = [
        _Shard(file, file.name[:at] + match[1], match[2], match[3], match[4], match[5])
        for file in files
        if file.name not in copies
        and (match := SHARD_NUMBER.fullmatch(file.name, at := file.name.rfind("/") + 1))
    ]
    sets = list(_sets(shards))
    yield from _rivals(sets, listed)
    for members in sets:
        yield from _gaps(members)


def _copies(listed: dict[str, Location]) -> Iterator[tuple[str, CorruptRecordError]]:
    for name, file in listed.items():
        if not _COPY_SIGN.search(name, name.rfind("/") + 1):
            continue
        backup = _BACKUP.fullmatch(name)
        plain = _MAYBE_COPY.sub("", name)
        if backup and re.search(rf"(?i)({_UNFINISHED})$", name):
            reason = "by its name, it is a download that has not finished"
        elif backup and (original := _shorter_twin(name, len(backup[1]), listed)):
            reason = f"it seems to be a second copy of {original!r}"
        elif plain != name and plain in listed and _are_alike(file, listed[plain]):
            reason = f"it seems to be a second copy of {plain!r}"
        else:
            continue
        yield name, CorruptRecordError(f"{reason}; move it away; {CHOICE_HINT}", name)


def _shorter_twin(name: str, least: int, listed: dict[str, Location]) -> str | None:
    return next((name[:size] for size in range(least, len(name)) if name[:size] in listed), None)


def _are_alike(one: Location, other: Location) -> bool:
    is_numbered = SHARD_NUMBER.fullmatch(os.path.basename(other.name))
    return bool(is_numbered or (one.head and one.head == other.head))


def _grouped(shards: Iterable[_Shard], key: Callable[[_Shard], object]) -> list[list[_Shard]]:
    groups = collections.defaultdict(list)
    for shard in shards:
        groups[key(shard)].append(shard)
    return list(groups.values())


def _sets(shards: Sequence[_Shard]) -> Iterator[list[_Shard]]:
    """The shards of one set may lie in several folders, or each have an ending of its own."""
    for alike in _grouped(shards, lambda shard: int(shard.total)):
        if len(alike) == int(alike[0].total) == len({shard.number for shard in alike}):
            yield alike
            continue
        for named in _grouped(alike, lambda shard: shard.start):
            is_one = len(named) == len({shard.number for shard in named})
            yield from [named] if is_one else _grouped(named, lambda shard: shard.end)


def _rivals(sets: list[list[_Shard]], listed: dict[str, Location]) -> Iterator[CorruptRecordError]:
    """Sets, or a set and a single file, that were written under one name."""
    known: dict[tuple[str, str], _Shard] = {}
    for members in sets:
        if shard := next((each for each in members if each.file.listed), None):
            stem = shard.start.rstrip("-_.")
            end = re.sub(r"(?i)-[0-9a-f]{16}|\.(tfrecords?|gz|zz)\b", "", shard.end)
            if (first := known.setdefault((stem, end), shard)) is not shard:
                yield two_writings(shard.file, first.file.name)
            elif stem + shard.end in listed:
                yield two_writings(shard.file, stem + shard.end)


def _gaps(members: list[_Shard]) -> Iterator[RecordIOError]:
    listed = [shard for shard in members if shard.file.listed]
    if not listed:
        return
    numbers, total = {int(shard.number) for shard in members}, int(members[0].total)
    first = int(total in numbers and 0 not in numbers)  # Some tools count from 1.
    if len(numbers) < total and max(numbers) <= total:
        width = min(len(shard.number) for shard in members)
        for file, start, _, of, count, end in {s.file.pattern: s for s in listed}.values():
            # A glob that leaves out this many names was meant to.
            tried = itertools.islice(range(first, first + total), 200_000)
            stem = start[start.rfind("/") + 1 :]
            absent = (f"{stem}{n:0{width}}{of}{count}{end}" for n in tried if n not in numbers)
            if error := missing_shard(file, absent, total):
                yield error
                break
    empty = [shard for shard in listed if not shard.file.head]
    if empty and any(shard.file.head.startswith(GZIP_MAGIC + b"\x08") for shard in listed):
        for shard in empty:
            if not shard.end.lower().endswith(".gz"):  # Else reading tells.
                reason = (
                    "the file is empty, which no gzip file is, and the rest of its set are gzip"
                )
                yield CorruptRecordError(
                    f"{reason}; fetch it again; {CHOICE_HINT}", shard.file.name
                )
