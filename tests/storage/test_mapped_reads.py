"""Small data sets are mapped for reading by position, and must behave as if they were not."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import recordio as rio
from tests.support.numbered import POSITIONAL, write_numbered
from tests.support.rec_files import rec_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux maps them")
ORDER = np.random.default_rng(0).permutation(1200)


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("kind", POSITIONAL)
@pytest.mark.parametrize("limit", ["1000", str(2**40)])
def test_files_are_mapped_within_the_limit_and_until_closed(tmp_path, monkeypatch, kind, limit):
    monkeypatch.setenv("RECORDIO_MAP_SIZE", limit)
    paths = write_numbered(tmp_path, [700, 500], kind)
    with rio.Dataset(paths, ["id"]) as dataset:
        assert dataset[ORDER]["id"].tolist() == ORDER.tolist()
        assert is_mapped(paths[0]) == (limit != "1000")
    assert not is_mapped(paths[0])


def test_a_bad_limit_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDIO_MAP_SIZE", "1G")
    with pytest.raises(ValueError, match="RECORDIO_MAP_SIZE must be a number of bytes, found '1G'"):
        rio.Dataset(write_numbered(tmp_path, [1]))[0]


@pytest.mark.parametrize("kind", POSITIONAL)
@pytest.mark.parametrize("kept", [0, 0.5, 0.9999])
def test_a_file_that_is_cut_while_mapped_raises(tmp_path, kind, kept):
    (path,) = write_numbered(tmp_path, [1200], kind, ballast=9)
    dataset = rio.Dataset(path, ["id", "ballast"] if kind == "mindrecord" else ["id"])
    dataset[ORDER]
    assert is_mapped(path)
    content = path.read_bytes().rstrip(b"\0")
    # What follows an ArrayRecord's last chunk is not read again.
    size = content.rindex(b"ballast") if kind == "array_record" else len(content)
    os.truncate(path, int(size * kept))
    with pytest.raises(rio.CorruptRecordError, match=path.name):
        dataset[ORDER]


def test_the_zeros_behind_a_cut_are_not_taken_for_a_payload(tmp_path):
    """The format has no checksum, and only the first few files of a batch are watched."""
    paths = [tmp_path / f"{number}.rec" for number in range(40)]
    for path in paths:
        path.write_bytes(rec_bytes([b"abcdefgh"]))
    dataset = rio.Dataset(paths, bytes)
    assert set(dataset[:]["record"]) == {b"abcdefgh"} and is_mapped(paths[-1])
    os.truncate(paths[-1], 13)
    with pytest.raises(rio.TruncatedFileError, match=r"39\.rec"):
        dataset[:]


def test_a_cold_cache_gives_the_same_records(tmp_path):
    (path,) = write_numbered(tmp_path, [1200], ballast=3000)
    dataset = rio.Dataset(path, ["id"])
    assert len(dataset) == 1200
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for part in np.array_split(ORDER, 40):
        assert dataset[part]["id"].tolist() == part.tolist()
