"""Files that are written one after another, and appear together."""

from __future__ import annotations

import re
from collections.abc import Sequence

from recordio.storage._compression import compression_named
from recordio.storage.publish._deflate import open_compressed
from recordio.storage.publish._output import Output, files_of
from recordio.storage.publish._publisher import publish_together


def shard_names(target: str, shards: int | None) -> list[str]:
    """`train.csv.gz` alone, or `train-00000-of-00008.csv.gz` and so on."""
    if shards is None:
        return [target]
    suffix = re.search(r"(?i)(?<=[^/])(\.[a-z]+)?(\.gz|\.zz)?$", target)
    at = suffix.start() if suffix else len(target)
    return [f"{target[:at]}-{n:05d}-of-{shards:05d}{target[at:]}" for n in range(shards)]


class Series:
    """Only one of the files is open at a time."""

    def __init__(self, paths: Sequence[str], compression: str = "none") -> None:
        self._paths = iter(paths)
        self._compression = compression_named(compression)
        self._outputs: list[Output] = []

    def next(self) -> Output:
        """Finish the file at hand, and start the following one."""
        self._finish()
        self._outputs.append(open_compressed(next(self._paths), self._compression))
        return self._outputs[-1]

    def _finish(self) -> None:
        if self._outputs:
            self._outputs[-1].finish()

    def commit(self) -> None:
        """Finish the last file, and let all of them appear."""
        self._finish()
        publish_together(files_of(self._outputs))

    def discard(self) -> None:
        for output in self._outputs:
            output.discard()
