"""Specs that decode, beside the TensorFlow pipelines that they stand for."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import recordio as rio
from tests.support.results import plain

RNG = np.random.default_rng(0)
VALUES = [RNG.bytes(size) for size in range(20)]


@pytest.mark.parametrize(
    "dtype", ["uint8", "int16", "uint16", "int32", "int64", "int8", "float32", "float64"]
)
@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("length", [8, 16, 24])
def test_decode_raw_with_a_fixed_length(dtype, little_endian, length):
    for values in (VALUES[: length + 1], VALUES[3], [VALUES[:2], VALUES[2:4]], VALUES):
        theirs = tf.io.decode_raw(values, dtype, little_endian, length)
        assert plain(rio.decode_raw(values, dtype, little_endian, length)) == plain(theirs)


def test_raw_steps_are_decode_raws():
    records = [
        rio.encode_sequence_example({}, {"x": [RNG.bytes(8) for _ in range(n)]}) for n in (3, 0, 5)
    ]
    steps = {"x": tf.io.FixedLenSequenceFeature([], tf.string)}
    _, theirs, lengths = tf.io.parse_sequence_example(records, None, steps)
    ours = rio.parse_example(records, rio.Schema({}, {"x": rio.RawFeature([4], "int16")}))
    assert plain(ours["x"]) == plain(tf.io.decode_raw(theirs["x"], tf.int16, fixed_length=8))
    assert plain(ours.lengths["x"]) == plain(lengths["x"])


@pytest.mark.parametrize(
    ("lookup", "layer"),
    [
        (rio.Hashed(1000), lambda: keras.layers.Hashing(1000)),
        (
            rio.Vocabulary(["a", "-"], 3),
            lambda: keras.layers.StringLookup(None, 3, vocabulary=["a", "-"]),
        ),
    ],
)
def test_ids_of_values_and_of_defaults(lookup, layer):
    rows = [{"one": "a", "many": ["b", "a", ""]}, {}, {"one": "other", "many": ["-"]}]
    records = [rio.encode_example(row) for row in rows]

    def features(module, dtype):
        return {"one": module.FixedLenFeature([], dtype, "-"), "many": module.RaggedFeature(dtype)}

    ours = rio.parse_example(records, features(rio, lookup))
    theirs = tf.io.parse_example(records, features(tf.io, tf.string))
    assert plain(ours["one"]) == plain(layer()(theirs["one"]))
    assert plain(ours["many"].values) == plain(layer()(theirs["many"].values))
