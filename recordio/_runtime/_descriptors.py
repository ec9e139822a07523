"""Files that are held by their descriptors."""

from __future__ import annotations

import contextlib
import fcntl
import os

_LARGEST_WRITE = 1 << 30  # macOS refuses 2 GiB in one call.


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    """Write all of `data`, a run of single bytes, however little each call takes."""
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest[:_LARGEST_WRITE], offset)
        rest, offset = rest[written:], offset + written


def nameless_file() -> int:
    """Memory that processes can share, and that the system frees however they die."""
    with contextlib.suppress(AttributeError, OSError):  # Linux needs no writable folder.
        return os.memfd_create("recordio")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def try_lock(descriptor: int) -> bool:
    """Lock a file unless another has. A file system without locks lets everyone go ahead."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def unlock(descriptor: int) -> None:
    """Closing is not enough, since a forked child may share the descriptor."""
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
