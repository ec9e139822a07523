import pickle

import numpy as np
import pyarrow as pa
import pytest

import recordio
from recordio import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    OptionalFeature,
    ParseError,
    RaggedArray,
    RaggedFeature,
    RawFeature,
    Schema,
    SchemaError,
    SparseArray,
    SparseFeature,
    TensorFeature,
    VarLenFeature,
)
from recordio.example._arrow_types import arrow_schema, features_of
from recordio.example.encode._arrow import columns_of
from recordio.integrations.arrow import read_table, to_record_batch
from recordio.integrations.arrow._export import record_batch
from recordio.sources._decoders import decoder_of
from recordio.sources._files import open_files


def objects(*items):
    return np.fromiter(items, object, len(items))


def converted(column):
    batch = to_record_batch({"x": column})
    batch.validate(full=True)
    return batch["x"]


def written(path, records, features=None):
    with recordio.TFRecordWriter(path, features=features) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", ">i4", "f2", "f4", ">f8"])
@pytest.mark.parametrize("shape", [(4,), (4, 3), (2, 3, 2), (0, 3), (3, 0), (3, 0, 2)])
def test_dense(dtype, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    assert converted(array).to_pylist() == array.tolist()
    assert converted(array[::-1]).to_pylist() == array[::-1].tolist()


def test_numbers_and_offsets_are_not_copied():
    values, splits = np.arange(6.0), np.array([0, 2, 6], np.int32)
    column = converted(RaggedArray(values, splits))
    assert column.buffers()[1].address == splits.ctypes.data
    assert column.values.buffers()[1].address == values.ctypes.data
    assert converted(values.reshape(3, 2)).values.buffers()[1].address == values.ctypes.data


@pytest.mark.parametrize(
    ("column", "rows"),
    [
        (np.ma.array([1, 2**62 + 1], mask=[1, 0]), [None, 2**62 + 1]),
        (
            np.ma.array([[1, 2], [3, 4], [5, 6]], mask=[[1, 1], [0, 1], [0, 0]]),
            [None, [3, None], [5, 6]],
        ),
        (np.ma.array(objects(b"", b"a\0"), mask=[1, 0]), [None, b"a\0"]),
        (objects("é", None), ["é", None]),
        (np.array([["a"], ["bc"]]), [["a"], ["bc"]]),
        ([b"a", b"\xff"], [b"a", b"\xff"]),
        (np.array([1 + 2j]), [{"real": 1, "imag": 2}]),
        (RaggedArray(RaggedArray([1, 2, 3], [0, 1, 1, 3]), [0, 0, 3]), [[], [[1], [], [2, 3]]]),
        (RaggedArray(np.ones((2, 2), int), [0, 2]), [[[1, 1], [1, 1]]]),
        (objects(np.ones((1, 2), int), None, np.ones((2, 0), int)), [[[1, 1]], None, [[], []]]),
        (
            {"a": np.arange(2), "b": {"c": ["x", "y"]}},
            [{"a": 0, "b": {"c": "x"}}, {"a": 1, "b": {"c": "y"}}],
        ),
        (SparseArray([[0, 0], [0, 1], [2, 0]], [1, 2, 3], [3, 2]), [[1, 2], [], [3]]),
        (SparseArray([[0, 1, 0], [1, 0, 0]], [1, 2], [2, 2, 1]), [[[], [1]], [[2]]]),
        (
            SparseArray([[1, 7], [0, 0]], [1, 2], [2, 9]),
            [{"indices": [0], "values": [2]}, {"indices": [7], "values": [1]}],
        ),
    ],
)
def test_columns(column, rows):
    assert converted(column).to_pylist() == rows


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(3), "3 rows"),
        (5, "single int"),
        (objects(b"a", 1), "Arrow cannot hold"),
        (objects(np.ones(1), np.ones((1, 1))), "1 dimensions"),
        (SparseArray([[2, 0]], [1], [2, 1]), "within"),
        ({}, "empty dict"),
    ],
)
def test_bad_columns(column, message):
    with pytest.raises(SchemaError, match=message) as caught:
        to_record_batch({"good": np.arange(2), "bad": column})
    assert caught.value.key == "bad"


SEQUENCES = Schema(
    {"id": FixedLenFeature((), "int64")},
    {
        "pairs": FixedLenSequenceFeature((2,), "int32", allow_missing=True),
        "words": RaggedFeature(str),
    },
)
EPISODES = [
    {"id": 1, "pairs": [[1, 2], [3, 4]], "words": [["a"], []]},
    {"id": 2, "pairs": [], "words": []},
    {"id": 3, "pairs": None, "words": None},
]


def test_sequences_lose_their_padding(tmp_path):
    path = written(tmp_path / "a", EPISODES, SEQUENCES)
    (batch,) = recordio.Loader(path, SEQUENCES)
    assert to_record_batch(batch)["pairs"].to_pylist() == [[[1, 2], [3, 4]], [], []]
    assert read_table(path, SEQUENCES).to_pylist() == EPISODES


def test_a_list_of_keys_is_not_taken_for_specs():
    with pytest.raises(TypeError, match=r"loader\.features"):
        to_record_batch({"x": np.arange(2)}, ["x"])


def test_features_fix_the_types_of_empty_columns():
    features = {"s": RaggedFeature(str), "t": TensorFeature((None, 2), "int8")}
    batch = to_record_batch(recordio.parse_example([], features), features)
    assert batch.schema.types == [pa.list_(pa.string()), pa.list_(pa.list_(pa.int8(), 2))]


@pytest.mark.parametrize(
    ("spec", "value", "row"),
    [
        (FixedLenFeature((), "int64"), 7, 7),
        (FixedLenFeature((2, 1), str), ["a", "b"], [["a"], ["b"]]),
        (OptionalFeature((2,), "float32"), [1.0, 2.0], [1, 2]),
        (VarLenFeature(bytes), [b"a"], [b"a"]),
        (RaggedFeature("int8", row_splits_dtype="int64"), [1, 2], [1, 2]),
        (RaggedFeature("int8", partitions=[RaggedFeature.UniformRowLength(2)]), [1, 2], [[1, 2]]),
        (FixedLenSequenceFeature((2,), "int64", True), [1, 2, 3, 4], [[1, 2], [3, 4]]),
        (RawFeature((2,), "f8"), np.array([0.1, 2]).tobytes(), [0.1, 2]),
        (RawFeature((None, 1), "u1"), b"\1\2", [[1], [2]]),
        (SparseFeature("x", "x", "int64", 9), [5], {"indices": [5], "values": [5]}),
    ],
)
def test_a_missing_feature_is_null(tmp_path, spec, value, row):
    path = written(tmp_path / "a", [{"other": 1}, {"x": value}, {"x": None}])
    table = read_table(path, {"x": spec})
    table.validate(full=True)
    assert table["x"].to_pylist() == [None, row, None]
    plain = arrow_schema(Schema({"x": spec}), fixed_size_lists=False)
    assert "fixed_size" not in str(plain)
    decoder = pickle.loads(pickle.dumps(decoder_of(open_files(path, "auto", False), {"x": spec})))
    block = recordio.example.wire._block.Block.of(recordio.TFRecordReader(path))
    (batch,) = decoder.decode(block, [3], mode="nulls")
    assert record_batch(batch, plain)["x"].to_pylist() == [None, row, None]


def test_null_and_empty_stay_apart(tmp_path):
    empty = recordio.encode_example({"x": []}, {"x": RaggedFeature("int64")})
    no_kind = recordio.encode_example({"x": []})
    path = written(tmp_path / "a", [{"x": [1, 2]}, empty, {}, no_kind])
    assert read_table(path)["x"].to_pylist() == [[1, 2], [], None, None]


@pytest.mark.parametrize(
    ("features", "payload", "words"),
    [
        ({"x": RaggedFeature("int64")}, ({}, {"x": [[1]]}), "'x'.*only as a feature list"),
        ({"x": FixedLenFeature((), "int64")}, ({}, {"x": []}), "'x'.*only as a feature list"),
        (Schema({}, {"x": RaggedFeature("int64")}), ({"x": 1}, {}), "'x'.*only in its context"),
        ({"x": FixedLenFeature((), "int64")}, b"\x18\x07", "not an Example.*features=bytes"),
    ],
)
def test_what_is_there_never_passes_for_a_null(tmp_path, features, payload, words):
    record = payload if isinstance(payload, bytes) else recordio.encode_sequence_example(*payload)
    with pytest.raises(ParseError, match=f"record 1.*{words}"):
        read_table(written(tmp_path / "a", [{"other": 1}, record]), features)


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize("first", [recordio.encode_sequence_example({}, {"x": [[1]]}), b"\x18\x07"])
def test_a_false_null_before_a_malformed_record_is_the_one_named(tmp_path, first, on_corrupt):
    path = written(tmp_path / "a", [{"x": 1}, first, b"\xff"])
    with pytest.raises(ParseError) as raised:
        read_table(path, {"x": FixedLenFeature((), "int64")}, on_corrupt=on_corrupt)
    assert (raised.value.path, raised.value.record) == (str(path), 1)


def test_a_key_may_be_read_from_both_places(tmp_path):
    parts = [({"x": 1}, {}), ({}, {"x": [[2]]})]
    path = written(tmp_path / "a", [recordio.encode_sequence_example(*each) for each in parts])
    table = read_table(path, recordio.infer_schema(path))
    assert table.to_pydict() == {"x": [1, None], "x_list": [None, [[2]]]}


def test_a_default_stands_in(tmp_path):
    path = written(tmp_path / "a", [{"x": 1}, {}])
    assert read_table(path, {"x": FixedLenFeature((), "int64", -1)})["x"].to_pylist() == [1, -1]


def test_a_misfit_names_its_record(tmp_path):
    path = written(tmp_path / "a", [{}, {"x": [1, 2, 3]}])
    with pytest.raises(ParseError, match="multiple of 2") as caught:
        read_table(path, {"x": FixedLenSequenceFeature((2,), "int64", True)}, on_corrupt="skip")
    assert (caught.value.path, caught.value.record) == (str(path), 1)


def test_malformed_payloads_are_raised_or_skipped(tmp_path):
    path = written(tmp_path / "a", [b"\xff" if i % 3 == 1 else {"x": i} for i in range(9)])
    features = {"x": FixedLenFeature((), "int64")}
    with pytest.raises(ParseError, match="record 1"):
        read_table(path, features)
    with pytest.warns(recordio.SkippedDataWarning):
        table = read_table(path, features, on_corrupt="skip")
    assert table["x"].to_pylist() == [0, 2, 3, 5, 6, 8]


def test_payloads_and_empty_files(tmp_path):
    assert read_table(written(tmp_path / "a", [b"x"]), bytes).to_pylist() == [{"record": b"x"}]
    table = read_table(written(tmp_path / "b", []), {"x": RaggedFeature(str)})
    assert (len(table), table.schema.types) == (0, [pa.list_(pa.string())])


def there_and_back(tmp_path, batch):
    features = features_of(batch.schema)
    with recordio.TFRecordWriter(tmp_path / "a", features=features) as writer:
        writer.write_batch(columns_of(batch))
    return read_table(tmp_path / "a", features)


@pytest.mark.parametrize("start", [0, 1, 3])
@pytest.mark.parametrize(
    ("type", "rows"),
    [
        (pa.int64(), [1, None, 2**63 - 1]),
        (pa.bool_(), [True, None, False]),
        (pa.large_string(), ["a", None, ""]),
        (pa.string_view(), ["a", None, ""]),
        (pa.binary(1), [b"\0", None, b"b"]),
        (pa.null(), [None] * 3),
        (pa.dictionary(pa.int8(), pa.string()), ["a", None, "a"]),
        (pa.large_list(pa.float32()), [[1.5], None, []]),
        (pa.list_view(pa.string()), [["a", "b"], None, []]),
        (pa.list_(pa.list_(pa.int8(), 1), 2), [[[1], [2]], None, [[3], [4]]]),
        (pa.list_(pa.string(), 1), [["a"], None, ["b"]]),
        (pa.list_(pa.list_(pa.binary())), [[[b"a"], []], None, []]),
        (pa.list_(pa.list_(pa.int64(), 2)), [[], None, [[1, 2], [3, 4]]]),
        (pa.list_(pa.list_(pa.string(), 1)), [[], None, [["a"], ["b"]]]),
    ],
)
def test_writing_arrow_columns(tmp_path, type, rows, start):
    batch = pa.record_batch({"x": pa.array(rows, type)}).slice(start)
    assert there_and_back(tmp_path, batch)["x"].to_pylist() == rows[start:]


def test_structs_are_flattened(tmp_path):
    batch = pa.record_batch({"s": [{"a": 1, "b": [{"c": "x"}]}, None]})
    assert there_and_back(tmp_path, batch).to_pydict() == {"s/a": [1, None], "s/b/c": [["x"], None]}
    schema = pa.schema({"s": pa.struct({"a": pa.int8()})})
    assert record_batch({"s/a": np.arange(1)}, schema).to_pylist() == [{"s": {"a": 0}}]


def test_the_mark_of_a_sequence_feature_survives():
    features = Schema({}, {"x": FixedLenSequenceFeature((), "int64", allow_missing=True)})
    assert features_of(arrow_schema(features)) == features
    assert features_of(pa.schema({"x": pa.list_(pa.int64())}), sequences=["x"]) == features


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([[1], [2, None]], "row 1: a list holds a null"),
        ([[[1]], [None]], "row 1: a list holds a null"),
        ([[[[1]]]], "nest 3 deep"),
        (pa.array([1], pa.timestamp("s")), "type timestamp"),
    ],
)
def test_what_no_record_holds(tmp_path, column, message):
    with pytest.raises(SchemaError, match=message):
        there_and_back(tmp_path, pa.record_batch({"x": column}))


def test_a_wide_file_gives_no_more_chunks_than_a_narrow_one(tmp_path, monkeypatch):
    """Each chunk of each column costs Python, so more would make the time quadratic."""
    monkeypatch.setattr("recordio.sources._tables._BATCH_BYTES", 1 << 20)
    chunks = []
    for width in (256, 1024):
        columns = {f"feature_{i:04}": np.arange(400) % 100 + i % 9 for i in range(width)}
        with recordio.TFRecordWriter(tmp_path / str(width)) as writer:
            writer.write_batch(columns)
        table = read_table(tmp_path / str(width), dict.fromkeys(columns, OptionalFeature((), "i8")))
        assert table["feature_0010"].to_pylist() == columns["feature_0010"].tolist()
        chunks.append(table.column(0).num_chunks)
    assert 1 < chunks[1] <= chunks[0] + 1
