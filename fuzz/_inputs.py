"""What the targets share: inputs of several parts, and ways to hand bytes to the library."""

import atexit
import ctypes
import functools
import io
import itertools
import os
import shutil
import tempfile
from pathlib import Path

from recordio import RecordIOError

SEPARATOR = b"\xf7<>\xf7"
MAX_PARTS = 24

_poison = getattr(ctypes.CDLL(None), "__asan_poison_memory_region", None)
_times = itertools.count(1)


def joined(options, parts):
    """An input: some bytes of options, and then the parts."""
    return SEPARATOR.join([bytes(options), *parts])


def split(data, option_count):
    options, *parts = data.split(SEPARATOR, MAX_PARTS)
    return options[:option_count].ljust(option_count, b"\0"), parts


def exact(payload):
    """A copy past whose end AddressSanitizer allows no read, not even of Python's closing NUL."""
    copy = bytes(bytearray(payload))
    # Shorter ones are shared, and Python's own allocator would reuse the poisoned byte.
    if _poison and len(copy) > 1 and os.environ.get("PYTHONMALLOC") == "malloc":
        start = ctypes.cast(copy, ctypes.c_void_p).value
        _poison(ctypes.c_void_p(start + len(copy)), ctypes.c_size_t(1))
    return copy


@functools.cache
def scratch():
    folder = tempfile.mkdtemp(prefix="recordio-fuzz-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def as_file(data):
    """Always the same path, with a new time, so that no index of an earlier input passes."""
    path = scratch() / "input"
    path.write_bytes(data)
    os.utime(path, (next(_times),) * 2)
    return str(path)


class Trickle(io.RawIOBase):
    """A pipe that gives a few bytes at a time, so that small inputs cross buffer boundaries."""

    def __init__(self, data, piece):
        self._data = io.BytesIO(data)
        self._piece = max(piece, len(data) // 5)  # Each read costs a large buffer, which is slow.

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[: self._piece])


def drain(items_of):
    """What `items_of()` yields, and the library's error that ended it, or None."""
    items = []
    try:
        for item in items_of():
            items.append(item)
    except RecordIOError as error:
        return items, error
    return items, None
