"""From what a user passes as `paths` to a list of inputs."""

from __future__ import annotations

import contextlib
import errno
import functools
import glob
import os
import re
import stat
from collections.abc import Iterable, Sequence
from typing import IO, Any, TypeAlias

from recordio.storage._listing import GLOB_HINT, Listing, is_scratch, uncommitted
from recordio.storage._local_file import FileVersion, LocalFile
from recordio.storage._location import Location, Pipe, location_of_object
from recordio.storage._side_files import attach_neighbours
from recordio.storage.remote._url import is_url, with_shard_glob, without_file_scheme

PathLike: TypeAlias = "str | os.PathLike[str] | IO[bytes]"
Paths: TypeAlias = "PathLike | Iterable[PathLike | Location]"

# For fewer files, it is quicker to look for each possible neighbour than to list their folder.
_WORTH_LISTING = 16
_NAMELESS = re.compile(r"<\w+>")


def location_of_path(path: str) -> Location:
    """A path or URL that exists and is no folder."""
    if is_url(path := without_file_scheme(path)):
        from recordio.storage.remote._listing import remote_file

        return remote_file(path)
    status = os.stat(path)
    return FileVersion(path, status) if stat.S_ISREG(status.st_mode) else Pipe(path, path)


def current_versions(locations: Sequence[Location], asks_stores: bool = True) -> list[Location]:
    """Each input as it is now. Remote ones cost a request each, and else stay as they were seen."""
    if not (asks_stores and any(location.is_remote for location in locations)):
        return [each if each.is_remote else each.current() for each in locations]
    from recordio.storage.remote._file import RemoteFile, look_again

    remote = iter(look_again([each for each in locations if isinstance(each, RemoteFile)]))
    return [next(remote) if each.is_remote else each.current() for each in locations]


def is_single(paths: Any) -> bool:
    return isinstance(paths, (str, bytes, os.PathLike)) or hasattr(paths, "read")


def expand_paths(paths: Paths, listing: Listing) -> list[Location]:
    """Resolve files, globs, folders, URLs and file objects, in the order given.

    Raises:
        FileNotFoundError: A path, glob or folder gives no file.
        IsADirectoryError: A folder or glob holds a folder.
    """
    items: Any = [paths] if is_single(paths) else paths
    if not isinstance(items, Iterable):
        raise TypeError(f"expected a path, a file object or a list of them, found {paths!r}")
    if isinstance(items, (set, frozenset)):  # Their order differs from one process to the next.
        items = sorted(items, key=str)
    items = [_as_text(item) for item in items]
    remote: dict[str, list[Location]] = {}
    if urls := [item for item in items if isinstance(item, str) and is_url(item)]:
        from recordio.storage.remote._listing import expand_urls

        remote = expand_urls(urls, listing)
    folders = _Folders()
    locations = [
        location
        for item in items
        for location in (isinstance(item, str) and remote.get(item))
        or _expand(item, listing, folders)
    ]
    if not locations:
        raise FileNotFoundError(errno.ENOENT, "the list of paths is empty")
    folders.introduce(locations)
    for place, location in enumerate(locations if len(items) > 1 else ()):
        if _NAMELESS.fullmatch(location.name):  # Errors must tell such objects apart.
            location.name = f"{location.name[:-1]} {place}>"
    return locations


def _as_text(item: Any) -> Any:
    if isinstance(item, bytes) and (b"\0" in item or item.startswith(b"\n")):
        raise TypeError(
            "expected a path, found data; wrap a file's content in io.BytesIO, and give serialized"
            " Examples to parse_example"
        )
    if type(item) is str:
        return without_file_scheme(item)
    is_path = isinstance(item, (str, bytes, os.PathLike))
    return without_file_scheme(str.__str__(os.fsdecode(item))) if is_path else item


def _expand(item: Any, listing: Listing, folders: _Folders) -> list[Location]:
    if not isinstance(item, str):
        if isinstance(item, Location):
            return [item]
        if not hasattr(item, "read"):
            raise TypeError(f"expected a path or a file object, found {type(item).__name__}")
        return [location_of_object(item)]
    path = item
    try:  # First, since a list may name many thousands.
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return [FileVersion(path, status, folders.cwd)]
    except OSError:
        pass
    if os.path.isdir(path):
        names = (name for name in os.listdir(path) if name[0] != "." and name != "__MACOSX")
        matches, pattern = [os.path.join(path, name) for name in names], "*"
        absent = "the folder holds no record file"
    elif os.path.lexists(path) or not glob.has_magic(pattern := with_shard_glob(path)):
        return [location_of_path(path)]
    else:
        matches = glob.glob(_escape_folders(pattern), recursive=True)
        if "**" in path:  # It matches the folders on the way too.
            matches = [match for match in matches if not os.path.isdir(match)]
        if glob.has_magic(os.path.dirname(path)) or "**" in path:
            matches = [match for match in matches if not is_scratch(match, path)]
        absent = "no record file matches the pattern"
    name = os.path.basename(pattern)
    live = (match for match in sorted(set(matches)) if not folders.is_dead(match))
    files: list[Location] = [*listing.kept([_listed(match, name, folders) for match in live])]
    if not files:
        raise FileNotFoundError(errno.ENOENT, absent, path)
    return files


def _escape_folders(pattern: str) -> str:
    """Take the longest start of a pattern that names a folder for just that."""
    folder = os.path.dirname(pattern)
    while glob.has_magic(folder) and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return glob.escape(folder) + pattern[len(folder) :] if pattern.startswith(folder) else pattern


def _listed(path: str, pattern: str, folders: _Folders) -> FileVersion:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, f"found a folder; {GLOB_HINT}", path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, f"found a pipe or device; {GLOB_HINT}", path)
    file = FileVersion(path, status, folders.cwd)
    file.pattern = pattern
    return file


class _Folders:
    """What lies in the local folders that one call meets. Each is listed at most once."""

    def __init__(self) -> None:
        self.cwd = functools.cache(os.getcwd)
        self._names: dict[str, frozenset[str]] = {}
        self._dead: dict[str, set[str]] = {}

    def _names_in(self, folder: str) -> frozenset[str] | None:
        if folder not in self._names:
            with contextlib.suppress(OSError):  # Its files may be readable all the same.
                self._names[folder] = frozenset(os.listdir(folder or "."))
        return self._names.get(folder)

    def is_dead(self, path: str) -> bool:
        folder, slash, name = path.rpartition("/")
        folder += slash
        if folder not in self._dead:
            names = self._names_in(folder) or ()
            self._dead[folder] = uncommitted(names, lambda log: LocalFile(folder + log))
        return name in self._dead[folder]

    def introduce(self, locations: Sequence[Location]) -> None:
        """Tell each local file its neighbours."""
        groups: dict[str, list[Location]] = {}
        for location in locations:
            if isinstance(location, FileVersion):
                groups.setdefault(location.name[: location.name.rfind("/") + 1], []).append(
                    location
                )
        for folder, files in groups.items():
            is_worth_listing = folder in self._names or len(files) >= _WORTH_LISTING
            attach_neighbours(files, self._names_in(folder) if is_worth_listing else None)
