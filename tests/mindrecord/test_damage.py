"""Cut and altered files give an error that names the file, and lose no more than they must."""

import copy
import os
from pathlib import Path

import numpy as np
import pytest

import recordio
from recordio import CorruptRecordError, ParseError, TruncatedFileError
from recordio.mindrecord import FileReader
from tests.support.mindrecord import header_of, overwrite, put_header, read_rows, write_dataset

SCHEMA = {"id": {"type": "int32"}, "data": {"type": "bytes"}}
ROWS = [{"id": n, "data": bytes([n + 1]) * 8000} for n in range(12)]
# Three blob pages of four rows, and then one raw page with records of 13 bytes.
PAGE, FIRST_PAGE = 1 << 15, 1 << 16
RAW = FIRST_PAGE + 3 * PAGE


@pytest.fixture
def path(tmp_path):
    return write_dataset(tmp_path / "data", SCHEMA, ROWS)


def salvage(paths, **options):
    with (
        pytest.warns(recordio.SkippedDataWarning),
        recordio.Loader(paths, batch_size=5, on_corrupt="skip", **options) as loader,
    ):
        return sorted(int(n) for batch in loader for n in batch["id"]), loader.skipped


def assert_refused(path, error=CorruptRecordError, match=None):
    readers = [
        read_rows,
        lambda path: list(recordio.Loader(path)),
        lambda path: recordio.Dataset(path)[:],
    ]
    for read in readers:
        with pytest.raises(error, match=match) as caught:
            read([path] if read is read_rows else path)
        assert caught.value.path == path
    return caught.value


@pytest.mark.parametrize("size", [20, 300, FIRST_PAGE, FIRST_PAGE + 9000, RAW + 12 * 13 - 1])
def test_a_cut_file(path, size):
    os.truncate(path, size)
    assert_refused(path, TruncatedFileError)


def test_rows_before_a_cut_are_delivered(path):
    os.truncate(path, RAW + 6 * 13 + 10)
    rows = FileReader(path).get_next()
    assert [next(rows) for _ in range(6)] == ROWS[:6]
    for _ in range(2):
        with pytest.raises(TruncatedFileError) as caught:
            next(rows)
    assert (caught.value.record, caught.value.offset) == (6, RAW + 6 * 13)
    assert salvage(path)[0] == list(range(6))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("length", [0, 7999, 16_008, 2**64 - 1])
def test_a_wrong_length_loses_its_group_only(path, length, shuffle):
    overwrite(path, FIRST_PAGE + PAGE + 8008, length.to_bytes(8, "little"))
    assert assert_refused(path, match="rows 4 to 7 are lost").record == 4
    ids, [loss] = salvage(path, shuffle=shuffle)
    assert ids == [0, 1, 2, 3, 8, 9, 10, 11]
    assert (loss.path, loss.offset, loss.size) == (path, FIRST_PAGE + PAGE, 4 * (8008 + 13))


@pytest.mark.parametrize(
    "record", [b"\x80\xa2id\x05", b"\x81\xa2ix\x05", b"\x81\xa2id\xa0", b"\x81\xa2id\xcf", b"\xc0"]
)
def test_a_malformed_row_is_skipped_alone(path, record):
    overwrite(path, RAW + 5 * 13 + 8, record)
    error = assert_refused(path, ParseError)
    assert (error.record, error.offset) == (5, RAW + 5 * 13)
    assert salvage(path)[0] == [n for n in range(12) if n != 5]


def test_a_shard_with_a_damaged_header_can_be_skipped(tmp_path):
    path = write_dataset(tmp_path / "set", SCHEMA, ROWS, shards=3)
    overwrite(path, 40, b"\xff")
    ids, [loss] = salvage(tmp_path / "set1")
    assert (ids, loss.path) == (list(range(4, 12)), path)


def leaves(value, place=()):
    yield place
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))


def test_no_altered_header_value_gives_other_rows(path):
    original = header_of(path)
    for *parents, key in list(leaves(original))[1:]:
        for value in (None, -1, 0, 1, 3, 2**40, 10**30, 1.5, True, "x", [], [[]], {}):
            if key == "page" and value in (None, []):
                continue  # That is an empty shard, to which an append was never committed.
            holder = header = copy.deepcopy(original)
            for parent in parents:
                holder = holder[parent]
            holder[key] = value
            put_header(path, header)
            try:
                rows = read_rows(path)
            except CorruptRecordError as error:
                assert error.path == path
            else:
                assert rows == ROWS, (parents, key, value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "0 bytes"),
        (bytes(100), "never committed"),
        (b"\xff" * 8 + b'{"a"', "no MindRecord"),
        ((100_000).to_bytes(8, "little") + b'{"a":' * 20_000, "header is damaged"),
        (b"SQLite format 3\0" + bytes(100), "an SQLite database"),
    ],
    ids=range(5),
)
def test_other_files(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(CorruptRecordError, match=message):
        FileReader(tmp_path / "file")


def test_a_huge_shape_allocates_nothing(tmp_path):
    schema = {"v": {"type": "int64", "shape": [1]}}
    path = write_dataset(tmp_path / "data", schema, [{"v": np.ones(1, "i8")}] * 1000)
    header = header_of(path)
    header["schema"][0]["schema"]["v"]["shape"] = [2**31 - 1]
    put_header(path, header)
    assert_refused(path, ParseError, "1 values")
    overwrite(path, FIRST_PAGE + 8, b"\x7f\xff\xff\xff")
    assert_refused(path, ParseError, "not an array")


def test_altered_bytes_never_give_another_kind_of_error(tmp_path):
    schema = {
        "s": {"type": "string"},
        "f": {"type": "float32"},
        "i": {"type": "int64"},
        "a": {"type": "int32", "shape": [-1]},
        "b": {"type": "float64", "shape": [2]},
    }
    row = {"s": "é", "f": 0.1, "i": -(2**40), "a": np.arange(9, dtype="i4") ** 9, "b": np.ones(2)}
    path = write_dataset(tmp_path / "data", schema, [row])
    content, refused = Path(path).read_bytes(), 0
    for offset in (*range(FIRST_PAGE, FIRST_PAGE + 72), *range(FIRST_PAGE + PAGE, len(content))):
        for mask in (0x01, 0xFF):
            overwrite(path, offset, bytes([content[offset] ^ mask]))
            for read in (read_rows, lambda path: list(recordio.Loader(path, threads=0))):
                try:
                    assert len(read(path)) == 1
                except (CorruptRecordError, ParseError) as error:
                    assert error.path == path
                    refused += 1
        overwrite(path, offset, content[offset : offset + 1])
    assert refused > 150
