"""Where a writer's records go, in any format that holds them as plain bytes."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from recordio.example.encode._batch import BatchEncoding
from recordio.example.wire._block import Block
from recordio.storage.publish import Files, Output

# Large enough to make system calls rare, and small enough to stay in the processor's cache.
BUFFER_SIZE = 1 << 18


class Frames(Protocol):
    """A block of new records, as its format takes them."""

    def __len__(self) -> int: ...
    def fitting(self, start: int, room: int) -> tuple[int, int]:
        """Take those from `start` on within `room` bytes, but at least one.

        Returns:
            Where they stop, and their size.
        """


class Destination(Files):
    """One file or a set of shards.

    Attributes:
        overhead: The bytes that a record takes besides its payload, before any compression.
        frames_of: Takes a block with that many free bytes around each record, on any thread.
    """

    overhead: int
    frames_of: Callable[[Block], Frames]

    @abc.abstractmethod
    def offer(self, payload: bytes) -> bool:
        """Take the payload only if that writes nothing, and say whether it did."""

    @abc.abstractmethod
    def add(self, payload: bytes | memoryview) -> None: ...
    @abc.abstractmethod
    def add_all(self, frames: Frames) -> None: ...

    def add_batch(self, batch: BatchEncoding) -> None:
        # Closing stops the encoder's threads if a write fails.
        with contextlib.closing(batch.finished(self.frames_of, self.overhead)) as stream:
            for frames in stream:
                self.add_all(frames)


class OneFile(Destination):
    """Records on their way to one output."""

    @abc.abstractmethod
    def add_frames(self, frames: Any, start: int, stop: int, step: int = 1) -> None:
        """Take a range of what `frames_of` gave."""

    @abc.abstractmethod
    def drain(self) -> None:
        """Write all that can be written yet."""

    def add_all(self, frames: Frames) -> None:
        self.add_frames(frames, 0, len(frames))


Framing: TypeAlias = Callable[[Output, int], OneFile]
"""Starts a file on an output, with a buffer of some size."""
