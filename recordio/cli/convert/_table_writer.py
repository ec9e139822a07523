"""What the writers of JSON Lines, CSV and Parquet share. See `containers._batch_writer`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from recordio.cli.output._terminal import printable
from recordio.example.encode._table import Outline
from recordio.storage.publish import Output, Series, shard_names


class TableWriter:
    """For a format that holds any column as it is, in one file for each shard."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    required: ClassVar[tuple[str, ...]] = ()
    _output: Output

    @staticmethod
    def files(target: str, shards: int | None) -> list[list[str]]:
        return [[name] for name in shard_names(target, shards)]

    @staticmethod
    def stored(key: str, outlines: Mapping[str, Outline]) -> tuple[str, Outline]:
        return key, outlines[key]

    def __init__(
        self, target: str, shards: int | None, compression: str, outlines: Mapping[str, Outline]
    ) -> None:
        self._series = Series(shard_names(target, shards), compression)
        self._outlines = outlines
        self._is_device = os.path.exists(target) and Path(target).is_char_device()

    def next_shard(self) -> None:
        self._output = self._series.next()

    def commit(self) -> None:
        self._series.commit()

    def discard(self) -> None:
        self._series.discard()


class TextWriter(TableWriter):
    compressions: ClassVar[tuple[str, ...]] = ("none", "gzip")

    def _write_lines(self, lines: list[str]) -> None:
        text = "\n".join([*lines, ""])
        if self._is_device:  # A terminal, by whatever name.
            text = re.sub("[^\t\n]+", lambda run: printable(run[0]), text)
        self._output.write(text.encode())
