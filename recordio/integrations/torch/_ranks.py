"""Finds this process's place in a distributed job."""

from __future__ import annotations

import os
from typing import NamedTuple

import torch.distributed

from recordio._runtime._platform import usable_cores

# Where the launcher does not say, ranks are taken to fill machines of this many accelerators.
_USUAL_LOCAL_RANKS = 8


class Job(NamedTuple):
    rank: int
    world_size: int
    cores: int  # This rank's share of its machine.

    def place(self, rank: int | None, world_size: int | None) -> tuple[int, int]:
        """Complete the arguments that the user gave."""
        if world_size is None:
            world_size = self.world_size
        if rank is None and world_size not in (1, self.world_size):
            raise ValueError(
                f"world_size is {world_size}, but torch.distributed has {self.world_size}"
                " rank(s), so pass rank too"
            )
        return (self.rank % world_size if rank is None else rank), world_size


def current_job() -> Job:
    """From the default process group, or else from torchrun's variables."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    else:
        rank, size = _variable("RANK"), _variable("WORLD_SIZE")
        if rank is None or size is None or rank >= size:
            rank, size = 0, 1
    return Job(rank, size, _cores_of_rank(size))


def _cores_of_rank(world_size: int) -> int:
    if local_ranks := _variable("LOCAL_WORLD_SIZE"):
        # Where torchrun itself is bound to some cores, its ranks all inherit the same ones.
        return usable_cores(local_ranks, of_parent="TORCHELASTIC_RUN_ID" in os.environ)
    if _variable("SLURM_NTASKS") == world_size:  # Each rank is one of Slurm's tasks.
        if granted := _variable("SLURM_CPUS_PER_TASK"):
            return min(granted, usable_cores())
        if local_ranks := _variable("SLURM_NTASKS_PER_NODE"):
            return usable_cores(local_ranks)
    return usable_cores(min(world_size, _USUAL_LOCAL_RANKS))


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else None
