"""The files that a command writes."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterable

from recordio.cli._status import UsageError
from recordio.storage._listing import Listing
from recordio.storage._location import Location
from recordio.storage._paths import expand_paths
from recordio.storage.publish import open_output
from recordio.storage.remote._url import is_url, without_file_scheme

STDOUT = "/dev/stdout"


def output_path(argument: str) -> str:
    """A path as it is, and stdout for "-"."""
    if not argument:
        raise UsageError("the name of the file to write is empty")
    return STDOUT if argument == "-" else argument


def is_stdout(path: str) -> bool:
    """Whether a report on stdout would end up inside the file."""
    try:
        return path == STDOUT or os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError, AttributeError):
        return False


def local_paths(sources: Iterable[Location]) -> list[bytes | None]:
    return [source.local_path for source in sources]


def check_target(path: str, sources: Iterable[Location], force: bool) -> None:
    """Refuse to write over a source, under any of its names, or without `force` over any file."""
    try:
        target = os.stat(path)
    except FileNotFoundError:
        if "://" in path:
            _check_url(path, sources, force)
        elif not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise UsageError(f"the folder {folder!r} does not exist") from None
        return
    if stat.S_ISDIR(target.st_mode):
        raise UsageError(f"{path!r} is a folder; give the name of the file to write")
    if not stat.S_ISREG(target.st_mode):  # A device or a pipe has nothing to lose.
        return
    for source in sources:
        with contextlib.suppress(OSError):
            known = 0 if source.name == "<stdin>" else source.local_path
            if known is not None and os.path.samestat(target, os.stat(known)):
                raise UsageError(f"{path!r} is the input {source.name!r}; choose another name")
    if not force and path != STDOUT:  # The shell has already emptied that one.
        raise UsageError(f"{path!r} exists; pass --force to replace it")


def _check_url(url: str, sources: Iterable[Location], force: bool) -> None:
    from recordio.storage.publish._remote_output import writable_address

    try:
        if is_url(without_file_scheme(url)):
            writable_address(url)
    except ValueError as error:
        raise UsageError(str(error)) from None
    try:
        [found, *_] = expand_paths([url], Listing(lambda _: True))
    except FileNotFoundError:
        return
    if found.local_path is not None:
        check_target(os.fsdecode(found.local_path), sources, force)
    elif any(source.name == found.name for source in sources):
        raise UsageError(f"{found.name!r} is the input; choose another name")
    elif not force:
        raise UsageError(f"{found.name!r} exists; pass --force to replace it")


def write_file(path: str, chunks: Iterable[bytes]) -> None:
    """Write a file that appears whole or not at all."""
    with open_output(path) as output:
        for chunk in chunks:
            output.write(chunk)
