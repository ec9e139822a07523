"""A .rec and its .idx on their way to the disk."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Sequence

import numpy as np

from recordio.example._block import Block
from recordio.mxnet._index_text import index_lines
from recordio.mxnet._part_writer import PartWriter
from recordio.storage.publish import AtomicFile, Output, Session, Target, open_output


class RecOutput:
    """The `Files` of a writer. The .rec always goes first, so the .idx never runs ahead of it."""

    def __init__(self, rec: Target, idx: Target | None) -> None:
        self._outputs: list[Output] = [open_output(rec)]
        try:
            if idx is not None:
                self._outputs.append(open_output(idx))
            if len({file.path for file in self.hidden_files()}) < len(self.hidden_files()):
                name = self._outputs[0].name
                raise ValueError(f"the .rec and the .idx must be two files, found {name!r} twice")
        except BaseException:
            self.discard()
            raise
        self.name = self._outputs[0].name
        self.paths = [file.path for file in self.hidden_files()]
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
        self.publish()

    def finish(self) -> None:
        self._drain()
        for output in self._outputs:
            output.finish()

    def publish(self) -> None:
        for output in self._outputs:
            output.publish()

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
        return [output.hidden for output in self._outputs if output.hidden]


class RecSession(Session):
    """Programs for MXNet often leave `close` to the garbage collector, so that needs no warning.

    But an exception that was caught drops a writer too, so it must not replace older records.
    """

    def __init__(self, owner: object, output: RecOutput) -> None:
        super().__init__(owner, output)
        self.output = output
        _writing.add(self)

    def _drop(self) -> None:
        replaces = any(map(_would_replace_data, self.output.hidden_files()))
        if self._is_process_failing() or replaces or not self.ready:
            super()._drop()
            return
        try:
            self.close()
        except Exception as error:
            warnings.warn(
                f"{self.output.name!r} was never closed, and is incomplete ({error})"
                f"{self._remains()}",
                RuntimeWarning,
                stacklevel=3,
            )


def _would_replace_data(file: AtomicFile) -> bool:
    """An empty file, such as `tempfile` makes, has nothing to lose."""
    try:
        return file.replaces() and not (
            os.path.isfile(file.path) and not os.path.getsize(file.path)
        )
    except Exception:  # A store that cannot be asked is reported when the session ends.
        return True


_writing: weakref.WeakSet[RecSession] = weakref.WeakSet()


def flush_writers_of(path: str) -> None:
    """Let a reader see what this process is writing, and not an older file of that name."""
    sessions = [session for session in list(_writing) if session.ready]
    real_path = os.path.realpath(path) if sessions else None
    for session in sessions:
        with session.lock:
            if session.ready and real_path in session.output.paths:
                session.run(session.output.flush)
