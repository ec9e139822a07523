"""A MindRecord schema, and how it lays out a row."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from recordio.example._spec_arguments import MAX_DIMENSIONS, MAX_ELEMENTS
from recordio.mindrecord._errors import MRMBuildSchemaError, MRMInvalidSchemaError

NUMBER_TYPES = ("int32", "int64", "float32", "float64")
TYPES = (*NUMBER_TYPES, "string", "bytes")


class Field(NamedTuple):
    """One field. Only an array has a `shape`, in which -1 is the size that varies."""

    name: str
    type: str
    shape: tuple[int, ...] | None = None

    @property
    def is_blob(self) -> bool:
        return self.shape is not None or self.type == "bytes"

    @property
    def is_open(self) -> bool:
        return -1 in (self.shape or ())

    @property
    def unit(self) -> int:
        """How many values a row holds, or for an open shape, what that is a multiple of."""
        return abs(math.prod(self.shape or ()))

    def as_json(self) -> dict[str, Any]:
        shape = {} if self.shape is None else {"shape": list(self.shape)}
        return {**shape, "type": self.type}

    def describe(self) -> str:
        return self.type if self.shape is None else f"{self.type} of shape {list(self.shape)}"


class Layout(NamedTuple):
    """What it takes to read a row.

    Attributes:
        scalars: The fields of the raw record, sorted by name.
        blobs: The fields of the blob record, in their order there.
        packed: Whether it has integer arrays that are packed, as format version 3.0 does.
    """

    scalars: tuple[Field, ...]
    blobs: tuple[Field, ...]
    packed: bool

    @classmethod
    def of(cls, fields: Iterable[Field], packs: bool = True) -> Layout:
        listed = list(fields)
        scalars = sorted(field for field in listed if not field.is_blob)
        blobs = tuple(field for field in listed if field.is_blob)
        packed = packs and any(field.type.startswith("int") for field in blobs)
        return cls(tuple(scalars), blobs, packed)

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.scalars + self.blobs

    def narrowed(self, names: Collection[str]) -> Layout:
        """Leave out a record in which none of `names` lies, so that it need not be read."""
        scalars, blobs = (
            part if any(field.name in names for field in part) else ()
            for part in (self.scalars, self.blobs)
        )
        return Layout(scalars, blobs, self.packed)

    def as_json(self) -> dict[str, dict[str, Any]]:
        return {field.name: field.as_json() for field in sorted(self.fields)}

    def list_names(self) -> str:
        names = sorted(field.name for field in self.fields)
        more = f" and {len(names) - 20} more" if names[20:] else ""
        return ", ".join(map(repr, names[:20])) + more


def parse_fields(schema: object) -> list[Field]:
    """Check a schema such as `{"label": {"type": "int32"}}`, and give its fields by name.

    Raises:
        MRMInvalidSchemaError: A name, a type or the schema's form is not allowed.
        MRMBuildSchemaError: A shape is not allowed.
    """
    if not isinstance(schema, Mapping) or not schema:
        raise MRMInvalidSchemaError(
            f"expected a dict of at least one field, found {reprlib.repr(schema)}"
        )
    return sorted(_parse_field(name, entry) for name, entry in schema.items())


def _parse_field(name: object, entry: object) -> Field:
    if not isinstance(name, str) or not re.fullmatch(r"[0-9A-Za-z_]+", name):
        raise MRMInvalidSchemaError(
            f"a field's name has only ASCII letters, digits and '_', found {reprlib.repr(name)}"
        )
    if not isinstance(entry, Mapping) or set(entry) not in ({"type"}, {"type", "shape"}):
        raise MRMInvalidSchemaError(
            f"expected a dict with 'type' and perhaps 'shape', found {reprlib.repr(entry)}", name
        )
    kind = entry["type"]
    if not isinstance(kind, str) or kind not in TYPES:
        raise MRMInvalidSchemaError(
            f"the type must be one of {', '.join(TYPES)}, found {reprlib.repr(kind)}", name
        )
    if "shape" not in entry:
        return Field(str(name), str(kind))
    if kind not in NUMBER_TYPES:
        raise MRMInvalidSchemaError(f"a {kind} field cannot have a shape", name)
    return Field(str(name), str(kind), _parse_shape(name, entry["shape"]))


def _parse_shape(name: str, shape: object) -> tuple[int, ...]:
    found = f"found {reprlib.repr(shape)}"
    if not isinstance(shape, list):
        raise MRMInvalidSchemaError(f"the shape must be a list, {found}", name)
    if any(isinstance(size, bool) or not hasattr(size, "__index__") for size in shape):
        raise MRMBuildSchemaError(f"the shape must hold integers, {found}", name)
    sizes = tuple(map(int, shape))
    if sizes.count(-1) > 1 or any(size < 1 and size != -1 for size in sizes):
        raise MRMBuildSchemaError(f"a shape has positive sizes and at most one -1, {found}", name)
    if len(sizes) > MAX_DIMENSIONS or abs(math.prod(sizes)) > MAX_ELEMENTS:
        raise MRMBuildSchemaError(
            f"a shape has at most {MAX_DIMENSIONS} dimensions and 2**31 - 1 values, {found}", name
        )
    return sizes
