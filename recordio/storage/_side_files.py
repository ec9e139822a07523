"""The files that lie beside a record file and tell of it: their names, and the text indexes."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

from recordio._runtime._digest import hex_digest
from recordio.storage._listing import INDEX_SUFFIX, TEXT_INDEX_SUFFIXES
from recordio.storage._location import Location, SeekableLocation

CATALOGUE = "dataset_info.json"
"""Where TFDS lists the number of records in each shard."""
TFDS_FORMATS = ("tfrecord", "array_record")
"""What TFDS calls the formats that can be read, the preferred one first."""
MARK_SUFFIX = ".committing"

_TELLING = (INDEX_SUFFIX, *TEXT_INDEX_SUFFIXES, CATALOGUE, MARK_SUFFIX)
_TAIL_SIZE = 1 << 12
_MXNET_LINE = rb"(?m)^[^\t\n]+\t(\d{1,18})\r?$"
_DALI_LINE = rb"(?m)^(\d{1,18}) \d{1,18}\r?$"
SHARD_NUMBER = re.compile(r"(.*?)(?<!\d)(\d{1,9})([-_]of[-_])(\d{1,9})(?!\d)(.*)", re.DOTALL)
"""A name's start, the shard's number, "-of-", the count, and its end."""


def index_names(name: str) -> list[str]:
    """What the indexes of a data file may be called. Ours comes first."""
    stems = dict.fromkeys([name, re.sub(r"\.(tfrec(ords?)?|tfr|record|rec)$", "", name)])
    return [name + INDEX_SUFFIX, *(stem + end for stem in stems for end in TEXT_INDEX_SUFFIXES)]


def mark_name(first_shard: str) -> str:
    """The file that lies beside a set while its shards are renamed."""
    # A digest, since the shard's name may already be as long as a name can be.
    return f".{hex_digest(os.fsencode(first_shard), 16)}{MARK_SUFFIX}"


def attach_neighbours(files: Sequence[Location], names: Collection[str] | None) -> None:
    """Set `neighbours` on files of one folder. A local one need not have been listed."""
    telling = None if names is None else {name for name in names if name.endswith(_TELLING)}
    if names is not None and telling:
        indexed = (
            name.removesuffix(INDEX_SUFFIX) for name in telling if name.endswith(INDEX_SUFFIX)
        )
        present = {name.removesuffix(".gz") for name in names}.union(names)
        files[0].orphans = tuple(sorted(name for name in indexed if name not in present))
    starts = {name.partition(".")[0] for name in telling or ()}
    concerns_all = telling is None or CATALOGUE in telling or "" in starts  # Marks are hidden.
    for file in files if concerns_all or starts else ():
        folder, slash, name = file.name.rpartition("/")
        if not (concerns_all or name.partition(".")[0] in starts):
            continue
        wanted = [*index_names(name), CATALOGUE]
        if shard := SHARD_NUMBER.fullmatch(name):
            start, number, of, count, end = shard.groups()
            wanted.append(mark_name(f"{start}{'0' * len(number)}{of}{count}{end}"))
        file.neighbours = tuple(
            each
            for each in wanted
            if (os.access(folder + slash + each, os.F_OK) if telling is None else each in telling)
        )


def listed_starts(index: SeekableLocation, data_name: str, beyond: int) -> list[int]:
    """Where a text index says that records start, or nothing if its last ones precede `beyond`.

    Each format has a kind of line, so an index of the other's file with the same stem has none.
    """
    line = _MXNET_LINE if data_name.endswith(".rec") else _DALI_LINE
    size = index.stamp().size
    tail = index.read_at(max(size - _TAIL_SIZE, 0), _TAIL_SIZE)
    if max(map(int, re.findall(line, tail)), default=-1) < beyond:
        return []
    return [int(match[1]) for match in re.finditer(line, index.read_at(0, size))]
