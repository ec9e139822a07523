"""Epochs of a chosen length."""

from __future__ import annotations

from typing import Any

from recordio.mxnet.compat._protocol import (
    WholeBatchIter,
    batch_size_of,
    close_if_possible,
    count_argument,
    descriptors,
    next_or_none,
)


class ResizeIter(WholeBatchIter):
    """Gives epochs of exactly `size` batches, and resets `data_iter` whenever it ends.

    Where MXNet's ends early at an empty epoch, this tries the next ones, and raises `ValueError`
    after `batch_size` more.

    Args:
        data_iter: The iterator to read.
        size: The number of batches in an epoch.
        reset_internal: Whether `reset` resets `data_iter` too. If not, each epoch goes on where the
            last one stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(batch_size_of(data_iter))
        self.data_iter = data_iter
        self.size = count_argument("size", size, 0)
        self.reset_internal = reset_internal
        self.provide_data = descriptors(data_iter, "provide_data")
        self.provide_label = descriptors(data_iter, "provide_label")
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self._delivered = 0

    def reset(self) -> None:
        self._delivered = 0
        self.current_batch = None
        if self.reset_internal:
            self.data_iter.reset()

    def close(self) -> None:
        """Close `data_iter`, if it can be closed."""
        close_if_possible(self.data_iter)

    def _advance(self) -> Any:
        if self._delivered >= self.size:
            return None
        # Rolling over, a single row takes `batch_size` epochs to fill a batch.
        attempts = max(self.batch_size, 1) + 1
        for _ in range(attempts):
            if (batch := next_or_none(self.data_iter)) is not None:
                self._delivered += 1
                return batch
            self.data_iter.reset()
        raise ValueError(f"the inner iterator gave no batch in {attempts} epochs")
