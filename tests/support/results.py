"""Parse results in one plain form, so that those of any parser can be compared exactly."""

import numpy as np


def plain(result):
    """Nested tuples and lists, with floats as their bits. It also takes TensorFlow's tensors."""
    if isinstance(result, dict):
        return {key: plain(value) for key, value in result.items()}
    if isinstance(result, (tuple, list)):
        return [plain(item) for item in result]
    if hasattr(result, "row_splits"):
        return ("ragged", plain(result.flat_values), plain(result.nested_row_splits))
    if hasattr(result, "dense_shape"):
        return ("sparse", plain(result.indices), plain(result.values), plain(result.dense_shape))
    if isinstance(result, np.ma.MaskedArray):
        return ("masked", plain(result.data), plain(result.mask))
    if hasattr(result, "numpy"):
        result = result.numpy()
    array = np.array(result, object) if isinstance(result, (bytes, str)) else np.asarray(result)
    items = array.reshape(-1)
    if array.dtype.kind == "f":
        items = items.view(f"u{array.itemsize}")
    if items.dtype == object and any(isinstance(item, np.ndarray) for item in items):
        return ("object", array.shape, plain(items.tolist()))
    return (array.dtype.name, array.shape, items.tolist())
