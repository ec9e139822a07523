import numpy as np
import pytest

import recordio
from recordio import (
    RaggedArray,
    SparseArray,
)
from recordio.example.encode._table import Outline
from recordio.mindrecord import FileWriter
from recordio.mindrecord._batch_writer import MindRecordBatchWriter
from tests.support.mindrecord import exact, random_rows, random_schema, read_rows, write_dataset

LIST = {"type": "int64", "shape": [-1]}


@pytest.mark.parametrize("seed", range(10))
def test_a_loaders_batches_copy_a_dataset(tmp_path, seed):
    rng = np.random.default_rng(seed)
    schema = random_schema(rng)
    rows = random_rows(rng, schema, 100)
    path = write_dataset(tmp_path / "old", schema, rows)
    with recordio.Loader(path, batch_size=33) as loader, FileWriter(tmp_path / "new") as writer:
        writer.add_schema(schema)
        for batch in loader:
            writer.write_batch(batch)
    assert exact(read_rows(tmp_path / "new")) == exact(rows)


@pytest.mark.parametrize(
    ("entry", "column", "expected"),
    [
        ({"type": "int32"}, np.array([[1], [2]], ">u2"), [1, 2]),
        ({"type": "int32"}, np.arange(6, dtype="i4")[::-3], [5, 2]),
        ({"type": "int64"}, [True, 2**62 + 1, np.uint64(3)], [1, 2**62 + 1, 3]),
        ({"type": "int64"}, np.ma.array([1, 2]), [1, 2]),
        ({"type": "int64"}, [], []),
        ({"type": "float32"}, [0.1, 2], [float(np.float32(0.1)), 2.0]),
        ({"type": "string"}, np.array(["a", "é"]), ["a", "é"]),
        ({"type": "string"}, [np.str_("a")], ["a"]),
        ({"type": "bytes"}, [bytearray(b"a\0"), b""], [b"a\0", b""]),
        (LIST, [[], (2**62 + 1,), np.ones(1, "u1")], [[], [2**62 + 1], [1]]),
        (LIST, np.zeros((2, 0)), [[], []]),
        (LIST, RaggedArray([1, 2], [0, 0, 2]), [[], [1, 2]]),
        (LIST, SparseArray([[1, 0], [1, 1]], [7, 8], [3, 2]), [[], [7, 8], []]),
    ],
)
def test_columns_are_converted(tmp_path, entry, column, expected):
    with FileWriter(tmp_path / "data") as writer:
        writer.add_schema({"v": entry})
        writer.write_batch({"v": column})
    values = [row["v"] for row in read_rows(tmp_path / "data")]
    assert [value.tolist() if "shape" in entry else value for value in values] == expected


@pytest.mark.parametrize(
    ("entry", "column", "message"),
    [
        ({"type": "int32"}, [1, 2**31], "row 1: 2147483648 does not fit int32"),
        ({"type": "int64"}, [1, 2**63], "row 1: 9223372036854775808 does not fit"),
        ({"type": "int64"}, [1, 2**70], "row 1: expected int64"),
        ({"type": "int64"}, [1.0, 2.0], "expected int64"),
        ({"type": "int64"}, [1, None], "row 1: expected int64, found None"),
        ({"type": "int64"}, np.ma.array([1, 2], mask=[0, 1]), "row 1: .* missing value"),
        ({"type": "int64"}, [1, 2, 3], "expected 2 rows"),
        ({"type": "int64"}, 5, "list of rows"),
        ({"type": "float32"}, np.array([1, 1e39]), "row 1: .* does not fit float32"),
        ({"type": "string"}, ["a", b"b"], "row 1: expected a str"),
        ({"type": "bytes"}, b"ab", "list of rows"),
        ({"type": "int32", "shape": [2]}, [[1, 2], [3]], "row 1: 1 values do not fit"),
        (LIST, [[1], [[1], [2, 3]]], "row 1: .* unevenly"),
        (LIST, RaggedArray(RaggedArray([1], [0, 1]), [0, 0, 1]), "only one dimension"),
        (LIST, SparseArray([[1, 1]], [7], [2, 2]), "gaps"),
    ],
)
def test_a_bad_batch_writes_nothing(tmp_path, entry, column, message):
    with FileWriter(tmp_path / "data") as writer:
        writer.add_schema({"id": {"type": "int32"}, "v": entry})
        with pytest.raises(recordio.SchemaError, match=message) as caught:
            writer.write_batch({"id": [0, 1], "v": column})
        assert caught.value.key == "v"
        for keys in (["id"], ["id", "v", "w"]):
            with pytest.raises(recordio.SchemaError, match="lacks"):
                writer.write_batch({key: [] for key in keys})
    assert read_rows(tmp_path / "data") == []


@pytest.mark.parametrize(
    ("given", "shape", "stored"),
    [
        ("uint32", (), "int64"),
        ("uint64", (), "int64"),
        ("float16", (2,), "float32"),
        ("float64", (), "float64"),
        ("bool", (None,), "int32"),
        ("uint8", (None, 4, 3), "int32"),
    ],
)
def test_a_converted_column_is_widened(given, shape, stored):
    found = MindRecordBatchWriter.stored("a/b", {"a/b": Outline(np.dtype(given), shape)})
    assert found == ("a_b", Outline(np.dtype(stored), shape))


@pytest.mark.parametrize(
    ("key", "outline", "message"),
    [
        ("", Outline(bytes), "needs a name"),
        ("v", Outline(bytes, (None,)), "one string"),
        ("v", Outline(np.dtype("int64"), (None, None)), "more than one dimension"),
        ("v", Outline(np.dtype("int64"), (0,)), "no size of 0"),
        ("v", Outline(np.dtype("complex64"), (2,)), "cannot hold complex64"),
    ],
)
def test_a_column_that_cannot_be_held_is_named(key, outline, message):
    with pytest.raises(recordio.SchemaError, match=message) as caught:
        MindRecordBatchWriter.stored(key, {key: outline})
    assert caught.value.key == key
