"""`recordio cache`."""

from __future__ import annotations

import json

from recordio.cli._status import UsageError
from recordio.cli.output._terminal import byte_size, counted, say
from recordio.storage import _cache


def cache(clear: bool, as_json: bool) -> None:
    try:
        limit = _cache.chosen_limit()
    except ValueError as error:
        raise UsageError(str(error)) from None
    if clear:
        _cache.clear()
    held = _cache.entries()
    limit = _cache.default_limit(held) if limit is None else limit
    copies = [entry for entry in held if entry.path.endswith(_cache.COPY_SUFFIX)]
    stored = sum(entry.stored for entry in copies)
    reserved = sum(entry.size for entry in copies)
    indexes, index_bytes = len(held) - len(copies), sum(entry.size for entry in held) - reserved
    if as_json:
        facts = {
            "folder": _cache.cache_folder(),
            "limit": limit,
            "remote": {"files": len(copies), "bytes": stored, "reserved": reserved},
            "indexes": {"files": indexes, "bytes": index_bytes},
        }
        say(json.dumps(facts))
        return
    say(("Folder   ", "bold"), _cache.cache_folder())
    say(("Limit    ", "bold"), byte_size(limit))
    fetched = f"{byte_size(stored)} fetched of {byte_size(reserved)}"
    say(("Remote   ", "bold"), f"{counted(len(copies), 'file')}, {fetched}")
    say(("Indexes  ", "bold"), f"{counted(indexes, 'file')}, {byte_size(index_bytes)}")
