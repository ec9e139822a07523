"""Tells when one of Accelerate's prepared loaders is the caller.

They divide batches among the ranks, read ahead and count epochs, and tell the data set nothing of
it. `GradientState` names the loader that is active, but not whether a call comes from that loader,
through a wrapping data set, or from the body of its loop. Only the stack shows that.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_MODULE = "accelerate.data_loader"
_FIX = (
    "leave this loader out of accelerator.prepare(), and move each batch with"
    " batch.to(accelerator.device); for Hugging Face's Trainer, pass a recordio.Dataset"
)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1) if _MODULE in sys.modules else None
    while frame is not None:
        if frame.f_globals.get("__name__") == _MODULE:
            yield frame
        frame = frame.f_back


def _callers(*kinds: str) -> Iterator[Any]:
    for frame in _frames():
        caller = frame.f_locals.get("self")
        if any(kind.__name__ in kinds for kind in type(caller).__mro__):
            yield caller


def is_prepared() -> bool:
    """Whether the caller is a loader that stays ahead of the loop which reads it."""
    return any(True for _ in _callers("DataLoaderDispatcher", "DataLoaderShard"))


def is_counting_epochs() -> bool:
    """Whether this is the `set_epoch` with which a loader begins each pass, counting from 0."""
    names = [frame.f_code.co_name for frame in _frames()]
    return names[:1] == ["set_epoch"] and "__iter__" in names


def refuse_losses(world_size: int) -> None:
    """For a job of several ranks, in which the data set is divided into `world_size` shares."""
    for caller in _callers("DataLoaderDispatcher", "IterableDatasetShard"):
        options = vars(caller)
        if world_size > 1:
            raise ValueError(
                f"with world_size={world_size}, this RecordDataset gives each rank its own share,"
                f" and Accelerate would divide that again, losing records; {_FIX}"
            )
        if options.get("batch_size", 1) is None:
            raise ValueError(f"dispatch_batches=False cannot divide whole batches; {_FIX}")
        if options.get("use_stateful_dataloader") and options.get("split_batches") is False:
            raise ValueError(
                "on several ranks, the state that use_stateful_dataloader saves is ahead of the"
                f" loop, so resuming would lose records; {_FIX}"
            )
