"""Reads many small ranges with few requests."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordio.storage.remote._file import REQUEST_SIZE, read_ranges

Numbers = NDArray[np.int64]

# Fetching this many unwanted bytes costs less than another request.
LARGEST_GAP = 1 << 16
# But they may only add a share to what is wanted, or an epoch would fetch the data many times.
_WASTE_SHARE = 8
_FREE_WASTE = 1 << 12
# With a cache, scattered records that are too small for a request each bring their block along.
BLOCK_SIZE = 1 << 18
_NEAR_BLOCKS = 4
_WORTH_A_REQUEST = 1 << 15
_NEIGHBOURS_IN_ORDER = 8


def read_spans(
    locations: Sequence[Any], wanted: Numbers
) -> Generator[tuple[Numbers, int, bytes], None, None]:
    """Read the ranges that the rows of `wanted` give as remote file, offset and size.

    Yield for each request the numbers of the rows that it covers, its offset, and its bytes.
    """
    order = np.lexsort((wanted[:, 1], wanted[:, 0])).astype(np.int64)
    files, starts, sizes = wanted[order].T
    starts, stops = _widened(locations, files, starts, starts + sizes)
    begins = _request_begins(files, starts, stops, int(sizes.sum()))
    firsts = np.flatnonzero(begins)
    offsets = np.minimum.reduceat(starts, firsts)
    lengths = (np.maximum.reduceat(stops, firsts) - offsets).tolist()
    sources = [locations[file] for file in files[firsts]]
    ranges = list(zip(sources, offsets.tolist(), lengths, strict=True))
    with contextlib.closing(read_ranges(ranges)) as spans:
        yield from zip(np.split(order, firsts[1:]), offsets.tolist(), spans, strict=True)


def _widened(
    locations: Sequence[Any], files: Numbers, starts: Numbers, stops: Numbers
) -> tuple[Numbers, Numbers]:
    """Add what a cache will be asked for later. A run of records is a rank's share, and stays."""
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
    step = np.where(fills & (is_all_wanted | is_scattered[runs]), block, 1)
    starts, stops = (
        starts - starts % step,
        np.maximum(np.minimum(stops + -stops % step, ends), stops),
    )
    # Where many of a file's blocks are wanted at once, those between them soon will be.
    is_near = (files[1:] == files[:-1]) & (starts[1:] - stops[:-1] <= _NEAR_BLOCKS * BLOCK_SIZE)
    joins = is_near & (step[1:] > 1) & (step[:-1] > 1)
    stops[:-1] = np.where(joins, np.maximum(starts[1:], stops[:-1]), stops[:-1])
    return starts, stops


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
