"""What the encoder takes, and what it refuses."""

import array
import collections
import datetime
import decimal
import enum
import io
import struct

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import recordio as rio
from recordio import FixedLenFeature as Fixed
from recordio import RaggedFeature as Ragged
from recordio.example.encode._encode import Encoder
from tests.support.results import plain
from tests.support.written import encoded, example, feature, sequence_example


class Colour(str, enum.Enum):
    RED = "red"


def one(values, dtype):
    return example({"x": feature(values, dtype)}).SerializeToString()


ABSENT = example({}).SerializeToString()
NO_KIND = one([], None)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, one([1], "int64")),
        (np.bool_(True), one([1], "int64")),
        (np.uint64(2**63 - 1), one([2**63 - 1], "int64")),
        (enum.IntEnum("Size", "S M").M, one([2], "int64")),
        (range(3), one([0, 1, 2], "int64")),
        (collections.deque([1, 2]), one([1, 2], "int64")),
        (array.array("h", [1, -2]), one([1, -2], "int64")),
        ([np.array([1, 2]), (3, np.int8(4))], one([1, 2, 3, 4], "int64")),
        (np.array([1, 2], object), one([1, 2], "int64")),
        (np.array([2], np.uint8).view(bool), one([1], "int64")),
        (np.ma.array([1, 2]), one([1, 2], "int64")),
        (pd.Series([1, 2], index=[5, 0], dtype="Int8"), one([1, 2], "int64")),
        (0.1, one([0.1], "float32")),
        (np.inf, one([np.inf], "float32")),
        (np.array([-np.inf]), one([-np.inf], "float32")),
        (np.float16(1.5), one([1.5], "float32")),
        (np.array([1.5], np.longdouble), one([1.5], "float32")),
        ([1, 2.5, 3], one([1, 2.5, 3], "float32")),
        ([np.array([1]), np.array([0.5])], one([1, 0.5], "float32")),
        (b"", one([b""], bytes)),
        (b"a\0", one([b"a\0"], bytes)),
        ("é\0", one(["é\0"], str)),
        (Colour.RED, one(["red"], str)),
        (bytearray(b"ab"), one([b"ab"], bytes)),
        (memoryview(b"abcd")[::2], one([b"ac"], bytes)),
        (np.array([["a", "bé"]]), one(["a", "bé"], str)),
        (np.array(b"ab"), one([b"ab"], bytes)),
        (["a", b"b"], one([b"a", b"b"], bytes)),
        ([], NO_KIND),
        ([[], []], NO_KIND),
        (np.zeros((2, 0), np.float32), NO_KIND),
        (None, ABSENT),
        (pd.NA, ABSENT),
        (np.ma.masked, ABSENT),
        (np.ma.masked_all(3), ABSENT),
    ],
)
@pytest.mark.filterwarnings("error")
def test_values(value, expected):
    assert rio.encode_example({"x": value}) == expected
    assert encoded({"x": [value, value]}) == [expected] * 2


def test_the_bits_of_a_float32_are_kept():
    bits = struct.pack("<3I", 0x7F800001, 0xFFC12345, 0x80000000)
    values = np.frombuffer(bits, "<f4")
    assert rio.encode_example({"x": values}).endswith(bits)
    assert rio.encode_example({"x": list(values)}).endswith(bits)
    assert b"".join(record[-4:] for record in encoded({"x": values.astype(">f4")})) == bits


def _endless():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (2**63, "9223372036854775808 does not fit int64"),
        (-(2**63) - 1, "does not fit int64"),
        pytest.param(10**5000, "an integer of 16610 bits", id="huge"),
        (np.uint64(2**63), "does not fit int64"),
        (np.array([1, 2**64 - 1], np.uint64), "18446744073709551615 does not fit int64"),
        ([0.5, 2**24 + 1], "cannot hold the integer 16777217"),
        ([2**24 + 1, 0.5], "cannot hold the integer 16777217"),
        ([1, "a"], "mix strings and numbers"),
        ([1, None], "not one of its items"),
        (np.ma.array([1, 2], mask=[0, 1]), "not some of its items"),
        ([[1], [2, 3]], "differ in length"),
        ([[1], 2], "differ in length"),
        ([1, [2]], "differ in length"),
        ([[], 2], "differ in length"),
        (_endless(), "nested at most 64 deep"),
        ("\ud800", "surrogate"),
        (1j, "type complex"),
        (np.array([1j]), "dtype complex128"),
        (np.timedelta64(1, "s"), "dtype timedelta64"),
        (np.datetime64("2020"), "dtype datetime64"),
        (datetime.date(2020, 1, 1), "type date"),
        (decimal.Decimal(1), "type Decimal"),
        ({1, 2}, "type set"),
        ([1, {"a": 1}], "type dict"),
        (iter([1]), "type list_iterator"),
        (np.broadcast_to(np.float32(0), 2**29), "2 GiB"),
        (rio.SparseArray([[1]], [5], [2]), "only a SparseFeature"),
    ],
)
def test_refused_values(value, reason):
    with pytest.raises(rio.SchemaError, match=reason) as caught:
        rio.encode_example({"a": 1, "x": value})
    assert caught.value.key == "x"
    with pytest.raises(rio.SchemaError, match=f"'x': row 2: .*{reason}"):
        encoded({"a": [1, 2, 3], "x": [None, None, value]})


def test_a_record_of_2_gib_is_refused():
    with pytest.raises(rio.SchemaError, match="2 GiB"):
        rio.encode_example({"x": [bytes(2**20)] * 2**11})
    with pytest.raises(rio.SchemaError, match=r"row 1: .*2 GiB"):
        encoded({"x": [[], [bytes(2**20)] * 2**11]})


def test_keys():
    assert rio.decode_example(rio.encode_example({Colour.RED: 1})).keys() == {"red"}
    for key in (1, b"x", "\ud800"):
        with pytest.raises(rio.SchemaError, match="a key must be"):
            rio.encode_example({key: 1})
        with pytest.raises(rio.SchemaError, match="a key must be"):
            encoded({key: [1]})
    with pytest.raises(TypeError, match="must be a dict"):
        rio.encode_example([1])


def test_a_key_keeps_its_kind_and_a_failure_settles_none():
    encoder = Encoder()
    encoder.record({"a": 1, "empty": []})
    with pytest.raises(rio.SchemaError, match="'a': found float values, but earlier"):
        encoder.record({"b": 1, "a": 0.5})
    with pytest.raises(rio.SchemaError, match="'a': row 1: found bytes values"):
        encoder.batch({"b": [1, 2], "a": [None, "x"]})
    encoder.batch({"b": ["x"], "empty": [0.5]})
    with pytest.raises(rio.SchemaError, match="'b': found int64"):
        encoder.record({"b": 1})


@pytest.mark.parametrize("count", [1, 300_000])
@pytest.mark.parametrize(("first", "second"), [(1, 0.5), (0.5, 1), (1, "a"), ("a", 0.5)])
def test_a_column_keeps_its_kind(first, second, count):
    with pytest.raises(rio.SchemaError, match=f"row {count}: found"):
        Encoder().batch({"x": [first] * count + [second]})


def test_a_bad_row_far_into_an_array_is_found_first():
    values = np.zeros((700_000, 2), np.uint64)
    values[654_321, 1] = 2**63
    with pytest.raises(rio.SchemaError, match="'x': row 654321: 9223372036854775808"):
        Encoder().batch({"x": values})
    ragged = rio.RaggedArray(values.ravel(), np.arange(0, values.size + 1, 2))
    with pytest.raises(rio.SchemaError, match="row 654321"):
        Encoder().batch({"x": ragged})


@pytest.mark.parametrize("column", [1, "abc", b"abc", np.array(1), np.float32(1), {1}, iter([1])])
def test_a_column_needs_rows(column):
    with pytest.raises(rio.SchemaError, match="'x': a column is"):
        encoded({"x": column})


def test_columns_must_be_equally_long():
    with pytest.raises(rio.SchemaError, match="'b': it has 1 rows, but 'a' has 2, so row 1"):
        encoded({"a": [1, 2], "b": np.ones(1)})


def test_empty_batches_and_columns_of_none():
    assert encoded({}) == encoded({"x": []}) == encoded({"x": np.zeros((0, 3))}) == []
    assert encoded({"x": range(2), "y": None}) == [one([0], "int64"), one([1], "int64")]
    with pytest.raises(rio.SchemaError, match="number of rows is unknown"):
        encoded({"x": None})


def test_row_splits_are_checked_again():
    ragged = rio.RaggedArray(np.arange(4), np.array([0, 2, 4]))
    for splits in ([0, 9, 4], [0, 2, 9], [0, -1, 4]):
        ragged.row_splits = np.array(splits)
        with pytest.raises(rio.SchemaError, match="row_splits must rise"):
            encoded({"x": ragged})


def test_a_data_frame():
    frame = pd.DataFrame(
        {
            "big": pd.array([2**62 + 1, None], "Int64"),
            "flag": pd.array([None, True], "boolean"),
            "kind": pd.Categorical([7, None]),
            "list": [[1, 2], []],
            "name": pd.array(["a", None], "string"),
            "real": [0.5, np.inf],
        },
        index=[9, 0],
    )
    assert encoded(frame) == [
        rio.encode_example({"big": 2**62 + 1, "kind": 7, "list": [1, 2], "name": "a", "real": 0.5}),
        rio.encode_example({"flag": 1, "list": [], "real": np.inf}),
    ]
    assert encoded({"x": frame[["real", "real"]]})[0] == one([0.5, 0.5], "float32")
    with pytest.raises(rio.SchemaError, match="two columns"):
        encoded(frame[["real", "real"]])
    with pytest.raises(rio.SchemaError, match="datetime64"):
        encoded({"x": pd.Series(pd.to_datetime(["2020", None]))})


def test_a_structured_array():
    table = np.array([(1, [0.5, 2], "é")], [("a", "i1"), ("b", ">f8", 2), ("c", "U3")])
    assert encoded(table) == [rio.encode_example({"a": 1, "b": [0.5, 2], "c": "é"})]


def test_what_lies_under_a_mask_is_not_checked():
    column = np.ma.array([[2**63, 0], [1, 2]], np.uint64, mask=[[1, 1], [0, 0]])
    assert encoded({"x": column}) == [ABSENT, one([1, 2], "int64")]
    column.mask[1, 0] = True
    with pytest.raises(rio.SchemaError, match=r"row 1: .*not some of its items"):
        encoded({"x": column})


LENGTHS = [Ragged.RowLengths("n")]


@pytest.mark.parametrize(
    ("spec", "value", "reason"),
    [
        (Fixed([], "int64"), 2.0, "expected int64 values, found floats"),
        (Fixed([], "int64"), "1", "found a string"),
        (Fixed([], bytes), 1, "expected bytes values, found integers"),
        (Fixed([], "int8"), 128, "128 does not fit int8"),
        (Fixed([], "uint64"), -1, "-1 does not fit uint64"),
        (Fixed([], "bool"), 2, "2 does not fit bool"),
        (Fixed([], "float16"), 65520.0, "does not fit float16"),
        (Fixed([], "float16"), 70000, "does not fit float16"),
        (Fixed([], "float32"), 2**24 + 1, "cannot hold the integer"),
        (Fixed([], str), b"\xff", "not UTF-8"),
        (Fixed([], "int64"), None, "missing"),
        (Fixed([], "int64", 0), [], "expected 1 value for shape \\(\\), found 0"),
        (Fixed([2, 3], "int64"), [1, 2], "expected 6 values"),
        (Fixed([2, 3], "int64"), [[0, 0]] * 3, "expected shape \\(2, 3\\), found \\(3, 2\\)"),
        (rio.OptionalFeature([2], "int64"), [1], "expected 2 values"),
        (rio.FixedLenSequenceFeature([2], "int64", True), [1, 2, 3], "a multiple of 2"),
        (Ragged("int64", "v", LENGTHS), [1, 2], "nested once for each partition"),
        (Ragged("int64", "v", LENGTHS), 1, "expected a list of steps or rows"),
        (Ragged("int64", "v", [Ragged.UniformRowLength(2)]), [[1]], "expected rows of 2"),
        (Ragged("int64", "v", [Ragged.ValueRowIds("n")]), [[]], "empty row at the end"),
        (rio.SparseFeature("i", "v", "int64", 3), [1], "expected a SparseArray"),
        (rio.SparseFeature("i", "v", "int64", 3), rio.SparseArray([[3]], [1], [9]), "outside"),
        (rio.SparseFeature("i", "v", "int64", 3), rio.SparseArray([[0]], [0.5], [3]), "floats"),
        (rio.RawFeature([2], "uint8"), [1, 256], "256 does not fit uint8"),
        (rio.RawFeature([2], "uint8"), [1], "expected shape"),
        (rio.RawFeature([None], "int16"), b"abc", "a multiple of 2 bytes"),
        (rio.RawFeature([2], "uint8"), None, "missing"),
        (rio.TensorFeature([2], "int8"), [0.5, 1], "expected int8 values"),
        (rio.ImageFeature(), b"no image", "PNG"),
    ],
)
def test_values_are_checked_against_the_spec(spec, value, reason):
    with pytest.raises(rio.SchemaError, match=f"'x': .*{reason}"):
        rio.encode_example({"x": value}, {"x": spec})
    for column in ([value], np.array([value])):
        with pytest.raises(rio.SchemaError, match=f"'x': row 0: .*{reason}"):
            encoded({"x": column}, {"x": spec})


def test_a_spec_decides_the_kind():
    assert rio.encode_example({"x": [1, 2]}, {"x": Fixed([2], "float32")}) == one([1, 2], "float32")
    assert encoded({"x": np.arange(1)}, {"x": Fixed([], "float64")}) == [one([0], "float32")]
    assert encoded({"x": np.zeros((1, 0))}, {"x": Ragged("int64")}) == [one([], "int64")]


def test_keys_are_checked_against_the_schema():
    features = {"x": Fixed([], "int64"), "y": Fixed([], "int64", default_value=3)}
    assert rio.encode_example({"x": 1}, features) == one([1], "int64")
    for encode in (rio.encode_example, encoded):
        with pytest.raises(rio.SchemaError, match=r"'x': .*missing"):
            encode({"y": [1]}, features)
        with pytest.raises(rio.SchemaError, match="'z': features= has no spec"):
            encode({"x": [1], "z": [1]}, features)


def test_a_schema_that_cannot_be_read_is_refused():
    with pytest.raises(rio.SchemaError, match="reads that key as"):
        Encoder({"x": rio.FixedLenFeature([], "int64"), "y": Ragged("int64", "x")})


def test_features_that_share_a_key_must_agree():
    features = {key: Ragged("int64", partitions=LENGTHS) for key in "ab"}
    record = rio.encode_example({"a": [[1], [2, 3]], "b": [[4], [5, 6]]}, features)
    assert record == rio.encode_example({"a": [1, 2, 3], "b": [4, 5, 6], "n": [1, 2]})
    for other in ([[4, 5], [6]], None):
        with pytest.raises(rio.SchemaError, match=r"row 1: two features .* the key 'n'"):
            Encoder(features).batch({"a": [[], [[1], [2, 3]]], "b": [[], other]})


def test_sparse_entries_in_any_order():
    shuffled = rio.SparseArray([[2, 1], [0, 0], [2, 0]], [3, 1, 2], [3, 2])
    assert encoded({"x": shuffled}) == [one([1], "int64"), NO_KIND, one([2, 3], "int64")]
    trusted = {"x": rio.SparseFeature("i", "v", "int64", 2, already_sorted=True)}
    assert encoded({"x": shuffled}, trusted)[2] == rio.encode_example({"i": [0, 1], "v": [2, 3]})
    with pytest.raises(rio.SchemaError, match="outside"):
        encoded({"x": rio.SparseArray([[3, 0]], [1], [3, 2])})


@pytest.mark.parametrize("dtype", ["float64", ">i4", "complex64"])
def test_raw_memory_is_exact(dtype):
    values = (np.arange(12).reshape(2, 3, 2) * 1000.1).astype(dtype)
    features = {"x": rio.RawFeature([3, 2], dtype)}
    expected = [one([row.tobytes()], bytes) for row in values]
    for column in (values, np.asfortranarray(values), list(values), [*map(bytes, values)]):
        assert encoded({"x": column}, features) == expected


def test_images_become_png_files_once_each(monkeypatch):
    monkeypatch.setattr("recordio.example.encode._batch._MOST_KEPT", 0)
    monkeypatch.setattr("recordio.example.encode._batch._LARGEST_PIECE", 0)
    pixels = np.random.default_rng(0).integers(0, 256, (6, 60, 50, 3), np.uint8)
    features = {"x": rio.ImageFeature((60, 50, 3))}
    records = encoded({"x": pixels}, features)
    assert plain(rio.parse_example(records, features)["x"]) == plain(pixels)
    png = rio.decode_example(records[5])["x"][0]
    assert np.array_equal(Image.open(io.BytesIO(png)), pixels[5])
    assert encoded({"x": [png]}, features) == records[5:]
    with pytest.raises(rio.SchemaError, match="row 6"):
        Encoder(features).batch({"x": [*pixels, pixels[0, :9]]})


def test_a_sequence_example_without_specs():
    record = rio.encode_sequence_example(
        {"id": 7}, {"id": np.eye(2), "words": [["a", "b"], [], "c"], "none": [], "out": None}
    )
    assert rio.SequenceExample.FromString(record) == sequence_example(
        {"id": feature([7], "int64")},
        {
            "id": [feature([1, 0], "float32"), feature([0, 1], "float32")],
            "words": [feature("ab", str), feature([], None), feature("c", str)],
            "none": [],
        },
    )
    with pytest.raises(rio.SchemaError, match="'x': expected a list of steps"):
        rio.encode_sequence_example(None, {"x": "abc"})


def test_a_batch_brings_its_lengths():
    schema = rio.Schema({}, {"x": rio.FixedLenSequenceFeature([], "int64")})
    records = [rio.encode_sequence_example({}, {"x": steps}) for steps in ([1, 0], [], [3])]
    batch = rio.Batch(x=np.array([[1, 0], [0, 0], [3, 0]]))
    batch.lengths["x"] = np.array([2, 0, 1])
    assert encoded(batch, schema) == records
    assert encoded({"x": batch["x"].tolist()}, schema, batch.lengths) == records
    with pytest.raises(rio.SchemaError, match="needs a spec among the sequence features"):
        encoded(batch)
    with pytest.raises(rio.SchemaError, match="row 2: its length is given as 3"):
        encoded(batch, schema, {"x": [2, 0, 3]})
    with pytest.raises(rio.SchemaError, match="2 lengths for 3 rows"):
        encoded(batch, schema, {"x": [2, 0]})


def test_an_enum_member_is_a_key_by_its_value():
    features = {Colour.RED: Fixed([], "int64"), "rows": Ragged("int64", Colour.RED + "s")}
    record = rio.encode_example({Colour.RED: 1, "rows": [2]}, features)
    assert record == rio.encode_example({"red": 1, "reds": [2]})
    assert rio.parse_single_example(record, features)[Colour.RED] == 1
    assert Ragged("int64", Colour.RED, [Ragged.RowLengths(Colour.RED)]) == Ragged(
        "int64", "red", [Ragged.RowLengths("red")]
    )


@pytest.mark.parametrize("present", ["a", b"a", [0.5], np.array([1, 2])])
def test_nan_among_the_strings_or_lists_of_a_pandas_column_is_a_gap(present):
    column = pd.Series([np.nan, None, present, np.nan, pd.NA], dtype=object)
    records = [record for block in Encoder().batch({"x": column}).blocks() for record in block]
    assert records == [ABSENT, ABSENT, rio.encode_example({"x": present}), ABSENT, ABSENT]


def test_nan_among_the_numbers_of_a_pandas_column_is_a_value():
    (block,) = Encoder().batch({"x": pd.Series([np.nan, None, 0.5], dtype=object)}).blocks()
    assert list(block) == [one([np.nan], "float32"), ABSENT, one([0.5], "float32")]


def test_a_column_that_can_be_read_only_once_is_refused_with_the_remedy():
    with pytest.raises(rio.SchemaError, match=r"found a generator; .* make it a list"):
        Encoder().batch({"x": (row for row in range(3))})


def test_rows_without_steps_beside_lengths():
    schema = rio.Schema({}, {"x": rio.FixedLenSequenceFeature([], "int64", allow_missing=True)})
    column = pd.Series([[1, 2], None, [3, 0], np.nan])
    (block,) = Encoder(schema).batch({"x": column}, {"x": [2, 0, 1, 0]}).blocks()
    assert rio.parse_example(list(block), schema).lengths["x"].tolist() == [2, 0, 1, 0]
    for row in (np.array(1), {1, 2}, {"a": 1, "b": 2}):
        with pytest.raises(rio.SchemaError, match="row 0: "):
            Encoder(schema).batch({"x": [row]}, {"x": [0]})


def test_a_value_in_the_wrong_part_of_a_sequence_example_is_explained():
    specs = {"a": rio.RaggedFeature("int64")}
    with pytest.raises(rio.SchemaError, match="'a': features= has it as a context feature"):
        rio.encode_sequence_example(None, {"a": [[1]]}, specs)
    with pytest.raises(rio.SchemaError, match="'a': features= has it as a sequence feature"):
        rio.encode_sequence_example({"a": [1]}, None, rio.Schema(None, specs))


def test_rows_in_place_of_columns_and_lengths_without_keys_are_explained():
    with pytest.raises(TypeError, match=r"found list; .* call write\(\) for each record"):
        Encoder().batch([{"a": 1}])
    with pytest.raises(TypeError, match="lengths must be a dict"):
        Encoder().batch({"a": [[1]]}, np.array([1, 1]))
