import numpy as np
import pandas as pd
import pytest

from recordio import ParseError, RawFeature, SchemaError, decode_raw, parse_example
from recordio import parse_single_example as parse_single
from recordio.example.wire._block import Block
from tests.support.codecs import decoded
from tests.support.results import plain
from tests.support.wire import example

DTYPES = ["uint8", "int16", ">i4", "uint64", "float16", "float64", ">f8", "complex64", ">c16"]


def native(array):
    return array.astype(array.dtype.newbyteorder("="))


def records_of(arrays):
    return [example({"x": [array.tobytes()]}) for array in arrays]


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (0,), (300, 300)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_fixed_shape(dtype, shape):
    stored = np.random.default_rng(0).uniform(0, 100, (2, *shape)).astype(dtype)
    rows, spec = [stored[0, ...], stored[1, ...]], RawFeature(shape, dtype)
    for found, expected in [
        (parse_example(records_of(rows), {"x": spec})["x"], stored),
        (parse_example([], {"x": spec})["x"], stored[:0]),
        (parse_single(records_of(rows)[0], {"x": spec})["x"], rows[0]),
        (spec._codec.decode(Block.of([row.tobytes() for row in rows])), stored),
    ]:
        np.testing.assert_array_equal(found, native(expected), strict=True)
        assert found.flags.writeable


@pytest.mark.parametrize("lengths", [[2, 0, 0, 5], [3, 3], [0], []])
@pytest.mark.parametrize("dtype", DTYPES)
def test_an_open_shape(dtype, lengths):
    arrays = [np.arange(2 * length).reshape(2, length).astype(dtype) for length in lengths]
    schema = {"x": RawFeature((2, -1), dtype)}
    batch = parse_example(records_of(arrays), schema)["x"]
    assert (batch.dtype, batch.shape) == (object, (len(arrays),))
    assert plain(list(batch)) == plain([native(array) for array in arrays])
    for record, array in zip(records_of(arrays), arrays, strict=True):
        assert plain(parse_single(record, schema)["x"]) == plain(native(array))


def test_any_byte_but_zero_is_true():
    parsed = parse_single(example({"x": [b"\0\1\2"]}), {"x": RawFeature(3, bool)})["x"]
    assert parsed.tobytes() == decode_raw(b"\0\1\2", bool).tobytes() == b"\0\1\1"


def test_a_wrong_size_names_its_row():
    with pytest.raises(ParseError, match=r"record 1: feature 'x': expected a multiple of 2 .* 1$"):
        decoded([b"ab", b"a"], RawFeature((None,), "int16"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (b"\1\0\2\0", [1, 2]),
        (bytearray(b"\1\0"), [1]),
        (np.array(b"\1\0", object), [1]),
        ([memoryview(b"\1\0"), bytearray(b"\2\0")], [[1], [2]]),
        ([[b"\1\0"], [b"\2\0"]], [[[1]], [[2]]]),
        (np.array([[b"\1\0", b"\2\0"]], object).T, [[[1]], [[2]]]),
        (np.array([b"\1\0", b"\0\0"]), [[1], [0]]),
        (b"", []),
        ([b"", b""], [[], []]),
        ([], []),
    ],
)
def test_decode_raw_adds_an_axis(values, expected):
    result = decode_raw(values, "int16")
    assert (result.dtype, result.tolist(), result.flags.writeable) == (np.int16, expected, True)


def test_decode_raw_of_big_endian_values():
    for result in (decode_raw(b"\1\2", "uint16", little_endian=False), decode_raw(b"\1\2", ">u2")):
        assert (result.dtype, result.tolist()) == (np.uint16, [0x0102])


@pytest.mark.parametrize(
    ("values", "dtype", "error", "reason"),
    [
        (b"abc", "int16", ParseError, "^expected a multiple of 2 bytes for int16, found 3"),
        ([b"ab", b"abcd"], "int16", ParseError, "record 1: expected 2 bytes, as in the first"),
        ([[b"a"], [b"a", b"b"]], "uint8", ValueError, "nested unevenly"),
        ("text", "uint8", TypeError, "expected bytes, found str"),
        (np.arange(2), "uint8", TypeError, "expected bytes, found int"),
        (b"ab", bytes, SchemaError, "expected an integer, bool, float or complex dtype"),
    ],
)
def test_decode_raw_refuses(values, dtype, error, reason):
    with pytest.raises(error, match=reason):
        decode_raw(values, dtype)


def test_decode_raw_of_a_uint8_array_and_of_a_pandas_column():
    assert decode_raw(np.uint8([1, 0, 2, 0]), "int16").tolist() == [1, 2]
    assert decode_raw(pd.Series([b"\1\0", b"\2\0"], [5, 3]), "int16").tolist() == [[1], [2]]


def test_fixed_length_cuts_and_pads():
    values = [[b"\1", b""], [b"\1\2\3\4\5", bytearray(b"\1\2\3")]]
    found = decode_raw(values, "uint16", fixed_length=4)
    assert found.tolist() == [[[1, 0], [0, 0]], [[0x201, 0x403], [0x201, 3]]]
    assert decode_raw(b"\1", "uint16", False, 2).tolist() == [0x100]
    assert decode_raw([], "int32", fixed_length=8).shape == (0, 2)
    for length in (0, -2, 3, 2.0):
        with pytest.raises(SchemaError, match="fixed_length must be"):
            decode_raw(b"", "uint16", fixed_length=length)
