"""No damage, failure or other process costs the cache's readers more than time."""

import asyncio
import contextlib
import errno
import os
import random
import resource
import signal
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import recordio as rio
from recordio.containers import _index
from recordio.storage import _cache
from recordio.storage.remote import _copy
from tests.support.cached import ALL, URL, beyond_the_heads, copies, epoch
from tests.support.framing import framed
from tests.support.numbered import ID, POSITIONAL, WRITERS, flat, ids
from tests.support.watched import Watched, bytes_read, records

pytestmark = pytest.mark.usefixtures("cache")


@pytest.mark.parametrize("kind", POSITIONAL)
@pytest.mark.parametrize("harm", ["flips", "zeros", "cut", "swap"])
def test_damage_is_fetched_again_and_mended(upload, tmp_path, cache, kind, harm):
    size = upload(kind)
    features = None if kind == "mindrecord" else bytes
    local = rio.Dataset(tmp_path, features)
    order = random.Random(0).sample(ALL, 1000)

    def rows(data):
        return {key: [bytes(each) for each in values] for key, values in data[order].items()}

    data, expected, rng = rio.Dataset(URL, features), rows(local), random.Random(1)
    assert rows(data) == expected
    for path, content in [(path, bytearray(path.read_bytes())) for path in copies(cache)]:
        if harm == "flips":  # The last few are in the seals.
            for at in [*rng.sample(range(len(content)), 20), *range(-3000, 0, 500)]:
                content[at] ^= 1 << rng.randrange(8)
        elif harm == "zeros":
            content[200_000:300_000] = bytes(100_000)
        elif harm == "cut":
            del content[300_000:]
        else:
            content[204_800:409_600] = content[307_200:409_600] + content[204_800:307_200]
        path.write_bytes(content)
    Watched.reads.clear()
    assert rows(data) == expected
    assert 0 < bytes_read() < 1.1 * size
    assert repr(list(rio.Loader(URL, features))) == repr(list(rio.Loader(tmp_path, features)))
    Watched.reads.clear()
    assert rows(data) == expected and not Watched.reads


@pytest.mark.parametrize("kind", WRITERS)
def test_a_stream_gets_past_a_flipped_byte(upload, tmp_path, cache, kind):
    upload(kind, counts=[1000])
    len(rio.Dataset(URL, ID, on_corrupt="skip"))  # It reads all, even where a footer would do.
    (path,) = copies(cache)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert epoch(shuffle=False)[0] == ALL
    assert beyond_the_heads() == [512]


def test_damage_in_the_object_itself_is_still_reported(store):
    content = bytearray(framed(records(100)))
    content[5000] ^= 1
    store.pipe_file("/a", bytes(content))
    for _ in range(2):
        with pytest.raises(rio.CorruptRecordError):
            epoch("watched://a")
        with pytest.warns(Warning):
            assert len(epoch("watched://a", on_corrupt="skip")[0]) == 99


@pytest.mark.threaded
def test_a_file_that_another_rank_is_indexing_is_left_for_last(upload, cache, monkeypatch):
    upload()
    monkeypatch.setattr(_index, "REMOTE_THREADS", 1)
    first = rio.Dataset(URL, ID)._feed.source.index.of_file(0).store.name
    os.unlink(first)
    data, went_on = rio.Dataset(URL, ID), threading.Event()
    locate = type(container := data._feed.source.container).locate
    container.locate = lambda file: (file == 1 and went_on.set(), locate(container, file))[1]
    with ThreadPoolExecutor(1) as pool:
        with _cache.turn_at(f"{first}.lock"):
            length = pool.submit(len, data)
            assert went_on.wait(20) and not length.done()
        assert length.result() == 1000


def test_an_index_is_built_past_a_holder_that_shows_no_life(upload, monkeypatch):
    upload()
    os.unlink(first := rio.Dataset(URL, ID)._feed.source.index.of_file(0).store.name)
    monkeypatch.setattr(_cache, "CLAIM_SECONDS", 0.05)
    with _cache.turn_at(f"{first}.lock"):
        assert len(rio.Dataset(URL, ID)) == 1000


def test_a_holder_that_shows_life_is_waited_for(tmp_path, monkeypatch):
    path, naps = str(tmp_path / "lock"), []

    def sleep(seconds):
        naps.append(seconds)
        if len(naps) < 100:
            os.utime(path, (len(naps), len(naps)))

    clock = types.SimpleNamespace(monotonic=lambda: len(naps), sleep=sleep)
    monkeypatch.setattr(_cache, "time", clock)
    with _cache.turn_at(path), _cache.turn_at(path) as is_held:
        assert not is_held and 100 < len(naps) < 125


def test_the_claims_of_a_stopped_process_cost_one_long_wait(monkeypatch):
    naps = []

    async def sleep(seconds):
        naps.append(seconds)

    monkeypatch.setattr(_copy, "time", types.SimpleNamespace(monotonic=lambda: sum(naps)))
    monkeypatch.setattr(_copy, "lock_range", lambda *arguments: False)
    for _ in range(10):
        asyncio.run(_copy.CachedCopy._claim(-1, 0, 512, sleep))
    assert 20 < sum(naps) < 30


@pytest.mark.parametrize("kind", POSITIONAL)
@pytest.mark.parametrize("moment", [0, 3])
def test_clearing_it_in_mid_epoch(upload, monkeypatch, kind, moment):
    upload(kind, indexed=True)
    monkeypatch.setattr(_index, "RESIDENT_BYTES", 0)
    loader, found = rio.Loader(URL, ID, 50, shuffle=True, prefetch=0), []
    batches = iter(loader)
    for step in range(len(loader)):
        if step == moment:
            _cache.clear()
        found += next(batches)["id"].tolist()
    assert sorted(found) == sorted(flat(ids(loader))) == ALL
    Watched.reads.clear()
    assert sorted(flat(ids(loader))) == ALL
    assert bytes_read() < 20_000


def test_a_full_disk(upload, monkeypatch):
    size = upload(indexed=True)
    loader = rio.Loader(URL, ID, 50, shuffle=True, prefetch=0)
    len(loader)
    write = os.pwrite

    def write_half(descriptor, data, offset):
        write(descriptor, data[: len(data) // 2], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", write_half)
    assert sorted(flat(ids(loader))) == ALL
    assert bytes_read() < 2.5 * size


def test_a_limit_on_the_size_of_files(upload, cache):
    upload()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        found = epoch()[0]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert found == ALL and not copies(cache)


def test_a_folder_that_cannot_be_made(upload, cache, monkeypatch):
    upload()
    (cache / "file").touch()
    monkeypatch.setenv("RECORDIO_CACHE", str(cache / "file" / "below"))
    assert epoch()[0] == ALL


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_process_that_dies_or_stops_within_a_write(upload, monkeypatch, fate):
    upload(indexed=True)
    data = rio.Dataset(URL, ID)
    len(data)
    if not (child := os.fork()):
        write = os.pwrite
        os.pwrite = lambda fd, data, at: (write(fd, data[:999], at), os.kill(os.getpid(), fate))
        with contextlib.suppress(BaseException):
            data[ALL]
        os._exit(0)
    try:
        assert not os.WIFEXITED(os.waitpid(child, os.WUNTRACED)[1])
        monkeypatch.setattr(_cache, "CLAIM_SECONDS", 0.05 if fate == signal.SIGSTOP else 1000)
        assert data[ALL]["id"].tolist() == ALL
    finally:
        if fate == signal.SIGSTOP:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
