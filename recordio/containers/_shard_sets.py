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
from typing import NamedTuple, TypeVar

from recordio.containers._promises import read_catalogues
from recordio.errors import CorruptRecordError, RecordIOError
from recordio.storage._inflate import GZIP_MAGIC
from recordio.storage._listing import Listing
from recordio.storage._location import Location, SeekableLocation
from recordio.storage._paths import Paths, expand_paths
from recordio.storage._side_files import CATALOGUE, MARK_SUFFIX, SHARD_NUMBER

CHOICE_HINT = "to read only some files, pass a list of them, or a glob that fits only those"

TFDS_FOUND = (
    "expected record files, found a TFDS folder; open it with"
    " recordio.integrations.tfds.load(folder, split), or pass a glob of its shards"
)

_UNFINISHED = (".gstmp", ".crdownload", ".part", ".filepart", ".incomplete", ".download")
_BACKUP = re.compile(r"(?i)([._ -]?(bak|backup|old|orig|tmp)\d*|\.gz|\.zz|\.?~(\d+~)?)+")
_VARYING = re.compile(r"[0-9a-f-]{8,}|\d+")

Member = TypeVar("Member")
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
        if _would_find(file, "features.json"):
            with contextlib.suppress(FileNotFoundError):
                file.sibling("features.json").stamp()
                raise CorruptRecordError(TFDS_FOUND, folder or ".")


def missing_shard(beside: Location, absent: Iterable[str], total: int) -> MissingShardError | None:
    """The error for the first of the `absent` names that the glob of `beside` would have found."""
    name = next((name for name in absent if _would_find(beside, name)), None)
    if name is None:
        return None
    reason = f"This shard of a set of {total} is missing; {CHOICE_HINT}"
    return MissingShardError(errno.ENOENT, reason, os.path.join(os.path.dirname(beside.name), name))


def _would_find(beside: Location, name: str) -> bool:
    return fnmatch.fnmatchcase(name, beside.pattern or "")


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
    for file in (file for file in listed.values() if file.orphans):
        if name := next((name for name in file.orphans if _would_find(file, name)), None):
            reason = f"This file is missing, but its index is there; delete that too; {CHOICE_HINT}"
            yield MissingShardError(errno.ENOENT, reason, file.sibling(name).name)
    if len(listed) == len(files) and _is_one_whole_set(files):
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


def _is_one_whole_set(files: Sequence[Location]) -> bool:
    """The usual case, told quickly, since a set may have many thousands of shards."""
    first = files[0].name
    match = SHARD_NUMBER.fullmatch(first, first.rfind("/") + 1)
    if not match or int(match[4]) != len(files) or first.lower().endswith(_UNFINISHED):
        return False
    start, width, end = first[: match.start(2)], len(match[2]), first[match.end(2) :]
    return all(f.name == start + str(n).zfill(width) + end and f.head for n, f in enumerate(files))


def _copies(listed: dict[str, Location]) -> Iterator[tuple[str, CorruptRecordError]]:
    twins = dict(_twins(listed))
    for name in listed:
        if name in twins:
            reason = f"it seems to be a second copy of {twins[name]!r}"
        elif name.lower().endswith(_UNFINISHED):
            reason = "by its name, it is a download that has not finished"
        else:
            continue
        yield name, CorruptRecordError(f"{reason}; move it away; {CHOICE_HINT}", name)


def _twins(listed: dict[str, Location]) -> Iterator[tuple[str, str]]:
    """Each copy and its original. People name different files alike, so mostly content decides."""
    for short, long in itertools.pairwise(sorted(listed)):
        if _extends(long, short):
            is_numbered = SHARD_NUMBER.fullmatch(os.path.basename(short))
            if is_numbered or _BACKUP.fullmatch(long, len(short)):
                yield long, short
    for alike in _grouped(listed.values(), lambda file: file.head):
        if not (alike[1:] and alike[0].head):
            continue
        stems = {re.sub(r"(\.[a-zA-Z]+)+$", "", file.name): file for file in reversed(alike)}
        stems |= {file.name: file for file in alike}
        for file in alike:
            name = re.sub(r"(?i)(?<![^/])copy of ", "", file.name)
            starts = (name[:size] for size in range(name.rfind("/") + 2, len(name) + 1))
            for other in (
                stems[stem] for stem in starts if stem in stems and _extends(name + " ", stem)
            ):
                if len(other.name) < len(file.name) and _size_of(other) == _size_of(file):
                    yield file.name, other.name


def _extends(name: str, start: str) -> bool:
    """Whether it adds something to `start`, other than digits to its number."""
    return name.startswith(start) and not (start[-1].isdigit() and name[len(start)].isdigit())


def _size_of(file: Location) -> int:
    return file.stamp().size if isinstance(file, SeekableLocation) else 0


def _grouped(members: Iterable[Member], key: Callable[[Member], object]) -> list[list[Member]]:
    groups = collections.defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return list(groups.values())


def _sets(shards: Sequence[_Shard]) -> Iterator[list[_Shard]]:
    """The shards of one set may lie in numbered folders, or each have an ending of its own."""
    for alike in _grouped(shards, lambda shard: int(shard.total)):
        starts = {_VARYING.sub("", start) for start in {shard.start for shard in alike}}
        is_whole = len(alike) == int(alike[0].total) == len({shard.number for shard in alike})
        if is_whole and len(starts) == 1:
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
            end = re.sub(r"(?i)-[0-9a-f]{16}|\.(tfrec(ords?)?|tfr|record|gz|zz)\b", "", shard.end)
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
