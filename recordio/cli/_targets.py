"""The files that a command writes."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable

from recordio.cli._status import UsageError
from recordio.storage._location import Location


def check_target(path: str, sources: Iterable[Location], force: bool) -> None:
    """Refuse to write over a source, under any of its names, or without `force` over any file."""
    try:
        target = os.stat(path)
    except FileNotFoundError:
        if not os.path.isdir(folder := os.path.dirname(path) or ".") and "://" not in path:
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
    if not force:
        raise UsageError(f"{path!r} exists; pass --force to replace it")
