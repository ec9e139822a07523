"""Whatever stops a writer, the rows that were committed before stay readable."""

import errno
import gc
import itertools
import os
import shutil

import pytest

import recordio
from recordio import mindrecord as mr
from tests.support.mindrecord import index_rows, read_rows, write_dataset

SCHEMA = {"text": {"type": "string"}, "data": {"type": "bytes"}}


def rows(start, stop):
    return [{"text": f"{n:3000}", "data": bytes([n]) * 12_000} for n in range(start, stop)]


def contents(folder):
    return {file.name: file.stat().st_size for file in folder.iterdir()}


def append(path, new):
    with mr.FileWriter.open_for_append(path) as writer:
        writer.write_raw_data(new)


def test_a_block_that_raises_changes_nothing(tmp_path):
    path = write_dataset(tmp_path / "data", SCHEMA, rows(0, 3))
    before = contents(tmp_path)
    replacing = mr.FileWriter(path, overwrite=True)
    replacing.add_schema(SCHEMA)
    for writer in (replacing, mr.FileWriter.open_for_append(path)):
        with pytest.raises(KeyError), writer:
            writer.write_raw_data(rows(3, 20))
            raise KeyError
        assert contents(tmp_path) == before
        assert read_rows(path) == rows(0, 3)


def test_a_dropped_writer_warns_and_leaves_nothing(tmp_path):
    writer = mr.FileWriter(tmp_path / "data")
    writer.add_schema(SCHEMA)
    writer.write_raw_data(rows(0, 1))
    with pytest.warns(RuntimeWarning, match="without commit"):
        del writer
        gc.collect()
    assert contents(tmp_path) == {}


def test_nothing_is_committed_after_a_failed_write(tmp_path, monkeypatch):
    path = write_dataset(tmp_path / "data", SCHEMA, rows(0, 3))
    writer = mr.FileWriter.open_for_append(path)
    writer.write_raw_data(rows(3, 9))

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError) as caught:
        patch.setattr(os, "pwrite", full)
        writer.write_raw_data(rows(9, 12))
    assert caught.value.filename == path
    with pytest.raises(OSError, match="earlier write failed"):
        writer.commit()
    append(path, rows(3, 4))
    assert read_rows(path) == rows(0, 4)


def test_one_appender_at_a_time(tmp_path):
    path = write_dataset(tmp_path / "data", SCHEMA, rows(0, 4), shards=2)
    with mr.FileWriter.open_for_append(path), pytest.raises(mr.MRMOpenForAppendError):
        mr.FileWriter.open_for_append(tmp_path / "data1")
    append(tmp_path / "data1", rows(4, 5))
    assert len(read_rows(path)) == 5


def test_a_cut_file_is_not_appended_to(tmp_path):
    path = write_dataset(tmp_path / "data", SCHEMA, rows(0, 4))
    os.truncate(path, os.path.getsize(path) - 1)
    for _ in range(2):  # The first refusal must give up its lock.
        with pytest.raises(recordio.TruncatedFileError):
            mr.FileWriter.open_for_append(path)


def test_appending_to_a_renamed_file_without_an_index(tmp_path):
    os.rename(write_dataset(tmp_path / "old", SCHEMA, rows(0, 2)), tmp_path / "new")
    append(tmp_path / "new", rows(2, 3))
    assert read_rows(tmp_path / "new") == rows(0, 3)
    assert (tmp_path / "new.db").exists()


def append_and_die(path, new, fatal_call):
    """Append in a child that dies halfway through one of its writes. Return whether it did."""
    if (child := os.fork()) == 0:
        calls, real = itertools.count(), os.pwrite

        def pwrite(descriptor, data, offset):
            if next(calls) < fatal_call:
                return real(descriptor, data, offset)
            # The system writes each page of memory whole or not at all.
            real(
                descriptor, data[: max((offset + len(data) - 1) // 4096 * 4096 - offset, 0)], offset
            )
            os._exit(9)

        os.pwrite = pwrite
        try:
            append(path, new)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("old", [3, 61], ids=["short header", "long header"])
def test_an_append_that_is_killed_at_any_write(tmp_path, old):
    original = write_dataset(tmp_path / "original", SCHEMA, rows(0, old))
    path = str(tmp_path / "data")
    for fatal_call in itertools.count():
        shutil.copyfile(original, path)
        died = append_and_die(path, rows(old, old + 8), fatal_call)
        survivors = read_rows(path)
        assert survivors in ([rows(0, old)] if died else []) + [rows(0, old + 8)]
        append(path, rows(100, 101))
        assert read_rows(path) == survivors + rows(100, 101)
        if not died:
            break
    assert fatal_call > 8


def test_appending_through_a_link_keeps_the_real_index_current(tmp_path):
    path = write_dataset(tmp_path / "data", SCHEMA, rows(0, 2))
    os.symlink(path, tmp_path / "link")
    append(tmp_path / "link", rows(2, 3))
    assert sorted(contents(tmp_path)) == ["data", "data.db", "link"]
    assert len(index_rows(path)[1]) == 3


@pytest.mark.parametrize("ending", ["abandon", "write", "commit"])
@pytest.mark.parametrize("in_place", [False, True])
def test_an_appender_leaves_alone_what_was_written_since_it_opened(tmp_path, ending, in_place):
    path = write_dataset(tmp_path / "data", SCHEMA, rows(0, 2))
    newer = write_dataset(tmp_path / "newer", SCHEMA, rows(10, 30))
    writer = mr.FileWriter.open_for_append(path)
    (shutil.copyfile if in_place else os.replace)(newer, path)
    with pytest.raises(KeyError if ending == "abandon" else OSError), writer:
        if ending == "abandon":
            raise KeyError
        if ending == "write":
            writer.write_raw_data(rows(2, 3))
    assert read_rows(path) == rows(10, 30)


def overwrite_set(folder, new):
    with mr.FileWriter(folder / "data", 2, overwrite=True) as writer:
        writer.set_page_size(1 << 15)
        writer.set_header_size(1 << 14)
        writer.add_schema(SCHEMA)
        writer.write_raw_data(new)


def failing_rename(fatal_call, fail):
    calls, real = itertools.count(), os.replace
    return lambda *paths: fail() if next(calls) == fatal_call else real(*paths)


@pytest.mark.parametrize("fatal_call", range(4))
@pytest.mark.parametrize("has_older", [True, False])
def test_a_commit_that_fails_among_its_renames_is_taken_back(
    tmp_path, monkeypatch, fatal_call, has_older
):
    def interrupt():
        raise KeyboardInterrupt

    if has_older:
        overwrite_set(tmp_path, rows(0, 4))
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    monkeypatch.setattr(os, "replace", failing_rename(fatal_call, interrupt))
    with pytest.raises(KeyboardInterrupt):
        overwrite_set(tmp_path, rows(10, 14))
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_old_and_new_shards_are_not_read_together_after_a_kill(tmp_path):
    overwrite_set(tmp_path, rows(0, 4))
    path = str(tmp_path / "data0")
    assert len(recordio.Dataset(path)) == 4
    if (child := os.fork()) == 0:
        try:
            os.replace = failing_rename(2, lambda: os._exit(9))
            overwrite_set(tmp_path, rows(10, 14))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    for read in (
        lambda: read_rows(path),
        lambda: mr.MindPage([tmp_path / "data1"]),
        lambda: mr.FileWriter.open_for_append(path),
        lambda: len(recordio.Dataset(path)),
        lambda: list(recordio.Loader(tmp_path, on_corrupt="skip")),
    ):
        with pytest.raises(recordio.CorruptRecordError, match="has not finished"):
            read()
    overwrite_set(tmp_path, rows(20, 24))
    assert read_rows(path) == rows(20, 24)


def test_a_pass_does_not_go_on_in_a_set_that_replaced_its_own(tmp_path):
    overwrite_set(tmp_path, rows(0, 2))
    reading = mr.FileReader(tmp_path / "data0").get_next()
    assert [next(reading)] == rows(0, 1)
    overwrite_set(tmp_path, rows(10, 12))
    with pytest.raises(recordio.CorruptRecordError, match=r"data1.*replaced"):
        next(reading)
