"""The parser beside live TensorFlow, on random schemas and records."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import recordio
from tests.support.results import plain
from tests.support.schemas import random_record, schemas
from tests.support.wire import example

RANDOMS = st.randoms(use_true_random=True)
COUNTS = st.integers(1, 6)


def twin(value, owner=tf.io):
    """TensorFlow's spec or partition with the same arguments."""
    kind = getattr(owner, type(value).__name__)
    arguments = {name: getattr(value, name) for name in kind._fields}
    for name in {"dtype", "row_splits_dtype"} & set(arguments):
        arguments[name] = tf.string if arguments[name] is bytes else tf.as_dtype(arguments[name])
    if "partitions" in arguments:
        arguments["partitions"] = [twin(level, kind) for level in value.partitions]
    if isinstance(arguments.get("index_key"), tuple):
        arguments.update(index_key=list(value.index_key), size=list(value.size))
    return kind(**arguments)


def twins(specs):
    return {key: twin(spec) for key, spec in specs.items()}


def records_for(rng, schema, count):
    return [example(*random_record(rng, schema)) for _ in range(count)]


def has_row_splits(schema):
    """Whether TensorFlow may give an ill-formed result for a single record that lacks a key."""
    levels = [level for spec in schema.values() for level in getattr(spec, "partitions", ())]
    return any(isinstance(level, recordio.RaggedFeature.RowSplits) for level in levels)


@given(schemas(extended=False), RANDOMS, COUNTS)
def test_examples(schema, rng, count):
    records, theirs = records_for(rng, schema, count), twins(schema)
    expected = plain(tf.io.parse_example(records, theirs))
    assert plain(recordio.parse_example(records, schema)) == expected
    assert plain(recordio.parse_example(tf.constant(records), theirs)) == expected


@given(schemas(extended=False).filter(lambda schema: not has_row_splits(schema)), RANDOMS)
def test_single_examples(schema, rng):
    (record,) = records_for(rng, schema, 1)
    expected = plain(tf.io.parse_single_example(record, twins(schema)))
    assert plain(recordio.parse_single_example(record, schema)) == expected
    assert plain(recordio.parse_single_example(tf.constant(record), schema)) == expected


@given(schemas(sequential=True, extended=False), RANDOMS, COUNTS)
def test_sequence_examples(schema, rng, count):
    records = records_for(rng, schema, count)
    ours = schema.features, schema.sequence_features
    expected = tf.io.parse_sequence_example(records, *map(twins, ours))
    assert plain(recordio.parse_sequence_example(records, *ours)) == plain(expected)
    if not has_row_splits(schema.features):
        expected = tf.io.parse_single_sequence_example(records[0], *map(twins, ours))
        assert plain(recordio.parse_single_sequence_example(records[0], *ours)) == plain(expected)


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize(
    "dtype",
    [
        "uint8",
        "int8",
        "uint16",
        "int16",
        "int32",
        "int64",
        "float16",
        "float32",
        "float64",
        "complex64",
    ],
)
def test_decode_raw(dtype, little_endian):
    rng = np.random.default_rng(0)
    for values in (rng.bytes(16), [[rng.bytes(24)] * 3, [rng.bytes(24)] * 3], [b"", b""]):
        expected = tf.io.decode_raw(values, dtype, little_endian).numpy()
        found = recordio.decode_raw(values, tf.as_dtype(dtype), little_endian)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()
