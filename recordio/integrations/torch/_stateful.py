"""Finds how far all workers had got, in the checkpoint that a `StatefulDataLoader` is loading.

It hands each worker only that worker's state. To deal the remaining rows anew, a worker needs the
earliest of them all, and only the stack of the thread that launches the workers shows those.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from recordio.errors import LoaderStateError

_MODULE = "torchdata.stateful_dataloader.stateful_dataloader"


def checkpoint_being_loaded() -> Mapping[str, Any] | None:
    """The workers' states alone, since a spawned worker gets a copy."""
    frame: FrameType | None = sys._getframe(1) if _MODULE in sys.modules else None
    while frame is not None:
        if frame.f_globals.get("__name__") == _MODULE:
            checkpoint: Any = frame.f_locals.get("next_iter_state")
            if is_checkpoint(checkpoint):
                return {**checkpoint, "_snapshot": list(_worker_states(checkpoint))}
        frame = frame.f_back
    return None


def is_checkpoint(state: Any) -> Any:
    """Whether this is the state of a `StatefulDataLoader` that has workers."""
    return isinstance(state, Mapping) and "_snapshot" in state and "_steps_since_snapshot" in state


def _worker_states(value: Any) -> Iterator[Mapping[str, Any]]:
    """At any depth, since a data set of the user's may wrap ours."""
    if isinstance(value, Mapping) and {"worker", "data", "step"} <= value.keys():
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _worker_states(item)


def earliest_state(checkpoint: Mapping[str, Any] | None, data: str | None) -> dict[str, Any]:
    """The state of the whole data set, which is that of the worker whose turn it was."""
    states = [each for each in _worker_states(checkpoint) if data in (None, each["data"])]
    if checkpoint is None or not states or len(states) != states[0]["worker"][1]:
        raise LoaderStateError(
            "cannot find one state for each worker in the StatefulDataLoader's checkpoint; resume"
            " with the batch_size, world_size and num_workers that it was saved with"
        )
    if steps := checkpoint["_steps_since_snapshot"]:
        raise LoaderStateError(
            f"the checkpoint was taken {steps} steps after its snapshot, and torchdata replays"
            " those as they were; resume with the same batch_size, world_size and num_workers, or"
            " save at a multiple of snapshot_every_n_steps"
        )
    earliest = min(
        states, key=lambda state: (bool(state.get("solo")) * state["worker"][0], state["step"])
    )
    return {key: value for key, value in earliest.items() if key not in ("worker", "solo")}
