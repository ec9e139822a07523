import os
import shutil

import pytest

import recordio
from tests.support.command import FORMATS, break_record, run, snapshot, spawn, write_rows
from tests.support.framing import framed


@pytest.mark.parametrize("format", ["tfrecord", "rec"])
def test_the_index_can_be_shipped(tmp_path, monkeypatch, format):
    (made := tmp_path / "made").mkdir()
    assert "20 records" in run("index", write_rows(made, format)).out
    shutil.copytree(made, tmp_path / "shipped", copy_function=shutil.copyfile)
    monkeypatch.setenv("RECORDIO_CACHE", str(tmp_path / "cache"))
    with recordio.Dataset(tmp_path / "shipped") as dataset:
        assert (len(dataset), dataset[13]["label"]) == (20, 13)
    assert not (tmp_path / "cache").exists()


def test_a_lost_idx_comes_back_as_it_was(tmp_path):
    path = write_rows(tmp_path, "rec")
    lines = (idx := tmp_path / "data.idx").read_bytes()
    idx.unlink()
    assert run("index", path).status == 0
    assert idx.read_bytes() == lines


def test_keys_that_only_the_idx_knows_are_not_lost(tmp_path):
    path = write_rows(tmp_path, "rec")
    idx = tmp_path / "data.idx"
    named = "".join(f"name{line}" for line in idx.read_text().splitlines(keepends=True))
    idx.write_text(named)
    assert "kept" in run("index", path).out
    assert idx.read_text() == named
    assert ".data.idx.old" in run("index", path, "--force").err
    assert (tmp_path / ".data.idx.old").read_text() == named
    assert idx.read_text().startswith("0\t0\n")


def test_a_renamed_mindrecord_gets_its_name_into_the_db(tmp_path):
    path = write_rows(tmp_path, "mindrecord").rename(tmp_path / "new")
    (tmp_path / "data.mindrecord.db").rename(tmp_path / "new.db")
    assert "another name" in run("verify", path).err
    assert "wrote" in run("index", path).out
    assert "another name" not in run("verify", path).err
    assert sorted(os.listdir(tmp_path)) == ["new", "new.db"]


@pytest.mark.parametrize("format", FORMATS)
def test_damaged_data_is_not_indexed(tmp_path, format):
    break_record(path := write_rows(tmp_path, format), 3)
    before = snapshot(tmp_path)
    status, out, _ = run("index", path, "--force")
    assert (status, "needs repair" in out, snapshot(tmp_path)) == (1, True, before)


def test_the_text_index(tmp_path):
    (path := tmp_path / "data").write_bytes(framed([b"abc", b"", b"x" * 100]))
    assert run("index", path, "-o", tmp_path / "text").status == 0
    assert (tmp_path / "text").read_bytes() == b"0 19\n19 16\n35 116\n"
    assert spawn("index", path, "-o", "-").out == b"0 19\n19 16\n35 116\n"
    assert sorted(os.listdir(tmp_path)) == ["data", "text"]


def test_a_text_index_that_would_be_wrong_is_refused(tmp_path):
    plain, rec = write_rows(tmp_path, "tfrecord"), write_rows(tmp_path, "rec")
    (packed := tmp_path / "packed").write_bytes(framed([b"abc"], "gzip"))
    (cut := tmp_path / "cut").write_bytes(framed([b"abc"] * 2)[:-1])
    before = snapshot(tmp_path)
    for paths, status in (([packed], 2), ([rec], 2), ([plain, plain], 2), ([cut], 1)):
        assert run("index", *paths, "-o", tmp_path / "text").status == status
    assert run("index", plain, "-o", plain, "--force").status == 2
    assert run("index", plain, "-o", cut).status == 2
    assert snapshot(tmp_path) == before
