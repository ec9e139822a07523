"""The table of formats, and which of them a list of files has."""

from __future__ import annotations

import functools
import glob
import importlib
import itertools
from collections.abc import Iterator, Sequence

from recordio.containers._container import Container
from recordio.containers._index_file import MAGIC as INDEX_MAGIC
from recordio.containers._shard_sets import TFDS_FOUND, OnFault, find_shards, report
from recordio.errors import CorruptRecordError
from recordio.storage._listing import GLOB_HINT, Listing
from recordio.storage._location import Location, Pipe
from recordio.storage._paths import Paths, is_single
from recordio.storage._side_files import CATALOGUE

# The first is assumed where the content does not tell.
_FORMATS = (
    ("recordio.tfrecord._format", "TFRecordFiles"),
    ("recordio.mindrecord._format", "MindRecordFiles"),
    ("recordio.mxnet._format", "RecFiles"),
    ("recordio.arrayrecord._format", "ArrayRecordFiles"),
)


def formats() -> Iterator[type[Container]]:
    """Every format. Each is imported only if the search gets that far."""
    return itertools.starmap(_format_in, _FORMATS)


@functools.cache
def _format_in(module: str, name: str) -> type[Container]:
    format: type[Container] = getattr(importlib.import_module(module), name)
    return format


def _recognise(head: bytes) -> type[Container] | None:
    if head.startswith(INDEX_MAGIC):  # Or a folder with indexes would import every format.
        return None
    for entry in _FORMATS:
        if (format := _format_in(*entry)).recognises(head):
            return format
    return None


LISTING = Listing(lambda head: bool(_recognise(head)))


def find_files(
    paths: Paths, on_fault: OnFault = None, listing: Listing = LISTING
) -> list[Location]:
    """Resolve `paths`, without touching a pipe. See `find_shards`."""
    try:
        locations = find_shards(paths, listing, on_fault)
    except IsADirectoryError as error:
        # People name a data set's folder, which has those of its configs and versions.
        below = glob.escape(error.filename or "")
        if below and any(glob.glob(f"{below}/{level}{CATALOGUE}") for level in ("", "*/")):
            raise CorruptRecordError(TFDS_FOUND, error.filename) from None
        raise
    first = locations[0]
    if listed := next((each for each in locations if each.listed and each.head), None):
        report(format_of([listed]).set_faults(locations), on_fault)
    elif is_single(paths) and not first.listed and not isinstance(first, Pipe):
        return format_of(locations).expand(first)
    return locations


def format_of(locations: Sequence[Location]) -> type[Container]:
    """The one format that the files are of."""
    # A later pipe may only be written once the earlier ones were read.
    visible = [location for location in locations if not isinstance(location, Pipe)]
    found: tuple[type[Container], Location] | None = None
    for location in visible or locations[:1]:
        format = _recognise(location.head)
        if format is None:
            continue
        found = found or (format, location)
        if format is not found[0]:
            raise CorruptRecordError(
                f"expected the format {found[0].name}, like {found[1].name!r}, found"
                f" {format.name}; {GLOB_HINT}",
                *(location.name, 0, 0),
            )
    return found[0] if found else format_named(locations[0].name)


def format_named(name: str) -> type[Container]:
    """The format that a name tells of, or else the first."""
    return next((format for format in formats() if format.claims(name)), next(formats()))
