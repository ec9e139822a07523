"""Files that are held by their descriptors."""

from __future__ import annotations

import contextlib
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
