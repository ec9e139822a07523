"""The files that a conversion writes."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from recordio.cli._status import UsageError
from recordio.cli._targets import check_target, is_stdout, output_path
from recordio.cli.convert._formats import compression_for, writer_class
from recordio.cli.convert._keys import write_keyed
from recordio.cli.convert._source import Options, source_changed
from recordio.cli.convert._table_writer import TextWriter
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import is_terminal
from recordio.containers._batch_writer import BatchWriter, PayloadWriter
from recordio.containers._index_beside import index_beside
from recordio.example.encode._table import Outline, Table
from recordio.example.wire._block import Block
from recordio.sources._formats import format_of
from recordio.storage._local_file import LocalFile
from recordio.storage._location import Location
from recordio.storage.publish import names_beside, shard_names
from recordio.storage.remote._url import is_url, public_name, without_file_scheme


class Target:
    """`own` is the writer of the source's format, if that is a record format."""

    def __init__(self, destination: str, options: Options, own: type[BatchWriter] | None) -> None:
        path = self.path = without_file_scheme(output_path(destination))
        if os.path.isdir(path) or path.endswith("/"):
            raise UsageError(f"{path!r} is a folder; give the name of the file to write")
        self._options = options
        self._is_stream = is_stdout(path) or (os.path.exists(path) and not os.path.isfile(path))
        if self._is_stream and options.shards:
            raise UsageError("--shards needs the name of a file")
        self.writer = writer_class(path, options.to, own)
        self._compression = compression_for(path, options.compression, self.writer)
        if options.with_index and (self._is_stream or is_url(path)):
            raise UsageError("--index needs a local file, so that the index can lie beside it")
        if options.with_index and not issubclass(self.writer, PayloadWriter):
            raise UsageError(f"--index is for record files, and {self.writer.title} needs none")
        is_text = issubclass(self.writer, TextWriter) and self._compression == "none"
        if is_stdout(path) and is_terminal(sys.stdout) and not is_text:
            raise UsageError("the output is binary, and stdout is a terminal; redirect it")
        try:
            self._files = self.writer.files(path, options.shards)
        except ValueError as error:
            raise UsageError(str(error)) from None

    @property
    def description(self) -> str:
        first, last = (public_name(self._files[end][0]) for end in (0, -1))
        return f"{len(self._files):,} shards, {first} to {last}" if self._files[1:] else first

    @property
    def has_side_files(self) -> bool:
        return len(self._files[0]) > 1

    @property
    def scratch_folder(self) -> str | None:
        """Beside the target, since the system's folder for such files may lie in memory."""
        if "TMPDIR" in os.environ or self._is_stream or is_url(self.path):
            return None
        return os.path.dirname(self.path) or "."

    def prepare(self, sources: Sequence[Location]) -> None:
        """Create the folder, and refuse what the files would wrongly replace or mix with."""
        if "://" not in self.path:
            os.makedirs(os.path.dirname(self.path) or ".", exist_ok=True)
        for files in self._files:
            for path in files:
                check_target(path, sources, self._options.force)
        for path in self.writer.surplus(self.path, self._options.shards):
            check_target(path, sources, self._options.force)
        if not self._is_stream:
            first = shard_names(self.path, self._options.shards or 1)[0]
            _refuse_other_sets(first, self._options.shards, sources)

    def write(
        self,
        parts: Iterable[Block | Table],
        total: int | None,
        outlines: dict[str, Outline],
        keyed: bool = False,
    ) -> int:
        """Fill the shards one after another, so that they keep the order of the `total` records.

        With `keyed`, the parts are tables from `with_keys`.
        """
        writer = self.writer(self.path, self._options.shards, self._compression, outlines)
        each, extra = divmod(sys.maxsize if total is None else total, len(self._files))
        sizes = (each + (shard < extra) for shard in range(len(self._files)))
        count = room = 0
        with writer:
            with contextlib.ExitStack() as stack:
                progress = None  # A shuffle shows its own, until it gives the first rows.
                for part in parts:
                    progress = progress or stack.enter_context(Progress("Writing"))
                    size, at = len(part) if isinstance(part, Block) else part.records, 0
                    while at < size:
                        if not room:
                            if not (room := next(sizes, 0)):
                                raise source_changed()
                            writer.next_shard()
                        taken = min(size - at, room)
                        _write_rows(writer, _cut(part, at, at + taken), keyed)
                        at, room = at + taken, room - taken
                    count += size
                    progress.advance(size)
            if total not in (None, count):
                raise source_changed()
            for _ in sizes:
                writer.next_shard()
        for path, *_ in self._files if self._options.with_index else ():
            index_beside(format_of([LocalFile(path)]), path)
        return count


def _cut(rows: Block | Table, start: int, stop: int) -> Block | Table:
    if isinstance(rows, Block):
        return rows.cut(start, stop)
    return rows if stop - start == rows.records else rows.take(np.arange(start, stop))


def _write_rows(writer: BatchWriter, rows: Block | Table, keyed: bool) -> None:
    if isinstance(rows, Block):
        assert isinstance(writer, PayloadWriter)
        writer.write_payloads(rows)
    elif keyed:
        write_keyed(writer, rows)
    else:
        writer.write(rows)


def _refuse_other_sets(first: str, shards: int | None, sources: Sequence[Location]) -> None:
    """`first` is what the first shard is called, or would be. Shards may be joined into one."""
    match = re.fullmatch(r"(.*-)00000-of-[0-9]{5}(.*)", os.path.basename(first))
    assert match is not None
    pattern = re.compile(rf"{re.escape(match[1])}[0-9]{{5}}-of-([0-9]{{5}}){re.escape(match[2])}")
    joined = () if shards else {os.path.basename(source.name) for source in sources}
    try:
        names = names_beside(first if is_url(first) else os.path.abspath(first))
    except PermissionError:  # A folder may be written but not listed.
        return
    for name in sorted(names):
        if (other := pattern.fullmatch(name)) and int(other[1]) != shards and name not in joined:
            new = f"these {shards} shards" if shards else "this file"
            raise UsageError(
                f"a glob would mix {new} with {name!r} and its set; remove that set, or choose"
                " another name"
            )
