"""MindRecord files as a source of `Dataset` and `Loader`."""

import io

import numpy as np
import pytest
from PIL import Image

import recordio
from recordio import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    ImageFeature,
    OptionalFeature,
    RaggedFeature,
    RawFeature,
    SparseFeature,
    TensorFeature,
    VarLenFeature,
)
from tests.support.mindrecord import write_dataset
from tests.support.results import plain

SCHEMA = {
    "id": {"type": "int64"},
    "x": {"type": "float32"},
    "name": {"type": "string"},
    "pairs": {"type": "int32", "shape": [-1]},
    "weights": {"type": "float32", "shape": [-1]},
    "grid": {"type": "float32", "shape": [2, 2]},
    **{key: {"type": "bytes"} for key in ("raw", "tensor", "image")},
}


def make_row(n):
    image = io.BytesIO()
    Image.new("RGB", (2, 1), (n, 0, 9)).save(image, "PNG")
    return {
        "id": n * 10,
        "x": n / 4,
        "name": f"é{n}",
        "pairs": np.arange(n, n + n % 2 * 2, dtype="i4"),
        "weights": np.full(n % 2 * 2, n / 2, "f4"),
        "grid": np.full((2, 2), n, "f4"),
        "raw": np.array([n, 1], ">u2").tobytes(),
        "tensor": recordio.serialize_tensor(np.full(n % 3, 0.1)),
        "image": image.getvalue(),
    }


ROWS = [make_row(n) for n in range(30)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("set") / "data", SCHEMA, ROWS, shards=2)


@pytest.mark.parametrize(
    "features",
    [
        {"id": FixedLenFeature((1,), "int16"), "x": FixedLenFeature((), "float16")},
        {"name": FixedLenFeature((), bytes), "grid": FixedLenFeature((4,), "float64")},
        {"absent": FixedLenFeature((2,), "int64", [1, 2]), "name": FixedLenFeature((), str)},
        {"absent": FixedLenFeature((), bytes, b"a")},
        {"pairs": RaggedFeature("uint8", row_splits_dtype="int64"), "id": RaggedFeature("int64")},
        {"pairs": VarLenFeature("int64"), "name": VarLenFeature(str)},
        {"pairs": OptionalFeature((2,), "int32"), "name": OptionalFeature((), str)},
        {"pairs": FixedLenSequenceFeature((2,), "int64", True, -1)},
        {"joined": SparseFeature("pairs", "weights", "float32", 40)},
        {"other": RaggedFeature("float32", "grid", [RaggedFeature.UniformRowLength(2)])},
        {"raw": RawFeature((2,), ">u2"), "image": ImageFeature((1, 2, 3))},
        {"raw": RawFeature((None,), "u1"), "tensor": TensorFeature((None,), "float64")},
    ],
    ids=repr,
)
def test_specs_mean_what_they_do_for_examples(path, features):
    examples = [recordio.encode_example(row) for row in ROWS]
    with recordio.Loader(path, features, batch_size=7) as loader:
        for start, batch in zip(range(0, 30, 7), loader, strict=True):
            expected = recordio.parse_example(examples[start : start + 7], features)
            assert repr(plain(dict(batch))) == repr(plain(expected))
    empty = recordio.Dataset(path, features)[0:0]
    assert plain(dict(empty)) == plain(recordio.parse_example([], features))


def test_a_list_of_keys_and_a_single_row(path):
    dataset = recordio.Dataset(path, ["name", "pairs"])
    assert dataset.features == {"name": FixedLenFeature((), str), "pairs": RaggedFeature("int32")}
    row = dataset[17]
    assert (list(row), row["name"], row["pairs"].tolist()) == (["name", "pairs"], "é17", [17, 18])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (bytes, "not one payload"),
        (["nope"], "no such field"),
        ("id", "list of keys"),
        ([], "at least one"),
        ({"nope": FixedLenFeature((), "int64")}, "no such field"),
        ({"id": FixedLenFeature((), "float32")}, "cannot be read as float32"),
        ({"id": ImageFeature()}, "one bytes value"),
        ({"grid": FixedLenFeature((3,), "float32")}, "cannot have the shape"),
        (recordio.Schema({}, {"id": VarLenFeature("int64")}), "no sequence features"),
    ],
)
def test_specs_that_do_not_suit_the_file(path, features, message):
    with pytest.raises(recordio.SchemaError, match=message):
        recordio.Dataset(path, features)[0]


def test_the_first_row_that_does_not_fit_is_named_and_never_skipped(path):
    features = {"id": FixedLenFeature((), "int8"), "pairs": FixedLenFeature((2,), "int64")}
    with pytest.raises(recordio.ParseError, match="expected 2 values, found 0") as caught:
        recordio.Dataset(path, features)[[1, 4, 29]]
    assert (caught.value.key, caught.value.record) == ("pairs", 4)
    with pytest.raises(recordio.ParseError, match="does not fit int8") as caught:
        list(recordio.Loader(path, {"id": features["id"]}, on_corrupt="skip"))
    assert (caught.value.path, caught.value.record) == (path, 13)


def test_doubles_are_exact_and_narrow_as_numpy_does(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, 600)) * 10.0 ** rng.integers(-9, 4, (50, 600))
    values[0, :4] = np.nan, np.inf, -0.0, 1 + 2.0**-11 + 2.0**-40
    schema = {"a": {"type": "float64", "shape": [600]}, "x": {"type": "float64"}}
    rows = [{"a": row, "x": row[3]} for row in values] + [{"a": values[1], "x": 1e39}]
    path = write_dataset(tmp_path / "data", schema, rows)
    for dtype in ("float64", "float32", "float16"):
        features = {"a": FixedLenFeature((600,), dtype), "x": FixedLenFeature((), dtype)}
        dataset = recordio.Dataset(path, features)
        expected = {"a": values.astype(dtype), "x": values[:, 3].astype(dtype)}
        assert plain(dict(dataset[:50])) == plain(expected)
    with pytest.raises(recordio.ParseError, match="does not fit float16"):
        dataset[50]


@pytest.mark.parametrize(
    "options", [{"shuffle": True}, {"shuffle": True, "shuffle_buffer": 8}, {"processes": 1}]
)
def test_ranks_share_out_whole_rows(path, options):
    seen = []
    for rank in range(2):
        with recordio.Loader(path, None, 4, rank=rank, world_size=2, **options) as loader:
            seen += [pair for b in loader for pair in zip(b["id"], b["raw"], strict=True)]
    assert sorted(seen) == [(row["id"], row["raw"]) for row in ROWS]


def test_a_file_object_gives_its_own_rows(path):
    with open(path, "rb") as file:
        dataset = recordio.Dataset(io.BytesIO(file.read()), ["id"])
    assert dataset[:]["id"].tolist() == [row["id"] for row in ROWS[:15]]
