"""Reads many small ranges with few requests."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordio.storage.remote._file import REQUEST_SIZE, read_ranges

# Fetching this many unwanted bytes costs less than another request.
LARGEST_GAP = 1 << 16


def read_spans(
    locations: Sequence[Any], wanted: NDArray[np.int64]
) -> Generator[tuple[NDArray[np.int64], int, bytes], None, None]:
    """Read the ranges that the rows of `wanted` give as remote file, offset and size.

    Yield for each request the numbers of the rows that it covers, its offset, and its bytes.
    """
    order = np.lexsort((wanted[:, 1], wanted[:, 0])).astype(np.int64)
    files, starts, sizes = wanted[order].T
    stops = starts + sizes
    begins = np.ones(len(order), bool)
    begins[1:] = (files[1:] != files[:-1]) | (starts[1:] - stops[:-1] > LARGEST_GAP)
    # A long run is cut, so that its parts come side by side and in bounded memory.
    part = (starts - starts[begins][np.cumsum(begins) - 1]) // REQUEST_SIZE
    begins[1:] |= part[1:] != part[:-1]
    firsts = np.flatnonzero(begins)
    offsets = starts[firsts].tolist()
    lengths = (np.maximum.reduceat(stops, firsts) - starts[firsts]).tolist()
    ranges = list(zip([locations[file] for file in files[firsts]], offsets, lengths, strict=True))
    with contextlib.closing(read_ranges(ranges)) as spans:
        yield from zip(np.split(order, firsts[1:]), offsets, spans, strict=True)
