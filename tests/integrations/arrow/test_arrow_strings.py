"""Bytes and text cross to and from Arrow as buffers."""

import functools
import sys

import numpy as np
import pyarrow as pa
import pytest

import recordio
from recordio import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    OptionalFeature,
    ParseError,
    RaggedFeature,
    Schema,
    SchemaError,
    SparseFeature,
    VarLenFeature,
)
from recordio.example._arrow_types import features_of
from recordio.example.encode._arrow import columns_of, packed_strings
from recordio.example.encode._encode import Encoder
from recordio.example.wire._block import Block
from recordio.example.wire._packing import block_of
from recordio.integrations.arrow import _export as _arrow_export
from recordio.integrations.arrow import _reading as _arrow_reading
from recordio.integrations.arrow import read_table, to_record_batch
from recordio.mindrecord import FileWriter
from recordio.sources._decoders import decoder_of
from recordio.sources._files import open_files
from tests.support.chunks import write_records
from tests.support.framing import framed
from tests.support.rec_files import packed, rec_bytes

WORDS = [text.encode() for text in ("", "plain", "é\0", "日本語", "\U0001f600", "x" * 2000)]
FORMATS = ["tfrecord", "mindrecord", "rec", "array_record"]


def file_of(format, folder, values):
    """Each record has one of the values under the key `data`."""
    path = folder / "data"
    if format == "tfrecord":
        path.write_bytes(framed(recordio.encode_example({"data": value}) for value in values))
    elif format == "array_record":
        write_records(path, [{"data": value} for value in values], compression=None, group_size=2)
    elif format == "rec":
        path.write_bytes(rec_bytes([packed(0, 0, value) for value in values]))
    else:
        writer = FileWriter(str(path))
        writer.add_schema({"data": {"type": "bytes"}})
        writer.write_raw_data([{"data": value} for value in values])
        writer.commit()
    return path


def assert_equal_to_loader(path, features):
    table = read_table(path, features)
    table.validate(full=True)
    with recordio.Loader(path, features) as loader:
        batches = [to_record_batch(batch, loader.features) for batch in loader]
    assert table.equals(pa.Table.from_batches(batches))
    return table


def specs_of_one_value(dtype):
    return [
        FixedLenFeature((), dtype),
        FixedLenFeature((1, 1), dtype),
        OptionalFeature((), dtype),
        OptionalFeature((1,), dtype),
        RaggedFeature(dtype),
        RaggedFeature(dtype, partitions=[RaggedFeature.UniformRowLength(1)]),
        VarLenFeature(dtype),
        FixedLenSequenceFeature((1,), dtype, allow_missing=True),
    ]


@pytest.mark.parametrize("dtype", [bytes, str])
@pytest.mark.parametrize("format", FORMATS)
def test_one_value_in_every_form(format, dtype, tmp_path):
    path = file_of(format, tmp_path, WORDS)
    decode = functools.partial(decoder_of, open_files(path, "auto", False))
    for spec in specs_of_one_value(dtype):
        table = assert_equal_to_loader(path, {"data": spec})
        expected = [word if dtype is bytes else word.decode() for word in WORDS]
        assert np.array(table["data"].to_pylist(), object).ravel().tolist() == expected
        nothing = decode({"data": spec}).decode_packed(Block.of([]))
        assert len(_arrow_export.record_batch(nothing, table.schema)) == 0


@pytest.mark.parametrize("dtype", [bytes, str])
def test_lists_defaults_and_shared_keys(dtype, tmp_path):
    records = [
        {"pair": WORDS[1:3], "all": WORDS, "lengths": [2, 0, 4], "v": WORDS[:3], "at": [7, 1, 3]},
        {"all": WORDS[2:4], "lengths": [2], "v": WORDS[3:4], "at": [0]},
    ]
    features = {
        "pair": OptionalFeature((2, 1), dtype),
        "absent": FixedLenFeature((2,), dtype, ["é", ""]),
        "all": RaggedFeature(dtype),
        "rows": RaggedFeature(dtype, "all", [RaggedFeature.RowLengths("lengths")]),
        "sparse": SparseFeature("at", "v", dtype, 9),
    }
    (path := tmp_path / "data").write_bytes(framed(map(recordio.encode_example, records)))
    assert assert_equal_to_loader(path, features)["pair"].null_count == 1

    steps = [{"a": [WORDS[:2], WORDS[2:4]], "b": [WORDS, []]}, {"a": [WORDS[4:]], "b": [WORDS[:1]]}]
    path.write_bytes(framed(recordio.encode_sequence_example({}, each) for each in steps))
    lists = {"a": FixedLenSequenceFeature((2,), dtype), "b": RaggedFeature(dtype)}
    assert_equal_to_loader(path, Schema({}, lists))


@pytest.mark.parametrize("features", [bytes, None])
@pytest.mark.parametrize("format", ["tfrecord", "rec"])
def test_payloads_and_inferred_columns(format, features, tmp_path):
    assert len(assert_equal_to_loader(file_of(format, tmp_path, WORDS), features)) == len(WORDS)


@pytest.mark.parametrize(
    "bad", [[b"\xff"], [b"\xc3", b"\xa9"], [b"\xed\xa0\x80"], [b"\xc0\x80"], [b"x" * 99 + b"\x80"]]
)
@pytest.mark.parametrize("format", FORMATS)
def test_text_that_is_not_utf8_gives_the_loaders_error(format, bad, tmp_path):
    path = file_of(format, tmp_path, [*WORDS, *bad, b"last"])
    for spec in specs_of_one_value(str):
        with pytest.raises(ParseError) as expected:
            list(recordio.Loader(path, {"data": spec}))
        with pytest.raises(ParseError, match="UTF-8") as found:
            read_table(path, {"data": spec})
        assert str(found.value) == str(expected.value)
        error = found.value
        assert (error.path, error.record, error.key) == (str(path), len(WORDS), "data")


MANY = 4000
needs_block_count = pytest.mark.skipif(
    not sys.getallocatedblocks(), reason="this allocator does not count objects"
)


def objects_held_by(make):
    make()  # What is compiled or imported on first use does not count.
    before = sys.getallocatedblocks()
    result = make()
    count = sys.getallocatedblocks() - before
    del result
    return count


@needs_block_count
@pytest.mark.parametrize("format", FORMATS)
def test_reading_makes_no_object_for_a_value(format, tmp_path, monkeypatch):
    path = file_of(format, tmp_path, [b"value %d" % number for number in range(MANY)])
    assert objects_held_by(lambda: list(recordio.Loader(path))) > MANY // 2

    # Whatever the decoder gave is kept alive, and Arrow cannot be given objects.
    held = []

    def holding(batch, schema):
        held.append(batch)
        return _arrow_export.record_batch(batch, schema)

    monkeypatch.setattr("recordio.integrations.arrow.record_batch", holding)
    monkeypatch.delattr(_arrow_export, "_objects")
    choices = [None, *({"data": spec} for spec in specs_of_one_value(str))]
    for features in choices if format == "mindrecord" else [bytes, *choices]:
        assert objects_held_by(lambda features=features: read_table(path, features)) < MANY // 8
    assert held


@needs_block_count
@pytest.mark.parametrize(
    ("type", "row"),
    [
        (pa.string(), "word"),
        (pa.list_(pa.binary()), [b"ab", b"cd"]),
        (pa.list_(pa.string(), 2), ["ab", "cd"]),
        (pa.list_(pa.list_(pa.string())), [["ab"], ["cd"]]),
    ],
)
@pytest.mark.parametrize("last", [[], [None]])
def test_writing_makes_no_object_for_a_value(type, row, last):
    batch = pa.record_batch({"x": pa.array([row] * MANY + last, type)})
    encoder = Encoder(features_of(batch.schema))
    assert objects_held_by(lambda: encoder.batch(columns_of(batch))) < MANY // 8


def test_writing_gives_the_bytes_that_python_values_do():
    rows = [
        {"one": None if n % 7 == 3 else f"é{n}", "all": f"{n}", "list": [b"%d" % n] * (n % 3)}
        | {"steps": None if n % 5 == 1 else [[f"{n}", ""], []][: n % 3]}
        for n in range(20_000)  # The encoder takes them in several pieces.
    ]
    batch = pa.RecordBatch.from_pylist(rows).slice(3)
    encoder = Encoder(features_of(batch.schema))
    records = [
        [record for block in encoder.batch(columns).blocks() for record in block]
        for columns in (columns_of(batch), batch.to_pydict())
    ]
    assert records[0] == records[1]


def test_a_string_column_that_is_not_utf8_is_refused():
    batch = pa.record_batch({"x": pa.array([b"a", None, b"\xff"]).view(pa.string())})
    with pytest.raises(SchemaError, match=r"'x'.*row 2.*not UTF-8"):
        Encoder(features_of(batch.schema)).batch(columns_of(batch))


def test_payloads_from_a_slice():
    assert list(block_of(packed_strings(pa.array(WORDS).slice(2, 3)))) == WORDS[2:5]
    assert list(block_of(packed_strings(pa.array([b""])))) == [b""]


def test_no_chunk_outgrows_its_offsets(tmp_path, monkeypatch):
    monkeypatch.setattr(_arrow_reading, "MAX_OFFSET", 2500)
    table = read_table(file_of("tfrecord", tmp_path, WORDS * 3))
    assert table["data"].to_pylist() == WORDS * 3
    assert max(sum(map(len, chunk.to_pylist())) for chunk in table["data"].chunks) <= 2500


def test_offsets_that_need_64_bits_are_not_cut_short(tmp_path, monkeypatch):
    decoder = decoder_of(open_files(file_of("rec", tmp_path, WORDS), "auto", False), bytes)
    monkeypatch.setattr(_arrow_export, "MAX_OFFSET", 100)
    column = _arrow_export.record_batch(decoder.decode_packed(Block.of(WORDS)))["record"]
    assert (column.type, column.to_pylist()) == (pa.large_binary(), WORDS)
