"""Varints, scalars, keys and dtypes at their boundaries."""

import random

import numpy as np
import pytest

from recordio import FixedLenFeature, ParseError, Parser, RaggedFeature, parse_example
from tests.support.wire import BYTES, FLOAT, INT64, example, field, varint

EDGES = sorted(
    {sign * 2**bits + step for bits in range(63) for step in (-1, 0) for sign in (1, -1)}
)
EDGES += [2**63 - 1, -(2**63)]
AFTER = [b"", example({"other": [b"\xff" * 60]})]


def packed(chunk, kind=INT64):
    return field(1, field(1, field(1, b"x") + field(2, field(kind, field(1, chunk)))))


@pytest.mark.parametrize("after", AFTER, ids=["last", "followed"])
@pytest.mark.parametrize("widths", [(7,), (7, 14), (21,), (7, 14, 21, 28), (7, 29), (7, 56, 63)])
def test_packed_varints_of_every_count(widths, after):
    rng = random.Random(0)
    rows = [[rng.getrandbits(rng.choice(widths)) for _ in range(count)] for count in range(130)]
    records = [example({"x": row}) + after for row in rows]
    assert parse_example(records, {"x": RaggedFeature("int64")})["x"].to_list() == rows
    for row, record in zip(rows, records, strict=True):
        batch = parse_example([record] * 2, {"x": FixedLenFeature(len(row), "int64")})
        assert batch["x"].tolist() == [row, row]


@pytest.mark.parametrize("spec", [RaggedFeature("int64"), FixedLenFeature(140, "int64")])
@pytest.mark.parametrize("after", AFTER, ids=["last", "followed"])
def test_a_long_varint_at_every_place(spec, after):
    parser = Parser({"x": spec})
    for place in range(140):
        for value in (2**28, 2**56, -1, -(2**63)):
            row = [1] * place + [value] + [1] * (139 - place)
            assert parser([example({"x": row}) + after])["x"][0].tolist() == row
        eleven = b"\x01" * place + b"\x80" * 10 + b"\x01" * (140 - place)
        with pytest.raises(ParseError, match="longer than 10 bytes"):
            parser([packed(eleven) + after])


@pytest.mark.parametrize("key", ["", "x", "eight___", "k" * 17, "k" * 117])
def test_scalars_of_every_size(key):
    records = [example({key: [value]}) for value in EDGES]
    assert parse_example(records, {key: FixedLenFeature((), "int64")})[key].tolist() == EDGES


@pytest.mark.parametrize("size", range(1, 12))
def test_a_scalar_must_be_one_whole_varint(size):
    parser = Parser({"x": FixedLenFeature((), "int64")})
    for flags in range(2**size):
        chunk = bytes(0x01 | (flags >> i & 1) << 7 for i in range(size))
        records = [packed(b"\x01"), packed(b"\x01"), packed(chunk)]
        if flags == 2 ** (size - 1) - 1 and size <= 10:
            assert varint(int(parser(records)["x"][2])) == chunk
        else:
            with pytest.raises(ParseError):
                parser(records)


@pytest.mark.parametrize("size", [0, 1, 3, 5, 8, 9])
def test_a_scalar_float_has_four_bytes(size):
    with pytest.raises(ParseError):
        parse_example([packed(bytes(size), FLOAT)], {"x": FixedLenFeature((), "float32")})


def test_bytes_of_every_size():
    values = [random.Random(size).randbytes(size) for size in (*range(260), 16383, 16384, 300_000)]
    records = [example({"x": (BYTES, [value])}) for value in values]
    assert parse_example(records, {"x": FixedLenFeature((), bytes)})["x"].tolist() == values


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "u8", "bool"])
def test_integers_must_fit(dtype, count):
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    parser = Parser({"x": FixedLenFeature(count, dtype)})
    for value in EDGES:
        row = [0] * (count - 1) + [value]
        records = [example({"x": [1] * count}), example({"x": row})]
        if least <= value <= most:
            result = parser(records)["x"]
            assert (result.dtype, result.tolist()) == (dtype, [[1] * count, row])
        else:
            with pytest.raises(ParseError, match=rf"record 1: .* fit \w+, found {value}$"):
                parser(records)


def test_float16_rounds_as_numpy_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = ((halves[:-1] + halves[1:]) / 2).view(np.uint32)
    bits = np.concatenate([halves.view(np.uint32), ties - 1, ties, ties + 1])
    bits = np.append(bits, np.uint32([1, 0x477FEFFF, 0x7F800000]))
    floats = np.concatenate([bits, bits | 0x80000000]).view(np.float32)
    result = parse_example([packed(floats.tobytes(), FLOAT)], {"x": RaggedFeature("float16")})
    assert result["x"].values.tobytes() == floats.astype(np.float16).tobytes()


@pytest.mark.parametrize("value", [65520.0, -1e10])
def test_float16_refuses_to_overflow(value):
    with pytest.raises(ParseError, match=f"fit float16, found {value}"):
        parse_example([example({"x": [value]})], {"x": FixedLenFeature((), "float16")})


@pytest.mark.parametrize("size", [1, 7, 8, 9, 16, 17, 24, 25, 40])
def test_keys_that_differ_in_one_byte(size):
    key = "k" * size
    parser = Parser({key: FixedLenFeature((), "int64", -1)})
    others = [key[:at] + "j" + key[at + 1 :] for at in range(size)] + [
        key[1:],
        key + "k",
        key + "\0",
    ]
    for other in others:
        wanted, unwanted = example({key: [1]}), example({other: [2]})
        assert parser([wanted, wanted, unwanted])[key].tolist() == [1, 1, -1]
        assert parser([unwanted, unwanted, wanted])[key].tolist() == [-1, -1, 1]


@pytest.mark.parametrize("size", [1, 8, 9, 17, 30])
def test_an_unwanted_key_must_be_utf8_throughout(size):
    parser = Parser({"x": FixedLenFeature((), "int64", 0)})
    intact = example({"k" * size: [1]})
    for at in range(size):
        broken = intact.replace(b"k" * size, b"k" * at + b"\xff" + b"k" * (size - at - 1))
        for records in ([broken], [intact, broken], [intact, intact, broken]):
            with pytest.raises(ParseError, match=f"record {len(records) - 1}: .* not UTF-8"):
                parser(records)


def test_many_keys_whose_order_changes():
    rng = random.Random(0)
    numbers = list(range(700))
    # Each is an Example of one entry. Without its two-byte header, it is that entry.
    entries = [[example({f"feature_{i}": [i + odd]})[2:] for i in numbers] for odd in (0, 1)]
    records = []
    for row in range(600):
        if row % 200 == 199:
            rng.shuffle(numbers)
        records.append(field(1, b"".join(entries[row % 2][i] for i in numbers)))
    schema = {f"feature_{i}": FixedLenFeature((), "int32") for i in range(0, 700, 2)}
    batch = parse_example(records, schema)
    assert list(batch) == list(schema)
    for key, values in batch.items():
        assert values.tolist() == [int(key[8:]), int(key[8:]) + 1] * 300
