import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from recordio.example.infer._guard import Guard
from recordio.example.infer._infer import readable_schema
from recordio.example.infer._summary import Survey
from recordio.example.parse._decoder import Leftover
from recordio.example.wire._block import Block

FEATURES = st.one_of(
    st.just(rio.Feature()),
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=40).map(
        lambda values: rio.Feature(int64_list={"value": values})
    ),
    st.lists(st.floats(width=32), max_size=9).map(
        lambda values: rio.Feature(float_list={"value": values})
    ),
    st.lists(st.binary(max_size=9), max_size=5).map(
        lambda values: rio.Feature(bytes_list={"value": values})
    ),
)
KEYS = st.sampled_from(["", "a", "b", "é", "a rather long key, over sixteen bytes"])
STEPS = st.builds(rio.FeatureList, feature=st.lists(FEATURES, max_size=3))
MESSAGES = st.builds(
    lambda context, lists: rio.SequenceExample(
        context={"feature": context},
        feature_lists={"feature_list": lists},
    ),
    st.dictionaries(KEYS, FEATURES),
    st.dictionaries(KEYS, STEPS, max_size=2),
)


def surveyed(*payloads, favoured=()):
    survey = Survey(favoured)
    survey.add(Block.of(payloads))
    return survey


def summary_of(*values):
    (summary,) = surveyed(*(rio.encode_example({"x": value}) for value in values)).features()
    return summary


def span(values):
    return (min(values), max(values)) if values else None


def delimited(number, body):
    assert len(body) < 128
    return bytes([number << 3 | 2, len(body)]) + body


@given(st.lists(MESSAGES, max_size=6))
def test_it_agrees_with_protobuf(messages):
    expected = {}
    for message in messages:
        for key, feature in message.context.feature.items():
            expected.setdefault((False, key), []).append([feature])
        for key, steps in message.feature_lists.feature_list.items():
            expected.setdefault((True, key), []).append(list(steps.feature))
    survey = surveyed(*(message.SerializeToString() for message in messages))
    assert (survey.examples, survey.others) == (len(messages), 0)
    assert [(each.is_sequence, each.key) for each in survey.features()] == sorted(expected)
    for summary in survey.features():
        records = expected[summary.is_sequence, summary.key]
        features = [feature for record in records for feature in record]
        kinds = [feature.WhichOneof("kind") for feature in features]
        lists = [
            getattr(each, kind).value for each, kind in zip(features, kinds, strict=True) if kind
        ]
        values = [value for each in lists for value in each]
        numbers = [value for value in values if not isinstance(value, bytes)]
        assert set(summary.kinds) == {kind.removesuffix("_list") for kind in kinds if kind}
        assert (summary.records, summary.nulls) == (len(records), kinds.count(None))
        assert summary.empties == sum(not each for each in lists)
        assert summary.counts == span([len(each) for each in lists if each])
        assert summary.steps == span([len(each) for each in records if summary.is_sequence])
        assert summary.range == span([value for value in numbers if not math.isnan(value)])
        assert summary.nans == sum(map(math.isnan, numbers))
        assert summary.sizes == span([len(each) for each in values if isinstance(each, bytes)])


@given(st.lists(MESSAGES, max_size=6), st.data())
def test_merging_in_any_order_gives_the_survey_of_the_whole(messages, data):
    block = Block.of([b"\xff", *(message.SerializeToString() for message in messages), b"\x08\x01"])
    whole, merged = Survey(), Survey()
    whole.add(block)
    for row in data.draw(st.permutations(range(len(block)))):
        part = Survey()
        part.add(block.cut(row, row + 1))
        merged.merge(part)
    for name in ("examples", "others", "payload", "first_other"):
        assert getattr(merged, name) == getattr(whole, name)
    assert merged.features() == whole.features()


@given(MESSAGES, st.data())
def test_a_damaged_record_counts_whole_or_not_at_all(message, data):
    payload = bytearray(message.SerializeToString())
    payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    sound = rio.encode_example({"a": 1, "z": 2.0})
    survey = surveyed(sound, payload, sound)
    assert survey.records == 3
    if survey.others:
        assert survey.features() == surveyed(sound, sound).features()
    else:
        found = {each.key for each in survey.features() if not each.is_sequence}
        assert found == {"a", "z", *rio.decode_example(payload)}


@given(MESSAGES, st.sets(KEYS), st.sets(KEYS), st.data())
def test_the_guard_lets_no_other_key_pass(message, features, lists, data):
    guard, payload = Guard((features, lists)), bytearray(message.SerializeToString())
    fits = (
        set(message.context.feature) <= features
        and set(message.feature_lists.feature_list) <= lists
    )
    assert guard.first_unexpected(Block.of([b"", payload])) == 1 + fits
    payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    if guard.first_unexpected(Block.of([payload])):
        for each in surveyed(payload).features():
            assert each.key in (lists if each.is_sequence else features)


@given(MESSAGES, st.data())
def test_what_a_strict_parse_takes_would_pass_the_guard(message, data):
    features, lists = set(message.context.feature) | {"own"}, message.feature_lists.feature_list
    payload = bytearray(message.SerializeToString())
    payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    block = Block.of([message.SerializeToString(), payload, payload])
    schema = readable_schema(surveyed(block[0], rio.encode_example({"own": 1})))
    try:
        rio.Parser(schema)._decode(block, [3], strict=True)
    except (Leftover, rio.ParseError):
        return
    assert Guard((features, set(lists))).first_unexpected(block) == 3


@pytest.mark.threaded
def test_threads_may_share_a_survey():
    survey = Survey()
    blocks = [Block.of([rio.encode_example({f"k{i}": [i] * 99})] * 200) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(survey.add, blocks))
    assert [each.records for each in survey.features()] == [200] * 40


def test_the_last_entry_for_a_key_wins():
    payload = rio.encode_example({"x": [1.5, 2.5]}) + rio.encode_example({"x": 7})
    (summary,) = surveyed(payload).features()
    assert (list(summary.kinds), summary.records, summary.range) == (["int64"], 1, (7, 7))


@pytest.mark.parametrize(
    ("value", "look"),
    [
        (b"", "empty"),
        ("naïve\ttext\n".encode(), "text"),
        (b"\x89PNG\r\n\x1a\n....", "png"),
        (b"\xff\xd8\xff\xe0..JFIF", "jpeg"),
        (rio.serialize_tensor(np.zeros((0, 3))), "tensor"),
        (rio.serialize_tensor(np.array([b"a", b"b"], object)), "tensor"),
        (rio.serialize_tensor(np.arange(6))[:-1], "binary"),
        (np.arange(4).tobytes(), "binary"),
        (b"caf\xe9", "binary"),
    ],
)
def test_bytes_are_recognised(value, look):
    assert summary_of(value, value).looks == {look: 2}


@pytest.mark.parametrize(
    ("arrays", "dtype", "shape"),
    [
        ([np.float32(1)], "float32", ()),
        ([np.zeros((2, 3), "i2"), np.zeros((5, 3), "i2")], "int16", (None, 3)),
        ([np.zeros(2, "i2"), np.zeros(2, "f8"), np.zeros(2, "i2")], None, (2,)),
        ([np.zeros(2, bool), np.zeros((2, 1), bool), np.zeros(2, bool)], "bool", None),
        ([np.zeros((1,) * 9, "u1")], "uint8", None),
    ],
)
def test_tensors_give_their_type(arrays, dtype, shape):
    summary = summary_of(*map(rio.serialize_tensor, arrays))
    assert (summary.tensor_dtype, summary.tensor_shape) == (dtype, shape)


EXAMPLE = rio.encode_example({"x": 1})


@pytest.mark.parametrize(
    ("payloads", "expected"),
    [
        ([], None),
        ([b""], "Example"),
        ([EXAMPLE, EXAMPLE, b"\xff"], "Example"),
        ([EXAMPLE + b"\x18\x01"], "Example"),
        ([EXAMPLE, rio.encode_sequence_example({}, {"x": [[1]]})], "SequenceExample"),
        ([b"plain text"], "other"),
        ([b"", b"", delimited(6, b"chr1") + b"\x68\x05"], "other"),
        ([delimited(1, b"\x08\x01")], "other"),
        ([delimited(1, delimited(1, b"\x18\x01"))], "other"),
        ([delimited(1, EXAMPLE) * 2 + delimited(2, EXAMPLE)], "other"),
    ],
)
def test_the_payload_is_named(payloads, expected):
    assert surveyed(*payloads).payload == expected


def test_keys_are_bounded_and_favoured_ones_are_kept():
    crowd = rio.encode_example({f"k{i}": i for i in range(2**16 + 1)})
    survey = surveyed(crowd, rio.encode_example({"late": 1}), favoured=["late"])
    keys = [each.key for each in survey.features()]
    assert survey.too_many_keys
    assert len(keys) <= 2**16
    assert "late" in keys
    assert surveyed(rio.encode_example({"k" * (2**24 + 1): 1})).too_many_keys
