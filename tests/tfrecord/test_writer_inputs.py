"""Arrow tables, nested dicts and images in the writers, and the folder and index they make."""

import io
import os

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import recordio as rio
from tests.support.command import run, write_rows


def written(columns, features=None):
    with rio.TFRecordWriter(file := io.BytesIO(), features=features) as writer:
        writer.write_batch(columns)
    return list(rio.TFRecordReader(io.BytesIO(file.getvalue())))


ROWS = [
    {
        "n": 1,
        "s": "é",
        "t": [1, 2],
        "m": {"x": 0.5, "deep": {"w": [b"a"]}},
        "o": [{"k": 1}, {"k": 2}],
    },
    {"n": None, "s": None, "t": [3], "m": None, "o": [{"k": 3}]},
    {"n": 3, "s": "", "t": None, "m": {"x": None, "deep": {"w": [b"b", b""]}}, "o": None},
]


def test_a_table_is_written_as_its_rows_are():
    expected = [rio.encode_example(row) for row in ROWS]
    assert sorted(rio.decode_example(expected[0])) == ["m/deep/w", "m/x", "n", "o/k", "s", "t"]
    table = pa.Table.from_pylist(ROWS)
    assert written(table) == written(table.to_batches()[0]) == expected
    assert written(pa.concat_tables([table, table[:0], table])[1:]) == (expected * 2)[1:]
    assert written({key: [row[key] for row in ROWS] for key in ROWS[0]}) == expected
    assert written(table[:0]) == []


def test_a_long_table_is_written_in_pieces_and_a_bad_row_is_named():
    numbers = np.arange(300_000)
    lists = pa.ListArray.from_arrays(np.arange(300_001, dtype=np.int32), numbers)
    assert written(pa.table({"t": lists})) == written({"t": numbers})
    with pytest.raises(rio.SchemaError, match=r"'t'.*row 300001: a list holds a null"):
        written(pa.table({"t": pa.chunked_array([lists, [[1], [None]]])}))


def test_a_table_is_checked_and_encoded_by_specs():
    schema = rio.Schema(
        {"r": rio.RawFeature([2], "uint8"), "f": rio.FixedLenFeature([2, 1], "float32")},
        {"s": rio.RaggedFeature("int64")},
    )
    columns = {"r": [b"ab", b"cd"], "f": [[[1], [2]], [[3], [4]]], "s": [[[1], [2, 3]], []]}
    assert written(pa.table(columns), schema) == written(columns, schema)
    for change in ({"r": [b"ab", b"c"]}, {"r": [b"ab", None]}, {"f": [[[1], [2]], None]}):
        with pytest.raises(rio.SchemaError, match="row 1"):
            written(pa.table(columns | change), schema)


def test_what_cannot_be_written_is_refused_by_its_key():
    endless = {}
    endless["a"] = endless
    for columns, words in [
        (pa.table({"d": pa.array([1], pa.date32())}), "'d'.*date32"),
        (pa.table([[1], [2]], names=["a", "a"]), "two columns"),
        ({"a/b": [1], "a": {"b": [2]}}, "'a/b'.*two values"),
        ({"a": {1: [2]}}, "must be str"),
        ({"a": [{"b": 1}, 2]}, "only dicts"),
        (endless, "at most 64"),
        ({"i": [Image.new("CMYK", (2, 2))]}, "'i'.*row 0.*CMYK"),
    ]:
        with pytest.raises(rio.SchemaError, match=words):
            written(columns)


def test_arrow_structs_in_a_dict_are_written_as_in_a_table():
    table = pa.Table.from_pylist(ROWS)
    assert written({key: table[key] for key in ROWS[0]}) == written(table)
    with pytest.raises(rio.SchemaError, match="two columns have this name"):
        written({"m": table["m"].chunk(0), "m/x": [1, 2, 3]})
    with pytest.raises(rio.SchemaError, match="to_struct_array"):
        written({"m": pa.table({"id": [2**60 + 1], "x": [0.5]})})


@pytest.mark.parametrize(
    "columns", [{"m": [{}, {}]}, pa.table({"m": [{}, {}]}), pa.table({"n": [1, 2]}).select([])]
)
def test_rows_without_any_key_are_not_dropped_silently(columns):
    with pytest.raises(rio.SchemaError, match="no column has a key"):
        written(columns)
    assert written({}) == written(pa.table({"m": [{}]})[:0]) == []


def test_nested_dicts_meet_their_specs():
    features = {"a/b": rio.FixedLenFeature([], "float32")}
    expected = rio.encode_example({"a/b": 1.0})
    assert written({"a": {"b": np.array([1])}}, features) == [expected]
    assert rio.encode_example({"a": {"b": 1}}, features) == expected
    steps = rio.encode_sequence_example({"c": {"d": 1}}, {"s": [{"x": 1}, {"x": 2}]})
    assert steps == rio.encode_sequence_example({"c/d": 1}, {"s/x": [1, 2]})


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_an_image_becomes_a_png(mode):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 4, 3), np.uint8)
    image = Image.fromarray(pixels).convert(mode)
    record = rio.encode_example({"i": image})
    assert written({"i": [image]}) == [record]
    stored = Image.open(io.BytesIO(rio.decode_example(record)["i"][0]))
    assert (stored.format, stored.mode, stored.tobytes()) == ("PNG", mode, image.tobytes())


def test_mindrecord_takes_a_table(tmp_path):
    columns = {"n": [1, 2], "s": ["a", "b"], "v": [[1, 2], [3, 4]]}
    schema = {"n": {"type": "int32"}, "s": {"type": "string"}, "v": {"type": "int64", "shape": [2]}}
    with rio.mindrecord.FileWriter(tmp_path / "m") as writer:
        writer.add_schema(schema)
        writer.write_batch(pa.table(columns))
    assert {key: value.tolist() for key, value in rio.Dataset(tmp_path / "m")[:].items()} == columns


def test_mindrecord_takes_images(tmp_path):
    image = Image.new("RGB", (3, 2), "red")
    with rio.mindrecord.FileWriter(tmp_path / "m") as writer:
        writer.add_schema({"i": {"type": "bytes"}})
        writer.write_raw_data([{"i": image}])
        writer.write_batch({"i": [image]})
        with pytest.raises(rio.SchemaError, match="row 0: expected bytes"):
            writer.write_batch({"i": [image.convert("CMYK")]})
    pixels = rio.Dataset(tmp_path / "m", {"i": rio.ImageFeature((2, 3, 3))})[:]["i"]
    assert np.array_equal(pixels, [np.asarray(image)] * 2)


@pytest.fixture
def counted(tmp_path, monkeypatch):
    """Counts the records of files whose indexes must all lie beside them."""

    def count(path):
        monkeypatch.setenv("RECORDIO_CACHE", str(tmp_path / "unused"))
        total = len(rio.Dataset(path, bytes))
        assert not list((tmp_path / "unused").rglob("*"))
        return total

    return count


@pytest.mark.parametrize("options", [{"shards": 3}, {"max_bytes": 200, "suffix": ".gz"}])
def test_shards_get_their_folder_and_indexes(tmp_path, counted, options):
    with rio.ShardedWriter(tmp_path / "a/b/train", index=True, **options) as writer:
        writer.write_batch({"n": range(20)})
    assert all(os.path.exists(path + ".rioidx") for path in writer.paths)
    assert counted(tmp_path / "a/b") == 20


def test_a_file_is_indexed_only_when_asked_and_whole(tmp_path, counted):
    path = tmp_path / "data"
    with pytest.raises(KeyError), rio.TFRecordWriter(path, index=True) as writer:
        raise KeyError
    writer.close()
    with rio.TFRecordWriter(path) as writer:
        writer.write(b"a")
    assert not list(tmp_path.glob("*.rioidx"))
    with rio.TFRecordWriter(path, append=True, index=True) as writer:
        writer.write(b"b")
    assert counted(path) == 2
    for target in (io.BytesIO(), os.devnull):
        with pytest.raises(ValueError, match="local file"):
            rio.TFRecordWriter(target, index=True)


@pytest.mark.parametrize("kind", ["tfrecord", "rec"])
def test_convert_makes_the_folder_and_indexes(tmp_path, counted, kind):
    target = tmp_path / f"a/b/out.{kind}"
    assert run("convert", write_rows(tmp_path, kind), target, "--shards", 2, "--index").status == 0
    assert len(list(target.parent.glob("*.rioidx"))) == 2 and counted(target.parent) == 20


def test_a_named_index_is_a_column(tmp_path):
    import pandas as pd

    frame = pd.DataFrame({"v": [7, 8]}, pd.RangeIndex(101, 105, 2, name="id"))
    expected = [rio.encode_example({"id": 101 + 2 * at, "v": 7 + at}) for at in range(2)]
    assert written(frame) == expected
    without = written({"v": [7, 8]})
    assert written(frame, {"v": rio.FixedLenFeature([], "int64")}) == without
    assert written(frame.reset_index(drop=True)) == without
    frame.to_parquet(tmp_path / "frame.parquet", row_group_size=1)
    run("convert", tmp_path / "frame.parquet", tmp_path / "out.tfrecord")
    assert list(rio.TFRecordReader(tmp_path / "out.tfrecord")) == expected


def test_chunks_whose_dictionaries_do_not_combine():
    words = [f"word {number}" for number in range(200)]
    kind = pa.dictionary(pa.int8(), pa.string())
    column = pa.chunked_array([pa.array(words[:100], kind), pa.array(words[100:], kind)])
    table = pa.table({"n": range(200), "w": column})
    assert written(table) == written({"n": range(200), "w": words})


def test_mindrecord_keeps_neither_padding_nor_a_wrong_shape(tmp_path):
    batch = rio.Batch(t=np.array([[5, 0, 0], [6, 6, 6]]), m=np.ones((2, 2, 3), int))
    batch.lengths = {"t": np.array([1, 3])}
    with rio.mindrecord.FileWriter(tmp_path / "m") as writer:
        shapes = {"t": [-1], "m": [2, 3]}
        writer.add_schema({key: {"type": "int64", "shape": each} for key, each in shapes.items()})
        writer.write_batch(batch)
        with pytest.raises(rio.SchemaError, match=r"shape \[2, 3\], found \[3, 2\]"):
            writer.write_batch({"t": [[1]], "m": np.ones((1, 3, 2), int)})
        with pytest.raises(rio.SchemaError, match=r"shape \[2, 3\], found \[3, 2\]"):
            writer.write_batch({"t": [[1]], "m": [np.ones((3, 2), int)]})
    assert [row["t"].tolist() for row in rio.Dataset(tmp_path / "m")] == [[5], [6, 6, 6]]
