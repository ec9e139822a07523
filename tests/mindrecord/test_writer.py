import math
import os
import pickle
import resource
from pathlib import Path

import numpy as np
import pytest

import recordio
from recordio import mindrecord as mr
from tests.support.command import run
from tests.support.mindrecord import (
    exact,
    header_of,
    index_rows,
    random_rows,
    random_schema,
    read_rows,
    unordered,
    unpack_case,
    write_dataset,
)

SCHEMA = {"id": {"type": "int32"}, "data": {"type": "bytes"}}


def numbered(start, stop, size=3):
    return [{"id": number, "data": bytes(size)} for number in range(start, stop)]


def ids(opened):
    return [row["id"] for row in read_rows(opened)]


@pytest.fixture
def writer(tmp_path):
    writer = mr.FileWriter(tmp_path / "data")
    assert writer.set_header_size(1 << 14) == writer.set_page_size(1 << 15) == mr.SUCCESS
    return writer


@pytest.mark.parametrize("seed", range(12))
def test_random_rows_survive_writing_and_appending(tmp_path, seed):
    rng = np.random.default_rng(seed)
    schema = random_schema(rng)
    calls = [random_rows(rng, schema, int(rng.integers(1, 150))) for _ in range(4)]
    shards = [1, 1, 3, 20][seed % 4]
    path = write_dataset(tmp_path / "data", schema, *calls[:2], shards=shards)
    with mr.FileWriter.open_for_append(path) as writer:
        for rows in calls[2:]:
            writer.write_raw_data(rows)
    compared = exact if shards == 1 else unordered
    assert compared(read_rows(path)) == compared(row for rows in calls for row in rows)
    assert len(os.listdir(tmp_path)) == 2 * shards


@pytest.mark.parametrize(
    "name",
    [
        *("arrays", "empty", "float_edges", "full_page", "int32_blob", "int64_blob"),
        *("no_blob", "only_blob", "scalars", "several_blobs", "unicode"),
    ],
)
def test_the_bytes_are_mindspores(tmp_path, name):
    theirs, case = unpack_case(name, tmp_path / "theirs")
    ours = tmp_path / case["open"]
    with mr.FileWriter(ours) as writer:
        writer.set_header_size(1 << 14)
        writer.set_page_size(1 << 15)
        assert writer.add_schema(case["schema"], header_of(theirs)["schema"][0]["desc"]) == 0
        if case["index_fields"]:
            writer.add_index(case["index_fields"])
        if case["rows"]:
            writer.write_raw_data(case["rows"])
    assert header_of(ours) == header_of(theirs)
    assert ours.read_bytes() == Path(theirs).read_bytes()


@pytest.mark.parametrize("name", ["multi_page", "multi_page_shards", "appended", "only_blob"])
def test_a_rebuilt_index_is_mindspores(tmp_path, name):
    _, case = unpack_case(name, tmp_path)
    for file, rows in zip(case["files"], case["rows_per_file"], strict=True):
        expected = index_rows(tmp_path / file)
        (tmp_path / f"{file}.db").unlink()
        assert run("index", tmp_path / file).status == 0
        assert len(expected[1]) == rows
        assert index_rows(tmp_path / file) == expected


def test_a_group_that_outgrows_its_raw_page_moves(tmp_path):
    schema = {"text": {"type": "string"}, "data": {"type": "bytes"}}
    sizes = [(20_000, 30_000), (5_000, 5_000), (10_000, 1), (10, 1)]
    rows = [{"text": "t" * text, "data": bytes(data)} for text, data in sizes]
    path = write_dataset(tmp_path / "data", schema, *([row] for row in rows))
    assert read_rows(path) == rows
    raw = [page for page in header_of(path)["page"] if page["page_type"] == "RAW_DATA"]
    assert [page["row_group_ids"] for page in raw] == [[{"id": n, "offset": 0}] for n in (0, 1)]


def test_rows_are_spread_in_order_and_evenly(tmp_path):
    write_dataset(tmp_path / "a", SCHEMA, numbered(0, 4), numbered(4, 5), numbered(5, 9), shards=3)
    assert [ids([tmp_path / f"a{n}"]) for n in range(3)] == [[0, 1, 5], [2, 4, 6], [3, 7, 8]]


def test_parallel_writer_deals_calls_to_independent_shards(tmp_path):
    calls = numbered(0, 2), numbered(2, 3), numbered(3, 5)
    write_dataset(tmp_path / "a", SCHEMA, *calls, shards=2, parallel_writer=True)
    assert [ids(tmp_path / name) for name in ("a0", "a1")] == [[0, 1, 3, 4], [2]]


def test_more_shards_than_descriptors(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 40, hard))
    try:
        path = write_dataset(tmp_path / "a", SCHEMA, numbered(0, 150), shards=101)
        assert path.endswith("a000")
        assert ids(path) == list(range(150))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_values_that_mindspore_mishandles_are_kept(tmp_path):
    schema = {"x": {"type": "float64"}, "s": {"type": "string"}, "b": {"type": "bytes"}}
    floats = [math.nan, math.inf, -math.inf, -0.0, 2.0, 1e-9, 1e300]
    rows = [{"s": "a\0'); DROP TABLE INDEXES; --ENCRYPT", "x": x, "b": b""} for x in floats]
    assert exact(read_rows(write_dataset(tmp_path / "data", schema, rows))) == exact(rows)


def test_arrays_of_any_strides(tmp_path):
    schema = {"m": {"type": "int64", "shape": [-1, 2]}, "z": {"type": "float32", "shape": []}}
    rows = [{"m": np.arange(6, dtype="int64").reshape(2, 3).T, "z": np.array(5, "float32")}]
    assert exact(read_rows(write_dataset(tmp_path / "data", schema, rows))) == exact(rows)


@pytest.mark.parametrize(
    ("entry", "stored", "good", "bad"),
    [
        (
            {"type": "int32"},
            1,
            [np.int32(1), True, np.int64(1), np.uint8(1), np.array([1])],
            [1.5, None, 2**31, np.int64(-(2**31) - 1), [1, 2], np.ma.masked],
        ),
        ({"type": "int64"}, 1, [np.int32(1)], [2**63, np.uint64(2**63), 10**5000, "1"]),
        ({"type": "float32"}, 0.0, [0, np.float64(0), False], [1e39, 2**24 + 1, None, 1j]),
        ({"type": "float64"}, 1.0, [1, np.float32(1)], [2**53 + 1, "1"]),
        ({"type": "string"}, "é", [np.str_("é")], [b"", "\ud800", 1]),
        ({"type": "bytes"}, b"a", [bytearray(b"a"), memoryview(b"a"), np.bytes_(b"a")], ["", 1]),
        (
            {"type": "int32", "shape": [-1, 2]},
            np.ones((1, 2), "i4"),
            [[1, 1], np.ones(2, "i8"), np.ones(2, ">i4")],
            [2, np.ones(3, "i4"), np.full(2, 0.5), [1, None], [[1], [1, 2]], [1, 2**31]],
        ),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_a_row_is_converted_or_refused_and_never_dropped(
    writer, tmp_path, entry, stored, good, bad
):
    writer.add_schema({"v": entry})
    rows = [{"v": value, "extra": object()} for value in good]
    for row in [{}, *({"v": value} for value in bad)]:
        with pytest.raises(recordio.SchemaError, match=f"'v': row {len(rows)}: ") as caught:
            writer.write_raw_data([*rows, row])
        assert isinstance(caught.value, mr.MRMWriteDatasetError)
    assert writer.write_raw_data(rows) == mr.SUCCESS
    assert all(row["v"] is value for row, value in zip(rows, good, strict=True))
    assert writer.commit() == mr.SUCCESS
    assert exact(read_rows(tmp_path / "data")) == exact([{"v": stored}] * len(good))


def test_a_refused_call_leaves_the_writer_usable(writer, tmp_path):
    with pytest.raises(mr.MRMGetMetaError):
        writer.write_raw_data(numbered(0, 1))
    writer.add_schema(SCHEMA)
    writer.write_raw_data(numbered(0, 1, (1 << 15) - 8))
    with pytest.raises(mr.MRMWriteDatasetError, match="row 1 needs 32769 bytes"):
        writer.write_raw_data(numbered(7, 8) + numbered(8, 9, (1 << 15) - 7))
    with pytest.raises(mr.MRMWriteDatasetError, match="header"):
        writer.write_raw_data(numbered(0, 120, 20_000))
    with pytest.raises(RuntimeError, match="no row"):
        writer.write_raw_data([])
    with pytest.raises(RuntimeError, match="parallel_writer"):
        writer.write_raw_data(numbered(0, 1), True)
    for wrong in ({"id": 1}, [1], None):
        with pytest.raises(mr.ParamTypeError):
            writer.write_raw_data(wrong)
    with pytest.raises(mr.MRMInvalidPageSizeError, match="once rows"):
        writer.set_page_size(1 << 16)
    with pytest.raises(mr.MRMAddIndexError, match="once rows"):
        writer.add_index(["id"])
    writer.write_raw_data(numbered(1, 2))
    writer.commit()
    assert ids(tmp_path / "data") == [0, 1]
    with pytest.raises(mr.MRMCommitError):
        writer.commit()
    with pytest.raises(mr.MRMWriteDatasetError, match="closed"):
        writer.write_raw_data(numbered(1, 2))


def test_rows_up_to_a_full_header_can_be_committed(writer, tmp_path):
    writer.add_schema(SCHEMA)
    with pytest.raises(mr.MRMWriteDatasetError, match="header"):
        for written in range(200):
            writer.write_raw_data(numbered(written, written + 1, 20_000))
    writer.commit()
    assert written > 80
    assert ids(tmp_path / "data") == list(range(written))


@pytest.mark.parametrize(
    "arguments",
    [("",), (7,), ("a/",), (" a",), ("a;b",), ("a", 0), ("a", 1001), ("a", True), ("a", 1, 1)],
)
def test_bad_arguments(arguments):
    with pytest.raises(mr.ParamValueError) as caught:
        mr.FileWriter(*arguments)
    assert isinstance(caught.value, recordio.RecordIOError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("schema", "error"),
    [
        ({}, mr.MRMInvalidSchemaError),
        ({"a-b": {"type": "int32"}}, mr.MRMInvalidSchemaError),
        ({"a\n": {"type": "int32"}}, mr.MRMInvalidSchemaError),
        ({"a": {"type": "uint8"}}, mr.MRMInvalidSchemaError),
        ({"a": "int32"}, mr.MRMInvalidSchemaError),
        ({"a": {"type": "bytes", "shape": [1]}}, mr.MRMInvalidSchemaError),
        ({"a": {"type": "int32", "shape": 3}}, mr.MRMInvalidSchemaError),
        *(
            ({"a": {"type": "int32", "shape": shape}}, mr.MRMBuildSchemaError)
            for shape in ([-1, -1], [0], [-2], [1.0], [2**31], [1] * 31)
        ),
    ],
)
def test_bad_schemas(writer, schema, error):
    with pytest.raises(error):
        writer.add_schema(schema)
    writer.add_schema(SCHEMA)
    with pytest.raises(mr.MRMAddSchemaError):
        writer.add_schema(SCHEMA)


def test_bad_index_fields_and_sizes_are_refused_at_once(writer):
    writer.add_schema(SCHEMA | {name: {"type": "int32"} for name in ("ID", "1st", "inc")})
    with pytest.raises(mr.MRMDefineIndexError):
        writer.add_index(["data"])
    for fields in (["nope"], ["id", "id"], ["id", "ID"], ["1st"], ["inc"]):
        with pytest.raises(mr.MRMAddIndexError):
            writer.add_index(fields)
    for fields in ("id", [], [1]):
        with pytest.raises(mr.ParamTypeError):
            writer.add_index(fields)
    for size in (1 << 13, (1 << 16) + 2, 1 << 29):
        with pytest.raises(mr.MRMInvalidHeaderSizeError):
            writer.set_header_size(size)
        with pytest.raises(mr.MRMInvalidPageSizeError):
            writer.set_page_size(size)


def test_the_automatic_index_takes_what_it_can(tmp_path):
    names = ["A", "a", "1st", "INC", "select", *(f"x{number}" for number in range(1000))]
    row = {name: number for number, name in enumerate(names)}
    path = write_dataset(tmp_path / "a b%#", {name: {"type": "int64"} for name in names}, [row])
    assert read_rows(path) == [row]
    fields = mr.MindPage(path).candidate_fields
    assert (fields[:3], len(fields)) == (["A", "select", "x0"], 996)


def test_an_existing_file_needs_overwrite(tmp_path):
    path = write_dataset(tmp_path / "data", SCHEMA, numbered(0, 1))
    with pytest.raises(FileExistsError, match="overwrite=True") as caught:
        write_dataset(path, SCHEMA, numbered(1, 2))
    assert isinstance(caught.value, mr.MRMOpenError)
    with mr.FileWriter(path, overwrite=True) as writer:
        writer.add_schema(SCHEMA)
        writer.write_raw_data(numbered(2, 3))
        assert ids(path) == [0]
    assert ids(path) == [2]
    with pytest.raises(RuntimeError, match="folder"):
        write_dataset(tmp_path / "absent" / "data", SCHEMA, numbered(0, 1))
