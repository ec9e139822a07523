"""Long lists, steps of one value and missing scalars, which each have a loop of their own."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordio import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    OptionalFeature,
    ParseError,
    Parser,
    RaggedFeature,
    RawFeature,
    Schema,
)
from tests.support.parser_checks import check
from tests.support.wire import BYTES, FLOAT, INT64, example, field, long_list, varint

RANDOMS = st.randoms(use_true_random=True)


def packed(chunk):
    return field(1, field(1, field(1, b"x") + field(2, field(INT64, field(1, chunk)))))


@given(RANDOMS, st.integers(0, 1500))
def test_long_lists_give_their_values(rng, count):
    rows = [long_list(rng, count) for _ in range(2)]
    records = [example({"x": (INT64, row)}) for row in rows]
    assert Parser({"x": RaggedFeature("int64")})(records)["x"].to_list() == rows
    assert Parser({"x": FixedLenFeature(count, "int64")})(records)["x"].tolist() == rows
    with pytest.raises(ParseError, match=f"found {count + 700}"):
        Parser({"x": FixedLenFeature(count, "int64")})([example({"x": [-1] * 700 + rows[0]})])


@pytest.mark.parametrize("byte", range(10))
def test_a_run_ends_at_a_value_that_differs_in_one_byte(byte):
    other = 2**63 - 1 if byte == 9 else -1 ^ 1 << 7 * byte
    rows = [[5] * (before % 3) + [-1] * before + [other] * 40 for before in range(30)]
    records = [example({"x": row}) for row in rows]
    assert Parser({"x": RaggedFeature("int64")})(records)["x"].to_list() == rows


@pytest.mark.parametrize("around", [[-1], [-1, 3, -70_000]])
@pytest.mark.parametrize("size", [11, 12, 40, 100])
def test_an_overlong_varint_among_long_ones(around, size):
    parser, values = Parser({"x": RaggedFeature("int64")}), [*map(varint, around * 120)][:120]
    for place in range(120):
        chunk = b"".join([*values[:place], b"\xff" * (size - 1) + b"\x01", *values[place:]])
        with pytest.raises(ParseError, match="longer than 10 bytes"):
            parser([packed(chunk)])


def test_bits_past_the_64th_are_dropped_in_long_lists():
    chunk = b"".join(b"\xff" * 9 + bytes([tenth]) for tenth in range(128) for _ in range(6))
    assert check(Parser({"x": RaggedFeature("int64")}), [packed(chunk)])


@pytest.mark.parametrize(
    ("dtype", "step"),
    [
        *[("int64", (INT64, [value])) for value in (1, 2**14, 2**55, 2**56, -1)],
        ("int8", (INT64, [100])),
        ("float32", (FLOAT, [7])),
        (bytes, (BYTES, [b"ab"])),
    ],
)
def test_steps_with_any_bit_changed(dtype, step):
    parser = Parser(Schema({}, {"x": FixedLenSequenceFeature((), dtype)}))
    intact = example({}, {"x": [step] * 3})
    assert check(parser, [intact])
    for at in range(intact.index(b"x") + 3, len(intact)):
        for bit in range(8):
            changed = intact[:at] + bytes([intact[at] ^ 1 << bit]) + intact[at + 1 :]
            check(parser, [intact, changed])


@given(RANDOMS, st.sampled_from([RaggedFeature("int64"), FixedLenSequenceFeature((), "int64")]))
def test_steps_of_every_size(rng, spec):
    rows = [[[value] for value in long_list(rng, rng.randrange(60))] for _ in range(4)]
    if isinstance(spec, RaggedFeature):
        rows[1].insert(rng.randint(0, len(rows[1])), [1, 2])
    assert check(Parser(Schema({}, {"x": spec})), [example({}, {"x": row}) for row in rows])


@pytest.mark.parametrize("size", [64, 1000, 1088, 4096])
def test_a_batch_of_frames_that_is_too_large_for_the_caches(size):
    rng, longest = random.Random(size), 2**16 // size
    lengths = [longest, *(rng.randrange(longest // 8) for _ in range(139))]
    rows = [[rng.randbytes(size) for _ in range(length)] for length in lengths]
    records = [example({}, {"x": [[frame] for frame in row]}) for row in rows]
    batch = Parser(Schema({}, {"x": RawFeature([size], "uint8")}))(records)
    assert batch["x"].shape == (140, longest, size)
    assert batch["x"].tobytes() == b"".join(b"".join(r).ljust(longest * size, b"\0") for r in rows)
    assert batch.lengths["x"].tolist() == lengths


def test_a_step_that_does_not_fit_is_named():
    parser = Parser(Schema({}, {"x": FixedLenSequenceFeature((), "int8")}))
    with pytest.raises(ParseError, match=r"record 1: .*step 2: .* found 128"):
        parser([example({}, {"x": [[1], [2], [last], [3]]}) for last in (127, 128)])


@pytest.mark.parametrize("width", [3, 63, 64, 65, 130])
def test_scalars_of_mixed_kinds_with_keys_missing(width):
    rng = random.Random(width)
    kinds = [
        (bytes, b"default", lambda: (BYTES, [rng.randbytes(rng.choice([0, 1, 8, 9, 100, 120]))])),
        ("int64", -7, lambda: long_list(rng, 1)),
        ("int32", 7, lambda: [rng.getrandbits(31)]),
        ("uint8", 7, lambda: [rng.getrandbits(8)]),
        ("float32", 0.5, lambda: (FLOAT, [rng.getrandbits(30)])),
    ]
    columns = {f"k{i}": kinds[i % 5] for i in range(width)}
    features = {
        key: rng.choice([FixedLenFeature((), dtype, default), OptionalFeature((), dtype)])
        for key, (dtype, default, _) in columns.items()
    }
    records = [
        example({key: make() for key, (*_, make) in columns.items() if rng.random() < 0.8})
        for _ in range(12)
    ]
    assert check(Parser(features), records)
    with pytest.raises(ParseError, match="'required'"):
        Parser(features | {"required": FixedLenFeature((), "int64")})(records)
