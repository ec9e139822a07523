"""A record that only seems to lack a feature raises in every reader of files."""

import pickle

import pytest

import recordio as rio
from recordio.integrations.arrow import read_table
from tests.support.converting import convert, rows_of

SPECS = [
    rio.RaggedFeature("int64"),
    rio.VarLenFeature("int64"),
    rio.OptionalFeature((), "int64"),
    rio.FixedLenFeature((), "int64", -1),
    rio.FixedLenSequenceFeature((), "int64", allow_missing=True),
    rio.RaggedFeature("int64", value_key="x"),
]
OTHER_MESSAGES = [
    b"\x2a\x05scene\x30\x07",
    b"\x12\x02\x08\x01",
    b"\x0a\x02\x08\x01",
    b"\x0a\x04\x0a\x02\x08\x01",
    b"\x12\x04\x0a\x02\x08\x01",
    b"\x0a\x02\x0a\x00\x30\x07",
    b"\x0a\x09\x0a\x07\x0a\x01k\x12\x02\x08\x01",  # A map of other messages.
    b"\x0a\x09\x0a\x07\x0a\x01x\x12\x02\x08\x01",
    b"\x0a\x0b\x0a\x09\x0a\x01k\x12\x04\x0a\x02\x10\x01",
]
READERS = [
    lambda path, features: list(rio.Loader(path, features, batch_size=2)),
    lambda path, features: pickle.loads(pickle.dumps(rio.Dataset(path, features)))[:],
    read_table,
]


@pytest.fixture
def write(tmp_path):
    def write(*records):
        with rio.TFRecordWriter(path := tmp_path / "a.tfrecord") as writer:
            for record in records:
                writer.write(record)
        return path

    return write


def sequence(context, lists):
    return rio.encode_sequence_example(context, lists)


@pytest.mark.parametrize("payload", OTHER_MESSAGES)
def test_another_message(write, payload):
    path = write({"x": 1}, b"", payload)
    lists = rio.Schema({}, {"y": rio.RaggedFeature("int64")})
    for features in [*({"x": spec} for spec in SPECS), lists]:
        for read in READERS:
            with pytest.raises(rio.ParseError, match=r"not an Example.*features=bytes") as caught:
                read(path, features)
            assert (caught.value.path, caught.value.record) == (str(path), 2)
    assert rio.parse_example([payload], {"x": SPECS[3]})["x"].tolist() == [-1]
    assert rio.Parser({"x": SPECS[3]})([payload])["x"].tolist() == [-1]


def test_examples_that_do_lack_the_feature(write):
    records = [b"", b"\x0a\x00", b"\x0a\x00\x12\x00", {"y": []}, {"x": []}, sequence({}, {"y": []})]
    records += [rio.encode_example({"y": value}) + b"\x30\x07" for value in (1, 0.5, b"a")]
    records.append(sequence({}, {"y": [[1]]}) + b"\x30\x07")
    assert rio.Dataset(write(*records), {"x": SPECS[3]})[:]["x"].tolist() == [-1] * len(records)


@pytest.mark.parametrize("read", READERS)
def test_a_key_in_the_other_map(write, read):
    path = write(sequence({"x": 1}, {"y": [[1]]}), sequence({"y": 1}, {"x": [[4], [5]]}))
    for spec in SPECS:
        with pytest.raises(rio.ParseError, match=r"only as a feature list.*sequence_f") as caught:
            read(path, {"x": spec})
        assert (caught.value.record, caught.value.key) == (1, "x")
    for spec in (SPECS[0], SPECS[1], SPECS[4]):
        with pytest.raises(rio.ParseError, match="only in its context") as caught:
            read(path, rio.Schema({}, {"y": spec}))
        assert (caught.value.record, caught.value.key) == (1, "y")


def test_a_key_that_is_known_to_be_in_both_maps(write, tmp_path):
    path = write(sequence({"x": 1}, {}), sequence({"id": 0}, {"x": [[4]]}))
    both = rio.Schema({"x": SPECS[0]}, {"steps": SPECS[5]})
    assert rio.Dataset(path, both)[:]["steps"].row_lengths().tolist() == [0, 1]
    assert rio.Dataset(path, ["x"])[:]["x"].tolist() == [1, None]
    assert read_table(path, ["x_list"]).num_rows == 2
    convert(path, tmp_path / "a.parquet", "--keep", "x")
    assert rows_of(tmp_path / "a.parquet") == [{"x": 1}, {"x": None}]
