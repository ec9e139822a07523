"""A .rec and its .idx on their way to the disk."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence

import numpy as np

from recordio.example.wire._block import Block
from recordio.mxnet._index_text import index_lines
from recordio.mxnet._part_writer import PartWriter
from recordio.storage.publish import (
    AtomicFile,
    Output,
    Session,
    Target,
    files_of,
    open_output,
    publish_together,
)


class RecOutput:
    """The `Files` of a writer. The .rec always goes first, so the .idx never runs ahead of it."""

    def __init__(self, rec: Target, idx: Target | None) -> None:
        self._outputs: list[Output] = [open_output(rec)]
        try:
            if idx is not None:
                self._outputs.append(open_output(idx))
                for index in files_of(self._outputs[1:]):
                    index.is_index = True
            if len({file.path for file in self.hidden_files()}) < len(self.hidden_files()):
                name = self._outputs[0].name
                raise ValueError(f"the .rec and the .idx must be two files, found {name!r} twice")
        except BaseException:
            self.discard()
            raise
        self.name = self._outputs[0].name
        self.files = files_of(self._outputs)
        self.parts = PartWriter(self._outputs[0].write)

    def add_indexed(self, key: bytes, payload: bytes) -> None:
        self.parts.add(payload, key)
        if self.parts.lines_are_due():
            self._drain()

    def add_block(self, block: Block, keys: Sequence[int]) -> None:
        offsets = np.empty(len(block), np.int64)
        self.parts.add_block(block, offsets)
        if len(self._outputs) > 1:
            self._drain()
            self._outputs[1].write(index_lines(keys, offsets.tolist()))

    def _drain(self) -> None:
        self.parts.drain()
        if lines := self.parts.take_lines():
            self._outputs[1].write(lines)

    def flush(self) -> None:
        self._drain()
        for output in self._outputs:
            output.flush()
        if all(file.is_local for file in self.files):  # An object cannot grow.
            self.publish()

    def finish(self) -> None:
        self._drain()
        for output in self._outputs:
            output.finish()

    def publish(self) -> None:
        publish_together(self.files)

    def undo(self) -> None:
        """There is no older data to spoil, since the format is never appended to."""

    def release(self) -> None:
        for output in self._outputs:
            output.release()

    def discard(self) -> None:
        for file in self.hidden_files():
            file.discard()
        self.release()

    def hidden_files(self) -> Sequence[AtomicFile]:
        return [file for file in files_of(self._outputs) if not file.published]


class RecSession(Session):
    def __init__(self, owner: object, output: RecOutput) -> None:
        super().__init__(owner, output)
        self.output = output
        _writing.add(self)


_writing: weakref.WeakSet[RecSession] = weakref.WeakSet()


def refuse_unclosed(path: str) -> None:
    """MXNet lets a reader see what a writer has not closed. Here it would get an older file."""
    sessions = [session for session in list(_writing) if session.ready]
    real_path = os.path.realpath(path) if sessions else None
    for file in (file for session in sessions for file in session.output.hidden_files()):
        if file.path == real_path and file.present() == file.older:
            raise ValueError(
                f"{path!r} is still being written by this process; call close() or flush() on its"
                " writer before you read it"
            )
