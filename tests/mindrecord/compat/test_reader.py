import json
import os
import sqlite3
import tracemalloc

import pytest

import recordio
from recordio import mindrecord as mr
from tests.support.mindrecord import header_of, overwrite, put_header, read_rows, write_dataset

SCHEMA = {"id": {"type": "int32"}, "kind": {"type": "string"}, "data": {"type": "bytes"}}
KINDS = ["cat", "d'o\0g", "é"]
ROWS = [{"id": n, "kind": KINDS[n % 3], "data": bytes([n]) * 9000} for n in range(12)]


@pytest.fixture
def path(tmp_path):
    return write_dataset(tmp_path / "set", SCHEMA, ROWS, shards=3)


def test_one_path_opens_the_set_and_a_list_does_not(path, tmp_path):
    assert read_rows(tmp_path / "set2") == ROWS
    assert read_rows([tmp_path / "set2", path]) == ROWS[8:] + ROWS[:4]
    assert len(recordio.Dataset(tmp_path / "set1")) == len(recordio.Dataset(tmp_path)) == 12
    assert recordio.Dataset([tmp_path / "set1"])[:]["id"].tolist() == [4, 5, 6, 7]


def test_columns(path):
    assert read_rows(path, columns=["id"]) == [{"id": row["id"]} for row in ROWS]
    assert read_rows(path, columns=["data"]) == [{"data": row["data"]} for row in ROWS]
    assert read_rows(path, columns=[]) == ROWS
    with pytest.raises(RuntimeError, match="no field 'nope'"):
        mr.FileReader(path, columns=["nope"])
    with pytest.raises(mr.ParamTypeError):
        mr.FileReader(path, columns="id")
    with pytest.raises(mr.ParamValueError):
        mr.FileReader(path, num_consumer=0)


def test_get_next_continues_its_one_pass(path):
    with mr.FileReader(path) as reader:
        assert [next(reader.get_next()) for _ in range(2)] == ROWS[:2]
        assert list(reader) == ROWS[2:]
        assert list(reader.get_next()) == []
    with pytest.raises(ValueError, match="closed"):
        next(reader.get_next())


def test_a_missing_shard_is_an_error(path, tmp_path):
    (tmp_path / "set1").unlink()
    for read in (mr.FileReader, mr.MindPage, recordio.Dataset, mr.FileWriter.open_for_append):
        with pytest.raises(FileNotFoundError, match="set1") as caught:
            read(path)
        assert isinstance(caught.value, mr.MRMOpenError)


def test_renamed_files(path, tmp_path):
    os.rename(write_dataset(tmp_path / "one", SCHEMA, ROWS), tmp_path / "renamed")
    assert read_rows(tmp_path / "renamed") == ROWS
    os.symlink(path, tmp_path / "link")
    assert read_rows(tmp_path / "link") == ROWS
    for shard in "012":
        os.rename(tmp_path / f"set{shard}", tmp_path / f"new{shard}")
    write_dataset(tmp_path / "other", SCHEMA, ROWS[:3], shards=3)
    assert read_rows(tmp_path / "new1") == ROWS
    os.rename(tmp_path / "new1", tmp_path / "lone")
    with pytest.raises(FileNotFoundError, match="renamed from 'set1'"):
        mr.FileReader(tmp_path / "lone")


def test_a_header_cannot_lead_out_of_its_folder(path):
    put_header(path, header_of(path) | {"shard_addresses": ["/x/set0", "../set1", "set2"]})
    assert read_rows(path) == ROWS


@pytest.mark.parametrize("read", [read_rows, lambda paths: list(recordio.Loader(paths))])
def test_files_that_do_not_belong_together(path, tmp_path, read):
    other = write_dataset(tmp_path / "other", SCHEMA | {"id": {"type": "int64"}}, ROWS)
    with pytest.raises(recordio.CorruptRecordError, match="'id' is int64 here, and int32 there"):
        read([path, other])
    os.replace(other, tmp_path / "set1")
    with pytest.raises(recordio.CorruptRecordError, match="expected shard 1 of 3"):
        read(path)


@pytest.mark.parametrize("has_index", [True, False])
def test_mind_page(path, tmp_path, has_index):
    if not has_index:
        (tmp_path / "set1.db").unlink()
    with mr.MindPage(path) as page:
        assert page.candidate_fields == ["id", "kind"]
        with pytest.raises(RuntimeError, match="category_field"):
            page.read_category_info()
        with pytest.raises(mr.MRMDefineCategoryError):
            page.category_field = "data"
        page.category_field = "kind"
        categories = [{"count": 4, "id": n, "name": name} for n, name in enumerate(KINDS)]
        assert json.loads(page.read_category_info()) == {"categories": categories, "key": "kind_0"}
        assert page.read_at_page_by_name(KINDS[1], 0, 3) == ROWS[1:10:3]
        assert page.read_at_page_by_id(1, 1, 3) == [ROWS[10]]
        for wrong in ((3, 0, 1), (0, 2, 2), (0, 10**30, 1)):
            with pytest.raises(mr.MRMFetchDataError):
                page.read_at_page_by_id(*wrong)
        with pytest.raises(mr.MRMFetchDataError):
            page.read_at_page_by_name("' OR 1 --\ud800", 0, 1)
        with pytest.raises(mr.ParamValueError):
            page.read_at_page_by_id(0, 0, 0)
        page.category_field = "id"
        assert page.read_at_page_by_id(2, 0, 10**30) == [ROWS[10]]


def test_mind_page_on_special_floats(tmp_path):
    values = {"-Inf": "-inf", "2.0": "2.0", "Inf": "inf", "NaN": "nan"}
    rows = [{"x": float(value)} for value in values.values()]
    schema = {"x": {"type": "float64"}}
    assert mr.MindPage(write_dataset(tmp_path / "automatic", schema, rows)).candidate_fields == []
    with pytest.warns(UserWarning, match="'x' holds NaN or infinity"):
        page = mr.MindPage(write_dataset(tmp_path / "chosen", schema, rows, index=["x"]))
    page.category_field = "x"
    assert {name: repr(page.read_at_page_by_name(name, 0, 9)[0]["x"]) for name in values} == values


def read_cats(path):
    page = mr.MindPage(path)
    page.category_field = "kind"
    return page.read_at_page_by_name("cat", 0, 100)


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM INDEXES WHERE ROW_ID = 0",
        "UPDATE INDEXES SET kind_0 = 'cat'",
        "UPDATE INDEXES SET kind_0 = NULL",
        "UPDATE INDEXES SET kind_0 = CAST(x'ff' AS TEXT)",
        "UPDATE INDEXES SET PAGE_ID_BLOB = 7",
        "UPDATE INDEXES SET PAGE_OFFSET_BLOB_END = 1 << 60",
        "UPDATE INDEXES SET PAGE_OFFSET_RAW = 'x'",
        "UPDATE INDEXES SET PAGE_OFFSET_RAW = PAGE_OFFSET_RAW + 1",
        "ALTER TABLE INDEXES RENAME COLUMN kind_0 TO other",
        "ALTER TABLE INDEXES RENAME TO T; CREATE VIEW INDEXES AS SELECT * FROM T",
    ],
)
def test_an_altered_index_is_an_error(path, change):
    database = sqlite3.connect(f"{path}.db")
    database.executescript(change)
    database.close()
    with pytest.raises(recordio.CorruptRecordError, match="set0"):
        read_cats(path)
    assert read_rows(path) == ROWS


@pytest.mark.parametrize("size", [0, 50, 5000])
def test_a_cut_index_is_an_error(path, size):
    os.truncate(f"{path}.db", size)
    with pytest.raises(recordio.CorruptRecordError, match=r"set0\.db"):
        read_cats(path)


def test_mind_page_on_a_cut_data_file(path):
    os.truncate(path, (1 << 16) + 100)
    with pytest.raises(recordio.TruncatedFileError, match="set0"):
        read_cats(path)


def test_names_of_any_length_and_keys_in_any_order(tmp_path):
    row = {"n" * size: size for size in (1, 6, 7, 8, 9, 31, 32, 300)} | {"a": 1, "b": 2}
    path = write_dataset(tmp_path / "data", {name: {"type": "int32"} for name in row}, [row])
    assert read_rows(path) == [row]
    with open(path, "rb") as file:
        overwrite(path, file.read().index(b"\xa1a\x01\xa1b\x02"), b"\xa1b\x03\xa1a\x04")
    assert read_rows(path) == [row | {"a": 4, "b": 3}]


@pytest.mark.parametrize(
    "opener", [mr.FileReader, mr.MindPage, mr.FileWriter, mr.FileWriter.open_for_append]
)
def test_a_url_is_refused_without_showing_its_credentials(opener):
    with pytest.raises(mr.ParamValueError, match="local path") as caught:
        opener("memory://user:secret@folder/data?signature=secret")
    assert "secret" not in str(caught.value)


def test_a_file_url_is_a_local_path(path):
    assert read_rows(f"file://{path}") == ROWS


def test_errors_have_the_names_and_the_message_attribute_of_mindspore():
    for name in ("MRMValidateDataError", "MRMDefineBlobError", "PathNotExistsError"):
        assert issubclass(getattr(mr, name), mr.MindRecordException)
    with pytest.raises(mr.MindRecordException) as caught:
        mr.FileReader([])
    assert caught.value.error_msg == "the list of files is empty"


def test_a_false_header_length_allocates_little(path):
    os.truncate(path, 1 << 27)
    overwrite(path, 0, (100 << 20).to_bytes(8, "little"))
    tracemalloc.start()
    try:
        with pytest.raises(recordio.CorruptRecordError, match=r"set0.*header is damaged"):
            mr.FileReader(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()
