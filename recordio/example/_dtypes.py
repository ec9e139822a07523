"""The dtypes that specs accept, and the kind of list that holds each."""

from __future__ import annotations

import enum
import functools
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from recordio.errors import SchemaError

if TYPE_CHECKING:
    from recordio.example._lookups import Lookup

Array: TypeAlias = NDArray[Any]
ValueType: TypeAlias = "np.dtype[Any] | type[bytes] | type[str]"

INT64: np.dtype[Any] = np.dtype(np.int64)

_TEXT_NAMES: dict[str, ValueType] = {"string": bytes, "bytes": bytes, "str": str}
_TEXT_KINDS: dict[str, ValueType] = {"S": bytes, "O": bytes, "U": str, "T": str}


class Kind(enum.IntEnum):
    """The list inside a Feature. The values are its field numbers."""

    NONE = 0
    BYTES = 1
    FLOAT = 2
    INT64 = 3

    @property
    def label(self) -> str:
        return self.name.lower()


def untensored(value: Any) -> Any:
    """The content of one of TensorFlow's eager tensors. Anything else is left alone."""
    if type(value).__module__.startswith("tensorflow") and hasattr(value, "numpy"):
        return value.numpy()
    return value


def is_lookup(dtype: object) -> TypeGuard[Lookup]:
    """Whether it is a `Hashed` or a `Vocabulary`, without loading their module."""
    return hasattr(type(dtype), "_ids")


def any_type(dtype: object) -> ValueType:
    """Resolve what a user may give as a dtype to a numpy dtype, `bytes` or `str`."""
    if type(dtype).__module__.startswith("tensorflow"):
        dtype = getattr(dtype, "name", dtype)
    if isinstance(dtype, str) and dtype in _TEXT_NAMES:
        return _TEXT_NAMES[dtype]
    if is_lookup(dtype):
        raise SchemaError(f"{type(dtype).__name__} is a dtype only for a spec that reads lists")
    if isinstance(dtype, type) and hasattr(dtype, "_ids"):  # numpy would read it as objects.
        raise SchemaError(f"expected a dtype such as {dtype.__name__}(...), found the class itself")
    if dtype is None:  # numpy would read it as float64.
        raise SchemaError("dtype is required, found None")
    try:
        resolved: np.dtype[Any] = np.dtype(dtype)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise SchemaError(f"{dtype!r} is not a dtype that numpy knows") from None
    return _TEXT_KINDS.get(resolved.kind, resolved)


def list_type(dtype: object) -> ValueType:
    """Resolve the dtype of values that are stored in a Feature's own list."""
    resolved = any_type(dtype)
    if not isinstance(resolved, np.dtype):
        return resolved
    if resolved.kind not in "biuf" or resolved.itemsize > 8:
        raise SchemaError(
            f"expected an integer, bool, float, bytes or str dtype, found {resolved};"
            " RawFeature and TensorFeature hold complex values"
        )
    return np.dtype(resolved.name)


def memory_type(dtype: object) -> np.dtype[Any]:
    """Resolve the dtype of values that are stored as raw memory. It keeps its byte order."""
    resolved = any_type(dtype)
    if (
        not isinstance(resolved, np.dtype)
        or resolved.kind not in "biufc"
        or resolved.itemsize > (16 if resolved.kind == "c" else 8)
    ):
        raise SchemaError(f"expected an integer, bool, float or complex dtype, found {dtype!r}")
    return resolved


def pixel_type(dtype: Any) -> np.dtype[Any] | None:
    if dtype is None:
        return None
    if (name := type_name(any_type(dtype))) not in ("uint8", "uint16"):
        raise SchemaError(f"an image's dtype must be uint8 or uint16, found {name}")
    return np.dtype(name)


def kind_of(dtype: ValueType) -> Kind:
    if not isinstance(dtype, np.dtype):
        return Kind.BYTES
    return Kind.FLOAT if dtype.kind == "f" else Kind.INT64


def type_name(dtype: ValueType) -> str:
    if not isinstance(dtype, np.dtype):
        return dtype.__name__
    return dtype.name if dtype.isnative else dtype.str


@functools.cache
def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    """The least and the greatest value of an integer or bool dtype."""
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def zero_of(dtype: ValueType) -> Any:
    """The value that pads an array unless the user chose another."""
    return dtype.type(0) if isinstance(dtype, np.dtype) else dtype()
