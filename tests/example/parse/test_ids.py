"""The tables behind `Hashed` and `Vocabulary`."""

import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordio as rio
from tests.support.ids import check_ids, text_of
from tests.support.wire import Encoder, example

VALUES = st.binary(max_size=70) | st.integers(-(2**63), 2**63 - 1) | st.integers(-20, 20)


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.lists(VALUES, min_size=1, max_size=12),
    st.sampled_from([0, 1, 2, 1000, 2**62 - 1]),
    st.sampled_from([0, 0.1]),
    st.integers(0, 2**32),
)
def test_every_way_gives_the_ids_of_a_dict(pool, buckets, oddness, seed):
    rng = random.Random(seed)
    words = list(dict.fromkeys(map(text_of, pool)))[: rng.randint(buckets == 0, len(pool))]
    values = rng.choices([*pool, None], k=rng.choice([1, 5, 140]))
    check_ids(values, words, buckets, Encoder(rng, oddness).example)


def test_words_that_differ_in_one_byte_or_in_size_stay_apart():
    words = [bytes(size) for size in range(70)]
    words += [
        bytes(at) + b"\x80" + bytes(size - at) for size in range(70) for at in range(size + 1)
    ]
    features = {"x": rio.RaggedFeature(rio.Vocabulary(words[::2]))}
    ids = rio.parse_example([example({"x": words})], features)["x"].values
    assert ids.tolist() == [0 if place % 2 else 1 + place // 2 for place in range(len(words))]


def test_hashes_are_the_frozen_ones():
    # From tf.strings.to_hash_bucket_fast, for each of the function's ranges of sizes.
    words = [bytes(range(size)) for size in (0, 3, 7, 16, 32, 64, 200)]
    frozen = [34397263, 26466970, 260184225, 502750420, 995979081, 807367243, 297148851]
    assert rio.Hashed(10**9)._ids(words).tolist() == frozen


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (b"caf\xc3\xa9", "'café'"),
        (-12, "-12"),
        (b"\xff", r"'\\xff'"),
        (b"x" * 99, f"'{'x' * 80}'..."),
    ],
)
def test_an_unknown_word_is_named(value, shown):
    spec = rio.FixedLenFeature([], rio.Vocabulary(["a", "1"], 0))
    records = [example({"x": [each]}) for each in [b"a", 1] * 40 + [value, b"later"]]
    with pytest.raises(rio.ParseError) as caught:
        rio.parse_example(records, {"x": spec})
    assert str(caught.value).startswith(f"record 80: feature 'x': {shown} is not in the vocabulary")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rio.Hashed(0), "buckets must be an integer from 1"),
        (lambda: rio.Hashed(2**63), "buckets must be"),
        (lambda: rio.Hashed(1e6), "buckets must be"),
        (lambda: rio.Vocabulary(["a"], -1), "oov must be"),
        (lambda: rio.Vocabulary([]), "at least one word"),
        (lambda: rio.Vocabulary("words.txt"), "for a file of them"),
        (lambda: rio.Vocabulary({"a"}), "another order in each process"),
        (lambda: rio.Vocabulary({"a": 5}), "follows from its place"),
        (lambda: rio.Vocabulary(["a", b"a"]), "found b'a' 2 times"),
        (lambda: rio.Vocabulary([1]), "decimal text"),
        (lambda: rio.Vocabulary(["\ud800"]), "UTF-8"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(rio.SchemaError, match=message):
        make()


def test_a_vocabulary_is_a_value():
    words = rio.Vocabulary(np.array(["a", "b"]), oov=2)
    assert words == rio.Vocabulary(iter("ab"), 2) == pickle.loads(pickle.dumps(words))
    assert words != rio.Vocabulary(["b", "a"], 2)
