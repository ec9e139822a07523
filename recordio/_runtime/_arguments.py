"""Checks the sizes and counts that users pass."""

from __future__ import annotations

import operator
from typing import Any


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    if isinstance(value, float) and value.is_integer():  # Sizes are often written as 100e6.
        value = int(value)
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_integer or value < least or (most is not None and value > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {allowed}, found {value!r}")
    return operator.index(value)


def checked_int(value: Any, name: str, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, found {value!r}")
    number = operator.index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, found {number}")
    if number > most:
        raise ValueError(f"{name} must be at most {most}, found {number}")
    return number
