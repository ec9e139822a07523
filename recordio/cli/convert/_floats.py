"""float32 as people read it: 0.1, and not 0.10000000149011612."""

from __future__ import annotations

import numpy as np

from recordio.example._dtypes import Array

# Any decimal of so many digits survives float32, and float64 holds these powers exactly.
_SAFE_DIGITS = 6
_POWERS = np.array([float(10**exponent) for exponent in range(23)])


def shortest(values: Array) -> Array:
    """For each float, the float64 with the fewest digits that rounds to it.

    From 2^24 to 2^53 every digit is kept, since 123456790 would pass for that very integer.
    """
    if values.dtype.itemsize == 8:
        return values
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64)
        if values.dtype != np.float32:
            return exact
        decimals = np.nan_to_num(_SAFE_DIGITS - 1 - np.floor(np.log10(np.abs(exact))))
        scale = _POWERS[decimals.clip(0, len(_POWERS) - 1).astype(np.intp)]
        result = np.rint(exact * scale) / scale
        longer = (result.astype(np.float32) != values) | (decimals < 0)
        result[longer] = values[longer].astype(str).astype(np.float64)
        # Rounding twice, by way of float64, misses in rare cases.
        is_whole = (np.abs(exact) > 2**24) & (np.abs(exact) <= 2**53)
        return np.where((result.astype(np.float32) == values) & ~is_whole, result, exact)
