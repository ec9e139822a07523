"""Reads many small ranges with few requests."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from recordio.storage.remote._content import REQUEST_SIZE, Content, read_ranges
from recordio.storage.remote._jobs import IN_FLIGHT, in_order

Numbers = NDArray[np.int64]

# Fetching this many unwanted bytes costs less than another request.
LARGEST_GAP = 1 << 16
# But they may only add a share to what is wanted, or an epoch would fetch the data many times.
_WASTE_SHARE = 8
_FREE_WASTE = 1 << 12
# With a cache, scattered records that are too small for a request each bring their block along.
BLOCK_SIZE = 1 << 18
_NEAR = 4 * BLOCK_SIZE
_WORTH_A_REQUEST = 1 << 15
_NEIGHBOURS_IN_ORDER = 8
_MOST_ALONE = 1024


def read_spans(
    locations: Sequence[Any], wanted: Numbers
) -> Generator[tuple[Numbers, int, bytes], None, None]:
    """Read the ranges that the rows of `wanted` give as remote file, offset and size.

    Yield for each request the numbers of the rows that it covers, its offset, and its bytes.
    """
    order = np.lexsort((wanted[:, 1], wanted[:, 0])).astype(np.int64)
    files, starts, sizes = wanted[order].T
    stops = starts + sizes
    firsts = np.flatnonzero(_request_begins(files, starts, stops, int(sizes.sum())))
    offsets = starts[firsts]
    lengths = (np.maximum.reduceat(stops, firsts) - offsets).tolist()
    sources = [locations[file].content for file in files[firsts]]
    ranges = list(zip(sources, offsets.tolist(), lengths, strict=True))
    with contextlib.closing(read_ranges(ranges)) as spans:
        yield from zip(np.split(order, firsts[1:]), offsets.tolist(), spans, strict=True)


def cache_blocks(locations: Sequence[Any], wanted: Numbers) -> bool:
    """Bring the blocks of those ranges into the cache, where that pays. Tell whether any did.

    Somebody waits for the first records, so those are left to be fetched alone.
    """
    files, starts, sizes = wanted[np.lexsort((wanted[:, 1], wanted[:, 0]))].T
    contents = [locations[file].content for file in set(files.tolist())]
    is_first = len(wanted) <= _MOST_ALONE and not any(each.was_picked_from for each in contents)
    for each in contents:
        each.was_picked_from = True
    if is_first or not (blocks := _blocks(locations, files, starts, starts + sizes)):
        return False
    pieces = (
        (locations[file].content, at, min(at + REQUEST_SIZE, stop))
        for file, start, stop in blocks
        for at in range(start, stop, REQUEST_SIZE)
    )
    # Or ever fewer blocks would be missing, and each batch would wait a round trip for those.
    others = itertools.islice(_in_file_order(locations), IN_FLIGHT)
    jobs = (content.start_caching(*span) for content, *span in itertools.chain(pieces, others))
    return bool(list(in_order(jobs)))


def _in_file_order(locations: Sequence[Any]) -> Iterator[tuple[Content, int, int]]:
    """Go on through the files that are all wanted. If two threads get one piece, one fetches it."""
    for location in locations:
        if location.is_remote and location.is_all_wanted:
            content = location.content
            while (start := content.swept) < content.size and location.fills_cache():
                content.swept = start + REQUEST_SIZE
                yield content, start, min(start + REQUEST_SIZE, content.size)


def _blocks(
    locations: Sequence[Any], files: Numbers, starts: Numbers, stops: Numbers
) -> list[list[int]]:
    """What a cache will be asked for later. A run of records is a rank's share, and needs none."""
    numbers, places = np.unique(files, return_inverse=True)
    facts = [
        (each.fills_cache(), each.is_all_wanted, each.stamp().size)
        for each in (locations[number] for number in numbers)
    ]
    fills, is_all_wanted, ends = np.array(facts, np.int64)[places].T
    begins = np.ones(len(files), bool)
    begins[1:] = (files[1:] != files[:-1]) | (starts[1:] - stops[:-1] > 64)
    runs = np.cumsum(begins) - 1
    is_scattered = (np.bincount(runs) < _NEIGHBOURS_IN_ORDER) & (
        np.bincount(runs, stops - starts) < _WORTH_A_REQUEST
    )
    block = BLOCK_SIZE
    if is_all_wanted.any():
        block = min(max(block, 32 << int((stops - starts).mean()).bit_length()), REQUEST_SIZE)
    chosen = (fills & (is_all_wanted | is_scattered[runs])).astype(bool)
    files, starts, stops, ends = files[chosen], starts[chosen], stops[chosen], ends[chosen]
    starts, stops = starts - starts % block, np.minimum(stops + -stops % block, ends)
    # Where many of a file's blocks are wanted at once, those between them soon will be.
    begins = np.ones(len(files), bool)
    begins[1:] = (files[1:] != files[:-1]) | (starts[1:] - stops[:-1] > _NEAR)
    firsts = np.flatnonzero(begins)
    spans = files[firsts], starts[firsts], np.maximum.reduceat(stops, firsts)
    return cast("list[list[int]]", np.column_stack(spans).tolist())


def _request_begins(files: Numbers, starts: Numbers, stops: Numbers, size: int) -> NDArray[Any]:
    """Which of the sorted ranges start a request. The smallest gaps are bridged first."""
    gaps = np.where(files[1:] == files[:-1], np.maximum(starts[1:] - stops[:-1], 0), 2**40)
    by_size = np.argsort(gaps, kind="stable")
    by_size = by_size[gaps[by_size] <= LARGEST_GAP]
    bridged = by_size[np.cumsum(gaps[by_size]) <= max(size // _WASTE_SHARE, _FREE_WASTE)]
    begins = np.ones(len(files), bool)
    begins[bridged + 1] = False
    # A long run is cut, so that its parts come side by side and in bounded memory.
    part = (starts - starts[begins][np.cumsum(begins) - 1]) // REQUEST_SIZE
    begins[1:] |= part[1:] > part[:-1]
    return begins
