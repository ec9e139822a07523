import os
import tempfile

import pytest

import recordio as rio
from recordio.storage.remote import _content, _copy
from recordio.storage.remote import _retry as _remote_retry
from tests.support.numbered import ID, write_numbered
from tests.support.watched import Watched, mirror


@pytest.fixture(autouse=True)
def store(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(_remote_retry, "FIRST_PAUSE_SECONDS", 0.0001)
    monkeypatch.setattr(_content, "FIRST_REQUEST_SIZE", 1024)
    monkeypatch.setattr(_content, "REQUEST_SIZE", 4096)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("spool")))
    Watched.store.clear()
    Watched.reads.clear()
    Watched.pseudo_dirs[:] = [""]
    return Watched()


@pytest.fixture
def alter(monkeypatch):
    return lambda function: monkeypatch.setattr(Watched, "alter", staticmethod(function))


@pytest.fixture
def cache(tmp_path_factory, monkeypatch, store):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RECORDIO_CACHE", str(folder))
    monkeypatch.setattr(_copy.CachedCopy, "_wary_until", 0.0)
    monkeypatch.setattr(_content, "FIRST_REQUEST_SIZE", 1 << 16)
    monkeypatch.setattr(_content, "REQUEST_SIZE", 1 << 18)
    return folder


@pytest.fixture
def upload(store, tmp_path):
    """Store two files of 500 records, and give their size."""

    def upload(kind="tfrecord", indexed=False, counts=(500, 500)):
        paths = write_numbered(tmp_path, counts, kind, ballast=1000)
        for path in paths if indexed else ():
            index = rio.Dataset(path, ID, on_corrupt="skip")._feed.source.index.of_file(0)
            os.rename(index.store.name, f"{path}.rioidx")
        mirror(store, tmp_path)
        return sum(path.stat().st_size for path in paths)

    return upload
