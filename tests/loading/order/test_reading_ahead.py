"""Threads share the reading and inflating. Nothing that the loop sees may show it."""

import gzip
import os
import threading
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordio as rio
from recordio._runtime._sharing import has_gil
from recordio._runtime._threads import Threads
from recordio.example.codecs._image import ImageCodec
from recordio.loading import _cursor
from recordio.loading.workers import _running
from recordio.sources._feed import RecordFeed
from recordio.tfrecord import _stream
from tests.support.framing import frame, framed, header
from tests.support.numbered import ID, example, flat, ids, write_numbered
from tests.support.rec_files import rec_bytes
from tests.support.resources import open_files, workers

pytestmark = pytest.mark.threaded


def outcome(paths, features=ID, **options):
    """The batches, the losses and the error of one epoch."""
    loader, batches, error = rio.Loader(paths, features, 50, **options), [], None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rio.SkippedDataWarning)
        try:
            for batch in loader:
                batches.append(batch["id" if features is ID else "record"].tolist())
        except rio.CorruptRecordError as raised:
            error = str(raised)
    return batches, list(map(str, loader.skipped)), error


@pytest.mark.parametrize("shuffle_buffer", [None, 100])
@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("flaw", [None, "raise", "skip"])
def test_gzip_shards_give_the_same_on_any_threads(tmp_path, shuffle_buffer, world_size, flaw):
    paths = write_numbered(tmp_path, [900, 0, 30, 1500, *[5] * 20], "gzip", ballast=1000)
    if flaw:
        paths[3].write_bytes(paths[3].read_bytes()[:-900])
    options = {"shuffle": bool(shuffle_buffer), "shuffle_buffer": shuffle_buffer}
    options |= {"world_size": world_size, "on_corrupt": flaw or "raise"}
    expected = outcome(paths, threads=0, **options)
    assert (bool(expected[1]), bool(expected[2])) == (flaw == "skip", flaw == "raise")
    for threads in (2, 5):
        assert outcome(paths, threads=threads, **options) == expected


@pytest.mark.parametrize("shuffle_buffer", [None, 100])
def test_two_files_inflate_at_the_same_time(tmp_path, monkeypatch, shuffle_buffer):
    paths = write_numbered(tmp_path, [4000, 4000], "gzip", ballast=1000)
    inflated, inside, met = _stream.inflated, set(), threading.Event()

    def watched(source, compression):
        for chunk in inflated(source, compression):
            inside.add(source)
            if len(inside) == 2:
                met.set()
            met.wait(0.2)
            inside.remove(source)
            yield chunk

    monkeypatch.setattr(_stream, "inflated", watched)
    options = {"shuffle": bool(shuffle_buffer), "shuffle_buffer": shuffle_buffer}
    assert sorted(flat(outcome(paths, threads=2, **options)[0])) == list(range(8000))
    assert met.is_set()


@pytest.mark.parametrize("kind", ["gzip", "tfrecord"])
def test_leaving_early_closes_what_was_read_ahead(tmp_path, kind):
    paths = write_numbered(tmp_path, [4000] * 4, kind, ballast=1000)
    before = open_files()
    with rio.Loader(paths, ID, threads=3) as loader:
        next(iter(loader))
    assert (open_files(), workers()) == (before, [])


@settings(max_examples=min(settings.default.max_examples, 15))
@given(
    st.lists(st.sampled_from([0, 9, 900, 30_000, 70_000, 600_000, 1_500_000]), min_size=1),
    st.sampled_from([framed, rec_bytes]),
    st.none() | st.floats(0.3, 1),
    st.integers(3, 5),
)
def test_a_file_is_read_in_pieces_as_in_one(tmp_path_factory, sizes, framing, cut, threads):
    rng, payloads = np.random.default_rng(0), []
    for size in sizes[:6]:  # Runs of each size, which lie across the pieces' ends.
        payloads += [rng.bytes(size + at % 3) for at in range(1_200_000 // (size + 300) + 1)]
    data = framing([*payloads, *[bytes(500)] * 3000])
    (path := tmp_path_factory.getbasetemp() / "pieces").write_bytes(data)
    if cut:
        os.truncate(path, int(len(data) * cut))
    found = outcome(path, bytes, threads=threads)
    assert found == outcome(path, bytes, threads=0)
    assert cut or flat(found[0])[: len(payloads)] == payloads


def test_a_file_that_is_cut_under_the_threads_raises(tmp_path):
    (path := tmp_path / "data").write_bytes(frame(example(1, 1000)) * 30_000)
    batches = iter(rio.Loader(path, ID, threads=3))
    next(batches)
    os.truncate(path, 25_000_000)
    with pytest.raises(rio.CorruptRecordError, match=r"shrank|cut|changed"):
        ids(batches)


def test_a_default_buffer_that_is_too_large_names_a_size_that_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(_cursor, "_DEFAULT_BUFFER_BYTES", 10**7)
    (path := tmp_path / "data").write_bytes(gzip.compress(frame(bytes(10**6)) * 20, 1))
    with pytest.warns(match="buffer"), pytest.raises(ValueError, match=r"10\.0 GB.*buffer=1000 "):
        next(iter(rio.Loader(path, bytes, shuffle=True)))
    (batch,) = rio.Loader(path, bytes, shuffle=True, shuffle_buffer=10_000)
    assert len(batch["record"]) == 20


@pytest.mark.parametrize("kind", [rio.Loader, rio.Dataset])
@pytest.mark.parametrize("features", [ID, None])
def test_a_record_past_max_record_size_is_refused_unread(tmp_path, kind, features):
    (path := tmp_path / "data").write_bytes(gzip.compress(frame(example(0)) + header(2 * 10**9)))
    with pytest.raises(rio.CorruptRecordError, match=r"record 1.*max_record_size \(1000\)"):
        list(kind(path, features, max_record_size=1000))


def test_each_max_record_size_has_an_index_and_states_of_its_own(tmp_path):
    (path := tmp_path / "data").write_bytes(framed([example(0), example(1, 2000), example(2)]))
    for _ in range(2):
        assert len(rio.Dataset(path, ID)) == 3
        with pytest.warns(rio.SkippedDataWarning):
            small = rio.Dataset(path, ID, on_corrupt="skip", max_record_size=1000)
            assert small[:]["id"].tolist() == [0, 2]
    with pytest.raises(rio.LoaderStateError):
        rio.Loader(small).load_state_dict(rio.Loader(path, ID, on_corrupt="skip").state_dict())


@pytest.mark.parametrize(
    ("spec", "options", "threads"),
    [
        (rio.FixedLenFeature((), "int64"), {}, 8),
        (rio.ImageFeature((32, 32, 3)), {"transform": dict}, 8 if has_gil() else 32),
        (rio.ImageFeature((None, None, 3)), {"transform": dict}, 8),
        (rio.FixedLenFeature((), bytes), {}, 8),
        (rio.ImageFeature((32, 32, 3)), {}, 64),
        (rio.ImageFeature((224, 224, 3)), {}, 27),
        (rio.ImageFeature((2048, 2048, 3)), {}, 8),
        (rio.ImageFeature((None, None, 3)), {}, 8),
        (rio.Schema({}, {"x": rio.ImageFeature((32, 32, 3))}), {}, 8),
    ],
)
def test_the_default_threads_follow_the_job(tmp_path, monkeypatch, spec, options, threads):
    monkeypatch.setattr(_running, "usable_cores", lambda: 200)
    started = []
    monkeypatch.setattr(
        Threads, "map", lambda pool, *_: started.append(len(pool._runners)) or (x for x in ())
    )
    features = spec if isinstance(spec, rio.Schema) else {"x": spec}
    assert not ids(rio.Loader(write_numbered(tmp_path, [1]), features, **options))
    assert started == [threads]


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 9}])
@pytest.mark.parametrize(("size", "ahead"), [(10, 32), (20_000, 16)])
def test_long_records_keep_fewer_default_threads_busy(tmp_path, monkeypatch, options, size, ahead):
    monkeypatch.setattr(_running, "usable_cores", lambda: 200)
    monkeypatch.setattr(RecordFeed, "useful_threads", 16)
    monkeypatch.setattr(_running, "_MOST_BYTES_AHEAD", 1 << 18)
    (path := tmp_path / "data").write_bytes(framed(example(n, size) for n in range(60)))
    started, start = [], Threads.start
    monkeypatch.setattr(Threads, "start", lambda *given: started.append(1) or start(*given))
    batches = iter(rio.Loader(path, {"id": rio.FixedLenFeature((), "int64")}, 2, **options))
    first = next(batches)
    assert len(started) == 1 + ahead
    assert sorted(flat(ids([first, *batches]))) == list(range(60))


def test_short_records_of_many_frames_do_not_share_a_task(tmp_path, monkeypatch):
    video = rio.Schema({}, {"x": rio.ImageFeature((128, 128, 3), fit="stretch")})
    with rio.TFRecordWriter(tmp_path / "clips", features=video) as writer:
        for _ in range(6):
            writer.write({"x": np.zeros((20, 2, 2, 3), np.uint8)})
    decoded, decode = [], ImageCodec.decode
    monkeypatch.setattr(
        ImageCodec, "decode", lambda *given: decoded.append(decode(*given)) or decoded[-1]
    )
    next(iter(rio.Loader(tmp_path / "clips", video, 1, threads=0)))
    assert sum(map(len, decoded)) == 20


@pytest.mark.parametrize("shuffle", [False, True])
def test_tasks_that_grow_give_the_same_batches(tmp_path, shuffle):
    (path := tmp_path / "data").write_bytes(framed(example(n, 1500) for n in range(1000)) * 12)
    assert outcome(path, threads=6, shuffle=shuffle) == outcome(path, threads=0, shuffle=shuffle)
