"""Large numbers, tensors and partition folders come through `convert` whole, or stop it."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordio as rio
from recordio import mindrecord as mr
from recordio import mxnet
from tests.support.converting import convert, refused, rows_of


@pytest.mark.parametrize("options", [(), ("--exact",)])
def test_large_whole_floats_become_integers(options):
    Path("a.csv").write_text("id,n\n123456790.0,1.0\n,2.0\n123456791.0,3.0\n")
    Path("a.jsonl").write_text('{"id": 123456790.0}\n{"n": 2}\n{"id": 123456791}\n')
    pq.write_table(pa.table({"id": [123456790.0, None, 123456791.0]}), "a.parquet")
    for source in ("a.csv", "a.jsonl", "a.parquet"):
        assert "id int64" in convert(source, f"{source}.tfrecord", *options).out
        assert [row["id"] for row in rows_of(f"{source}.tfrecord")] == [123456790, None, 123456791]


@pytest.mark.parametrize(
    ("cell", "target"),
    [("1700000001.5", "a.tfrecord"), ("1700000001.0", "a.rec"), ("1700000001", "a.rec")],
)
def test_a_large_number_is_rounded_only_on_request(cell, target):
    Path("a.csv").write_text(f"data,label\nx,1\ny,{cell}\n")
    assert f"round {cell} in record 1 to 1700000000; --round" in refused(1, "a.csv", target)
    convert("a.csv", target, "--round", "label")
    assert [row["label"] for row in rows_of(target)] == [1.0, 1700000000.0]


def test_a_large_float32_comes_back_from_text():
    with rio.TFRecordWriter("a.tfrecord") as writer:
        writer.write({"x": np.float32(123456792)})
    for text in ("a.csv", "a.jsonl"):
        convert("a.tfrecord", text)
        assert "x float32" in convert(text, f"{text}.tfrecord", "--exact").out
        assert rows_of(f"{text}.tfrecord") == [{"x": 123456792.0}]


@pytest.mark.parametrize("cell", ["9007199254740993.0", "1" + "0" * 400 + ".5"], ids=["id", "huge"])
def test_a_cell_that_float64_would_change_stays_text(cell):
    Path("a.csv").write_text(f"id,n\n1.0,1\n{cell},2\n")
    convert("a.csv", "a.parquet")
    assert [row["id"] for row in rows_of("a.parquet")] == ["1.0", cell]


@pytest.mark.parametrize("options", [(), ("--text", "x")])
@pytest.mark.parametrize("number", ["1e400", "[1, -1e400]"])
def test_json_beyond_float64(number, options):
    Path("a.jsonl").write_text(
        f'{{"x": Infinity}}\n{{"x": {{"float": "-inf"}}}}\n{{"x": {number}}}\n'
    )
    message = refused(1, "a.jsonl", "a.parquet", *options)
    assert "line 3" in message and "too large for float64" in message


def tensor_column(permutation):
    storage = pa.array([*np.arange(72.0).reshape(3, 24).tolist()], pa.list_(pa.float32(), 24))
    type = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=permutation)
    expected = np.arange(72).reshape(3, 2, 3, 4).transpose(0, *np.add(permutation, 1))
    return pa.ExtensionArray.from_storage(type, storage)[1:], expected[1:]


@pytest.mark.parametrize("permutation", [[0, 1, 2], [0, 2, 1], [2, 0, 1]])
def test_tensor_columns(permutation):
    column, expected = tensor_column(permutation)
    flat = expected.reshape(2, -1).tolist()
    pq.write_table(pa.table({"t": column}), "a.parquet")
    convert("a.parquet", "a.mindrecord")
    assert rio.Dataset("a.mindrecord")[:]["t"].tolist() == expected.tolist()
    convert("a.parquet", "a.tfrecord")
    assert rio.Dataset("a.tfrecord")[:]["t"].tolist() == flat
    for given in (column, pa.chunked_array([column[:1], column[1:]])):
        with rio.TFRecordWriter("b.tfrecord") as writer:
            writer.write_batch({"t": given})
        assert rio.Dataset("b.tfrecord")[:]["t"].tolist() == flat
        with mr.FileWriter("b.mindrecord", overwrite=True) as writer:
            writer.add_schema({"t": {"type": "float32", "shape": list(expected.shape[1:])}})
            writer.write_batch({"t": given})
        assert rio.Dataset("b.mindrecord")[:]["t"].tolist() == expected.tolist()


def test_a_null_tensor_is_left_out():
    type = pa.fixed_shape_tensor(pa.int64(), [2, 2], permutation=[1, 0])
    column = pa.ExtensionArray.from_storage(type, pa.array([None, [1, 2, 3, 4]], type.storage_type))
    with rio.TFRecordWriter("a.tfrecord") as writer:
        writer.write_batch({"t": column})
    assert rows_of("a.tfrecord") == [{"t": None}, {"t": [1, 3, 2, 4]}]


def test_parquet_needs_no_pandas():
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2), "u1"))
    pq.write_table(pa.table({"a": [1], "b": [0.5], "c": [True], "t": tensors}), "a.parquet")
    Path("pandas.py").write_text("raise ImportError")
    script = "import runpy; runpy.run_module('recordio', run_name='__main__')"
    subprocess.run([sys.executable, "-c", script, "convert", "a.parquet", "a.tfrecord"], check=True)
    assert rows_of("a.tfrecord") == [{"a": 1, "b": 0.5, "c": 1, "t": [1, 1, 1, 1]}]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "tfrecord"])
def test_partition_folders_become_columns(suffix):
    folders = ["day=1/town=a%2Fb", "day=10/town=007", "day=__HIVE_DEFAULT_PARTITION__/town=c"]
    for number, folder in enumerate(folders):
        Path(f"run=1/data/{folder}").mkdir(parents=True)
        Path("row.jsonl").write_text(f'{{"x": {number}}}\n')
        convert("row.jsonl", f"run=1/data/{folder}/part.{suffix}")
    convert(f"run=1/data/**/*.{suffix}", "all.parquet")
    assert rows_of("all.parquet") == [
        {"x": 0, "day": 1, "town": "a/b"},
        {"x": 1, "day": 10, "town": "007"},
        {"x": 2, "day": None, "town": "c"},
    ]
    convert(f"run=1/data/day=1/*/*.{suffix}", "one.parquet", "--drop", "town")
    assert rows_of("one.parquet") == [{"x": 0, "day": 1}]


def by_day(suffix, payloads):
    for day, payload in enumerate(payloads, 1):
        Path(f"d/day={day}").mkdir(parents=True)
        if suffix == "rec":
            with contextlib.closing(mxnet.MXRecordIO(f"d/day={day}/a.rec", "w")) as records:
                records.write(payload)
        else:
            with rio.TFRecordWriter(f"d/day={day}/a.tfrecord") as writer:
                writer.write(payload)
    return f"d/**/*.{suffix}"


def joined_bytes(suffix):
    return b"".join(path.read_bytes() for path in sorted(Path("d").glob(f"*/*.{suffix}")))


def test_examples_get_their_folders_column_unless_it_is_dropped():
    # Joined Examples are one Example, in a form that encoding it again would not keep.
    files = by_day("tfrecord", [rio.encode_example({"x": 5}) + rio.encode_example({"y": 6})] * 2)
    convert(files, "a.tfrecord")
    assert rows_of("a.tfrecord") == [{"x": 5, "y": 6, "day": day} for day in (1, 2)]
    convert(files, "b.tfrecord", "--drop", "day")
    assert Path("b.tfrecord").read_bytes() == joined_bytes("tfrecord")


def test_a_column_that_examples_have_too_is_kept_or_dropped():
    files = by_day("tfrecord", [rio.encode_example({"x": 5, "day": 9})] * 2)
    convert(files, "a.tfrecord")
    assert Path("a.tfrecord").read_bytes() == joined_bytes("tfrecord")
    convert(files, "b.tfrecord", "--drop", "day")
    assert rows_of("b.tfrecord") == [{"x": 5}] * 2


@pytest.mark.parametrize(
    ("suffix", "payload"),
    [("tfrecord", b"\xffa"), ("rec", b"\xffa"), ("rec", mxnet.pack((0, 1.0, 7, 0), b"a"))],
)
def test_records_with_no_place_for_their_folders_column(suffix, payload):
    files = by_day(suffix, [payload] * 2)
    assert "--drop day" in refused(1, files, f"a.{suffix}")
    convert(files, f"a.{suffix}", "--drop", "day")
    assert Path(f"a.{suffix}").read_bytes() == joined_bytes(suffix)
    convert(files, "a.parquet")
    assert [row["day"] for row in rows_of("a.parquet")] == [1, 2]
    assert "'day'" in convert(f"d/day=1/a.{suffix}", f"b.{suffix}").err
    assert Path(f"b.{suffix}").read_bytes() == Path(f"d/day=1/a.{suffix}").read_bytes()


def test_payloads_go_untouched_between_formats_of_examples():
    payloads = [rio.encode_example({"x": 1}), rio.encode_example({"x": "a"}) + b"\x78\1", b"\xff"]
    with rio.TFRecordWriter("a.tfrecord") as writer:
        for payload in payloads:
            writer.write(payload)
    convert("a.tfrecord", "b.array_record", "--compression", "snappy")
    convert("b.array_record", "c.tfrecord")
    assert list(rio.TFRecordReader("c.tfrecord")) == payloads


def test_one_folders_column_leaves_payloads_whole():
    convert(by_day("rec", [b"\xffa"]), "a.tfrecord")
    assert list(rio.TFRecordReader("a.tfrecord")) == [b"\xffa"]


def test_a_folder_neither_replaces_a_column_nor_blocks_a_target():
    Path("lr=0.1/label=7").mkdir(parents=True)
    pq.write_table(pa.table({"data": [b"a"], "label": [1]}), "lr=0.1/label=7/a.parquet")
    convert("lr=0.1/label=7/a.parquet", "a.rec")
    assert [row["label"] for row in rows_of("a.rec")] == [1]
