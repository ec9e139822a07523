"""recordio and the real MindSpore read, and append to, each other's files."""

import json
import math
from pathlib import Path

import mindspore.dataset
import mindspore.mindrecord as theirs
import numpy as np
import pytest

import recordio
import recordio.mindrecord as ours
from tests.support.command import run
from tests.support.mindrecord import (
    as_declared,
    copy_case,
    exact,
    header_of,
    index_rows,
    random_rows,
    random_schema,
    read_rows,
    rows_of,
    unordered,
    write_dataset,
)

SEEDS = range(8)


def random_case(seed, calls=3):
    rng = np.random.default_rng(seed)
    schema = random_schema(rng) | {"text": {"type": "string"}}
    rows = [random_rows(rng, schema, int(rng.integers(100, 200)), least=1) for _ in range(calls)]
    for row in rows[0]:  # Enough for several pages, whatever the schema.
        row["text"] += "." * int(rng.integers(3000))
    return schema, rows, [1, 2, 3, 11][seed % 4]


def read_mind_dataset(path, schema):
    dataset = mindspore.dataset.MindDataset(path, shuffle=False)
    return [
        {key: _plain(value, schema[key]) for key, value in row.items()}
        for row in dataset.create_dict_iterator(num_epochs=1, output_numpy=True)
    ]


def _plain(value, entry):
    if entry["type"] == "bytes":
        return value.item()
    return value if "shape" in entry else value.item()


def without_final_nuls(rows):
    """MindDataset gives bytes in `S` arrays, which drop them."""
    return [
        {key: value.rstrip(b"\0") if type(value) is bytes else value for key, value in row.items()}
        for row in rows
    ]


def assert_same_pages(path, field):
    their_page, our_page = theirs.MindPage(path), ours.MindPage(path)
    assert our_page.candidate_fields == their_page.candidate_fields
    their_page.category_field = our_page.category_field = field
    assert our_page.read_category_info() == their_page.read_category_info()
    for category in json.loads(our_page.read_category_info())["categories"][:2]:
        for page in {0, (category["count"] - 1) // 50}:
            expected = exact(their_page.read_at_page_by_id(category["id"], page, 50))
            assert exact(our_page.read_at_page_by_name(category["name"], page, 50)) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_mindspore_reads_our_files(tmp_path, seed):
    schema, calls, shards = random_case(seed)
    path = write_dataset(tmp_path / "data", schema, *calls, shards=shards)
    rows = read_rows(path)
    assert unordered(rows) == unordered(row for call in calls for row in call)
    their_rows = read_rows(path, theirs.FileReader)
    assert exact(their_rows) == exact(rows)
    assert list(their_rows[0]) == list(rows[0])
    assert exact(read_mind_dataset(path, schema)) == exact(without_final_nuls(rows))
    assert_same_pages(path, "key")


@pytest.mark.parametrize("seed", SEEDS)
def test_we_read_mindspore_files(tmp_path, seed):
    schema, calls, shards = random_case(seed + 100)
    path = write_dataset(
        tmp_path / "data", schema, *calls, shards=shards, writer_class=theirs.FileWriter
    )
    rows = read_rows(path, theirs.FileReader)
    assert len(rows) == sum(map(len, calls))
    assert exact(read_rows(path)) == exact(rows)
    with recordio.Loader(path, batch_size=100) as loader:
        assert exact(rows_of(loader, schema)) == exact(as_declared(rows, schema))
    assert_same_pages(path, "key")


@pytest.mark.parametrize("seed", SEEDS)
def test_one_shard_has_the_same_bytes_and_index(tmp_path, seed):
    schema, calls, _ = random_case(seed + 200, calls=1)
    paths = []
    for library in (theirs, ours):
        (folder := tmp_path / library.__name__).mkdir()
        paths.append(
            write_dataset(
                folder / "data",
                schema,
                *calls,
                index=["text", "key"],
                writer_class=library.FileWriter,
            )
        )
    assert header_of(paths[1]) == header_of(paths[0])
    assert Path(paths[1]).read_bytes() == Path(paths[0]).read_bytes()
    assert index_rows(paths[1]) == index_rows(paths[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_each_side_appends_to_the_other(tmp_path, seed):
    schema, calls, shards = random_case(seed + 300, calls=4)
    first, second = (ours, theirs) if seed < 4 else (theirs, ours)
    path = write_dataset(
        tmp_path / "data", schema, calls[0], shards=shards, writer_class=first.FileWriter
    )
    for library, rows in zip((second, first, second), calls[1:], strict=True):
        writer = library.FileWriter.open_for_append(path)
        writer.write_raw_data(list(rows))
        writer.commit()
    rows = read_rows(path, theirs.FileReader)
    assert unordered(rows) == unordered(row for call in calls for row in call)
    assert exact(read_rows(path)) == exact(rows)
    assert_same_pages(path, "key")


def test_parallel_writer(tmp_path):
    schema, calls, _ = random_case(1)
    write_dataset(tmp_path / "data", schema, *calls, shards=2, parallel_writer=True)
    paths = [str(tmp_path / "data0"), str(tmp_path / "data1")]
    assert exact(read_rows(paths, theirs.FileReader)) == exact(calls[0] + calls[2] + calls[1])
    assert exact(read_rows(paths[1], theirs.FileReader)) == exact(calls[1])


def test_batches_empty_shards_and_a_rebuilt_index(tmp_path):
    with ours.FileWriter(tmp_path / "data", 3) as writer:
        writer.add_schema({"x": {"type": "float32"}, "ids": {"type": "int64", "shape": [-1]}})
        writer.write_batch({"x": np.array([0.5, 0.25]), "ids": [[1, 2**40], []]})
    (tmp_path / "data1.db").unlink()
    assert run("index", tmp_path / "data1").status == 0
    rows = read_rows(str(tmp_path / "data2"), theirs.FileReader)
    assert [(row["x"], row["ids"].tolist()) for row in rows] == [(0.5, [1, 2**40]), (0.25, [])]


@pytest.mark.parametrize("columns", [None, ["x"]])
def test_values_that_mindspore_cannot_write(tmp_path, columns):
    schema = {"x": {"type": "float64"}, "data": {"type": "bytes"}}
    rows = [{"x": x, "data": b""} for x in (math.nan, math.inf, -math.inf, 0.5)]
    path = write_dataset(tmp_path / "data", schema, rows)
    expected = [{key: row[key] for key in columns or row} for row in rows]
    assert exact(read_rows(path, theirs.FileReader, columns=columns)) == exact(expected)


def test_float_categories_have_the_same_names(tmp_path):
    rows = [{"x": x} for x in (0.1, 7 / 3, -2.5, 0.1)]
    assert_same_pages(write_dataset(tmp_path / "data", {"x": {"type": "float64"}}, rows), "x")


def test_appending_to_format_version_2(tmp_path, corpus):
    path, case = copy_case(corpus / "mindrecord" / "public" / "version2_arrays", tmp_path)
    with ours.FileWriter.open_for_append(path) as writer:
        writer.write_raw_data(case["rows"])
    assert header_of(path)["version"] == "2.0"
    assert len(rows := read_rows(path, theirs.FileReader)) == 2 * len(case["rows"])
    assert unordered(rows) == unordered(read_rows(path))


def test_the_shards_that_mindspore_leaves_when_it_overwrites_are_refused(tmp_path):
    for shards in (4, 2):
        writer = theirs.FileWriter(str(tmp_path / "data"), shards, overwrite=True)
        writer.add_schema({"id": {"type": "int32"}})
        writer.write_raw_data([{"id": shards}] * 4)
        writer.commit()
    assert recordio.Dataset(tmp_path / "data0")[:]["id"].tolist() == [2] * 4
    with pytest.raises(recordio.CorruptRecordError, match=r"data2.*left over"):
        recordio.Dataset(tmp_path)
