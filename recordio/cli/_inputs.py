"""The files that a command reads."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, TypeVar

from recordio._runtime._lazy import lazy
from recordio._runtime._platform import usable_cores
from recordio._runtime._threads import ordered_map
from recordio.cli._status import UsageError, message_of
from recordio.cli.output._terminal import note
from recordio.containers._scan import scan
from recordio.containers._shard_sets import OnFault
from recordio.errors import CorruptRecordError, RecordIOError
from recordio.sources._files import Files
from recordio.sources._formats import LISTING, find_files
from recordio.storage._each_file import REMOTE_THREADS
from recordio.storage._listing import Listing
from recordio.storage._local_file import LocalFile
from recordio.storage._location import Location
from recordio.storage.publish import HIDDEN_SUFFIX
from recordio.storage.remote._url import is_url, public_name, without_file_scheme

if TYPE_CHECKING:
    from recordio.cli.output._progress import Progress
    from recordio.containers._upkeep import Upkeep
    from recordio.example._dtypes import Array
    from recordio.integrations.tfds._folder import Folder

Result = TypeVar("Result")


def source_of(argument: str) -> str | IO[bytes]:
    """A path as it is, and stdin for "-"."""
    if not argument:
        raise UsageError("a path is empty")
    if argument != "-":
        return argument
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("'-' stands for stdin, but nothing is piped or redirected to it")
    # A thread that waits inside the buffered reader would hold its lock when Python exits.
    return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)


def locate(
    arguments: Sequence[str],
    on_incomplete: OnFault = None,
    on_fault: OnFault = None,
    listing: Listing = LISTING,
) -> list[Location]:
    """Resolve files, globs, folders and "-". As in the library, one shard alone means its set.

    With `on_incomplete`, a set that cannot be put together goes there, and the shard stands alone.
    With `on_fault`, what is wrong with a folder or glob goes there.
    """
    if arguments.count("-") > 1:
        raise UsageError("stdin can be read only once, but '-' is given more than once")
    sources = [source_of(argument) for argument in arguments]
    try:
        return find_files(sources if sources[1:] else sources[0], on_fault, listing)
    except RecordIOError as error:
        if on_incomplete is None or sources[1:] or not os.path.isfile(arguments[0]):
            raise
        alone = find_files(sources)
        if getattr(error, "path", None) != alone[0].name:  # Else reading it finds the same fault.
            on_incomplete(error)
        return alone
    except ValueError as error:  # No backend takes the URL.
        raise UsageError(str(error)) from None
    except FileNotFoundError as error:
        if error.filename in arguments and (partial := _partial_of(error.filename)):
            reason = f"no such file, but a writer left {partial!r}, which `recordio repair` takes"
            raise FileNotFoundError(errno.ENOENT, reason, error.filename) from None
        raise


def _partial_of(path: str) -> str | None:
    import glob

    folder, name = os.path.split(path)
    start = glob.escape(os.path.join(folder, f".{name}."))
    return max(glob.glob(f"{start}{'[0-9a-f]' * 12}{HIDDEN_SUFFIX}"), default=None)


class Inputs:
    """Files of one format, each named by its place in `files`.

    Attributes:
        tfds: The TFDS folder whose shards they are, if one was named.
    """

    def __init__(self, locations: Sequence[Location], tfds: Folder | None = None) -> None:
        self.locations = locations
        self.tfds = tfds
        self.files = range(len(locations))
        self.source = Files(locations)
        self.format = self.source.container

    @lazy
    def upkeep(self) -> Upkeep:
        return self.format.upkeep()

    @lazy
    def sizes(self) -> list[int] | None:
        """The size of each file, unless one is a pipe."""
        if self.source.is_live:
            return None
        return [each.stamp().size for each in self.source.seekable("it has no size")]

    def side_files(self) -> list[Location]:
        """Where the format's own indexes of the local files lie, or would."""
        names = (each.name for each in self.locations if isinstance(each, LocalFile))
        return [LocalFile(side) for name in names for side in self.upkeep.side_files(name)]

    def total_bytes(self) -> int | None:
        """What the records' sizes add up to, if that is known without a request for each file."""
        if self.sizes is None or (
            self.files[1:] and any(each.is_remote for each in self.locations)
        ):
            return None
        return sum(self.sizes) if all(map(self.format.is_positional, self.files)) else None

    def scan(self, file: int, progress: Progress) -> Iterator[Array]:
        """Yield the places of a file's records, and raise at the first damage."""
        for places in scan(self.format.locate(file, salvage=False)):
            size = self.format.payload_bytes(places) + self.format.overhead * len(places)
            progress.advance(len(places), size)
            yield places

    def each_file(self, action: Callable[[int], Result]) -> Iterator[Result]:
        """Yield the results in order. Files are taken on all cores, and pipes one at a time."""
        width = REMOTE_THREADS if any(each.is_remote for each in self.locations) else usable_cores()
        width = 1 if self.sizes is None else min(width, len(self.files))
        return ordered_map(action, self.files, width, max(4 * width, 64))


def open_inputs(
    arguments: Sequence[str], on_incomplete: OnFault = None, on_fault: OnFault = None
) -> Inputs:
    """As `locate`, but a TFDS folder, given alone, stands for the shards of all its splits."""
    try:
        return Inputs(locate(arguments, on_incomplete, on_fault))
    except (CorruptRecordError, FileNotFoundError, IsADirectoryError):
        from recordio.integrations.tfds._folder import describe_folder, open_folder

        try:
            is_tfds = not arguments[1:] and describe_folder(arguments[0]) is not None
        except OSError:
            is_tfds = False
        if not is_tfds:
            raise
    folder = open_folder(arguments[0])
    _refuse_neighbours(without_file_scheme(arguments[0]), folder)
    inputs = Inputs(_shards_of(folder, on_incomplete), folder)
    _warn_of_unlisted(inputs, folder)
    return inputs


def _refuse_neighbours(named: str, folder: Folder) -> None:
    """A folder stands for a TFDS folder below it only if that leaves nothing out."""
    below = "." if is_url(named) else os.path.relpath(folder.path, named)
    for step in below.split(os.sep) if below != "." else ():
        names = sorted(name for name in os.listdir(named) if name != step and name[0] != ".")
        for path in (os.path.join(named, name) for name in names):
            if not os.path.isfile(path) or not LISTING.leaves_out(LocalFile(path)):
                raise UsageError(
                    f"found both {path!r} and the TFDS folder {folder.path!r}; name one of them,"
                    " or pass a glob"
                )
        named = os.path.join(named, step)


def _warn_of_unlisted(inputs: Inputs, folder: Folder) -> None:
    if is_url(folder.path):
        return
    listed = {os.path.basename(location.name) for location in inputs.locations}
    names = sorted(name for name in os.listdir(folder.path) if name not in listed)
    paths = (os.path.join(folder.path, name) for name in names if name[0] != ".")
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError):
            if inputs.format.recognises(LocalFile(path).head):
                note(f"warning: dataset_info.json lacks {path!r}, so it is not read")


def _shards_of(folder: Folder, on_incomplete: OnFault) -> list[Location]:
    found: list[Location] = []
    absent = []
    for path, count in (
        pair for split in folder.splits.values() for pair in zip(*split, strict=True)
    ):
        try:
            found += find_files([path])
            found[-1].catalogued = count
        except FileNotFoundError as error:
            absent.append(error.filename)
    if not found:
        raise CorruptRecordError("the TFDS folder has none of its shards", public_name(folder.path))
    if absent:
        more = f", and {len(absent) - 1} more" if absent[1:] else ""
        gap = CorruptRecordError(f"this shard of the TFDS folder is missing{more}", absent[0])
        if on_incomplete is None:
            raise gap
        on_incomplete(gap)
    return found


def warn_of_gap(error: RecordIOError) -> None:
    """An `on_incomplete` for commands that can go on."""
    reason = message_of(error).partition("; ")[0]  # The library's advice is about Python.
    note(f"warning: {reason}, so only part of the set is read")
