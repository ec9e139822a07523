"""Finds the earliest of the rows that do not decode."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from recordio.errors import ParseError
from recordio.example.wire._block import Block


def first_fault(
    error: ParseError,
    decode: Callable[[Block, Sequence[int]], object],
    block: Block,
    sizes: Sequence[int],
) -> ParseError:
    """The error of the first faulty row, given the one that `decode` raised.

    Checks run one after another, so an earlier row may fail a later check. Each check names its
    own first fault, so this decodes at most once for each.
    """
    while stop := error.record:
        starts = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
        try:
            decode(block.cut(0, stop), [min(size, stop - at) for at, size in starts if at < stop])
            break
        except ParseError as earlier:
            error = earlier
    return error
