"""Outages and rate limits, on a clock that only the pauses between attempts move."""

import contextlib
import email.utils
import errno
import socket

import aiohttp
import fsspec
import pytest

import recordio as rio
from recordio.storage.remote import _retry
from recordio.storage.remote._backends import HttpStore
from tests.support.framing import framed
from tests.support.numbered import ID, example, flat, ids

DATA = framed([example(number, 1000) for number in range(3000)])


@pytest.fixture
def url(web):
    web.files["/bucket/data"] = DATA
    return f"{web.url}/bucket/data"


@pytest.mark.parametrize("backend", ["http", "s3"])
@pytest.mark.parametrize("fault", [("status", 503), ("drop_after", 0)])
def test_a_minutes_outage_within_an_epoch(web, url, clock, monkeypatch, caplog, backend, fault):
    if backend == "s3":
        no_retries = {"retries": {"total_max_attempts": 1}}  # Those would pause in real time.
        options = {"endpoint_url": web.url, "config_kwargs": no_retries}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        url = "s3://bucket/data"
    web.spoil = lambda answer: answer.start > 1000 and clock.now < 60 and setattr(answer, *fault)
    assert flat(ids(rio.Loader(url, ID))) == list(range(3000))
    assert 60 <= clock.now < 70
    assert caplog.text.count("Still trying to reach") == 1


@pytest.fixture
def absent(monkeypatch):
    """A port that refuses connections."""
    monkeypatch.setattr(_retry, "_reached_hosts", set())
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def test_a_host_that_refuses_from_the_start_fails_soon(absent, clock):
    with pytest.raises(OSError, match="gave up"):
        rio.Loader(f"{absent}/data", ID)
    assert clock.now < 5


def test_a_host_with_no_address_fails_soon(absent, clock, monkeypatch):
    def look_up(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", aiohttp.ThreadedResolver)
    monkeypatch.setitem(fsspec.config.conf, "http", {"skip_instance_cache": True})
    with pytest.raises(OSError, match="not known"):
        rio.Loader(absent.replace("127.0.0.1", "localhost") + "/data", ID)
    assert clock.now < 5


def test_a_host_that_has_answered_is_waited_for(web, url, clock, monkeypatch):
    rio.Loader(url, ID)
    get = HttpStore.get

    async def refused_for_a_minute(*arguments):
        if clock.now < 60:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        return await get(*arguments)

    monkeypatch.setattr(HttpStore, "get", refused_for_a_minute)
    assert len(rio.Dataset(url, ID)) == 3000 and clock.now >= 60


def test_it_gives_up_after_two_minutes(web, url, clock):
    web.spoil = lambda answer: setattr(answer, "status", 502)
    with pytest.raises(OSError, match=r"502.*gave up after \d+ attempts in 12\d seconds"):
        rio.Loader(url, ID)


@pytest.mark.parametrize(
    ("seconds", "headers"),
    [
        (21, {"Retry-After": "21"}),
        (300, {"Retry-After": "300"}),
        (0, {"Retry-After": "soon"}),
        (0, {"Retry-After": "-5"}),
    ],
)
def test_retry_after_is_honoured(web, url, clock, seconds, headers):
    def limit(answer):
        if answer is web.answers[0] or clock.now < seconds:
            answer.status = 429
            answer.headers |= headers

    web.spoil = limit
    rio.Loader(url, ID)
    assert len(web.answers) == 2
    assert seconds < clock.now < seconds + 1


def test_retry_after_as_a_date(web, url, clock):
    def limit(answer):
        if answer is web.answers[0]:
            answer.status = 503
            answer.headers["Date"] = email.utils.formatdate(1000, usegmt=True)
            answer.headers["Retry-After"] = email.utils.formatdate(1045, usegmt=True)

    web.spoil = limit
    rio.Loader(url, ID)
    assert 45 < clock.now < 46


def test_a_pause_of_hours_is_an_error_at_once(web, url, clock):
    def limit(answer):
        answer.status, answer.headers["Retry-After"] = 429, "86400"

    web.spoil = limit
    with pytest.raises(OSError, match="a pause of 86400 seconds"):
        rio.Loader(url, ID)
    assert clock.now == 0


@pytest.mark.parametrize(
    ("pauses", "ends_well"), [([125, 0], True), ([61] * 3, True), ([400] * 3, False)]
)
def test_asked_pauses_do_not_use_up_the_two_minutes(web, url, clock, pauses, ends_well):
    def limit(answer):
        if len(web.answers) <= len(pauses):
            answer.status, answer.headers["Retry-After"] = 429, pauses[len(web.answers) - 1]

    web.spoil = limit
    with contextlib.nullcontext() if ends_well else pytest.raises(OSError, match="gave up"):
        rio.Loader(url, ID)
    assert 120 < clock.now < 900


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("side_file", ["d-train.tfrecord-0-of-1.rioidx", "dataset_info.json"])
def test_a_cut_does_not_pass_since_its_witness_is_not_served(
    web, clock, tmp_path, side_file, status, shuffle
):
    with rio.TFRecordWriter(tmp_path / "data", index=True) as writer:
        writer.write_batch({"id": [1] * 10})
    data, witness = (tmp_path / "data").read_bytes(), (tmp_path / "data.rioidx").read_bytes()
    if side_file.endswith(".json"):
        witness = b'{"name": "d", "splits": [{"name": "train", "shardLengths": ["10"]}]}'
    web.files |= {"/d/d-train.tfrecord-0-of-1": data[: len(data) // 2], f"/d/{side_file}": witness}
    with pytest.raises(rio.TruncatedFileError):
        list(rio.Loader(f"{web.url}/d/d-train*", ID, shuffle=shuffle))
    web.spoil = lambda answer: (
        answer.body and answer.body in witness and setattr(answer, "status", status)
    )
    with pytest.raises(OSError, match=f"{status}.*{side_file}"):
        list(rio.Loader(f"{web.url}/d/d-train*", ID, shuffle=shuffle))


@pytest.mark.parametrize("end", [b"</html>", b""])
def test_an_index_page_without_a_size_must_show_its_end(web, url, end):
    def without_size(answer):
        if answer.headers.get("Content-Type") == "text/html":
            del answer.headers["Content-Length"]
            answer.body += end

    web.spoil = without_size
    with contextlib.nullcontext() if end else pytest.raises(OSError, match="may be cut"):
        assert len(rio.Dataset(f"{web.url}/bucket/", ID)) == 3000
