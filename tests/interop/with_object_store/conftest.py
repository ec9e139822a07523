"""An S3 server and an HTTP server on the loopback interface. Nothing here reaches another host."""

import logging
import os
import re
import tempfile
import uuid

import fsspec
import pytest
from moto.server import ThreadedMotoServer

from recordio.storage.remote import _retry as _remote_retry
from tests.support.clock import fake_clock
from tests.support.web_server import WebServer


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if re.match(r"(?i)AWS_|FSSPEC_|HF_|GOOGLE_|.*_proxy$", name):
                patch.delenv(name)
        patch.setenv("NO_PROXY", "*")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # It would use gRPC.
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        for name in ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET", "DO_NOT_TRACK"):
            patch.setenv(name, "1")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        for protocol in list(fsspec.config.conf):
            patch.delitem(fsspec.config.conf, protocol)
        patch.setattr(_remote_retry, "FIRST_PAUSE_SECONDS", 0.0001)
        yield


@pytest.fixture(scope="session")
def endpoint(_isolated):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        # Worker processes that import fsspec anew find it here.
        patch.setenv("AWS_ENDPOINT_URL", url)
        yield url
    server.stop()


@pytest.fixture
def s3(endpoint, monkeypatch, tmp_path):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return fsspec.filesystem("s3")


@pytest.fixture
def bucket(s3):
    name = f"bucket-{uuid.uuid4().hex}"
    s3.mkdir(name)
    return f"s3://{name}"


@pytest.fixture
def clock(monkeypatch):
    return fake_clock(monkeypatch)


@pytest.fixture
def web():
    with WebServer() as server:
        yield server
