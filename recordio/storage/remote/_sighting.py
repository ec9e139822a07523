"""The first look at an object, and the copy in the cache that it leads to."""

from __future__ import annotations

import time
from typing import NamedTuple

from recordio.storage._cache import chosen_limit
from recordio.storage._location import HEAD_SIZE
from recordio.storage.remote._copy import CachedCopy
from recordio.storage.remote._download import Address, Download
from recordio.storage.remote._store import Version
from recordio.storage.remote._url import lasting_name


class Sighting(NamedTuple):
    """What one request for an object's first bytes shows."""

    version: Version
    head: bytes
    ranged: bool
    is_settled: bool = True


async def sight(address: Address, size: int = HEAD_SIZE, is_opening: bool = False) -> Sighting:
    download = Download(address, None, 0, size)
    download.is_opening = is_opening
    began = time.monotonic()
    try:
        head = await download.whole()
    finally:  # That there is no such object is an answer too.
        address.store.round_trip = min(address.store.round_trip, time.monotonic() - began)
    assert download.version is not None
    ranged = download.ranged and download.version.size is not None
    return Sighting(download.version, head, ranged, download.is_settled)


def identity_of(address: Address) -> str:
    return f"{address.store.origin} {lasting_name(address.url)}"


def copy_of(address: Address, version: Version, head: bytes) -> CachedCopy | None:
    """Where a copy would lie. Without a tag, nothing would show that it is out of date."""
    size, tag = version
    if not tag or size is None or size <= HEAD_SIZE or chosen_limit() == 0:
        return None
    # A time may stay the same over two writings.
    content = "" if address.store.lists_versions else head.hex()
    return CachedCopy(f"{identity_of(address)} {tag} {content}", size, head)


def recall(address: Address) -> Sighting | None:
    """What `sight` would show, if its folder was just listed and the cache has that version."""
    version = address.store.listed_version(address.path)
    if version is None or (copy := copy_of(address, version, b"")) is None:
        return None
    head = b"".join(copy.chunks(0, HEAD_SIZE))
    return Sighting(version, head, True) if head else None
