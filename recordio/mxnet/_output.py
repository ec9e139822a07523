"""A .rec and its .idx on their way to the disk."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence

import numpy as np

from recordio.example.wire._block import Block
from recordio.mxnet._index_text import index_lines
from recordio.mxnet._part_writer import PartWriter
from recordio.storage.publish import Files, Output, Session, Target, open_output


class RecOutput(Files):
    """The .rec always goes first, so the .idx never runs ahead of it."""

    def __init__(self, rec: Target, idx: Target | None = None) -> None:
        self.outputs: list[Output] = [open_output(rec)]
        self.name = self.outputs[0].name
        try:
            if idx is not None:
                self.outputs.append(index := open_output(idx))
                if index.file:
                    index.file.is_index = True
            if len({file.path for file in self.hidden_files()}) < len(self.hidden_files()):
                raise ValueError(
                    f"the .rec and the .idx must be two files, found {self.name!r} twice"
                )
        except BaseException:
            self.discard()
            raise
        self.parts = PartWriter(self.outputs[0].write)

    def add_indexed(self, key: bytes, payload: bytes) -> None:
        self.parts.add(payload, key)
        if self.parts.lines_are_due():
            self._drain()

    def add_block(self, block: Block, keys: Sequence[int]) -> None:
        offsets = np.empty(len(block), np.int64)
        self.parts.add_block(block, offsets)
        if len(self.outputs) > 1:
            self._drain()
            self.outputs[1].write(index_lines(keys, offsets.tolist()))

    def _drain(self) -> None:
        self.parts.drain()
        if lines := self.parts.take_lines():
            self.outputs[1].write(lines)

    def flush(self) -> None:
        self._drain()
        super().flush()

    def finish(self) -> None:
        self._drain()
        for output in self.outputs:
            output.finish()


class RecSession(Session):
    def __init__(self, owner: object, output: RecOutput) -> None:
        super().__init__(owner, output)
        self.output = output
        _writing.add(self)


_writing: weakref.WeakSet[RecSession] = weakref.WeakSet()


def catch_up_with_writers(path: str) -> None:
    """MXNet lets a reader see what a writer has not closed. Here it must not get less silently.

    A file that was flushed before is flushed again. Any other would be an older one, or absent.
    """
    sessions = list(_writing)
    real_path = os.path.realpath(path) if sessions else None
    for session in sessions:
        for file in (output.file for output in session.output.outputs):
            if not file or file.path != real_path:
                continue
            with session.lock:
                if session.ready and file.published:
                    session.run(session.output.flush)
                elif session.ready and file.present() == file.older:
                    raise ValueError(
                        f"{path!r} is still being written by this process; call close() or flush()"
                        " on its writer before you read it"
                    )
