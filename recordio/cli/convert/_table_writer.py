"""What the writers of JSON Lines and CSV share."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from recordio.cli.output._terminal import printable
from recordio.containers._batch_writer import BatchWriter
from recordio.example.encode._table import Outline


class TextWriter(BatchWriter):
    compressions = ("none", "gzip")

    def __init__(
        self, target: str, shards: int | None, compression: str, outlines: Mapping[str, Outline]
    ) -> None:
        super().__init__(target, shards, compression, outlines)
        self._is_device = os.path.exists(target) and Path(target).is_char_device()

    def _write_lines(self, lines: list[str]) -> None:
        text = "\n".join([*lines, ""])
        if self._is_device:  # A terminal, by whatever name.
            text = re.sub("[^\t\n]+", lambda run: printable(run[0]), text)
        self.outputs[-1].write(text.encode())
