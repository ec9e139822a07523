"""Gives new rows their places in a shard's pages, and writes them there.

Nothing is ever written over a byte that the shard's last header refers to.
"""

from __future__ import annotations

import dataclasses
import os
from typing import NamedTuple

from recordio._runtime._descriptors import write_at
from recordio.errors import TruncatedFileError
from recordio.example._dtypes import Array
from recordio.mindrecord._encoder import Encoder
from recordio.mindrecord._header import Group, Header

_CHUNK_BYTES = 1 << 19


class Write(NamedTuple):
    """The raw or blob records of some rows of the encoder, and where in the file they go."""

    blob: bool
    start: int
    stop: int
    position: int


class Placement(NamedTuple):
    """What one call adds to one shard.

    Attributes:
        header: The shard as it is afterwards.
        move: The origin, target and size of raw records whose group outgrows its page.
    """

    header: Header
    writes: list[Write]
    move: tuple[int, int, int] | None


def _fitting(bounds: Array, start: int, room: int) -> int:
    """The row before which the records from `start` on fill at most `room` bytes."""
    if bounds[-1] - bounds[start] <= room:
        return len(bounds) - 1
    return int(bounds.searchsorted(bounds[start] + room, "right")) - 1


def place(header: Header, encoder: Encoder, start: int, stop: int) -> Placement:
    """Add the encoder's rows from `start` to `stop`. Each record must fit in a page."""
    raw, blob, page_size = encoder.raw_bounds, encoder.blob_bounds, header.page_size
    groups, pages, rows = list(header.groups), header.page_count, header.rows
    pieces: list[tuple[int, int, int]] = []
    # As MindSpore does, hand out all blob pages first. The raw page -1 stands for none yet.
    while start < stop:
        last = groups[-1] if groups else None
        end = start
        if last and not pieces:
            end = _fitting(raw, start, page_size - last.raw_size)
            end = min(end, _fitting(blob, start, page_size - last.blob_size))
        if end == start:
            groups.append(Group(rows, 0, pages, 0, -1, 0, 0))
            pages += 1
            end = min(_fitting(raw, start, page_size), _fitting(blob, start, page_size))
        end = min(end, stop)
        pieces.append((len(groups) - 1, start, end))
        rows, start = rows + end - start, end
    writes, move = [], None
    for number, start, end in pieces:
        old = groups[number]
        raw_size = old.raw_size + int(raw[end] - raw[start])
        page, offset = old.raw_page, old.raw_offset
        if page < 0 and number:
            before = groups[number - 1]
            page, offset = before.raw_page, before.raw_offset + before.raw_size
        if page < 0 or offset + raw_size > page_size:
            page, offset, pages = pages, 0, pages + 1
            if old.raw_size:
                move = header.raw_start(old), header.page_start(page), old.raw_size
        blob_size = old.blob_size + int(blob[end] - blob[start])
        groups[number] = new = Group(
            old.first_row, old.rows + end - start, old.blob_page, blob_size, page, offset, raw_size
        )
        writes.append(Write(True, start, end, header.blob_start(new) + old.blob_size))
        writes.append(Write(False, start, end, header.raw_start(new) + old.raw_size))
    placed = dataclasses.replace(header, groups=tuple(groups), page_count=pages)
    return Placement(placed, writes, move)


def write_pages(descriptor: int, placement: Placement, encoder: Encoder) -> None:
    if placement.move:
        origin, target, size = placement.move
        for done in range(0, size, _CHUNK_BYTES):
            step = min(size - done, _CHUNK_BYTES)
            data = os.pread(descriptor, step, origin + done)
            if len(data) < step:
                raise TruncatedFileError("the file shrank while it was written")
            write_at(descriptor, data, target + done)
    for blob, start, stop, position in placement.writes:
        bounds = encoder.blob_bounds if blob else encoder.raw_bounds
        while start < stop:
            end = min(max(_fitting(bounds, start, _CHUNK_BYTES), start + 1), stop)
            records = encoder.encode(blob, start, end)
            write_at(descriptor, records.data, position)
            start, position = end, position + len(records)
