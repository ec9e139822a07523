import datetime
import decimal
import itertools
import json
import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import recordio
from recordio import RaggedFeature, Schema, mindrecord, mxnet
from recordio.cli.convert._floats import shortest
from tests.support.converting import comparable, convert, refused, rows_of

GENERAL = ["tfrecord", "array_record", "mindrecord", "jsonl", "csv", "tsv", "parquet"]
COMMON = [
    {"i": 2**63 - 1, "f": math.nan, "b": b"\xff\0", "s": 'a,"b"\r\n', "v": [1.5], "p": [1, 2]},
    {"i": -(2**63), "f": -math.inf, "b": b"", "s": "=é", "v": [], "p": [3, 2**53 + 1]},
    {"i": 0, "f": -0.0, "b": b"12", "s": "", "v": [math.nan, 0.25], "p": [5, 6]},
]


def parquet(rows, schema=None):
    pq.write_table(pa.Table.from_pylist(rows, schema), "start.parquet")
    return "start.parquet"


def through(source, *formats):
    for number, format in enumerate(formats):
        convert(source, source := f"{number}.{format}", "--force")
    return source


@pytest.mark.parametrize("formats", list(itertools.product(GENERAL, repeat=2)), ids="-".join)
def test_every_pair_of_formats(formats):
    end = through(parquet(COMMON), *formats, "parquet")
    assert comparable(rows_of(end)) == comparable(COMMON)


@pytest.mark.parametrize("format", GENERAL)
def test_examples_come_back_byte_for_byte(format):
    rng = np.random.default_rng(0)
    features = {"f": RaggedFeature("float32"), "n": RaggedFeature("int64")}
    with recordio.TFRecordWriter("a.tfrecord", features=features) as writer:
        floats = rng.integers(0, 2**32, (500, 9), np.uint32).view(np.float32)
        writer.write_batch({"f": np.nan_to_num(floats), "n": [range(i % 4) for i in range(500)]})
    assert "warning" not in convert("a.tfrecord", f"b.{format}").err
    assert "warning" not in convert(f"b.{format}", "c.tfrecord").err
    assert Path("c.tfrecord").read_bytes() == Path("a.tfrecord").read_bytes()


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_nulls_empty_lists_and_sequences(format):
    ints, texts = RaggedFeature("int64"), RaggedFeature(str)
    features = Schema({"one": ints, "name": texts}, {"steps": ints, "words": texts})
    with recordio.TFRecordWriter("a.tfrecord", features=features) as writer:
        writer.write({"one": [1], "name": "", "steps": [[1], [2]], "words": [["a", "b"], []]})
        writer.write({"one": [], "steps": []})
        writer.write({})
    end = through("a.tfrecord", format, "tfrecord")
    assert Path(end).read_bytes() == Path("a.tfrecord").read_bytes()


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet", "mindrecord"])
def test_mindrecord_keeps_float64_and_shapes(format):
    shapes = {"grid": [2, 3], "rows": [-1, 2], "wide": [2, -1]}
    with mindrecord.FileWriter("a.mindrecord") as writer:
        writer.add_schema(
            {"x": {"type": "float64"}}
            | {key: {"type": "float64", "shape": shape} for key, shape in shapes.items()}
        )
        for n in (6, 2):
            arrays = {key: np.arange(6 if key == "grid" else n) / 7 for key in shapes}
            writer.write_raw_data([{"x": n / 7, **arrays}])
    end = through("a.mindrecord", format, "mindrecord")
    assert recordio.Dataset(end).features == recordio.Dataset("a.mindrecord").features
    assert rows_of(end) == rows_of("a.mindrecord")


@pytest.mark.parametrize("format", GENERAL)
@pytest.mark.parametrize("labels", [[0.1, 2.0], [[1, 2], [3, 4]], [[1, 2], [3, 4, 5]]])
def test_rec(format, labels):
    with mxnet.MXRecordIO("a.rec", "w") as writer:
        for number, label in enumerate(labels):
            writer.write(mxnet.pack((0, label, 2**63 - 1 - number, 7 * number), b"\xff" * number))
    end = through("a.rec", format, "rec")
    assert Path(end).read_bytes() == Path("a.rec").read_bytes()
    assert mxnet.MXIndexedRecordIO("1.idx", end, "r").keys == [0, 1]


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet", "rec", "mindrecord"])
def test_payloads_that_are_no_examples(format):
    with recordio.TFRecordWriter("a.tfrecord") as writer:
        for payload in (b"plain", b"\xff\xfe", b"", b"more text"):
            writer.write(payload)
    end = through("a.tfrecord", format, "tfrecord")
    assert Path(end).read_bytes() == Path("a.tfrecord").read_bytes()


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_uint64_and_bools(format):
    rows = [{"u": 2**64 - 1, "b": True}, {"u": None, "b": False}]
    schema = pa.schema({"u": pa.uint64(), "b": pa.bool_()})
    assert pq.read_table(through(parquet(rows, schema), format, "parquet")) == pa.Table.from_pylist(
        rows, schema
    )


TRICKY = [
    "1",
    "007",
    "1,5",
    "1.234",
    "NA",
    "nan",
    "true",
    "[1]",
    '{"b64": "AA=="}',
    "'",
    "'1",
    "-",
    " ",
]
TEXTS = st.one_of(
    st.sampled_from(TRICKY), st.text("'=-1,;|\t\"\r\n a#:\ufeff", max_size=4), st.text()
)


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(TEXTS, st.none() | TEXTS), min_size=1, max_size=4), st.booleans())
def test_any_text_survives_csv(pairs, both):
    rows = [{"a": a, "b": b} if both else {"a": a} for a, b in pairs]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert comparable(rows_of(through("a.jsonl", "csv", "parquet"))) == comparable(rows)


def test_csv_cells_are_no_formulas():
    texts = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1", "a;=1"]
    convert(parquet([{"=key": text, "n": -1} for text in texts]), "a.csv")
    assert Path("a.csv").read_text().splitlines() == [
        "'=key,n",
        *(f"{cell},-1" for cell in ("'=1+1", "'+cmd", "'-2+3", "'@SUM(A1)", "' =1")),
        *(f'"{cell}",-1' for cell in ("'\t=1", "a;=1")),
    ]
    assert [row["=key"] for row in rows_of(through("a.csv", "parquet"))] == texts


def test_decimals_come_back_as_they_were_typed():
    Path("a.csv").write_text(text := "price\n0.1\n19.99\n1234.567\n1e-07\n")
    assert "warning" not in convert("a.csv", "a.tfrecord").err
    assert Path(through("a.tfrecord", "csv")).read_text() == text


def test_shortest_digits():
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    typed = rng.integers(-(10**6), 10**6, 20_000) / 10.0 ** rng.integers(-12, 30, 20_000)
    values = np.concatenate([any_bits[np.isfinite(any_bits)], typed.astype(np.float32)])
    expected = [float(each if 2**24 < abs(each) <= 2**53 else str(each)) for each in values]
    assert shortest(values).tolist() == expected


def test_rounding_is_said_once_or_refused():
    Path("a.csv").write_text("time,ratio,fine\n1,0.123456789,0.5\n10000000.25,0.987654321,0.1\n")
    (line,) = convert("a.csv", "a.tfrecord").err.splitlines()
    assert "'time', 'ratio' were rounded" in line
    assert "10000000.25 in 'time', record 1, became 10000000.0" in line
    assert "would round" in refused(1, "a.csv", "b.tfrecord", "--exact")
    convert("a.csv", "b.tfrecord", "--exact", "--text", "time", "--drop", "ratio")
    assert rows_of("b.tfrecord")[1]["time"] == b"10000000.25"
    assert "rounded" in convert(parquet([{"x": 0.1}]), "c.tfrecord").err


@pytest.mark.parametrize(
    ("records", "target", "words"),
    [
        ([{"x": 1e39}], "tfrecord", "'x' (float64): 1e+39 in record 0 does not fit float32"),
        ([{"x": [1]}, {"x": [2**63]}], "tfrecord", f"{2**63} in record 1 does not fit int64"),
        ([{"x": 2**63}], "mindrecord", "does not fit int64"),
        ([{"x": [[[1], [1, 2]]]}], "tfrecord", "nest 3 deep"),
        ([{"x": 1}, {"y": 1}], "mindrecord", "'x' (int64): some records lack it, first record 1"),
        ([{"x": ["a"]}], "mindrecord", "not a list"),
        ([{"x": [[1], [1, 2]]}, {"x": []}], "mindrecord", "more than one dimension"),
        ([{"a/b": 1, "a_b": 1}], "mindrecord", "'a_b', which is taken"),
        ([{"data": "", "x": 1, "y": 1}], "rec", "cannot hold 'y'"),
        ([{"data": "", "label": 2**24 + 1}], "rec", "would round 16777217"),
        ([{"data": "", "label": "cat"}], "rec", "must be a number"),
        ([{"data": "", "label": []}, {"data": "", "label": [1]}], "rec", "at least one label"),
        ([{"data": "", "id": -1}], "rec", "does not fit uint64"),
        ([{"label": 1}], "rec", "needs a column 'data'"),
        ([{}], "csv", "no values"),
    ],
)
def test_what_a_target_cannot_hold(tmp_path, records, target, words):
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert words in refused(1, "a.jsonl", f"b.{target}")
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_what_changes_is_said():
    schema = pa.schema({"a/b": pa.bool_(), "grid": pa.list_(pa.list_(pa.int8(), 1), 2)})
    source = parquet([{"a/b": True, "grid": [[1], [2]]}], schema)
    notes = convert(source, "a.tfrecord").err
    assert "became 0 and 1: 'a/b'" in notes and "flattened: 'grid'" in notes
    assert "'a/b -> a_b'" in convert(source, "a.mindrecord").err
    assert rows_of("a.mindrecord") == [{"a_b": 1, "grid": [[1], [2]]}]


def test_parquet_types():
    columns = {
        "day": [datetime.date(2024, 2, 1), None],
        "price": [decimal.Decimal("19.99"), None],
        "kind": pa.array(["a", None]).dictionary_encode(),
        "box": [{"x": 1, "tags": ["t"]}, None],
        "nothing": [None, None],
        "holes": [[1], [None]],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    assert "record 1: feature 'holes': a list holds a null" in refused(1, "a.parquet", "a.jsonl")
    assert "became text: 'day'" in convert("a.parquet", "a.jsonl", "--drop", "holes").err
    assert list(map(json.loads, Path("a.jsonl").read_text().splitlines())) == [
        {"day": "2024-02-01", "price": 19.99, "kind": "a", "box/x": 1, "box/tags": ["t"]},
        {},
    ]


def test_a_key_that_changes_its_kind_can_be_dropped():
    with recordio.TFRecordWriter("a.tfrecord") as writer:
        for value in (1, "a"):
            writer.write(recordio.encode_example({"x": value, "y": 2}))
    assert "from int64 to bytes" in refused(1, "a.tfrecord", "a.csv")
    convert("a.tfrecord", "a.csv", "--drop", "x", "--rename", "y=z")
    assert Path("a.csv").read_text() == "z\n2\n2\n"


@pytest.mark.parametrize("format", [*GENERAL, "rec"])
def test_no_rows(format):
    Path("a.csv").write_text("data\n")
    assert "Wrote 0 records" in convert("a.csv", f"b.{format}").out
    assert "Wrote 0 records" in convert(f"b.{format}", "c.jsonl").out


@pytest.mark.parametrize("middle", ["csv", "jsonl"])
@pytest.mark.parametrize("format", ["tfrecord", "mindrecord", "rec", "parquet"])
def test_a_float32_comes_back_from_text_as_the_same_number(format, middle):
    with recordio.TFRecordWriter("start.tfrecord") as writer:
        writer.write({"data": b"x", "label": 0.1})
    convert("start.tfrecord", f"a.{format}")
    convert(f"a.{format}", f"b.{middle}")
    convert(f"b.{middle}", f"c.{format}", "--exact")
    assert rows_of(f"c.{format}")[0]["label"] == 0.10000000149011612
    is_short = "0.10000000149011612" not in Path(f"b.{middle}").read_text()
    assert is_short == (format in ("tfrecord", "rec"))
