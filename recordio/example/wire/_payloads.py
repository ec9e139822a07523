"""Which of a user's objects are one record's bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from recordio.example._dtypes import untensored


def memory_of(value: Any) -> memoryview | None:
    """The memory of a bytes-like object, or of a scalar array or tensor that holds one.

    The result is None for anything else, such as numbers and text, which numpy's scalars and
    arrays would pass off as bytes.
    """
    if not isinstance(value, (bytearray, memoryview)):
        value = untensored(value)
        if isinstance(value, np.ndarray) and value.dtype == object and not value.ndim:
            value = value.item()
        if isinstance(value, np.generic) and value.dtype.kind not in "SV":
            return None
        # The memory of an object is only its address.
        if isinstance(value, (np.ndarray, np.void)) and (
            value.dtype.hasobject or value.dtype.kind == "U"
        ):
            return None
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        return None
    return None if view.format == "O" else view
