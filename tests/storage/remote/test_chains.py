"""Chained URLs: archives, and fsspec's caches."""

import io
import pickle
import random
import zipfile

import pytest

import recordio as rio
from tests.support.cached import ALL, URL, epoch
from tests.support.framing import framed
from tests.support.numbered import flat
from tests.support.watched import Watched, bytes_read

pytestmark = pytest.mark.usefixtures("cache")


@pytest.mark.parametrize("link", ["simplecache", "filecache", "blockcache"])
def test_fsspecs_caches_stand_for_this_one(upload, link):
    size = upload()
    assert epoch(f"{link}::{URL}", shuffle=False) == (ALL, size + 2 * 512)
    assert epoch(f"{link}::{URL}", shuffle=False) == (ALL, 4 * 512)


def zipped(method, first=0):
    with zipfile.ZipFile(memory := io.BytesIO(), "w", method) as archive:
        for at in range(2):
            noise = [random.Random(n).randbytes(1000) for n in range(first, first + 500)]
            archive.writestr(f"d/{at}", framed(noise))
    return memory.getvalue(), sorted(noise * 2)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("shuffle", [False, True])
def test_an_archive_is_fetched_once_and_its_new_version_noticed(store, method, shuffle):
    loader = None
    for first in (0, 1000):
        archive, expected = zipped(method, first)
        store.pipe_file("/set.zip", archive)
        Watched.reads.clear()
        loader = loader or rio.Loader("zip://d/*::watched://set.zip", bytes, shuffle=shuffle)
        assert sorted(flat(batch["record"].tolist() for batch in loader)) == expected
        assert bytes_read() < 1.2 * len(archive)
        loader = pickle.loads(pickle.dumps(loader))


@pytest.mark.parametrize("at", [0, 100_000, -10])
def test_a_damaged_archive_is_an_error(store, at):
    archive = bytearray(zipped(zipfile.ZIP_DEFLATED)[0])
    archive[at : at + 2] = b"\xff\xff"
    store.pipe_file("/set.zip", bytes(archive))
    with pytest.raises((OSError, rio.CorruptRecordError), match=r"damaged|CRC|checksum"):
        list(rio.TFRecordReader("zip://d/*::watched://set.zip"))
