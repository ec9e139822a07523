"""How batches and errors leave a `DataLoader` worker."""

from __future__ import annotations

import sys
import traceback
from types import FrameType
from typing import Any

from torch._utils import ExceptionWrapper
from torch.utils.data import default_convert

from recordio.integrations.torch._tensors import to_tensors
from recordio.loading.workers._processes import WorkerTraceback

# torch gives each tensor a shared file and passes its descriptor. For less than this, copying
# through the queue is quicker.
_SHARED_MIN_BYTES = 1 << 17
_FRAMES_TO_SEARCH = 6


def is_fetched_plainly(dataset: object) -> bool:
    """Whether a `DataLoader` is calling `iter(dataset)`, and will pass on the batches untouched.

    torch offers no way to ask, so this looks at the caller. If that changes, the answer is no.

    Raises:
        ValueError: The `DataLoader` would stack the batches into larger ones.
    """
    frame: FrameType | None = sys._getframe(1)
    for depth in range(_FRAMES_TO_SEARCH):
        if frame is None:
            break
        if "auto_collation" in frame.f_code.co_varnames:
            caller = frame.f_locals
            if caller.get("dataset") is not dataset:
                break
            if caller.get("auto_collation"):
                raise ValueError(
                    "a RecordDataset yields whole batches, so give batch_size to it and write"
                    " DataLoader(dataset, batch_size=None); where single records are needed, as by"
                    " Hugging Face's Trainer, pass a recordio.Dataset"
                )
            # Any deeper, and a subclass's `__iter__` lies in between.
            return depth == 1 and caller.get("collate_fn") is default_convert
        frame = frame.f_back
    return False


class Parcel:
    """Unpickles as the batch in tensors."""

    def __init__(self, batch: Any) -> None:
        self._batch = to_tensors(batch, _SHARED_MIN_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_tensors, (self._batch,)


class WholeError(ExceptionWrapper):  # type: ignore[misc, unused-ignore]
    """Makes the parent raise the error itself. torch would keep only its type and its text."""

    def __init__(self, error: Exception) -> None:
        self._error = error
        self._trace = "".join(traceback.format_exception(error))

    def reraise(self) -> None:
        # If this kept the error, the cycle through its traceback would keep the workers alive.
        raise self.__dict__.pop("_error") from WorkerTraceback(self._trace)
