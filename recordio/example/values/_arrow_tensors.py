"""Arrow's fixed-shape tensors, whose storage is flat and may have its axes in another order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def is_tensor_type(type: Any) -> bool:
    return getattr(type, "extension_name", None) == "arrow.fixed_shape_tensor"


def _axes(type: Any) -> list[int]:
    return list(type.permutation or range(len(type.shape)))


def shape_of(type: Any) -> list[int]:
    """The shape that a user sees. The type's own is that of the storage."""
    return [type.shape[axis] for axis in _axes(type)]


def holds_tensors(type: Any) -> bool:
    inner = (type.field(at).type for at in range(type.num_fields))
    return is_tensor_type(type) or any(map(holds_tensors, inner))


def as_lists(tensors: Any) -> Any:
    """Give an array of tensors as fixed-size lists, one level for each axis."""
    import pyarrow as pa

    type, storage = tensors.type, tensors.storage
    size, shape = math.prod(type.shape), shape_of(type)
    if not (size and shape):
        return storage
    values = storage.values.slice(storage.offset * size, len(storage) * size)
    if (axes := _axes(type)) != sorted(axes):
        order = np.arange(size).reshape(type.shape).transpose(axes).reshape(-1)
        values = values.take((np.arange(len(storage))[:, None] * size + order).reshape(-1))
    for length in reversed(shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    nulls = storage.is_null() if storage.null_count else None
    return pa.FixedSizeListArray.from_arrays(values, shape[0], mask=nulls)
