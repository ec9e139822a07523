"""The table of formats, and the interface that each of them offers."""

from __future__ import annotations

import functools
import glob
import importlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeAlias, runtime_checkable

from recordio.containers._shard_sets import TFDS_FOUND, OnFault, find_shards, report
from recordio.containers._upkeep import Upkeep
from recordio.errors import CorruptRecordError, RecordIOError
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.storage._compression import Compression
from recordio.storage._damage import Damage
from recordio.storage._files import OpenFiles
from recordio.storage._listing import GLOB_HINT, Listing
from recordio.storage._location import Location, Pipe
from recordio.storage._paths import Paths, is_single
from recordio.storage._side_files import CATALOGUE

if TYPE_CHECKING:
    from recordio.containers._batch_writer import BatchWriter

Loaded: TypeAlias = tuple[Block, Sequence[tuple[int, Damage]]]
"""A block, and the rows of it that turned out to be damaged and must not be used."""

SAMPLE_BYTES = 2**26


class Records(Protocol):
    """Consecutive records, which may still have to be read or checked. A `Block` is one."""

    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def cut(self, start: int, stop: int) -> Records: ...
    def load(self) -> Loaded: ...


class Format(Protocol):
    """A list of files of one format. It must pickle, and be safe to use from several threads.

    A file is named by its place in the list. Each record of a block carries that as its source,
    with its number among the file's intact records and its position.
    """

    name: ClassVar[str]
    index_width: ClassVar[int]
    """How many numbers locate a record: a position and a size for each of its parts."""
    overhead: ClassVar[int]
    """The bytes that a file spends on a record besides its payload."""

    @staticmethod
    def recognises(head: bytes) -> bool:
        """Tell from a file's first bytes whether it is of this format."""

    @staticmethod
    def expand(location: Location) -> list[Location]:
        """The files that a path stands for when it is given alone."""

    @staticmethod
    def set_faults(locations: Sequence[Location]) -> Iterator[RecordIOError]:
        """What the content of listed files shows to be missing or doubled among them."""

    def __init__(self, locations: Sequence[Location], compression: Compression) -> None: ...

    def check(self, file: int, salvage: bool) -> None:
        """Raise if a quick look shows that the file does not belong. Not called for pipes."""

    @staticmethod
    def batch_writer() -> type[BatchWriter]:
        """What writes rows from elsewhere. It is loaded only when it is asked for."""

    def upkeep(self) -> Upkeep:
        """What the command line needs besides. It is loaded only when it is asked for."""

    def is_positional(self, file: int) -> bool:
        """Whether `fetch` can read this file's records."""

    def stream(self, file: int, salvage: bool, lazy: bool) -> Iterator[Records | Damage]:
        """Yield the file's records and damage in order, about half a megabyte at a time.

        Without `salvage` the first damage ends it. With `lazy`, work may be left to `load`, which
        runs on several threads at once; otherwise the records are blocks.
        """

    def stream_split(
        self, file: int, start: int, stop: int, salvage: bool
    ) -> Iterator[Records | Damage]:
        """Like `stream`, for a range of a positional file's bytes. Records count from its start.

        Ranges that cover the file give what `stream` does, or one raises `CorruptRecordError`.
        """

    def scan(self, file: int, salvage: bool = True) -> Iterator[Array | Damage]:
        """Like `stream`, but give the records as int64 `[count, index_width]`.

        Without `salvage`, the caller stops at the first damage, so nothing need be looked for.
        """

    def fetch(self, files: OpenFiles, wanted: Array) -> Loaded:
        """Read records by position. A row of `wanted` is file, number, and what `scan` gave."""

    def decoder(self, features: Features) -> Decoder: ...


@runtime_checkable
class Inferring(Protocol):
    """What a format also offers if its files do not say what their records hold."""

    def sample(self, max_bytes: int | None, salvage: bool) -> Iterator[Block | Damage]:
        """Yield the first records of files all over the list."""

    def infer(
        self,
        keys: Sequence[str] | None,
        max_bytes: int | None,
        salvage: bool,
        on_damage: Callable[[Damage], None] | None,
    ) -> Decoder:
        """Decode `keys`, or everything, by a sample. Damage is left to the pass, or `on_damage`."""


def decoder_of(
    format: Format,
    features: Features,
    salvage: bool,
    max_bytes: int | None = SAMPLE_BYTES,
    on_damage: Callable[[Damage], None] | None = None,
) -> Decoder:
    if (features is None or isinstance(features, (list, tuple))) and isinstance(format, Inferring):
        return format.infer(features, max_bytes, salvage, on_damage)
    return format.decoder(features)


# The first is assumed where the content does not tell.
_FORMATS = (
    ("recordio.tfrecord._format", "TFRecordFiles"),
    ("recordio.mindrecord._format", "MindRecordFiles"),
    ("recordio.mxnet._format", "RecFiles"),
)

if TYPE_CHECKING:
    from recordio.mindrecord._format import MindRecordFiles
    from recordio.mxnet._format import RecFiles
    from recordio.tfrecord._format import TFRecordFiles

    _CONFORMING: tuple[type[Format], ...] = (TFRecordFiles, MindRecordFiles, RecFiles)


def formats() -> Iterator[type[Format]]:
    """Every format. Each is imported only if the search gets that far."""
    return itertools.starmap(_format_in, _FORMATS)


@functools.cache
def _format_in(module: str, name: str) -> type[Format]:
    format: type[Format] = getattr(importlib.import_module(module), name)
    return format


def _recognise(head: bytes) -> type[Format] | None:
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


def format_of(locations: Sequence[Location]) -> type[Format]:
    """The one format that the files are of."""
    # A later pipe may only be written once the earlier ones were read.
    visible = [location for location in locations if not isinstance(location, Pipe)]
    found: tuple[type[Format], Location] | None = None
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
    return found[0] if found else next(formats())
