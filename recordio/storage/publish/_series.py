"""Files that are written one after another, and appear together."""

from __future__ import annotations

import re
from collections.abc import Sequence

from recordio.storage._compression import compression_named
from recordio.storage.publish._deflate import open_compressed
from recordio.storage.publish._output import Files, Output


def shard_names(target: str, shards: int | None) -> list[str]:
    """`train.csv.gz` alone, or `train-00000-of-00008.csv.gz` and so on."""
    if shards is None:
        return [target]
    suffix = re.search(r"(?i)(?<=[^/])(\.[a-z]+)?(\.gz|\.zz)?$", target)
    at = suffix.start() if suffix else len(target)
    return [f"{target[:at]}-{n:05d}-of-{shards:05d}{target[at:]}" for n in range(shards)]


class Series(Files):
    """Only one of the files is open at a time."""

    def __init__(self, paths: Sequence[str], compression: str = "none") -> None:
        self._paths = iter(paths)
        self._compression = compression_named(compression)
        self.outputs: list[Output] = []

    def next(self) -> Output:
        """Finish the file at hand, and start the following one."""
        self.finish()
        self.outputs.append(open_compressed(next(self._paths), self._compression))
        return self.outputs[-1]

    def finish(self) -> None:
        if self.outputs:
            self.outputs[-1].finish()

    def commit(self) -> None:
        """Finish the last file, and let all of them appear."""
        self.finish()
        self.publish()
