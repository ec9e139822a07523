"""Writing one ArrayRecord file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from recordio.arrayrecord._chunk_file import Options
from recordio.containers._record_writer import RecordWriter
from recordio.storage.publish import Target, open_output

if TYPE_CHECKING:
    from recordio.example._schema import SpecMapping


class Writer(RecordWriter):
    """Writes records to an ArrayRecord file, which appears whole or not at all.

    The records go to a hidden file, which replaces `path` at `close`. Grain and the `array-record`
    package read the result. Threads may share a writer. Until it closes, it holds 24 bytes for each
    group, and a few groups or megabytes of records.

    Args:
        path: A path, a URL, or a binary file object, which is left open. File objects, devices
            and pipes are written directly.
        compression: "zstd", "brotli", "snappy" or None. zstd has level 3, but for groups of up to
            128 bytes a quicker one, which can make a file of short texts a tenth larger.
        group_size: How many records are compressed together. Larger groups make a smaller file
            that is quicker to read in order. Grain wants 1, which is best for shuffling.
        features: Specs or a `Schema`, by which dicts and batches are checked and encoded.

    Raises:
        ModuleNotFoundError: Compression needs the `arrayrecord` extra, which is not installed.
    """

    def __init__(
        self,
        path: Target,
        *,
        compression: str | None = "zstd",
        group_size: int = 1,
        features: SpecMapping | None = None,
    ) -> None:
        super().__init__(features)
        options = Options(compression, None, group_size)
        self._open(options(open_output(path)))
