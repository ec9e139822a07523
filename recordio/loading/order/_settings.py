"""The arguments of a loader that decide its order."""

from __future__ import annotations

from typing import NamedTuple

from recordio._runtime._arguments import checked_int

DEFAULT_SHUFFLE_BUFFER = 10_000
LAST_BATCH_MODES = ("keep", "drop", "pad", "roll_over")


class OrderSettings(NamedTuple):
    """`shuffle_buffer` is None unless the shuffle streams."""

    batch_size: int
    shuffle: bool
    seed: int
    shuffle_buffer: int | None
    last_batch: str
    rank: int
    world_size: int
    bucket: str | None = None

    @property
    def step_size(self) -> int:
        """The rows of one step on all ranks together."""
        return self.batch_size * self.world_size

    def checked(self) -> OrderSettings:
        if self.last_batch not in LAST_BATCH_MODES:
            raise ValueError(
                f"last_batch must be one of {LAST_BATCH_MODES}, found {self.last_batch!r}"
            )
        if self.shuffle not in (True, False, None):
            raise TypeError(
                f"shuffle must be True or False, found {self.shuffle!r}; the size of a buffer goes"
                " in shuffle_buffer, and a seed in seed"
            )
        buffer = self.shuffle_buffer
        if buffer is not None:
            buffer = checked_int(buffer, "shuffle_buffer", 1, 2**32)
            if not self.shuffle:
                raise ValueError("shuffle_buffer needs shuffle=True")
        if self.bucket is not None and not isinstance(self.bucket, str):
            raise TypeError(f"bucket must be the key of a feature, found {self.bucket!r}")
        if self.bucket is not None and buffer is not None:
            raise ValueError("bucket reads by position, so it cannot go with shuffle_buffer")
        world_size = checked_int(self.world_size, "world_size", 1, 2**24)
        if (rank := checked_int(self.rank, "rank", 0)) >= world_size:
            raise ValueError(f"rank must be below world_size, which is {world_size}, found {rank}")
        return OrderSettings(
            checked_int(self.batch_size, "batch_size", 1, 2**31 - 1),
            bool(self.shuffle),
            checked_int(self.seed, "seed", 0, 2**64 - 1),
            buffer,
            self.last_batch,
            rank,
            world_size,
            self.bucket,
        )
