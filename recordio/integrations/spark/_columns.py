"""Matches the columns of a schema that the user gave with what the files hold."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from pyspark.sql import types

from recordio.containers._scan import ignore_damage, scan
from recordio.errors import SchemaError
from recordio.example._schema import Schema
from recordio.example._specs import RaggedFeature
from recordio.example.infer._infer import by_result_name
from recordio.example.infer._summary import FeatureSummary, Survey
from recordio.integrations.spark._options import ReadOptions
from recordio.integrations.spark._types import flat_arrays, specs_of
from recordio.sources._decoders import decoder_of
from recordio.sources._files import Files
from recordio.storage._damage import warn_user

_GLANCE_BYTES = 1 << 20


def specs_for(files: Files, schema: types.StructType, options: ReadOptions) -> Schema:
    """The specs that read these columns from Examples. A sample settles what types leave open.

    Raises:
        SchemaError: A column cannot be read.
    """
    keys = list(specs_of(schema, options.record_type, options.sequences))
    for field in schema:
        _refuse_arrays_of_structs(field.name, field.dataType)
    seen = _sampled(files, keys, _GLANCE_BYTES, options.skips)
    may_be_renamed = any(key not in seen and key.removesuffix("_list") in seen for key in keys)
    if may_be_renamed or _near_miss(schema, keys, seen):  # The key may only be rare.
        seen = _sampled(files, keys, options.sample_size, options.skips)
    if miss := _near_miss(schema, keys, seen):
        _warn_of_miss("the sampled records", *miss)
    sequences = list(options.sequences)
    if options.record_type != "Example":
        sequences += (key for key in flat_arrays(schema) if key in seen and seen[key].is_sequence)
    return _with_stored_keys(specs_of(schema, options.record_type, sequences), seen)


def fields_for(files: Files, schema: types.StructType) -> list[str]:
    """The columns that are fields, where the files have a schema of their own."""
    names = [field.name for field in schema if field.dataType != types.NullType()]
    fields = []
    for name in names:
        with contextlib.suppress(SchemaError):
            decoder_of(files, [name])
            fields.append(name)
    if len(fields) < len(names):
        own = decoder_of(files, None).features
        assert isinstance(own, Schema)
        if miss := _near_miss(schema, names, {*own, *fields}):
            _warn_of_miss("the records", *miss)
    return fields


def _refuse_arrays_of_structs(key: str, type: types.DataType, in_array: bool = False) -> None:
    if isinstance(type, types.ArrayType):
        _refuse_arrays_of_structs(key, type.elementType, in_array=True)
    elif isinstance(type, types.StructType):
        if in_array:
            keys = ", ".join(f"`{key}/{name}`" for name in type.names)
            reason = "an array of structs is stored as an array for each field"
            raise SchemaError(f"{reason}, so read the columns {keys}, and use arrays_zip", key)
        for field in type:
            _refuse_arrays_of_structs(f"{key}/{field.name}", field.dataType)


def _sampled(
    files: Files, keys: list[str], size: int | None, skips: bool
) -> dict[str, FeatureSummary]:
    """What a sample holds, by the names that an inferred schema gives."""
    survey = Survey(keys)
    for block in scan(files.sampler.sample(size, skips), ignore_damage):
        survey.add(block)
    return by_result_name(survey.features())


def _with_stored_keys(specs: Schema, seen: dict[str, FeatureSummary]) -> Schema:
    """Where a key is in the context too, inference names its feature list `key_list`."""
    lists = dict(specs.sequence_features)
    for name, spec in specs.items():
        if name in seen and (key := seen[name].key) != name:
            if name not in lists or spec._form != "ragged":
                reason = f"it stands for the feature list {key!r}, so make it an array of arrays"
                raise SchemaError(reason, name)
            lists[name] = RaggedFeature(spec.dtype, key)
    return Schema(specs.features, lists)


def _near_miss(
    schema: types.StructType, keys: list[str], present: Collection[str]
) -> tuple[str, str] | None:
    """One of `keys` that is not present, and the unread key that it most likely means.

    Spark ignores letter case and joins names with dots, and keys do neither. A struct may also
    be taken for one value, or one value for a struct.
    """
    unread = sorted(set(present).difference(keys))
    spelt = {_loosely(key): key for key in unread}
    outer = {key.partition("/")[0]: key for key in unread if "/" in key}
    structs = {field.name for field in schema if isinstance(field.dataType, types.StructType)}
    structs -= {key.partition("/")[0] for key in keys if key in present}
    for key in keys:
        if key not in present:
            first = key.partition("/")[0]
            meant = spelt.get(_loosely(key)) or outer.get(key)
            if meant := meant or (spelt.get(_loosely(first)) if first in structs else None):
                return key, meant
    return None


def _loosely(key: str) -> str:
    return key.casefold().replace(".", "/")


def _warn_of_miss(records: str, key: str, meant: str) -> None:
    """It is no error, since one schema may serve files of which only some have the key."""
    warn_user(
        f"{records} lack the key {key!r}, so its column is null, but they have {meant!r}; to read"
        " that, name the column exactly so"
    )
