import tempfile

import pytest

from recordio.storage.remote import _file as _remote_file
from recordio.storage.remote import _retry as _remote_retry
from tests.support.watched import Watched


@pytest.fixture(autouse=True)
def store(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(_remote_retry, "FIRST_PAUSE_SECONDS", 0.0001)
    monkeypatch.setattr(_remote_file, "FIRST_REQUEST_SIZE", 1024)
    monkeypatch.setattr(_remote_file, "REQUEST_SIZE", 4096)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("spool")))
    Watched.store.clear()
    Watched.reads.clear()
    Watched.pseudo_dirs[:] = [""]
    return Watched()


@pytest.fixture
def alter(monkeypatch):
    return lambda function: monkeypatch.setattr(Watched, "alter", staticmethod(function))
