"""What a pass over a view has found, cached beside the indexes.

A name must change with the data. With None, nothing is cached. The file has little-endian int64,
and then their CRC-32 as another.
"""

from __future__ import annotations

import contextlib
import os
import zlib

import numpy as np

from recordio._runtime._digest import hex_digest
from recordio.example._dtypes import Array
from recordio.storage._cache import cache_folder, make_cache_folder, mark_used, note_growth
from recordio.storage._listing import INDEX_SUFFIX


def kept(name: str | None, count: int) -> Array | None:
    if name is not None:
        with contextlib.suppress(OSError):
            words = np.fromfile(path := _path_of(name), "<i8")
            if len(words) == count + 1 and zlib.crc32(words[:-1].data) == words[-1]:
                mark_used(path)
                return words[:-1].astype(np.int64, copy=False)
    return None


def keep(name: str | None, words: Array) -> None:
    from recordio.storage.publish import AtomicFile

    if name is None:
        return
    path, data = _path_of(name), words.astype("<i8", copy=False).data
    with contextlib.suppress(OSError):  # A cache only saves work.
        make_cache_folder()
        with AtomicFile(path) as file:
            file.is_index, file.guarded = True, False  # Another writer's would be the same.
            with open(file.fileno(), "wb", closefd=False) as output:
                output.write(data)
                output.write(zlib.crc32(data).to_bytes(8, "little"))
        note_growth(data.nbytes, lambda: [path])


def _path_of(name: str) -> str:
    digest = hex_digest(name.encode(errors="backslashreplace"), 40)
    return os.path.join(cache_folder(), digest + INDEX_SUFFIX)
