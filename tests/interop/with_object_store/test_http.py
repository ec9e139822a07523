import gzip
import itertools
import random
import threading
import traceback

import pytest

import recordio as rio
from recordio.storage.remote import _backends as _remote_backends
from recordio.storage.remote import _retry as _remote_retry
from tests.support.framing import framed
from tests.support.numbered import ID, example, flat, ids

RECORDS = [example(number, 1000) for number in range(10_000)]
DATA = framed(RECORDS)


@pytest.fixture
def url(web):
    web.files["/data"] = DATA
    return f"{web.url}/data"


def _check_every_way(url):
    assert list(rio.TFRecordReader(url)) == RECORDS
    data = rio.Dataset(url, ID)
    assert len(data) == len(RECORDS)
    assert data[[9999, 0, 5000]]["id"].tolist() == [9999, 0, 5000]
    assert flat(ids(rio.Loader(data))) == list(range(len(RECORDS)))


def test_reads_in_large_ranges_side_by_side(web, url):
    meeting = threading.Barrier(2, timeout=20)
    web.spoil = lambda answer: answer.start in (512, 1 << 20) and meeting.wait()
    assert list(rio.TFRecordReader(url)) == RECORDS
    assert len(web.answers) == 5
    assert sum(len(answer.body) for answer in web.answers) == len(DATA)


@pytest.mark.parametrize("ranges", [True, False])
def test_folders_and_globs(web, ranges):
    web.ranges = ranges
    for name in ("d/b c", "d/a", "d/.hidden", "e/f/g"):
        web.files[f"/{name}"] = framed([name.encode()])
    web.files["/d/_SUCCESS"] = web.files["/d/empty"] = b""
    for pattern in ("d", "d/", "d/*", "d/[ab]*"):
        assert list(rio.TFRecordReader(f"{web.url}/{pattern}")) == [b"d/a", b"d/b c"]
    assert list(rio.TFRecordReader(f"{web.url}/**")) == [b"d/a", b"d/b c", b"e/f/g"]
    with pytest.raises(IsADirectoryError, match="glob"):
        rio.TFRecordReader(f"{web.url}/e")
    with pytest.raises(FileNotFoundError, match="pattern"):
        rio.TFRecordReader(f"{web.url}/d/*.none")


def test_a_dropped_connection_resumes_where_it_broke(web, url):
    def drop(answer):
        if len(answer.body) > 1_500_000:
            answer.drop_after = 1_500_000

    web.spoil = drop
    assert list(rio.TFRecordReader(url)) == RECORDS
    assert any(answer.drop_after for answer in web.answers)
    assert sum(len(answer.body[: answer.drop_after]) for answer in web.answers) < 1.5 * len(DATA)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_third_of_all_answers_fail(web, url, ranges):
    web.ranges = ranges
    turns, rng = itertools.count(), random.Random(0)

    def spoil(answer):
        turn = next(turns) % 6
        if turn == 0:
            answer.status = rng.choice([429, 500, 503])
        elif turn == 3:
            answer.drop_after = rng.randrange(len(answer.body) + 1)

    web.spoil = spoil
    _check_every_way(url)


def _chunked(answer):
    if answer.body:
        del answer.headers["Content-Length"]
        answer.headers["Transfer-Encoding"] = "chunked"


def _no_total(answer):
    if "Content-Range" in answer.headers:
        answer.headers["Content-Range"] = answer.headers["Content-Range"].split("/")[0] + "/*"


def _capped(answer):
    if len(answer.body) > 700_000:
        answer.body = answer.body[:700_000]
        answer.headers["Content-Length"] = 700_000
        last = answer.start + 699_999
        answer.headers["Content-Range"] = f"bytes {answer.start}-{last}/{len(DATA)}"


def _no_tag(answer):
    answer.headers.pop("ETag", None)


@pytest.mark.parametrize(
    ("ranges", "habit"),
    [(True, _chunked), (False, _chunked), (True, _no_total), (True, _capped), (True, _no_tag)],
)
def test_unusual_servers(web, url, ranges, habit):
    web.ranges, web.spoil = ranges, habit
    _check_every_way(url)


def _short(answer):
    answer.body = answer.body[1:]
    answer.headers["Content-Length"] -= 1


def _long(answer):
    answer.body += b"x"
    _chunked(answer)


def _elsewhere(answer):
    answer.headers["Content-Range"] = f"bytes 0-{len(answer.body) - 1}/{len(DATA)}"


def _endless(answer):
    answer.status = 200
    del answer.headers["Content-Length"]


def _encoded(answer):
    answer.body = gzip.compress(answer.body, 1)
    answer.headers |= {"Content-Encoding": "gzip", "Content-Length": len(answer.body)}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (_short, "as a range of"),
        (_long, "more bytes than it announced"),
        (_elsewhere, "and the server sent 0"),
        (_endless, "no size"),
        (_encoded, "as a range of"),
        (lambda answer: answer.headers.update({"Content-Encoding": "br"}), "Content-Encoding"),
        (lambda answer: answer.headers.update({"ETag": '"other"'}), "has changed"),
        (lambda answer: setattr(answer, "drop_after", 0), "gave up"),
    ],
)
def test_bad_answers_are_errors_even_when_skipping(web, url, fault, message):
    web.spoil = lambda answer: answer.start > 1000 and fault(answer)
    read = []
    with pytest.raises(OSError, match=message):
        read.extend(rio.TFRecordReader(url, on_corrupt="skip"))
    assert read and read == RECORDS[: len(read)]


def test_a_gzip_file_that_is_labelled_as_encoded(web):
    web.files["/data"] = framed(RECORDS, "gzip")
    web.spoil = lambda answer: answer.headers.update({"Content-Encoding": "gzip"})
    assert list(rio.TFRecordReader(f"{web.url}/data")) == RECORDS


@pytest.mark.parametrize(
    ("status", "kind", "requests"),
    [
        (404, FileNotFoundError, 1),
        (403, PermissionError, 1),
        (503, OSError, _remote_retry.ATTEMPTS),
    ],
)
def test_statuses(web, url, status, kind, requests):
    web.spoil = lambda answer: setattr(answer, "status", status)
    secret = "hunter2"
    with pytest.raises(kind, match=str(status)) as caught:
        rio.Loader(url.replace("://", f"://me:{secret}@") + f"?signature={secret}", ID)
    assert (len(web.answers), caught.value.filename) == (requests, url)
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_without_a_tag_no_old_index_is_trusted(web, url):
    web.spoil = _no_tag
    assert len(rio.Dataset(url, bytes)) == len(RECORDS)
    size = len(RECORDS[1000]) + 16
    at = DATA.index(framed([RECORDS[1000]]))
    web.files["/data"] = DATA[:at] + framed([b"", bytes(size - 32)]) + DATA[at + size :]
    assert len(rio.Dataset(url, bytes)) == len(RECORDS) + 1


def test_a_silent_server_is_asked_again(web, url, monkeypatch):
    monkeypatch.setattr(_remote_backends, "SILENCE_SECONDS", 0.5)
    done = threading.Event()
    web.spoil = lambda answer: answer is web.answers[0] and done.wait(60)
    try:
        assert list(rio.TFRecordReader(url)) == RECORDS
    finally:
        done.set()


def test_closing_does_not_wait_for_a_silent_server(web, url):
    stuck, done = threading.Event(), threading.Event()
    web.spoil = lambda answer: answer.start > 6_000_000 and (stuck.set(), done.wait(60))
    try:
        with rio.Loader(url, ID, prefetch=100) as loader:
            batches = iter(loader)
            next(batches)
            assert stuck.wait(20)
        assert not [each for each in threading.enumerate() if each.name.startswith("recordio")]
    finally:
        done.set()


def test_an_index_page_with_names_that_start_like_urls(web):
    names = ["a-0.tfrecord", "http-0.tfrecord", "https.tfrecord"]
    web.files = {f"/set/{name}": framed([name.encode()]) for name in names}
    assert list(rio.TFRecordReader(f"{web.url}/set/")) == [name.encode() for name in names]


def test_two_writings_with_one_last_modified(web):
    def by_time(answer):
        answer.headers.pop("ETag", None)
        answer.headers["Date"] = answer.headers["Last-Modified"] = "Tue, 14 Nov 2023 22:13:20 GMT"

    web.spoil = by_time
    for last in (b"old", b"new"):
        web.files["/rewritten"] = framed([bytes(1000), last])
        assert rio.Dataset(f"{web.url}/rewritten", bytes)[1]["record"] == last


def test_a_shuffle_does_not_fetch_a_mindrecords_padding(web, tmp_path):
    with rio.mindrecord.FileWriter(tmp_path / "m") as writer:
        writer.add_schema({"id": {"type": "int64"}})
        writer.write_batch({"id": list(range(2000))})
    web.files |= {f"/d/{path.name}": path.read_bytes() for path in tmp_path.glob("m*")}
    assert sorted(flat(ids(rio.Loader(f"{web.url}/d/m", ID, shuffle=True)))) == list(range(2000))
    assert sum(len(answer.body) for answer in web.answers) < len(web.files["/d/m"]) // 8
