"""Between a recordio `Schema` and an Arrow schema."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa

from recordio.errors import SchemaError
from recordio.example._dtypes import ValueType
from recordio.example._schema import Schema
from recordio.example._spec_bases import Spec
from recordio.example._specs import (
    FixedLenSequenceFeature,
    OptionalFeature,
    RaggedFeature,
    SparseFeature,
)
from recordio.example.values._arrow_tensors import is_tensor_type, shape_of

SEQUENCE_MARK = {b"recordio.sequence": b"true"}
"""The metadata of a sequence feature's field, whose type alone may not tell."""

_BYTES_TYPES = ("binary", "large_binary", "fixed_size_binary", "binary_view", "null")
_TEXT_TYPES = ("string", "large_string", "string_view")
_LIST_TYPES = ("list", "large_list", "fixed_size_list", "list_view", "large_list_view")


def _is_one_of(type: pa.DataType, names: Sequence[str]) -> bool:
    return any(getattr(pa.types, f"is_{name}")(type) for name in names)


def is_list(type: pa.DataType) -> bool:
    """Whether it is a list of any of Arrow's layouts."""
    return _is_one_of(type, _LIST_TYPES)


def stored_type(type: pa.DataType) -> pa.DataType:
    """The type under a dictionary, run-end or extension type."""
    if is_tensor_type(type) and type.shape and all(type.shape):
        return nested_type(type.storage_type.value_type, shape_of(type), fixed=True)
    if isinstance(type, pa.BaseExtensionType):
        return stored_type(type.storage_type)
    if pa.types.is_dictionary(type) or pa.types.is_run_end_encoded(type):
        return stored_type(type.value_type)
    return type


def value_type(type: pa.DataType) -> ValueType | None:
    """The dtype for an Arrow type of single values, or None if no record can hold them."""
    if _is_one_of(type, _BYTES_TYPES):
        return bytes
    if _is_one_of(type, _TEXT_TYPES):
        return str
    if pa.types.is_boolean(type):
        return np.dtype(bool)
    # Not to_pandas_dtype, which needs pandas in most releases of pyarrow.
    for name, kind in (("signed_integer", "i"), ("unsigned_integer", "u"), ("floating", "f")):
        if _is_one_of(type, (name,)):
            return np.dtype(f"{kind}{type.bit_width // 8}")
    return None


def leaf_type(dtype: ValueType) -> pa.DataType:
    if not isinstance(dtype, np.dtype):
        return pa.string() if dtype is str else pa.binary()
    if dtype.kind == "c":
        part = pa.from_numpy_dtype(np.dtype(f"f{dtype.itemsize // 2}"))
        return pa.struct([("real", part), ("imag", part)])
    return pa.from_numpy_dtype(dtype.newbyteorder("="))


def nested_type(type: pa.DataType, shape: Sequence[int | None], fixed: bool) -> pa.DataType:
    for size in reversed(shape):
        type = pa.list_(type, size) if fixed and size is not None else pa.list_(type)
    return type


def _type_of(spec: Spec, is_sequence: bool, fixed: bool) -> pa.DataType:
    leaf = leaf_type(spec._result_type)
    if spec._form == "indexed":
        axes = len(cast(SparseFeature, spec)._sizes)
        indices = nested_type(pa.int64(), (None,) if axes == 1 else (None, axes), fixed)
        return pa.struct([("indices", indices), ("values", pa.list_(leaf))])
    # A padded spec's own first axis is that of the steps.
    steps = [None] if is_sequence and spec._form != "padded" else []
    return nested_type(leaf, [*steps, *spec._row_shape], fixed)


def arrow_schema(features: Schema | type[bytes], fixed_size_lists: bool = True) -> pa.Schema:
    """The Arrow schema of the batches that `features` gives. Every field is nullable.

    Offsets have 32 bits. Without `fixed_size_lists`, fixed dimensions are plain lists too.
    """
    if not isinstance(features, Schema):
        return pa.schema([("record", pa.binary())])
    fields = []
    for key, spec in features.items():
        is_sequence = key in features.sequence_features
        type = _type_of(spec, is_sequence, fixed_size_lists)
        fields.append(pa.field(key, type, metadata=SEQUENCE_MARK if is_sequence else None))
    return pa.schema(fields)


def leaves(key: str, type: pa.DataType) -> Iterator[tuple[str, list[int | None], pa.DataType]]:
    """Each key under a field, with the sizes of the lists around it and the type inside them.

    A struct's fields have the keys `outer/inner`. A size is None where it varies.
    """
    type = stored_type(type)
    if pa.types.is_struct(type):
        for field in type:
            yield from leaves(f"{key}/{field.name}", field.type)
    elif is_list(type):
        for name, shape, leaf in leaves(key, type.value_type):
            yield name, [getattr(type, "list_size", None), *shape], leaf
    else:
        yield key, [], type


def features_of(schema: pa.Schema, sequences: Collection[str] = ()) -> Schema:
    """The specs that write, and read back, the columns of an Arrow schema. All allow nulls.

    | Arrow type | Spec |
    | --- | --- |
    | A single value, or fixed-size lists of them | `OptionalFeature` |
    | A list | `RaggedFeature` |
    | A list of lists | A sequence feature, with one step for each inner list |
    | A struct | One of the above for each field, under the key `outer/inner` |

    A list of single values is a sequence feature too if its key is in `sequences`, or if
    `arrow_schema` marked it as one.

    Raises:
        SchemaError: An Example cannot hold a column's type, or two columns have the same key.
    """
    groups: tuple[dict[str, Spec], dict[str, Spec]] = {}, {}
    for field in schema:
        marked = SEQUENCE_MARK.items() <= (field.metadata or {}).items()
        for key, shape, leaf in leaves(field.name, field.type):
            if key in groups[0] or key in groups[1]:
                raise SchemaError("two columns have this name", key)
            is_sequence = bool(shape) and (
                marked or key in sequences or (None in shape and len(shape) > 1)
            )
            groups[is_sequence][key] = _spec_of(key, shape, leaf, is_sequence)
    return Schema(*groups)


def _spec_of(key: str, shape: list[int | None], leaf: pa.DataType, is_sequence: bool) -> Spec:
    if (dtype := value_type(leaf)) is None:
        raise SchemaError(
            f"a record cannot hold values of type {leaf}; cast them to numbers, strings or binary",
            key,
        )
    inner = shape[is_sequence:]
    if None not in inner:
        sizes: Any = inner
        if is_sequence:
            return FixedLenSequenceFeature(sizes, dtype, allow_missing=True)
        return OptionalFeature(sizes, dtype)
    if len(inner) > 1:
        raise SchemaError(
            f"its lists nest {len(shape)} deep, but a record holds at most a list of lists;"
            " flatten the inner ones",
            key,
        )
    return RaggedFeature(dtype)
