"""Other libraries' arrays and missing values, in the few forms that the encoder reads."""

from __future__ import annotations

import io
import math
import sys
from typing import Any

import numpy as np

from recordio.example._dtypes import Array
from recordio.example.values._arrow_tensors import as_lists, holds_tensors, is_tensor_type
from recordio.example.values._narrowing import Refused

NUMBER_KINDS = "biuf"
TOO_LARGE = "an Example must be smaller than 2 GiB"


def _is_instance(value: object, module: str, *names: str) -> bool:
    """Test for a class of a library without importing it. If it is not loaded, none exists."""
    library = sys.modules.get(module)
    return library is not None and any(
        isinstance(value, getattr(library, name, ())) for name in names
    )


def is_masked_array(value: object) -> bool:
    return _is_instance(value, "numpy.ma", "MaskedArray")


def is_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_arrow_table(value: object) -> bool:
    return _is_instance(value, "pyarrow", "Table", "RecordBatch")


def is_arrow_column(value: object) -> bool:
    return _is_instance(value, "pyarrow", "Array", "ChunkedArray")


def is_pillow_image(value: object) -> bool:
    return _is_instance(value, "PIL.Image", "Image")


def png_of(image: Any) -> bytes:
    """Only for the modes that a PNG holds exactly."""
    if image.mode not in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA"):
        raise Refused(f"convert the image to L, RGB or RGBA first, found mode {image.mode!r}")
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
        raise Refused("the image has several frames; write its file's bytes, or copy() one frame")
    try:
        image.save(file := io.BytesIO(), "PNG")
    except (OSError, ValueError, SystemError) as error:
        raise Refused(f"cannot store the image as a PNG: {error}") from None
    return file.getvalue()


def is_frame(value: object) -> bool:
    return _is_instance(value, "pandas", "DataFrame")


def named_index(frame: Any) -> dict[str, Any]:
    """The levels of a DataFrame's index that hold data, as after `groupby` or `set_index`."""
    names = (name for name in frame.index.names if isinstance(name, str))
    return {name: frame.index.get_level_values(name) for name in names if name not in frame}


def without_index(value: Any) -> Any:
    """The values of a pandas column, so that rows go by position. Others stay as they are."""
    if not _is_instance(value, "pandas", "Series", "Index"):
        return value
    if not isinstance(value.dtype, np.dtype):
        return value.array
    values = value.to_numpy()
    return value.array if values.dtype == object and _nan_is_a_gap(values) else values


def _nan_is_a_gap(items: Array) -> bool:
    """Among strings and lists, pandas marks a gap with NaN. Among numbers it may be a value."""
    for item in items:
        if not (_is_none(item) or (isinstance(item, float) and math.isnan(item))):
            return isinstance(item, (str, bytes, list, tuple, np.ndarray))
    return False


def _from_torch(tensor: Any) -> Array:
    try:
        if tensor.is_floating_point() and tensor.element_size() < 4:  # numpy lacks bfloat16.
            tensor = tensor.float()
        return np.asarray(tensor.numpy(force=True))
    except (TypeError, RuntimeError) as error:
        raise Refused(f"cannot read this tensor: {error}") from None


def _from_pandas(column: Any) -> Array:
    # Converted whole, integers with a gap among them would become floats.
    missing = np.asarray(column.isna())
    if not missing.any():
        return np.asarray(column)
    present = np.asarray(column[~missing])
    values = np.zeros(len(missing), present.dtype)
    values[~missing] = present
    return np.ma.MaskedArray(values, missing)


def _from_arrow(column: Any) -> Array:
    if is_tensor_type(column.type):
        chunks = getattr(column, "chunks", [column])
        column = sys.modules["pyarrow"].chunked_array(list(map(as_lists, chunks)) or [[]])
    elif holds_tensors(column.type):
        raise Refused("Arrow tensors must be a column of their own; flatten what holds them")
    if column.null_count or getattr(column.type, "storage_type", column.type).num_fields:
        return objects(column.to_pylist())  # numpy would get NaN in place of null.
    try:
        return np.asarray(column)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Refused(f"cannot read this {type(column).__name__}: {error}") from None


def objects(items: list[Any]) -> Array:
    return np.fromiter(items, object, len(items))


def as_array(value: Any) -> Array:
    """Convert an array of any library to an ndarray, which is masked where values are missing."""
    if type(value) is not np.ndarray:
        value = without_index(value)
        if _is_instance(getattr(value, "dtype", None), "pandas", "ArrowDtype"):
            value = value.__arrow_array__()
        if is_tensor(value):
            value = _from_torch(value)
        elif _is_instance(value, "pandas.api.extensions", "ExtensionArray"):
            value = _from_pandas(value)
        elif is_frame(value):
            mixed = len(set(value.dtypes)) > 1 or not all(
                isinstance(dtype, np.dtype) for dtype in value.dtypes
            )
            value = value.to_numpy(object if mixed else None)
        elif is_arrow_column(value):
            value = _from_arrow(value)
        elif is_arrow_table(value):  # numpy would make one matrix of floats of it.
            raise Refused("a table is no value or column; pass its to_struct_array()")
        elif _is_instance(value, "polars", "Series") and (
            value.null_count() or not value.dtype.is_numeric()
        ):
            value = objects(value.to_list())
        elif not is_masked_array(value):
            try:
                value = np.asarray(value)
            except (TypeError, ValueError, RuntimeError) as error:
                raise Refused(f"cannot read this {type(value).__name__}: {error}") from None
    result: Array = value
    if result.dtype.kind == "V" and result.dtype.isbuiltin == 2:  # Such as JAX's bfloat16.
        for wider in (np.int64, np.float32):
            if np.can_cast(result.dtype, wider):
                return result.astype(wider)
    return result


def unmasked(values: Array) -> Array | None:
    """The data of one record's array, or None if all of it is masked."""
    if not is_masked_array(values):
        return values
    if values.dtype.names or not np.ma.is_masked(values):
        return np.asarray(values)
    if not np.ma.getmaskarray(values).all():
        raise Refused("a whole value may be masked, but not some of its items")
    return None


def is_missing(value: object) -> bool:
    if is_masked_array(value):
        return unmasked(as_array(value)) is None
    return _is_none(value)


def _is_none(value: object) -> bool:
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)
