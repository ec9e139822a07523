"""Puts rows that were read into a new file, byte for byte."""

from __future__ import annotations

import dataclasses
import errno
import os
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.mindrecord._encoder import Encoder
from recordio.mindrecord._errors import MRMWriteDatasetError
from recordio.mindrecord._header import MAX_HEADER_SIZE, PREFIX, Header
from recordio.mindrecord._placement import place
from recordio.mindrecord._shard_set import NewShards
from recordio.storage.remote._url import public_name


class _Encoded:
    """Stands in for an `Encoder`. Decoding and encoding again would round some floats."""

    saved = 0

    def __init__(self, block: Block) -> None:
        rows = [(row, PREFIX + int.from_bytes(row[:PREFIX], "little")) for row in block]
        self._records = [row[:end] for row, end in rows], [row[end:] for row, end in rows]
        self.raw_bounds, self.blob_bounds = (
            np.cumsum([0, *map(len, records)]) for records in self._records
        )

    def encode(self, blob: bool, start: int, stop: int) -> Array:
        return np.frombuffer(b"".join(self._records[blob][start:stop]), np.uint8)


def copy_rows(blocks: Iterable[Block], sources: Sequence[Header], target: str) -> None:
    """Write one shard, with its index, that has the schema and settings of `sources`."""
    if "://" in target or target.startswith(("/dev/fd/", "/dev/std")):
        raise OSError(
            errno.EINVAL, "A MindRecord file must be a regular local file", public_name(target)
        )
    # Rows that move up may fall on more pages than before.
    room = 4 * sum(len(source.serialize()) for source in sources)
    header = dataclasses.replace(
        sources[0],
        header_size=max(sources[0].header_size, min(room, MAX_HEADER_SIZE)),
        page_size=max(source.page_size for source in sources),
        shard_names=(os.path.basename(target),),
        shard_id=0,
        groups=(),
        page_count=0,
    )
    shards = NewShards(target, os.path.join(os.getcwd(), target), [header], overwrite=True)
    try:
        for block in blocks:
            rows = cast(Encoder, _Encoded(block))
            shards.write({0: place(shards.headers[0], rows, 0, len(block))}, rows)
        if PREFIX + len(shards.headers[0].serialize()) > header.header_size:
            raise MRMWriteDatasetError(f"the header of {target!r} cannot list that many pages")
        shards.committing = True
        shards.finish()
    except BaseException:
        shards.undo()
        raise
    finally:
        shards.release()
