"""Where a writer's frames go."""

from __future__ import annotations

import abc
import contextlib

from recordio.example.encode._batch import BatchEncoding
from recordio.storage._compression import Compression
from recordio.storage.publish import (
    Files,
    Output,
)
from recordio.tfrecord._frame_writer import OVERHEAD, Frames, FrameWriter

# Large enough to make system calls rare, and small enough to stay in the processor's cache.
BUFFER_SIZE = 1 << 18
_SUFFIXES: dict[str, Compression] = {".gz": "gzip", ".zz": "zlib"}


def compression_for(name: str, asked: Compression) -> Compression:
    return _SUFFIXES.get(name[-3:].lower(), "none") if asked == "auto" else asked


class Destination(Files):
    """One file or a set of shards. The methods are those of `FrameWriter`."""

    @abc.abstractmethod
    def offer(self, payload: bytes) -> bool: ...
    @abc.abstractmethod
    def add(self, payload: bytes | memoryview) -> None: ...
    @abc.abstractmethod
    def add_all(self, frames: Frames) -> None: ...

    def add_batch(self, batch: BatchEncoding) -> None:
        # Closing stops the encoder's threads if a write fails.
        with contextlib.closing(batch.finished(Frames, OVERHEAD)) as stream:
            for frames in stream:
                self.add_all(frames)


class RecordFile(FrameWriter, Destination):
    """Frames on their way to one output."""

    def __init__(self, output: Output, buffer_size: int = BUFFER_SIZE) -> None:
        super().__init__(output.write, buffer_size)
        self.name, self.outputs = output.name, [output]

    def add_all(self, frames: Frames) -> None:
        self.add_frames(frames, 0, len(frames))

    def flush(self) -> None:
        self.drain()
        super().flush()

    def finish(self) -> None:
        self.drain()
        self.outputs[0].finish()
