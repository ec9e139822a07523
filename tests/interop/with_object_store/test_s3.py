import multiprocessing
import operator
import os
import pickle
import subprocess
import sys
import types

import fsspec
import numpy as np
import pytest
from botocore.auth import S3SigV4Auth

import recordio as rio
from recordio.storage.remote import _s3
from recordio.storage.remote._s3 import S3Store
from tests.support.framing import framed
from tests.support.numbered import ID, WRITERS, example, flat, ids, write_numbered


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_local_batches(s3, bucket, tmp_path, kind):
    write_numbered(tmp_path, [300, 1, 200], kind, ballast=200)
    for path in tmp_path.iterdir():
        s3.put_file(str(path), f"{bucket}/set/{path.name}")
    s3.call_s3("put_object", Bucket=bucket[5:], Key="set/")  # What a console makes of a folder.
    s3.touch(f"{bucket}/set/_SUCCESS")
    shuffled = {"shuffle": True, "shuffle_buffer": 40 if kind == "gzip" else None}
    for options in ({}, shuffled, {"rank": 1, "world_size": 2}):
        expected = ids(rio.Loader(tmp_path, ID, 100, **options))
        for pattern in ("set", "set/part-0000?", "**"):
            assert ids(rio.Loader(f"{bucket}/{pattern}", ID, 100, **options)) == expected


def test_what_is_missing_or_a_folder(s3, bucket):
    s3.pipe_file(f"{bucket}/a/b", framed([b"x"]))
    for url in (f"{bucket}/none", f"{bucket}/*.none", f"{bucket}-none/a"):
        with pytest.raises(FileNotFoundError) as caught:
            rio.TFRecordReader(url)
        assert caught.value.filename == url
    with pytest.raises(IsADirectoryError):
        rio.TFRecordReader(bucket)


def test_listings_and_versions_are_never_stale(s3, bucket, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "0")
    other = fsspec.filesystem("s3", skip_instance_cache=True)
    for count in (1, 2):
        other.pipe_file(f"{bucket}/d/e/{count}", framed([b"x"]))
        assert len(rio.Dataset(f"{bucket}/**", bytes)) == count
    other.pipe_file(f"{bucket}/big", framed([b"a" * 9000] * 9))
    data = rio.Dataset(f"{bucket}/big", bytes)
    assert len(data) == 9
    other.pipe_file(f"{bucket}/big", framed([b"b" * 9000] * 9))
    with pytest.raises(OSError, match="has changed"):
        data.record(4)
    assert rio.Dataset(f"{bucket}/big", bytes).record(4) == b"b" * 9000


def test_a_connection_that_drops_in_mid_file(s3, web, monkeypatch):
    records = [example(number, 1000) for number in range(6000)]
    web.files["/bucket/data"] = framed(records)
    web.spoil = lambda answer: len(answer.body) > 900_000 and setattr(answer, "drop_after", 900_000)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": web.url})
    assert list(rio.TFRecordReader("s3://bucket/data")) == records
    assert sum(bool(answer.drop_after) for answer in web.answers) > 4


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes(s3, bucket, method):
    s3.pipe_file(f"{bucket}/data", framed([example(number, 500) for number in range(1000)]))
    data = pickle.loads(pickle.dumps(rio.Dataset(f"{bucket}/data", ID)))
    assert data[900]["id"] == 900
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(operator.getitem, (data, [3, 700]))["id"].tolist() == [3, 700]
    assert data[800]["id"] == 800


@pytest.mark.parametrize("shuffle", [False, True])
def test_worker_processes(s3, bucket, shuffle):
    s3.pipe_file(f"{bucket}/data", framed([example(number, 500) for number in range(1000)]))
    with rio.Loader(f"{bucket}/data", ID, shuffle=shuffle, transform=dict, processes=2) as loader:
        for _ in range(2):
            assert sorted(flat(ids(loader))) == list(range(1000))


def test_writing(s3, bucket):
    url = f"{bucket}/out/data.gz"
    with rio.TFRecordWriter(url) as writer:
        writer.write(b"old")
        writer.flush()
        assert not s3.find(bucket)
    with pytest.raises(KeyError), rio.TFRecordWriter(url) as writer:
        writer.write(b"new")
        raise KeyError
    assert list(rio.TFRecordReader(f"{bucket}/out")) == [b"old"]
    with pytest.raises(FileNotFoundError, match="remains in"):
        rio.TFRecordWriter(f"{bucket}-none/data").close()


def test_shards(bucket):
    with rio.ShardedWriter(f"{bucket}/train", max_bytes=1200) as writer:
        writer.write_batch({"id": np.arange(100)})
    assert flat(ids(rio.Loader(writer.paths, ID))) == list(range(100))
    with pytest.raises(FileExistsError):
        rio.ShardedWriter(f"{bucket}/train", shards=2)


def test_exit_in_mid_read_is_quiet(s3, bucket, tmp_path):
    s3.pipe_file(f"{bucket}/data", framed([bytes(100_000)] * 200))
    code = (
        "import recordio as r, sys; a = r.TFRecordReader(sys.argv[1]); next(a);"
        " b = iter(r.Loader(sys.argv[1], bytes, 1)); next(b)"
    )
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(rio.__path__[0])}
    command = [sys.executable, "-c", code, f"{bucket}/data"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("pattern", ["set", "set/", "set/*", "**", "*/part"])
def test_a_folder_with_a_marker_that_has_no_slash(s3, bucket, pattern):
    for key, body in {"set": b"", "set_$folder$": b"", "set/part": framed([b"one"])}.items():
        s3.call_s3("put_object", Bucket=bucket[5:], Key=key, Body=body)
    assert list(rio.TFRecordReader(f"{bucket}/{pattern}")) == [b"one"]


@pytest.mark.parametrize("options", [{"shards": 2}, {"max_bytes": 20}])
def test_a_set_is_replaced_and_of_two_writers_the_later_raises(s3, bucket, options):
    def start(record):
        writer = rio.ShardedWriter(f"{bucket}/a", **options)
        writer.write(record)
        writer.write(record)
        return writer

    start(b"old").close()
    s3.pipe(f"{bucket}/a-00001-of-00002.rioidx", b"outdated")
    first, second = start(b"one"), start(b"two")
    first.close()
    with pytest.raises(FileExistsError, match="Another writer"):
        second.close()
    assert list(rio.TFRecordReader(bucket)) == [b"one"] * 2
    assert len(s3.ls(bucket, refresh=True)) == 2


def test_a_cached_folder_costs_only_listings(s3, bucket, monkeypatch):
    def numbered(first):
        return framed([example(number, 100) for number in range(first, first + 50)])

    for at in range(4):
        s3.pipe_file(f"{bucket}/d/{at}", numbered(1000 + 50 * at))
    assert len(rio.Dataset(f"{bucket}/d", ID)) == 200
    fetched, get = set(), S3Store.get
    monkeypatch.setattr(S3Store, "get", lambda *given: fetched.add(given[1][-3:]) or get(*given))
    loader = rio.Loader(f"{bucket}/d/*", ID, shuffle=True)
    assert sorted(flat(ids(loader))) == list(range(1000, 1200))
    assert fetched == {"d/*"}
    s3.pipe_file(f"{bucket}/d/3", numbered(2000))
    assert sorted(flat(ids(loader))) == [*range(1000, 1150), *range(2000, 2050)]
    assert fetched == {"d/*", "d/3"}
    s3.rm_file(f"{bucket}/d/0")
    with pytest.raises(FileNotFoundError):
        iter(loader)


@pytest.fixture
def signatures(s3, web, monkeypatch):
    """The headers of each request for an object of three ranges. No signature expires."""
    monkeypatch.setattr(_s3, "time", types.SimpleNamespace(monotonic=lambda: 0))
    seen, reply = [], web.reply
    web.files["/bucket/a.tfrecord"] = framed([bytes(1000)] * 6000)
    web.reply = lambda target, headers: (seen.append(headers), reply(target, headers))[1]
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": web.url})
    return seen


def test_one_signature_serves_an_objects_ranges_for_a_minute(signatures, monkeypatch):
    now, signed, sign = 0, [], S3SigV4Auth.add_auth
    monkeypatch.setattr(_s3, "time", types.SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(S3SigV4Auth, "add_auth", lambda *given: signed.append(sign(*given)))
    reader = rio.TFRecordReader("s3://bucket/a.tfrecord")
    assert len(list(reader)) == 6000 and len(signed) == 1
    assert len({headers["Range"] for headers in signatures}) == len(signatures) > 2
    assert not any("range" in headers["Authorization"] for headers in signatures)
    assert b"Signature" not in pickle.dumps(reader._locations)
    now = 61
    assert len(list(reader)) == 6000 and len(signed) > 1
    # A call of the user's, on the same client.
    reader._locations[0]._address.store._shared_filesystem.cat_file(
        "bucket/a.tfrecord", start=1, end=5
    )
    assert "range" in signatures[-1]["Authorization"]


@pytest.mark.parametrize("status", [301, 400, 403])
def test_a_signature_that_is_refused_is_made_anew(signatures, web, status):
    reader, statuses = rio.TFRecordReader("s3://bucket/a.tfrecord"), [status]
    web.spoil = lambda answer: (
        answer.start == 512 and statuses and setattr(answer, "status", statuses.pop())
    )
    assert len(list(reader)) == 6000 and not statuses
