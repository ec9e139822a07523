"""From batches of one record to records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from recordio.example._arrays import SparseArray


def only_row(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the batch axis, to give what `parse_single_example` would."""
    return {key: _without_batch_axis(value) for key, value in batch.items()}


def _without_batch_axis(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        is_plain_object = value.dtype == object and not np.ma.isMaskedArray(value)
        return value[0] if is_plain_object else value.reshape(value.shape[1:])
    if isinstance(value, SparseArray):
        return SparseArray(value.indices[:, 1:].copy(), value.values, value.dense_shape[1:])
    return only_row(value) if isinstance(value, Mapping) else value[0]
