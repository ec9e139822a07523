"""Looking into, checking and copying TFRecord files."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator

from recordio.containers._scan import Item, scan
from recordio.containers._upkeep import Upkeep
from recordio.errors import CorruptRecordError, NotSeekableError
from recordio.storage._compression import Compression
from recordio.storage._side_files import index_names
from recordio.tfrecord._destination import compression_for
from recordio.tfrecord._frame_writer import OVERHEAD
from recordio.tfrecord._stream import compression_of, stream_file

_LONGEST_LINE = 200


class TFRecordUpkeep(Upkeep):
    def compression(self, file: int) -> Compression:
        return compression_of(self._locations[file].head)

    def stored(self, file: int, bold: bool = False) -> Iterator[Item]:
        return stream_file(self._locations[file], file, "auto", salvage=True, bold=bold)

    def text_index(self, file: int) -> Iterator[bytes]:
        if (compression := self.compression(file)) != "none":
            raise NotSeekableError(
                f"{self._locations[file].name!r} is {compression}-compressed, so its records have"
                " no positions for a text index; make a plain copy first"
            )
        return (b"".join(lines) for lines in self._index_lines(file))

    def _index_lines(self, file: int) -> Iterator[list[bytes]]:
        for places in scan(self._container.locate(file, salvage=False)):
            yield [b"%d %d\n" % (at, size + OVERHEAD) for at, size in places.tolist()]

    def index_faults(self, file: int) -> Iterator[CorruptRecordError]:
        path = self._locations[file].name
        for index in index_names(path)[1:]:
            is_wanted = self.compression(file) == "none" and os.path.isfile(index)
            if is_wanted and (reason := self._disagreement(file, index)):
                yield CorruptRecordError(f"{reason}; `recordio index -o` writes it anew", index)

    def _disagreement(self, file: int, index: str) -> str | None:
        with open(index, "rb") as text:
            if not re.fullmatch(rb"\d+ \d+\s*", text.readline(_LONGEST_LINE)):
                return None  # It belongs to something else, such as a .rec of the same name.
            text.seek(0)
            found = filter(bytes.strip, iter(lambda: text.readline(_LONGEST_LINE), b""))
            expected = itertools.chain.from_iterable(self._index_lines(file))
            for record, lines in enumerate(itertools.zip_longest(expected, found, fillvalue=b"")):
                if lines[0].split() != lines[1].split():
                    ours, theirs = (
                        repr(line.strip().decode("latin-1")) if line else "no line"
                        for line in lines
                    )
                    return f"expected {ours} for record {record}, found {theirs}"
        return None

    def _compression_of_copy(self, target: str) -> Compression:
        """By the target's suffix, or as the source if neither name tells."""
        source = re.sub(r"\.[0-9a-f]+\.partial$", "", self._locations[0].name)
        asked = compression_for(target, "auto")
        is_told = asked != "none" or compression_for(source, "auto") != "none"
        return asked if is_told else self.compression(0)
