"""Between Spark's schemas and ours, by way of Arrow's."""

from __future__ import annotations

from collections.abc import Collection

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema

from recordio.errors import SchemaError
from recordio.example._arrow_types import arrow_schema, features_of, leaves
from recordio.example._schema import Schema

PAYLOAD_COLUMN = "byteArray"

# Spark has no unsigned integers and no half floats.
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.int64(),
    pa.float16(): pa.float32(),
}
_STORABLE = (
    *(types.IntegralType, types.BooleanType, types.FloatType, types.DoubleType),
    *(types.StringType, types.BinaryType, types.NullType),
)
_REMEDIES = (
    (types.DecimalType, "cast it to long, double or string"),
    (types.DateType, "use a number or a string, such as unix_date gives"),
    ((types.TimestampType, types.TimestampNTZType), "use a number, such as unix_micros gives"),
    (types.MapType, "use two arrays, such as map_keys and map_values give"),
    (types.UserDefinedType, "use an array, such as vector_to_array gives"),
    (types.DataType, "cast it to numbers, strings or binary"),
)


def spark_schema(features: Schema | type[bytes]) -> types.StructType:
    """The columns that `features` gives. All are nullable."""
    if not isinstance(features, Schema):
        return types.StructType().add(PAYLOAD_COLUMN, types.BinaryType())
    fields = arrow_schema(features, fixed_size_lists=False)
    return types.StructType([types.StructField(f.name, _spark_type(f.type)) for f in fields])


def _spark_type(type: pa.DataType) -> types.DataType:
    if pa.types.is_list(type):
        return types.ArrayType(_spark_type(type.value_type))
    return from_arrow_type(_WIDER.get(type, type))


def specs_of(schema: types.StructType, record_type: str, sequences: Collection[str]) -> Schema:
    """The specs that write and read these columns as Examples or SequenceExamples.

    Raises:
        SchemaError: A column cannot be stored, or not in this type of record.
    """
    check_types(schema)
    features = features_of(to_arrow_schema(schema), sequences)
    for key in sequences:
        if key not in features.sequence_features:
            raise SchemaError("sequenceFeatures names it, but there is no such array column", key)
    check_record_type(features, record_type)
    return features


def check_types(schema: types.StructType, decimals: bool = False) -> None:
    if not schema.fields:
        raise SchemaError("expected at least one column, found none")
    for field in schema:
        if not (decimals and isinstance(field.dataType, types.DecimalType)):
            _refuse_unstorable(field.name, field.dataType)


def check_record_type(features: Schema, record_type: str) -> None:
    if record_type == "Example" and features.sequence_features:
        raise SchemaError(
            "it is a sequence, which an Example cannot hold; use recordType=SequenceExample",
            next(iter(features.sequence_features)),
        )


def flat_arrays(schema: types.StructType) -> set[str]:
    """The keys whose type leaves open whether they are features or feature lists."""
    found = (leaf for field in to_arrow_schema(schema) for leaf in leaves(field.name, field.type))
    return {key for key, shape, _ in found if len(shape) == 1}


def payload_column(schema: types.StructType) -> str:
    if [field.dataType for field in schema] != [types.BinaryType()]:
        raise SchemaError(
            f"recordType=ByteArray needs exactly one binary column, found {schema.simpleString()}"
        )
    return str(schema.names[0])


def _refuse_unstorable(key: str, type: types.DataType) -> None:
    if isinstance(type, types.StructType):
        for field in type:
            _refuse_unstorable(f"{key}/{field.name}", field.dataType)
    elif isinstance(type, types.ArrayType):
        _refuse_unstorable(key, type.elementType)
    elif not isinstance(type, _STORABLE):
        remedy = next(remedy for kind, remedy in _REMEDIES if isinstance(type, kind))
        raise SchemaError(f"a record has no type for {type.simpleString()}; {remedy}", key)
