import random
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from recordio import ParseError, SchemaError, TensorFeature, parse_tensor, serialize_tensor
from tests.support.codecs import decoded, encoded
from tests.support.protos import needs_native_protobuf
from tests.support.tensors import CODES, LISTS, expected_tensor, tensor

SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0)


def contents(array):
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()


def decode(payloads, shape, dtype):
    return decoded(payloads, TensorFeature(shape, dtype))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float32(1.5), "08 01 12 00 22 04 00 00 c0 3f"),
        (np.array(1.5, ">f4"), "08 01 12 00 22 04 00 00 c0 3f"),
        ([True, False], "08 0a 12 04 12 02 08 02 22 02 01 00"),
        (np.array([7, 0], np.uint8).view(bool), "08 0a 12 04 12 02 08 02 22 02 01 00"),
        (np.zeros((0, 3), np.float32), "08 01 12 06 12 00 12 02 08 03"),
        ("hi", "08 07 12 00 42 02 68 69"),
        (b"h\0", "08 07 12 00 42 02 68 00"),
    ],
)
def test_known_bytes(value, expected):
    assert serialize_tensor(value).hex(" ") == expected


@given(
    hnp.arrays(st.sampled_from(list(LISTS)), SHAPES)
    | hnp.arrays(object, SHAPES, elements=st.binary())
)
def test_round_trip(array):
    serialized = serialize_tensor(array.T)
    parsed = parse_tensor(serialized)
    assert contents(parsed) == contents(array.T)
    assert parsed.flags.writeable and parsed.flags.c_contiguous
    batch = decode([serialized] * 2, array.T.shape, array.dtype)
    assert contents(batch) == contents(np.stack([array.T] * 2))


@pytest.mark.parametrize(
    "value",
    [None, [b"a", 1], [[1], [1, 2]], np.datetime64("2020"), "\ud800", np.ma.masked_all(2), 2**70],
)
def test_values_that_no_tensor_holds(value):
    with pytest.raises(SchemaError):
        serialize_tensor(value)


def test_two_gibibytes_are_refused_before_any_copy():
    with pytest.raises(SchemaError, match="2 GiB"):
        serialize_tensor(np.broadcast_to(np.int8(0), 2**40))


def test_a_short_list_repeats_its_last_value():
    assert parse_tensor(tensor(6, [7], int_val=[1, -2])).tolist() == [1, *[-2] * 6]
    assert parse_tensor(tensor(9, [2])).tolist() == [0, 0]
    assert parse_tensor(tensor(7, [3], string_val=[b"a", b"b\0"]), str).tolist() == [
        "a",
        "b\0",
        "b\0",
    ]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "no dtype"),
        (tensor(1, [1], content=b"1234")[:-1], "past the end"),
        (tensor(99), "99 is not"),
        (tensor(1, [2], content=b"1234"), "4 bytes of content"),
        (tensor(1, [0], content=b"1234"), "4 bytes of content"),
        (tensor(7, [2**40], content=b"\0"), "1 bytes of content"),
        (tensor(9, [1], int64_val=[1, 2]), "2 entries"),
        (tensor(8, [2], scomplex_val=[0]), "1 entries"),
        (tensor(4, [1], int_val=[256]), "out of range"),
        (tensor(10, [1], content=b"\2"), "out of range"),
        (tensor(1, [-1]), "no array"),
        (tensor(1, [0, 2**40, 2**40]), "no array"),
        (tensor(1, [1] * 33), "limit is 32"),
        (b"\x08\x01\x12\x02\x18\x01", "rank is unknown"),
    ],
)
def test_invalid_tensors_may_be_skipped(data, reason):
    with pytest.raises(ParseError, match=reason) as caught:
        parse_tensor(data)
    assert caught.value._malformed


def test_the_fill_rule_has_a_limit_for_each_call():
    for code in (1, 7):
        with pytest.raises(ParseError, match="64 MiB"):
            parse_tensor(tensor(code, [2**40]))
    with pytest.raises(ParseError, match=r"record 4.*64 MiB"):
        decode([tensor(4, [2**24])] * 9, [None], "uint8")


def test_bfloat16_names_the_package_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ParseError, match="ml_dtypes"):
        parse_tensor(tensor(14))


def test_input_is_one_bytes_like_value():
    data = serialize_tensor([1, 2])
    for form in (bytearray(data), memoryview(data), np.array(data, object)):
        assert parse_tensor(form, ">i8").tolist() == [1, 2]
    for form in ("text", [data], np.array([data], object), 3):
        with pytest.raises(TypeError, match="one bytes value"):
            parse_tensor(form)


def random_message(rng):
    """Fields in any order: repeated, unpacked, unknown, of the wrong wire type or damaged."""
    code = rng.choice([7, *CODES])
    field = LISTS[CODES[code]] if code in CODES else "string_val"
    parts = [tensor(code, [rng.randrange(5) for _ in range(rng.randrange(3))])]
    for _ in range(rng.randrange(4)):
        values = [rng.choice([0, 1, 127, 200, 70_000]) for _ in range(rng.randrange(3))]
        tag = rng.choice([*range(8, 112), *range(128, 144)])
        encoded_tag = bytes([tag]) if tag < 128 else bytes([tag, 1])
        body = {0: b"\x85\x01", 1: b"12345678", 2: b"\x00", 3: b"", 5: b"1234"}.get(tag & 7, b"")
        choices = [
            tensor(0, **{field: [b"ab"[:n] for n in values] if code == 7 else values}),
            tensor(0, content=bytes(rng.choices([0, 1, 2], k=rng.choice([1, 2, 4, 8, 16])))),
            tensor(0, [2]),
            encoded_tag + body,
            b"\xa3\x06\x08\x01\xa4\x06",
        ]
        parts.append(rng.choice(choices))
    rng.shuffle(parts)
    data = bytearray(b"".join(parts))
    if rng.random() < 0.3:
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return bytes(data)


@needs_native_protobuf
def test_random_messages_mean_what_protobuf_says(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    rng = random.Random(0)
    valid = 0
    for _ in range(5000):
        data = random_message(rng)
        expected = expected_tensor(data)
        if expected is None:
            with pytest.raises(ParseError):
                parse_tensor(data)
            continue
        valid += 1
        assert contents(parse_tensor(data)) == contents(expected), data
        assert contents(decode([data], expected.shape, expected.dtype)) == contents(expected[None])
    assert 1000 < valid < 4000


def test_an_open_shape_gives_one_array_for_each_row():
    batch = decode([serialize_tensor(np.ones((n, 1))) for n in (1, 1, 0)], [None, 1], "float64")
    assert (batch.dtype, batch.shape) == (object, (3,))
    assert [row.shape for row in batch] == [(1, 1), (1, 1), (0, 1)]


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [([2], "int8", (0, 2)), ([2], str, (0, 2)), ([None], "int8", (0,))],
)
def test_no_rows(shape, dtype, expected):
    assert decode([], shape, dtype).shape == expected


@pytest.mark.parametrize("shape", [[2], [None]])
@pytest.mark.parametrize(
    ("bad", "reason", "malformed"),
    [
        (b"\xff", "not a valid tensor", True),
        (tensor(6, [2], int_val=[128]), "out of range", True),
        (tensor(4, [2]), "expected a tensor of int8, found uint8", False),
        (tensor(7, [2]), "found bytes", False),
        (tensor(21, [2]), "variant", False),
        (tensor(6, [2, 1]), r"found \(2, 1\)", False),
    ],
)
def test_errors_name_the_row_and_key(shape, bad, reason, malformed):
    with pytest.raises(ParseError, match=reason) as caught:
        decode([tensor(6, [2]), bad, tensor(6, [2])], shape, "int8")
    assert (caught.value.record, caught.value.key, caught.value._malformed) == (1, "x", malformed)


def test_text_must_be_utf8():
    with pytest.raises(ParseError, match="UTF-8"):
        decode([serialize_tensor(b"\xff")], [], str)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([0, 255], "uint8"),
        ([1, 2**64 - 1], "uint64"),
        ([0, 1], "bool"),
        ([1, 0.5, np.inf], "float16"),
        (np.array([1, 2], object), "float32"),
        (np.array([1, 2], np.uint64), "int8"),
        ([1, 2j], "complex64"),
        ([], "int32"),
        ([], bytes),
        (["é", "a\0"], str),
    ],
)
def test_encoding_converts_to_the_spec(value, dtype):
    data = encoded(value, TensorFeature([None], dtype))
    assert parse_tensor(data, dtype).tolist() == list(value)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([256], "uint8"),
        ([-1], "uint64"),
        ([2**64], "uint64"),
        ([2], "bool"),
        ([1.5], "int32"),
        (np.ones(1), "int32"),
        ([1e39], "float32"),
        ([70_000], "float16"),
        ([1j], "float64"),
        (["1"], "float32"),
        ([None], "float32"),
        ([1], bytes),
        ([b"\xff"], str),
        ([1, 2], "int32"),
        (tensor(9, [1]), "int32"),
    ],
)
def test_encoding_refuses_what_does_not_fit(value, dtype):
    with pytest.raises(SchemaError) as caught:
        encoded(value, TensorFeature([1], dtype))
    assert caught.value.key == "x"


def test_a_serialized_tensor_is_passed_on():
    data = tensor(9, [3], int64_val=[4])
    assert encoded(data, TensorFeature([3], "int64")) == data
