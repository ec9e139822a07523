"""URLs on fsspec's memory file system, and on one that fails and counts on request."""

import gzip
import os
import pickle
import random
import subprocess
import sys
import tempfile
import threading
import traceback

import numpy as np
import pytest

import recordio as rio
from recordio._runtime._cancel import check_cancelled
from recordio._runtime._threads import Threads
from recordio.containers._index import subject_of
from recordio.containers._index_cache import store_index
from recordio.storage._paths import location_of_path
from recordio.storage.remote import _retry as _remote_retry
from recordio.storage.remote._url import public_name
from recordio.tfrecord._format import TFRecordFiles
from tests.support.framing import framed
from tests.support.numbered import ID, flat, ids, write_numbered
from tests.support.watched import Watched, bytes_read, mirror, records


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
@pytest.mark.parametrize("size", [0, 1, 495, 496, 497, 1008, 5104, 50_000])
def test_reads_every_size(store, size, compression):
    payloads = [random.Random(size).randbytes(size)]
    store.pipe_file("/a", framed(payloads, compression))
    store.pipe_file("/empty", b"")
    assert list(rio.TFRecordReader(["watched://a", "watched://empty"])) == payloads


def _outcome(paths):
    try:
        return list(rio.TFRecordReader(paths))
    except (OSError, rio.RecordIOError) as error:
        return type(error)


@pytest.mark.parametrize(
    "pattern",
    [
        "x",
        "x/",
        "y",
        "y/sub",
        "*",
        "x/*",
        "x/?.rec",
        "x/[ab].rec",
        "x/.*",
        "**/*.rec",
        "y/**",
        "y/**/sub/*",
        "*/a*",
        "**/**/c.rec",
        "none",
        "x/*.none",
        "none/*",
        "odd[1]",
        "side",
        "text",
    ],
)
def test_listing_is_as_for_local_paths(store, tmp_path, pattern):
    names = "x/b.rec x/a.rec x/.h.rec y/a.rec y/sub/c.rec y/sub-d.rec y/.git/e.rec odd[1]/f odd1/g"
    files = {name: framed([name.encode()]) for name in names.split()}
    files |= {"x/_SUCCESS": b"", "x/README.md": b"# Data", "x/a.idx": b"0 5", "side/a.idx": b"0"}
    files |= {"text/notes": b"some words in a file\n" * 3}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    mirror(store, tmp_path)
    assert _outcome(f"watched://d/{pattern}") == _outcome(f"{tmp_path}/{pattern}")


def test_file_urls_are_local(tmp_path):
    path = tmp_path / "a b"
    with rio.TFRecordWriter(path.as_uri()) as writer:
        writer.write(b"x")
    assert list(rio.TFRecordReader([path.as_uri(), f"file://{tmp_path}/*"])) == [b"x", b"x"]


@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 50}, {"rank": 1, "world_size": 3}],
)
def test_a_local_state_resumes_on_remote_and_mixed_files(store, tmp_path, options):
    paths = write_numbered(tmp_path, [300, 0, 200], ballast=100)
    mirror(store, tmp_path)
    with rio.Loader(paths, ID, 16, **options) as local:
        batches = iter(local)
        next(batches)
        state = local.state_dict()
        rest = ids(batches)
    for source in ("watched://d", [paths[0], paths[1], "watched://d/part-00002"]):
        with rio.Loader(source, ID, 16, **options) as remote:
            remote.load_state_dict(state)
            assert ids(remote) == rest


def test_near_ranges_share_a_request_and_far_ones_go_together(store, alter, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "0")
    store.pipe_file("/a", framed(records(400, ballast=1000)))
    data = pickle.loads(pickle.dumps(rio.Dataset("watched://a", ID)))
    assert len(data) == 400
    Watched.reads.clear()
    meeting = threading.Barrier(3, timeout=20)
    alter(lambda start, data: (meeting.wait(), data)[1])
    wanted = [399, 12, 200, 10, 202, 12]
    assert data[wanted]["id"].tolist() == wanted
    assert len(Watched.reads) == 3


def test_listed_files_are_opened_side_by_side(store, alter):
    for number in range(8):
        store.pipe_file(f"/d/{number}", framed(records(1, number)))
    meeting = threading.Barrier(8, timeout=20)
    alter(lambda start, data: (meeting.wait(), data)[1])
    rio.Loader("watched://d", ID)
    rio.Loader([f"watched://d/{number}" for number in range(8)], ID)
    assert len(Watched.reads) == 16


def test_the_index_is_cached_until_the_object_changes(store):
    store.pipe_file("/a", framed(records(1000)))
    loader = rio.Loader("watched://a", ID, shuffle=True)
    assert sorted(flat(ids(loader))) == list(range(1000))
    Watched.reads.clear()
    assert len(rio.Dataset("watched://a", ID)) == 1000
    assert bytes_read() < 20_000
    store.pipe_file("/a", framed(records(900, 5)))
    assert sorted(flat(ids(loader))) == list(range(5, 905))


@pytest.mark.parametrize("spoiled", [False, True])
def test_an_index_beside_the_data_is_used_if_sound(store, tmp_path, spoiled):
    (path,) = write_numbered(tmp_path, [1000], ballast=500)
    locations = rio.TFRecordReader(path)._locations
    files = TFRecordFiles(locations, "auto")
    store_index(f"{path}.rioidx", subject_of(files, 0, locations[0]), lambda: files.locate(0))
    with open(f"{path}.rioidx", "r+b") as index:
        index.seek(100)
        index.write(b"\xff" * spoiled)
    mirror(store, tmp_path)
    assert rio.Dataset("watched://d", ID)[[999, 5]]["id"].tolist() == [999, 5]
    assert (bytes_read() > 100_000) == spoiled


@pytest.mark.parametrize("fault", ["reset", "short"])
def test_passing_faults_are_retried(store, alter, fault):
    store.pipe_file("/a", framed(records(200)))
    failed = set()

    def once(start, data):
        if start in failed:
            return data
        failed.add(start)
        if fault == "reset":
            raise ConnectionResetError
        return data[:-1]

    alter(once)
    assert list(rio.TFRecordReader("watched://a")) == records(200)
    assert len(failed) > 5


@pytest.mark.parametrize(
    ("error", "kind", "attempts"),
    [(PermissionError, PermissionError, 1), (TimeoutError, OSError, _remote_retry.ATTEMPTS)],
)
def test_failures_are_bounded_and_show_no_credentials(store, alter, error, kind, attempts):
    store.pipe_file("/a", framed(records(5)))
    password = "hunter2"
    reader = rio.TFRecordReader(f"watched://me:{password}@a", on_corrupt="skip")

    def fail(start, data):
        raise error(f"{password} was refused by x://y/z?signature={password[::-1]}")

    alter(fail)
    Watched.reads.clear()
    with pytest.raises(kind) as caught:
        list(reader)
    assert len(Watched.reads) == attempts
    assert caught.value.filename == "watched://a"
    assert caught.value.__context__ is None
    shown = "".join(traceback.format_exception(caught.value))
    assert password not in shown and password[::-1] not in shown


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://me:p@ss@host:8/a?sig=x/y#z", "https://host:8/a"),
        ("https://host:8/a@b?token", "https://host:8/a@b"),
        ("ftp://me:pa/ss@host/a?.rec", "ftp://host/a?.rec"),
        ("az://box/a?sv=1&sig=2", "az://box/a"),
        ("abfs://box@account/a", "abfs://box@account/a"),
        ("zip://a::sftp://me:pass@host/b.zip", "zip://a::sftp://host/b.zip"),
        ("local/a?b=c", "local/a?b=c"),
    ],
)
def test_public_names(url, name):
    assert public_name(url) == name


def test_a_body_that_is_too_long_is_an_error(store, alter):
    store.pipe_file("/a", framed(records(200)))
    alter(lambda start, data: data + b"x")
    with pytest.raises(OSError, match="512 bytes, and the store sent 513"):
        rio.TFRecordReader("watched://a")


def test_a_replaced_object_is_never_mixed_in(store, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "0")
    store.pipe_file("/a", framed(records(2000, 1000, 1000)))
    data = rio.Dataset("watched://a", ID)
    assert len(data) == 2000
    reader = rio.TFRecordReader("watched://a", on_corrupt="skip")
    next(reader)
    store.pipe_file("/a", framed(records(2000, 5000, 1000)))
    for read in (lambda: list(reader), lambda: data[7]):
        with pytest.raises(OSError, match="has changed"):
            read()


@pytest.mark.threaded
def test_closing_ends_the_retries_and_every_thread(store, alter, monkeypatch):
    monkeypatch.setattr(_remote_retry, "FIRST_PAUSE_SECONDS", 1000)
    store.pipe_file("/a", framed(records(20_000)))
    before = set(threading.enumerate())
    stuck = threading.Event()

    def fail_late(start, data):
        if start < 2_000_000:
            return data
        stuck.set()
        raise TimeoutError

    alter(fail_late)
    with rio.Loader("watched://a", ID, prefetch=1000) as loader:
        batches = iter(loader)
        next(batches)
        assert stuck.wait(20)
    assert set(threading.enumerate()) <= before


def test_a_stream_that_is_cancelled_between_reads_stops_reading_ahead(store, alter, monkeypatch):
    monkeypatch.setattr(_remote_retry, "FIRST_PAUSE_SECONDS", 1000)
    store.pipe_file("/a", bytes(9000))
    alter(lambda start, data: data if start < 1024 else b"")
    before = set(threading.enumerate())
    reading = threading.Event()

    def tasks():
        source = location_of_path("watched://a").open()
        yield source.take(512) + source.take(512)
        reading.set()
        while True:
            check_cancelled()

    threads = Threads([len])
    assert next(threads.map(tasks(), 2)) == 1024
    assert reading.wait(20)
    threads.close()
    assert set(threading.enumerate()) <= before


def test_missing_packages_are_named(monkeypatch):
    entry = {"class": "absent_backend.FileSystem", "err": "Install absent-backend"}
    monkeypatch.setitem(sys.modules["fsspec.registry"].known_implementations, "absent", entry)
    with pytest.raises(ModuleNotFoundError, match="absent-backend"):
        rio.TFRecordReader("absent://a")
    with pytest.raises(ValueError, match="unheard"):
        rio.TFRecordReader("unheard://a")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    for start in (rio.TFRecordReader, rio.TFRecordWriter):
        with pytest.raises(ModuleNotFoundError, match="'remote' extra"):
            start("memory://a")


def test_local_files_load_nothing_for_urls(tmp_path):
    code = (
        "import sys, recordio as r; r.TFRecordWriter('a').close(); len(r.Dataset('a', bytes));"
        " assert not {'fsspec', 'asyncio'} & set(sys.modules)"
    )
    root = os.path.dirname(rio.__path__[0])
    environment = {**os.environ, "PYTHONPATH": root}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)


def test_an_object_appears_only_at_close(store):
    with rio.TFRecordWriter("watched://d/a.gz") as writer:
        writer.write(b"one")
        writer.flush()
        writer.write(b"two")
        assert not store.store
    assert list(store.store) == ["/d/a.gz"]
    assert gzip.decompress(store.cat_file("/d/a.gz")) == framed([b"one", b"two"])
    assert not os.listdir(tempfile.tempdir)


def test_failures_leave_the_older_object(store, monkeypatch):
    store.pipe_file("/a", b"older")
    with pytest.raises(KeyError), rio.TFRecordWriter("watched://a") as writer:
        writer.write(b"new")
        raise KeyError
    with pytest.warns(
        RuntimeWarning, match=r"never closed.*recordio repair .* watched://a --force"
    ):
        rio.TFRecordWriter("watched://a").write(b"new")

    def put_half(self, source, target):
        self.pipe_file(target, b"half")
        raise ConnectionResetError

    writer = rio.TFRecordWriter("watched://a")
    writer.write(b"new")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="remains in"):
        patch.setattr(Watched, "put_file", put_half)
        writer.close()
    assert (list(store.store), store.cat_file("/a")) == (["/a"], b"older")
    writer.close()
    assert store.cat_file("/a") == framed([b"new"])


@pytest.mark.parametrize("options", [{"shards": 3}, {"max_bytes": 1200}])
def test_shards(store, options):
    with rio.ShardedWriter("watched://d/train", **options) as writer:
        writer.write_batch({"id": np.arange(100)})
        assert not store.store
    assert writer.paths == [f"watched://d/train-0000{shard}-of-00003" for shard in range(3)]
    assert sorted(flat(ids(rio.Loader("watched://d/train-*", ID)))) == list(range(100))
    with pytest.raises(FileExistsError):
        rio.ShardedWriter("watched://d/train", shards=2)


@pytest.mark.parametrize("url", ["http://127.0.0.1/a", "memory://a?b=c", "zip://a::memory://b"])
def test_urls_that_cannot_be_written(url):
    with pytest.raises(ValueError, match="can only be read"):
        rio.TFRecordWriter(url)


def test_members_of_an_archive(tmp_path):
    import zipfile

    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name in "ab":
            archive.writestr(f"d/{name}", framed(records(50)))
    assert list(rio.TFRecordReader(f"zip://d/*::file://{tmp_path}/set.zip")) == records(50) * 2


def test_a_rec_file():
    from recordio.mxnet import MXRecordIO

    payloads = [random.Random(size).randbytes(size) for size in range(0, 9000, 500)]
    with MXRecordIO("watched://a.rec", "w") as writer:
        for payload in payloads:
            writer.write(payload)
    with MXRecordIO("watched://a.rec", "r") as reader:
        assert list(iter(reader.read, None)) == payloads
    data = rio.Dataset("watched://a.rec", bytes)
    assert data[::-1]["record"].tolist() == payloads[::-1]


def test_one_mindrecord_url_opens_its_set(store, tmp_path):
    from tests.support.mindrecord import unpack_case

    unpack_case("multi_page_shards", tmp_path)
    (first,) = tmp_path.rglob("data.mindrecord1")
    mirror(store, first.parent)
    for shuffle in (False, True):
        expected = repr(list(rio.Loader(first, batch_size=2, shuffle=shuffle)))
        for url in ("watched://d/data.mindrecord1", "watched://d/data.*"):
            assert repr(list(rio.Loader(url, batch_size=2, shuffle=shuffle))) == expected
    store.rm_file("/d/data.mindrecord2")
    with pytest.raises(FileNotFoundError, match="mindrecord2"):
        rio.Dataset("watched://d/data.mindrecord1")
