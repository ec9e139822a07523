"""The names of the compressions."""

from __future__ import annotations

from typing import Literal, TypeAlias

Compression: TypeAlias = Literal["auto", "none", "gzip", "zlib"]

_NAMES: dict[str, Compression] = {
    "auto": "auto",
    "": "none",
    "none": "none",
    "gzip": "gzip",
    "zlib": "zlib",
}


def compression_named(name: str | None) -> Compression:
    """Resolve a user's `compression` argument."""
    if name is None:
        return "none"
    if not isinstance(name, str) or name.lower() not in _NAMES:
        raise ValueError(f"compression must be 'auto', None, 'gzip' or 'zlib', found {name!r}")
    return _NAMES[name.lower()]
