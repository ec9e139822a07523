"""Errors say where the fault is, what was expected and what was found."""

import pickle

import pytest

from recordio import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    ImageFeature,
    OptionalFeature,
    ParseError,
    Parser,
    RaggedFeature,
    RawFeature,
    Schema,
    SchemaError,
    SparseFeature,
    VarLenFeature,
    decode_example,
    parse_example,
)
from recordio.example.wire._block import Block
from tests.support.wire import NO_KIND, example, field

INT = FixedLenFeature((), "int64")
PADDED = FixedLenSequenceFeature(2, "int64", allow_missing=True)
SPARSE = SparseFeature("i", "x", "int64", 5)


def ragged(partition):
    return RaggedFeature("int64", partitions=[partition])


def failure(schema, *records):
    with pytest.raises(ParseError) as caught:
        parse_example(records, schema)
    return caught.value


@pytest.mark.parametrize(
    ("spec", "features", "reason"),
    [
        (INT, {"x": [1, 2, 3]}, "expected 1 int64 value, found 3; use RaggedFeature if"),
        (INT, {"x": []}, "expected 1 int64 value, found 0; use OptionalFeature if"),
        (INT, {"x": [0.5, 1.5]}, "expected int64 values, found 2 float values"),
        (
            FixedLenFeature(2, "int64"),
            {"x": [b"ab"]},
            "expected int64 values, found 1 bytes value; use RawFeature, TensorFeature or",
        ),
        (
            RawFeature(2, "int64"),
            {"x": [1, 2]},
            "expected bytes values, found 2 int64 values; use FixedLenFeature or",
        ),
        (INT, {"x": (NO_KIND, [])}, "it is required, but its Feature has no kind"),
        (INT, {}, "it is required, but the record has no features"),
        (
            INT,
            {"b": [], "a\n": []},
            r"it is required, but the record has only the features 'a\n', 'b'",
        ),
        (OptionalFeature(2, bytes), {"x": [b""]}, "expected 2 bytes values, found 1"),
        (PADDED, {"x": [1, 2, 3]}, "expected a multiple of 2 int64 values, found 3"),
        (VarLenFeature("uint8"), {"x": [1, 256]}, "expected values that fit uint8, found 256"),
        (RaggedFeature(str), {"x": [b"a\xff"]}, r"expected UTF-8 text, found b'a\xff'; use"),
        (
            RawFeature(2, "int16"),
            {"x": [b"abc"]},
            "expected 4 bytes for int16 of shape (2,), found 3",
        ),
        (RawFeature([None], "int16"), {"x": [b"abc"]}, "expected a multiple of 2 bytes for int16"),
        (RawFeature(1, "uint8"), {"x": [b"a", b"b"]}, "expected 1 bytes value, found 2"),
        (SPARSE, {"x": [1], "i": [5]}, "expected indices from 0 to 4 in 'i', found 5"),
        (SPARSE, {"x": [1, 2], "i": [0]}, "expected 2 indices in 'i', one for each value in 'x'"),
        (
            ragged(RaggedFeature.RowLengths("p")),
            {"x": [1], "p": [2**63 - 1, 2**63 - 1, 3]},
            "expected 'p' to hold lengths that are not negative and add up to 1, found [9223",
        ),
        (
            ragged(RaggedFeature.RowLimits("p")),
            {"x": [1], "p": [0] * 9},
            "expected 'p' to hold limits that rise to 1, found [" + "0, " * 8 + "and 1 more]",
        ),
        (
            ragged(RaggedFeature.ValueRowIds("p")),
            {"x": [1], "p": [2**63 - 1]},
            "expected 'p' to hold row ids that leave at most 16777216 rows of a batch empty",
        ),
        (
            ragged(RaggedFeature.ValueRowIds("p")),
            {"x": [1, 2], "p": [2**40, 0]},
            "expected 'p' to hold 2 row ids that are in order",
        ),
        (
            ragged(RaggedFeature.UniformRowLength(2)),
            {"x": [1]},
            "expected rows of 2 items, found 1",
        ),
    ],
)
def test_a_misfit(spec, features, reason):
    error = failure({"x": spec}, example(features))
    assert str(error).startswith(f"record 0: feature 'x': {reason}")
    assert not error._malformed


@pytest.mark.parametrize(
    ("spec", "lists", "reason"),
    [
        (PADDED, {"x": [[1, 2], [3]]}, "step 1: expected 2 int64 values, found 1"),
        (
            PADDED,
            {"x": [(NO_KIND, [])]},
            "step 0: expected 2 int64 values, found a Feature with no",
        ),
        (VarLenFeature("int64"), {"x": [[], [], [b""]]}, "step 2: expected int64 values, found 1"),
        (RaggedFeature(str), {"x": [[b"a"], (NO_KIND, []), [b"\xff"]]}, "expected UTF-8 text"),
        (FixedLenSequenceFeature((), str, True), {"x": [[b"a"], [b"\xff"]]}, "expected UTF-8 text"),
        (
            ragged(RaggedFeature.RowStarts("p")),
            {"x": [[1], [2]], "p": [[0], [1]]},
            "step 1: expected 'p' to hold starts that rise from 0 to at most 1, found [1]",
        ),
        (
            ragged(RaggedFeature.RowSplits("p")),
            {"x": [[1], [2]], "p": [[0, 1]]},
            "expected 2 steps in 'p', as in the values, found 1",
        ),
    ],
)
def test_a_misfit_in_a_feature_list(spec, lists, reason):
    error = failure(Schema({}, {"x": spec}), b"", example({}, lists))
    assert str(error).startswith(f"record 1: feature 'x': {reason}")


def test_a_missing_key_suggests_a_near_one_and_lists_a_bounded_number():
    features = {f"key{i:03}": [] for i in range(500)} | {"a" * 10_000: [], "labels": []}
    reason = failure({"label": INT}, example(features)).reason
    assert reason.endswith("'key018' and 482 more; did you mean 'labels'?")
    assert len(reason) < 500


def test_a_key_in_the_other_scope():
    assert "is a feature list" in failure({"x": INT}, example({}, {"x": [[1]]})).reason
    schema = Schema({}, {"x": FixedLenSequenceFeature((), "int64")})
    assert "is a context feature" in failure(schema, example({"x": [1]})).reason


def test_another_message_is_named_as_such():
    event = b"\x09" + bytes(8) + field(3, b"brain.Event:2")
    assert "the payload is not an Example" in failure({"x": INT}, event).reason


def test_damage_outranks_a_misfit_in_the_same_record():
    broken = field(1, field(1, field(1, b"unwanted") + field(2, b"\x1a\x05")))
    error = failure({"x": INT}, example({"x": [1]}), example({"x": [0.5]}) + broken)
    assert (error.record, error.key, error._malformed) == (1, "unwanted", True)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy._malformed) == (str(error), True)


def test_the_record_is_the_first_faulty_row_of_the_block():
    parser = Parser({"s": SPARSE, "t": RaggedFeature(str), "n": FixedLenFeature((), "int64", 0)})
    # In the reverse of the order in which they are looked for.
    faults = [example({"x": [1]}), example({"t": [b"\xff"]}), example({"n": []}), b"\xff"]
    for first in range(len(faults)):
        with pytest.raises(ParseError) as caught:
            parser._decode(Block.of([b""] * 3 + faults[first:]), [2, 0, 5 - first])
        assert (caught.value.record, caught.value.key) == (3, ["s", "t", "n", None][first])


def test_an_undecodable_image_may_be_skipped():
    error = failure({"x": ImageFeature()}, example({"x": [b"not an image"]}))
    assert (error.record, error.key, error._malformed) == (0, "x", True)


def test_padding_is_bounded():
    records = [b""] * 5000 + [example({"x": [0] * 40_000})]
    error = failure({"x": PADDED}, *records)
    assert error.record == 5000
    assert "would add more than 1 GiB; use RaggedFeature" in error.reason


def test_groups_nest_at_most_100_deep():
    assert decode_example(b"\x23" * 100 + b"\x24" * 100) == {}
    assert "nested more than 100 deep" in failure({"x": INT}, b"\x23" * 100_000).reason


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({}, "at least one feature"),
        (["x"], "must map keys to specs, found list"),
        ({"x": "int64"}, "'x': expected a spec"),
        ({1: INT}, "a key must be a str"),
        (
            {"x": INT, "y": RaggedFeature("int64", "x")},
            "'y': it reads the key 'x' as ragged int64 with int32 splits, but 'x' reads that key",
        ),
        ({"x": VarLenFeature("int8"), "y": SPARSE}, "as sparse int64, but 'x' reads that key as"),
        ({"x": ragged(RaggedFeature.UniformRowLength(2**31))}, "multiply to at most"),
        (Schema({}, {"x": OptionalFeature((), "int64")}), "a sequence feature is a FixedLenSeq"),
        (Schema({"x": SPARSE}, {"y": PADDED}), "cannot be a context feature"),
    ],
)
def test_a_bad_schema(schema, reason):
    with pytest.raises(SchemaError, match=reason):
        Parser(schema)
    with pytest.raises(SchemaError, match=reason):
        parse_example([], schema)
