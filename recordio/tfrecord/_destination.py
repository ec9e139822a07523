"""Where a writer's frames go."""

from __future__ import annotations

from recordio.containers._destination import BUFFER_SIZE, Framing, OneFile
from recordio.storage._compression import Compression, compression_named
from recordio.storage.publish import Deflated, Output, checked_level
from recordio.tfrecord._frame_writer import OVERHEAD, Frames, FrameWriter

_SUFFIXES: dict[str, Compression] = {".gz": "gzip", ".zz": "zlib"}


def compression_for(name: str, asked: Compression) -> Compression:
    return _SUFFIXES.get(name[-3:].lower(), "none") if asked == "auto" else asked


class RecordFile(FrameWriter, OneFile):
    """Frames on their way to one output."""

    overhead, frames_of = OVERHEAD, Frames

    def __init__(self, output: Output, buffer_size: int = BUFFER_SIZE) -> None:
        super().__init__(output.write, buffer_size)
        self.name, self.outputs = output.name, [output]

    def flush(self) -> None:
        self.drain()
        super().flush()

    def finish(self) -> None:
        self.drain()
        self.outputs[0].finish()


def framing(name: str, compression: str | None, level: int | None) -> Framing:
    chosen, effort = compression_for(name, compression_named(compression)), checked_level(level)

    def start(output: Output, buffer_size: int) -> RecordFile:
        wrapped = output if chosen == "none" else Deflated(output, chosen, effort)
        return RecordFile(wrapped, buffer_size)

    return start
