"""Turns dicts within dicts into keys such as `outer/inner`."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example.values._inputs import as_array, is_missing

_MOST_LEVELS = 64


def flat(values: dict[str, Any], whole: Container[str] = ()) -> dict[str, Any]:
    """For one record or a batch. It gives `values` itself if nothing is nested.

    A list of dicts becomes a list for each key. The keys in `whole` have specs, and stay.
    """
    if not any(key not in whole and _is_nested(value) for key, value in values.items()):
        return values
    items: dict[str, Any] = {}
    for outer, nested in values.items():
        for key, value in _leaves(outer, nested, whole, 0):
            if key in items:
                raise SchemaError("two values have this name, once the dicts are flattened", key)
            items[key] = value
    return items


def _is_nested(value: Any, level: int = 0) -> bool:
    if type(value) is np.ndarray and value.dtype != object:
        return False
    if isinstance(value, Mapping):
        return True
    holds_objects = getattr(getattr(value, "dtype", None), "kind", "") == "O"
    if isinstance(value, (list, tuple)) or (holds_objects and getattr(value, "ndim", 0) == 1):
        for item in value if level < _MOST_LEVELS else ():
            if not (item is None or (isinstance(item, (list, tuple)) and not item)):
                return _is_nested(item, level + 1)
    return False


def _leaves(key: str, value: Any, whole: Container[str], level: int) -> Iterator[tuple[str, Any]]:
    if key in whole or not _is_nested(value):
        yield key, value
        return
    if level == _MOST_LEVELS:
        raise SchemaError(f"dicts may be nested at most {_MOST_LEVELS} deep", key.split("/")[0])
    for name, inner in _by_key(key, value).items():
        if not (isinstance(key, str) and isinstance(name, str)):
            raise SchemaError(f"the keys of nested dicts must be str, found {name!r} in {key!r}")
        yield from _leaves(f"{key}/{name}", inner, whole, level + 1)


def _by_key(key: str, value: Any, level: int = 0) -> Mapping[str, Any]:
    """A dict as it is, and a list of dicts as a dict of lists."""
    if isinstance(value, Mapping):
        return value
    is_list = isinstance(value, (list, tuple))
    if level == _MOST_LEVELS or not (is_list or getattr(value, "ndim", 0) == 1):
        raise SchemaError(f"expected only dicts in this list, found {type(value).__name__}", key)
    items = value if is_list else as_array(value)
    rows = [{} if is_missing(item) else _by_key(key, item, level + 1) for item in items]
    gaps: list[Any] = [[] if isinstance(item, (list, tuple)) else None for item in items]
    names = dict.fromkeys(name for row in rows for name in row)
    return {
        name: [row.get(name, gap) for row, gap in zip(rows, gaps, strict=True)] for name in names
    }
