"""The MindRecord schema that can hold the batches of some specs."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import ValueType, type_name
from recordio.example._schema import Schema, SpecMapping
from recordio.example._spec_bases import Spec
from recordio.mindrecord._fields import Field


def mindrecord_schema(features: SpecMapping) -> dict[str, dict[str, Any]]:
    """Give `add_schema` its argument, such that `write_batch` takes batches of `features`.

    Narrow types are widened. The values are only seen by `write_batch`, so it is there that a
    missing value of an `OptionalFeature`, or a uint64 beyond int64, is refused.

    Raises:
        SchemaError: The format cannot hold a feature. The message lists every such one.
    """
    schema = Schema(features)
    content: dict[str, dict[str, Any]] = {}
    refusals: list[SchemaError] = []
    for key, spec in schema.items():
        try:
            if key in schema.sequence_features:
                raise SchemaError("a MindRecord has no sequence features", key)
            content[key] = _field(key, spec).as_json()
        except SchemaError as error:
            refusals.append(error)
    if refusals:
        first, *others = refusals
        raise SchemaError("; ".join([first.reason, *map(str, others)]), first.key)
    return content


def _field(key: str, spec: Spec) -> Field:
    if not re.fullmatch(r"[0-9A-Za-z_]+", key):
        raise SchemaError("a MindRecord field's name has only ASCII letters, digits and '_'", key)
    if spec._form in ("padded", "indexed"):
        raise SchemaError(
            f"a MindRecord cannot hold a {type(spec).__name__}; read it with RaggedFeature", key
        )
    shape = tuple(-1 if size is None else size for size in spec._row_shape)
    if not isinstance(spec.dtype, np.dtype):
        if shape:
            raise SchemaError("a MindRecord field holds one string, and not a list of them", key)
        return Field(key, "string" if spec.dtype is str else "bytes")
    if shape.count(-1) > 1 or 0 in shape:
        raise SchemaError(
            f"a MindRecord array has no size of 0 and at most one that varies, found {list(shape)};"
            " keep such values as bytes",
            key,
        )
    return Field(key, _number_type(key, spec.dtype), shape or None)


def _number_type(key: str, dtype: ValueType) -> str:
    resolved = np.dtype(dtype)
    if resolved.kind == "f":
        return "float64" if resolved.itemsize == 8 else "float32"
    if resolved.kind not in "biu":
        raise SchemaError(f"a MindRecord cannot hold {type_name(dtype)} values", key)
    return "int32" if np.can_cast(resolved, np.int32) else "int64"
