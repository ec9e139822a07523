"""Arrays that are stored as one bytes value each: raw memory, tensors and images."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import Array
from recordio.example._specs import EncodedSpec, ImageFeature, RawFeature, TensorFeature
from recordio.example.codecs._tensor import encode_tensor, shape_fits
from recordio.example.values._cast import cast, stored_bytes
from recordio.example.values._inputs import TOO_LARGE, as_array, is_tensor


def encoder_of(spec: EncodedSpec, key: str) -> Callable[[Any], bytes]:
    encode: Callable[[Any], bytes]
    if isinstance(spec, RawFeature):
        encode = functools.partial(_encode_raw, spec=spec)
    elif isinstance(spec, TensorFeature):
        encode = functools.partial(encode_tensor, spec=spec, key=key)
    else:
        from recordio.example.codecs._image import encode_image

        assert isinstance(spec, ImageFeature)
        encode = functools.partial(encode_image, spec=spec, key=key)
    return lambda value: encode(as_array(value) if is_tensor(value) else value)


def _encode_raw(value: Any, spec: RawFeature) -> bytes:
    if (data := stored_bytes(value)) is not None:
        unit = math.prod(size for size in spec.shape if size is not None) * spec.dtype.itemsize
        if len(data) % unit if None in spec.shape else len(data) != unit:
            amount = f"a multiple of {unit}" if None in spec.shape else unit
            raise SchemaError(f"expected {amount} bytes for shape {spec.shape}, found {len(data)}")
        return data
    array = cast(value, spec.dtype)
    if not shape_fits(array.shape, spec.shape):
        raise SchemaError(f"expected shape {spec.shape}, found {array.shape}")
    if array.nbytes >= 2**31:
        raise SchemaError(TOO_LARGE)
    return _canonical(array).tobytes()


def _canonical(array: Array) -> Array:
    # A view of other memory may hold bools above 1.
    return np.asarray(array.view(np.uint8) != 0) if array.dtype == bool else array


def encoded_rows(rows: Array, spec: EncodedSpec, encode: Callable[[Any], bytes]) -> Array | None:
    """Encode all rows at once, as a 2-d uint8 array, or give None to have it done one by one."""
    if (
        isinstance(spec, ImageFeature)
        or not isinstance(spec.dtype, np.dtype)
        or type(rows) is not np.ndarray
        or rows.dtype.kind not in "biufc"
        or not rows.size
    ):
        return None
    try:
        first = encode(rows[0])
        stored = np.ascontiguousarray(_canonical(cast(rows, spec.dtype)))
    except SchemaError:  # The slow way finds the row.
        return None
    memory = stored.reshape(len(rows), -1).view(np.uint8)
    # A tensor's content comes last, after a head that depends on its dtype and shape alone.
    head = len(first) - memory.shape[1]
    if not head:
        return memory
    strings = np.empty((len(rows), len(first)), np.uint8)
    strings[:, :head] = np.frombuffer(first, np.uint8, head)
    strings[:, head:] = memory
    return strings
