"""From URLs of files, folders and globs to inputs, by the rules for local paths."""

from __future__ import annotations

import errno
import fnmatch
import functools
import glob
import itertools
import time
from collections.abc import Iterable, Sequence
from typing import TypeAlias, cast

from recordio.storage._listing import GLOB_HINT, INDEX_SUFFIX, Listing, is_scratch, uncommitted
from recordio.storage._location import Location
from recordio.storage._side_files import attach_neighbours
from recordio.storage.remote._backends import Stores
from recordio.storage.remote._download import Address
from recordio.storage.remote._file import RemoteFile, keep
from recordio.storage.remote._jobs import IN_FLIGHT, Job, cancel, in_order
from recordio.storage.remote._retry import retrying
from recordio.storage.remote._sighting import Sighting, recall, sight
from recordio.storage.remote._url import (
    has_query,
    is_http,
    public_name,
    url_of,
    with_shard_glob,
    without_caches,
)

# A link to a parent folder would make `**` endless.
_DEEPEST = 64
# A second look at fewer files, or at a nearer store, costs too little to be worth saving.
_MANY_FILES = 8
_FAR_SECONDS = 0.02
_FRESH_SECONDS = 0.05

_Listings: TypeAlias = dict[str, Job[list[tuple[str, bool]]]]


def expand_urls(urls: Sequence[str], listing: Listing) -> dict[str, list[Location]]:
    """The files that each URL stands for. All their first bytes are fetched side by side."""
    stores = Stores()
    given = list(dict.fromkeys(urls))
    addresses = [Address(*stores.resolve(url), url) for url in map(without_caches, given)]
    jobs = (each.store.start(functools.partial(_sight_if_file, each)) for each in addresses)
    early = [_likely_listings(each, len(given)) for each in addresses]
    try:
        looks = zip(given, addresses, list(in_order(jobs)), early, strict=True)
        found: dict[str, list[Location]] = {
            url: (
                [RemoteFile(address, seen)]
                if isinstance(seen, Sighting) and not _is_marker(address, seen)
                else _expand(address, seen, listing, begun)
            )
            for url, address, seen, begun in looks
        }
    finally:
        cancel(job for begun in early for job in begun.values())
    files = cast("dict[str, list[RemoteFile]]", found)
    if asked := [file for url in given if url != without_caches(url) for file in files[url]]:
        keep(asked)
    round_trip = min(each.store.round_trip for each in addresses)
    if round_trip >= _FAR_SECONDS and sum(map(len, files.values())) >= _MANY_FILES:
        # Writing an object takes a round trip too, so nobody can count on a newer one by then.
        moment = time.monotonic() + min(round_trip, _FRESH_SECONDS)
        for file in itertools.chain.from_iterable(files.values()):
            file.fresh_until = moment
    return found


def _likely_listings(address: Address, urls: int) -> _Listings:
    """List what a URL that looks like a folder or glob will need, while it is tried as a file."""
    store, (root, pattern) = address.store, _split_pattern(address)
    has_no_suffix = urls == 1 and store.lists_versions and "." not in store.split(address.path)[1]
    is_likely = pattern or has_no_suffix or address.url.endswith("/")
    if not is_likely or urls > IN_FLIGHT or has_query(address.url):
        return {}
    folders = {root, address.path} if store.lists_versions else {root}
    return {each: store.start(functools.partial(entries_of, address, each)) for each in folders}


def remote_file(url: str) -> RemoteFile:
    """The one object at `url`, which is never taken for a folder or a glob."""
    url = without_caches(url)
    address = Address(*Stores().resolve(url), url)
    request = functools.partial(sight, address, is_opening=True)
    return RemoteFile(address, address.store.start(request).result())


def _is_marker(address: Address, seen: Sighting) -> bool:
    """Whether this is the empty object that some tools make to stand for a folder."""
    if seen.head or is_http(address.url):
        return False
    try:
        return bool(
            address.store.start(functools.partial(entries_of, address, address.path)).result()
        )
    except OSError:  # It may be read, but not listed.
        return False


async def _sight_if_file(address: Address) -> Sighting | OSError:
    try:
        return await sight(address, is_opening=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        return error
    except OSError as error:
        if error.errno == errno.EINVAL and _split_pattern(address)[1]:
            return error
        raise


def _split_pattern(address: Address) -> tuple[str, list[str]]:
    """The folder above the first wildcard, and the parts of the pattern below it."""
    parts = with_shard_glob(address.path).split("/")
    if not has_query(address.url):
        for at in range(3 if is_http(address.url) else 0, len(parts)):
            if glob.has_magic(parts[at]):
                root = "/".join(parts[:at]) or ("/" if at else "")
                return root, [address.store.split(part)[1] for part in parts[at:] if part]
    return address.path, []


def _expand(
    address: Address, failure: OSError | Sighting, listing: Listing, begun: _Listings
) -> list[Location]:
    root, pattern = _split_pattern(address)
    is_folder = isinstance(failure, (IsADirectoryError, Sighting))
    matches: list[tuple[str, bool]] = []
    folders: dict[str, list[str]] = {}
    # To an object store a folder is only a missing object, until it is listed.
    if is_folder or not is_http(address.url):
        try:
            matches = _matches(address, address.path, ["*"], folders, begun)
        except OSError:
            if is_folder:
                raise
    absent, name = "the folder holds no record file", "*"
    if pattern and not (matches or is_folder):
        matches, name = _matches(address, root, pattern, folders, begun), pattern[-1]
        absent = "no record file matches the pattern"
    elif not (matches or is_folder):
        assert isinstance(failure, OSError)
        raise failure
    matches = [
        (path, is_subfolder)
        for path, is_subfolder in matches
        if not (is_scratch(path, address.path) or path.endswith("/__MACOSX"))
        if is_subfolder or not path.endswith(INDEX_SUFFIX)  # It is not worth a look.
    ]
    found = [Address(address.store, path, _url(address, path)) for path, _ in matches]
    for each, (_, is_subfolder) in zip(found, matches, strict=True):
        if is_subfolder:
            raise OSError(errno.EISDIR, f"found a folder; {GLOB_HINT}", public_name(each.url))
    seen = [recall(each) for each in found]
    due = [at for at, sighting in enumerate(seen) if sighting is None]
    jobs = (address.store.start(functools.partial(sight, found[at])) for at in due)
    for at, sighting in zip(due, in_order(jobs), strict=True):
        seen[at] = sighting
    groups: dict[str, list[RemoteFile]] = {}
    files = [RemoteFile(*pair) for pair in zip(found, seen, strict=True)]
    for each, file in zip(found, files, strict=True):
        file.pattern = name
        groups.setdefault(address.store.split(each.path)[0].rstrip("/"), []).append(file)
    dead: set[RemoteFile] = set()
    for folder, group in groups.items():
        for file in group:
            file.folder_size = len(folders[folder])
        attach_neighbours(group, folders[folder])
        gone = uncommitted(folders[folder], group[0].sibling)
        dead.update(file for file in group if file.file_name in gone)
    kept: list[Location] = [*listing.kept([file for file in files if file not in dead])]
    if not kept:
        raise FileNotFoundError(errno.ENOENT, absent, public_name(address.url))
    return kept


def _url(address: Address, path: str) -> str:
    return url_of(path, address.path, address.url)


async def entries_of(
    address: Address, folder: str, is_opening: bool = False
) -> list[tuple[str, bool]]:
    """The names in a folder of the address's store. A missing folder has none."""
    store, url = address.store, _url(address, folder)
    try:
        return await retrying(
            lambda: store.entries(folder), url, store.sleep, is_opening=is_opening
        )
    except (FileNotFoundError, NotADirectoryError):
        return []


def _matches(
    address: Address, root: str, pattern: list[str], folders: dict[str, list[str]], begun: _Listings
) -> list[tuple[str, bool]]:
    """Match as `glob` does, which fsspec's own does not. Each level is listed side by side.

    `folders` gets the names in each folder on the way.
    """
    store = address.store
    if pattern[-1] == "**":
        pattern = [*pattern, "*"]
    # Each folder has its name below the root, and the places in the pattern that it has reached.
    level = [(root, "", _past_stars(pattern, [0]))]
    found = []
    for _ in range(_DEEPEST):
        jobs = (
            begun.pop(folder)
            if folder in begun
            else store.start(functools.partial(entries_of, address, folder))
            for folder, _, _ in level
        )
        below = []
        for (folder, stem, places), entries in zip(level, list(in_order(jobs)), strict=True):
            folders[folder.rstrip("/")] = [name for name, _ in entries]
            subfolders = {name for name, is_folder in entries if is_folder}
            parts = [glob.escape(part) if part in subfolders else part for part in pattern]
            for name, is_folder in entries:
                if name in subfolders and not is_folder:  # The folder's marker.
                    continue
                path, reached = store.join(folder, name), _step(parts, places, name)
                if len(pattern) in reached and not (is_folder and "**" in pattern):
                    found.append((stem + name, path, is_folder))
                if is_folder and (open_places := reached - {len(pattern)}):
                    below.append((path, f"{stem}{name}/", open_places))
        if not (level := below):
            return [(path, is_folder) for _, path, is_folder in sorted(found)]
    raise OSError(errno.ELOOP, f"Folders nest more than {_DEEPEST} deep", public_name(address.url))


def _step(pattern: list[str], places: set[int], name: str) -> set[int]:
    return _past_stars(
        pattern,
        (
            at if pattern[at] == "**" else at + 1
            for at in places
            if fnmatch.fnmatchcase(name, pattern[at]) and (name[0] != "." or pattern[at][0] == ".")
        ),
    )


def _past_stars(pattern: list[str], places: Iterable[int]) -> set[int]:
    """Add the places that are reached when `**` stands for no folder."""
    reached = set(places)
    for at, part in enumerate(pattern):
        if part == "**" and at in reached:
            reached.add(at + 1)
    return reached
