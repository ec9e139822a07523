"""`Hashed` and `Vocabulary` beside TensorFlow and Keras, at every length from 0 to 300."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import recordio as rio
from tests.support.wire import example

RNG = random.Random(0)
WORDS = [word for n in range(301) for word in (RNG.randbytes(n), b"\xff" * n, b"a" * n, bytes(n))]
INTEGERS = [sign * 10**n + step for n in range(19) for sign in (1, -1) for step in (-1, 0)]
INTEGERS += [2**63 - 1, -(2**63)]


def assert_ids(values, lookup, expected):
    scalars = [example({"x": [value]}) for value in values]
    whole = [example({"x": values})]
    for ids in (
        rio.parse_example(scalars, {"x": rio.FixedLenFeature([], lookup)})["x"],
        rio.parse_example(whole, {"x": rio.RaggedFeature(lookup)})["x"].values,
        lookup._ids(values),  # As for defaults, and for the other formats.
    ):
        np.testing.assert_array_equal(ids, np.asarray(expected), strict=True)


@pytest.mark.parametrize("buckets", [1, 2, 1000, 2**20, 10**12 + 39, 2**63 - 1])
def test_hashed(buckets):
    lookup = rio.Hashed(buckets)
    assert_ids(WORDS, lookup, tf.strings.to_hash_bucket_fast(WORDS, buckets))
    assert_ids(WORDS, lookup, keras.layers.Hashing(buckets)(tf.constant(WORDS)))
    assert_ids(INTEGERS, lookup, keras.layers.Hashing(buckets)(np.array(INTEGERS)))


@pytest.mark.parametrize("oov", [0, 1, 2, 1000])
def test_vocabulary(oov):
    known = list(dict.fromkeys(WORDS[::3] if oov else WORDS))
    layer = keras.layers.StringLookup(num_oov_indices=oov, vocabulary=np.array(known, object))
    assert_ids(WORDS, rio.Vocabulary(known, oov), layer(tf.constant(WORDS)))


@pytest.mark.parametrize("oov", [1, 2])
@pytest.mark.parametrize("known", [["é", ""], ["é", "[UNK]"], [b"[UNK]", b"b"]])
def test_the_list_that_keras_gives_back(known, oov):
    layer = keras.layers.StringLookup(num_oov_indices=oov, vocabulary=known)
    words = ["é".encode(), b"", b"[UNK]", b"b", b"other"]
    assert_ids(words, rio.Vocabulary(known, oov), layer(tf.constant(words)))
    again = keras.layers.StringLookup(num_oov_indices=oov, vocabulary=["é", "b"])
    assert_ids(words, rio.Vocabulary(again.get_vocabulary(), oov), again(tf.constant(words)))
