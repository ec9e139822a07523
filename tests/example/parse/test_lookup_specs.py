"""`Hashed` and `Vocabulary` in the place of each spec's dtype."""

import pickle

import numpy as np
import pytest

import recordio as rio
from tests.support.results import plain

WORDS = rio.Vocabulary(["a", "b", "7"])
HASHED = rio.Hashed(1000)
Ragged = rio.RaggedFeature
ROWS = [[b"b", b"new"], [b"a", b"7", b"", b"a"], None]
IN_EXAMPLES = [
    lambda dtype: Ragged(dtype),
    lambda dtype: Ragged(dtype, row_splits_dtype="int64"),
    lambda dtype: Ragged(dtype, partitions=[Ragged.UniformRowLength(2)]),
    lambda dtype: rio.VarLenFeature(dtype),
    lambda dtype: rio.FixedLenSequenceFeature([2], dtype, allow_missing=True),
    lambda dtype: rio.SparseFeature("at", "x", dtype, 9),
]
IN_LISTS = [Ragged, rio.VarLenFeature, lambda dtype: rio.FixedLenSequenceFeature([2], dtype, True)]


def ids_of(words, lookup):
    record = rio.encode_example({"x": words})
    return rio.parse_single_example(record, {"x": Ragged(lookup)})["x"].tolist()


def written(path, records):
    with rio.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)
    return path


def assert_like_stored_ids(folder, lookup, encode, features):
    """Words read through a lookup give what their ids give as int64, by every way in."""
    words = [encode(row) for row in ROWS]
    ids = [encode(row and ids_of(row, lookup)) for row in ROWS]
    ours, theirs = features(lookup), features("int64")
    assert plain(rio.parse_example(words, ours)) == plain(rio.parse_example(ids, theirs))
    assert plain(rio.parse_example(words[1], ours)) == plain(rio.parse_example(ids[1], theirs))
    of_words, of_ids = written(folder / "words", words), written(folder / "ids", ids)
    copy = pickle.loads(pickle.dumps(rio.Dataset(of_words, ours)))
    assert plain(copy[:]) == plain(rio.Dataset(of_ids, theirs)[:])
    arrow = pytest.importorskip("recordio.integrations.arrow")
    assert arrow.read_table(of_words, ours) == arrow.read_table(of_ids, theirs)


def test_the_ids_of_a_vocabulary():
    assert [ids_of(row, WORDS) for row in (*ROWS[:2], [7, 8])] == [[2, 0], [1, 3, 0, 1], [3, 0]]


@pytest.mark.parametrize("lookup", [WORDS, HASHED], ids=repr)
@pytest.mark.parametrize("spec", IN_EXAMPLES)
def test_in_every_spec_of_an_example(tmp_path, lookup, spec):
    def encode(row):
        return rio.encode_example({"x": row, "at": row and list(range(len(row)))[::-1]})

    assert_like_stored_ids(tmp_path, lookup, encode, lambda dtype: {"x": spec(dtype)})


@pytest.mark.parametrize("lookup", [WORDS, HASHED], ids=repr)
@pytest.mark.parametrize("spec", IN_LISTS)
def test_in_the_context_and_in_every_sequence_feature(tmp_path, lookup, spec):
    def encode(row):
        steps = row and {"x": [row[at : at + 2] for at in range(0, len(row), 2)]}
        return rio.encode_sequence_example({"first": row and row[0]}, steps)

    def features(dtype):
        return rio.Schema({"first": rio.OptionalFeature([], dtype)}, {"x": spec(dtype)})

    assert_like_stored_ids(tmp_path, lookup, encode, features)


def test_a_default_is_a_stored_value_and_is_looked_up():
    records = [rio.encode_example({"x": ["a", "b"]}), rio.encode_example({})]
    for spec, expected in [
        (rio.FixedLenFeature([2], WORDS, ["b", 7]), [[1, 2], [2, 3]]),
        (rio.FixedLenFeature([-1], WORDS, [b"", b"a"]), [[1, 2], [0, 1]]),
        (rio.FixedLenSequenceFeature([], WORDS, True, "7"), [[1, 2], [3, 3]]),
    ]:
        assert rio.parse_example(records, {"x": spec})["x"].tolist() == expected
        assert eval(repr(spec), {name: getattr(rio, name) for name in rio.__all__}) == spec
        assert pickle.loads(pickle.dumps(spec)) == spec
    with pytest.raises(rio.SchemaError, match="default_value has no id"):
        rio.FixedLenFeature([], rio.Vocabulary(["a"], oov=0), "")
    with pytest.raises(rio.SchemaError, match="default_value must hold"):
        rio.FixedLenFeature([], HASHED, 0.5)


def test_one_key_gives_its_words_and_two_kinds_of_ids():
    features = {"x": Ragged(str), "word": Ragged(WORDS, "x"), "hash": Ragged(HASHED, "x")}
    batch = rio.parse_example([rio.encode_example({"x": ROWS[0]})], features)
    expected = {"x": ["b", "new"], "word": [2, 0], "hash": ids_of(ROWS[0], HASHED)}
    assert {key: batch[key][0].tolist() for key in batch} == expected


@pytest.mark.parametrize("lookup", [WORDS, HASHED], ids=repr)
def test_nothing_is_written_through_a_lookup(tmp_path, lookup):
    for features in ({"x": Ragged(lookup)}, rio.Schema({}, {"x": Ragged(lookup)})):
        with pytest.raises(rio.SchemaError, match=r"'x'.*cannot be turned back"):
            rio.encode_example({"x": np.array([1])}, features)
        with pytest.raises(rio.SchemaError, match="cannot be turned back"):
            rio.TFRecordWriter(tmp_path / "a", features=features)
    assert not list(tmp_path.iterdir())


def test_the_class_is_no_dtype():
    with pytest.raises(rio.SchemaError, match="found the class itself"):
        Ragged(rio.Hashed)


@pytest.mark.parametrize("kind", [rio.RawFeature, rio.TensorFeature])
def test_a_codec_takes_no_lookup(kind):
    with pytest.raises(rio.SchemaError, match="reads lists"):
        kind([1], HASHED)
