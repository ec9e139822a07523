"""The cache of remote data: what it saves, and that no mishap in it costs more than time."""

import asyncio
import contextlib
import errno
import io
import json
import os
import pickle
import random
import resource
import signal
import threading
import types
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import recordio as rio
from recordio.containers import _index
from recordio.storage import _cache
from recordio.storage.remote import _copy, _file, _store
from recordio.storage.remote._url import lasting_name
from tests.support.framing import framed
from tests.support.numbered import ID, POSITIONAL, WRITERS, flat, ids, write_numbered
from tests.support.watched import Watched, bytes_read, mirror, records

URL = "watched://d"


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch, store):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RECORDIO_CACHE", str(folder))
    monkeypatch.setattr(_copy.CachedCopy, "_wary_until", 0.0)
    monkeypatch.setattr(_file, "FIRST_REQUEST_SIZE", 1 << 16)
    monkeypatch.setattr(_file, "REQUEST_SIZE", 1 << 18)
    return folder


@pytest.fixture
def upload(store, tmp_path):
    """Store two files of 500 records, and give their size."""

    def upload(kind="tfrecord", indexed=False, counts=(500, 500)):
        paths = write_numbered(tmp_path, counts, kind, ballast=1000)
        for path in paths if indexed else ():
            index = rio.Dataset(path, ID)._feed.source.index.of_file(0)
            os.rename(index.store.name, f"{path}.rioidx")
        mirror(store, tmp_path)
        return sum(path.stat().st_size for path in paths)

    return upload


def copies(cache):
    return sorted(cache.glob("remote-*/*.blocks"))


def epoch(url=URL, features=ID, **options):
    """The ids of a new loader's shuffled epoch, and the bytes that it fetched."""
    Watched.reads.clear()
    with rio.Loader(url, features, 50, **{"shuffle": True, **options}) as loader:
        return sorted(flat(ids(loader))), bytes_read()


def beyond_the_heads():
    return [stop - start for _, start, stop in Watched.reads if stop > 512]


ALL = list(range(1000))


@pytest.mark.parametrize("kind", WRITERS)
def test_each_byte_is_fetched_once(upload, kind):
    size = upload(kind)
    options = {"features": None, "shuffle_buffer": 100 if kind == "gzip" else None}
    found, fetched = epoch(**options)
    assert found == ALL and fetched < 1.1 * size + 4096
    for again in (options, {"shuffle": False}):
        assert epoch(**again)[0] == ALL and not beyond_the_heads()


def test_a_shuffle_buffer_fills_it_too(upload):
    upload()
    for _ in range(2):
        assert epoch(shuffle_buffer=100)[0] == ALL
    assert not beyond_the_heads()


def test_a_shipped_index_is_asked_for_once(upload):
    upload(indexed=True)
    for expected in (2, 0):
        assert epoch()[0] == ALL
        assert sum(path.endswith(".rioidx") for path, *_ in Watched.reads) == expected


def test_a_plain_pass_keeps_nothing(upload, cache):
    upload()
    assert epoch(shuffle=False)[0] == ALL
    assert not list(cache.iterdir())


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
    len(rio.Dataset(URL, ID))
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


def test_an_object_that_is_replaced_between_epochs(store):
    same_start = records(10, 1000)
    store.pipe_file("/a", framed(same_start + records(990, 2000)))
    loader = rio.Loader("watched://a", ID, shuffle=True)
    data = rio.Dataset("watched://a", ID)
    assert max(flat(ids(loader))) == data[-1]["id"] == 2989
    store.pipe_file("/a", framed(same_start + records(990, 5000)))
    assert sorted(flat(ids(loader))) == [*range(1000, 1010), *range(5000, 5990)]
    assert data[500]["id"] == 2490  # It stays with the version that it opened.


def test_a_partial_copy_is_not_completed_from_another_version(upload, store):
    upload(indexed=True, counts=[1000])
    data = rio.Dataset(URL, ID)
    assert data[0]["id"] == 0
    store.pipe_file("/d/part-00000", store.cat_file("/d/part-00000")[::-1])
    with pytest.raises(OSError, match="has changed"):
        data[900]


@pytest.mark.parametrize("limit", ["0", "500kB"])
def test_a_cache_that_is_smaller_than_the_data(upload, cache, monkeypatch, limit):
    size = upload(indexed=True)
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", limit)
    found, fetched = epoch(prefetch=0)
    assert found == ALL and fetched < 1.25 * size
    assert not copies(cache)


@pytest.mark.parametrize("limit", ["0", "1GB"])
def test_a_rank_fetches_only_its_share(upload, monkeypatch, limit):
    size = upload(indexed=True)
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", limit)
    found, fetched = epoch(shuffle=False, rank=1, world_size=4)
    assert len(found) == 250 and fetched < 1.3 * size / 4


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.threaded
def test_ranks_share_what_they_fetch(upload, indexed):
    size = upload(indexed=indexed)

    def share(rank):
        return flat(ids(rio.Loader(URL, None, 10, shuffle=True, rank=rank, world_size=4)))

    with ThreadPoolExecutor(4) as pool:
        assert sorted(flat(pool.map(share, range(4)))) == ALL
    assert bytes_read() < 1.15 * size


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


def test_what_a_killed_indexer_left_long_ago_is_removed(cache):
    old, new = (cache / f".{'a' * 40}.rioidx.{digit * 12}.partial" for digit in "12")
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    _cache.clear()
    assert list(cache.iterdir()) == [new]


def test_the_users_own_files_are_never_removed(upload, cache, monkeypatch):
    for name in ("a" * 40, "a" * 40 + ".rioidx", "b" * 40 + ".blocks", "c" * 40):
        (cache / name).write_bytes(bytes(10_000))
    (cache / ("d" * 40 + ".rioidx")).mkdir()
    (cache / ("e" * 40 + ".rioidx")).symlink_to("c" * 40)
    theirs = set(cache.iterdir())
    upload()
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "1000")
    assert epoch()[0] == ALL
    _cache.clear()
    assert set(cache.iterdir()) == theirs


@pytest.mark.parametrize("is_remote", [False, True])
def test_an_index_is_as_private_as_its_data(upload, tmp_path, cache, is_remote):
    upload(counts=[10])
    (tmp_path / "part-00000").chmod(0o600)
    assert len(rio.Dataset(URL if is_remote else tmp_path, ID)) == 10
    (index,) = cache.glob("*.rioidx")
    assert index.stat().st_mode & 0o077 == 0


def test_two_writings_within_one_second(store, cache, monkeypatch):
    moment = now = 1_700_000_000
    monkeypatch.setattr(_store.Store, "tag_in", lambda self, details: moment)
    monkeypatch.setattr(_store, "time", types.SimpleNamespace(time=lambda: now))
    for first in (2000, 5000):
        store.pipe_file("/a", framed(records(10, 1000) + records(90, first)))
        loader = rio.Loader("watched://a", ID, shuffle=True)
        assert max(flat(ids(loader))) == first + 89 and not copies(cache)
    now += 2
    assert max(flat(ids(loader))) == 5089 and copies(cache)


def test_the_longest_unused_set_leaves_first(store, cache, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "300k")
    (cache / "notes.rioidx").write_bytes(bytes(10**6))
    for name in "abc":
        store.pipe_file(f"/{name}", framed(records(100, ballast=1000)))
    is_warm = [epoch(f"watched://{name}")[1] < 20_000 for name in "abacab"]
    assert is_warm == [False, False, True, False, True, False]
    assert sum(entry.size for entry in _cache.entries()) <= 300_000
    assert (cache / "notes.rioidx").exists()


def test_indexes_are_evicted_too(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "10000")
    paths = write_numbered(tmp_path, [100] * 12)
    for path in paths:
        assert len(rio.Dataset(path, ID)) == 100
        assert 0 < sum(each.stat().st_size for each in cache.iterdir()) <= 10_000
    assert len(rio.Dataset(paths, ID)) == 1200
    assert len(list(cache.iterdir())) == 12  # Those in use stay.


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


def test_it_is_private_and_holds_no_credentials(store, cache):
    cache.chmod(0o777)
    store.pipe_file("/a", framed(records(100)))
    epoch("watched://me:hunter2@a")
    (path,) = copies(cache)
    assert (path.stat().st_mode | path.parent.stat().st_mode) & 0o077 == 0
    for each in cache.rglob("*"):
        assert b"hunter2" not in os.fsencode(each) + (each.read_bytes() if each.is_file() else b"")
    assert epoch("watched://me:other@a")[1] == 2 * 512


@pytest.mark.parametrize("flaw", ["open", "link"])
def test_a_folder_that_others_could_reach_is_not_used(upload, cache, tmp_path_factory, flaw):
    upload()
    folder = cache / f"remote-{os.geteuid()}"
    if flaw == "link":
        folder.symlink_to(tmp_path_factory.mktemp("elsewhere"))
    else:
        folder.mkdir()
        folder.chmod(0o755)
    assert epoch()[0] == ALL
    assert not list(folder.iterdir())


def test_only_a_signature_may_differ_between_urls_of_one_object():
    signed = "https://h/a?id=1&X-Amz-Signature={0}&X-Amz-Date={0}&sig={0}"
    assert lasting_name(signed.format(1)) == lasting_name(signed.format(2))
    assert lasting_name("https://h/a?id=1") != lasting_name("https://h/a?id=2")
    for name in ("skip", "sku", "sr", "st", "policy", "expires"):
        assert lasting_name(f"https://h/a?{name}=1") != lasting_name(f"https://h/a?{name}=2")
    assert lasting_name("https://h/a?skip=1&sig=1") != lasting_name("https://h/a?skip=2&sig=1")
    assert lasting_name("sftp://me@h/a") != lasting_name("sftp://you@h/a")


def test_a_pickle_uses_the_cache_of_where_it_is_opened(upload, tmp_path_factory, monkeypatch):
    upload()
    data = rio.Dataset(URL, ID)
    assert data[5]["id"] == 5
    monkeypatch.setenv("RECORDIO_CACHE", str(other := tmp_path_factory.mktemp("other")))
    assert pickle.loads(pickle.dumps(data))[ALL]["id"].tolist() == ALL
    assert len(copies(other)) == 2


def test_a_bad_limit_is_named(upload, monkeypatch):
    upload()
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "plenty")
    with pytest.raises(ValueError, match=r"RECORDIO_CACHE_SIZE.*'plenty'"):
        epoch()


def test_the_command(upload, cache, capsys):
    from recordio.cli.commands._cache import cache as command

    size = upload()
    epoch()
    command(clear=False, as_json=True)
    facts = json.loads(capsys.readouterr().out)
    assert facts["remote"]["files"] == facts["indexes"]["files"] == 2
    assert size < facts["remote"]["reserved"] < 1.01 * size
    command(clear=True, as_json=False)
    assert "0 files" in capsys.readouterr().out
    assert not [each for each in cache.rglob("*") if each.is_file()]


@pytest.mark.parametrize("read", [rio.TFRecordReader, rio.Loader, rio.Dataset, rio.infer_schema])
def test_small_files_are_fetched_side_by_side(upload, alter, read):
    upload(counts=[2] * 6)
    meeting = threading.Barrier(4, timeout=20)
    late = iter([True] * 4 if read is rio.infer_schema else [False, *[True] * 4])
    alter(lambda start, data: (start and next(late, False) and meeting.wait(), data)[1])
    assert list(read(URL) if read in (rio.TFRecordReader, rio.infer_schema) else read(URL, ID))
    assert not meeting.broken and next(late, None) is None


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_cut_between_records_shows_against_a_shipped_index(upload, store, shuffle):
    upload(indexed=True, counts=[50, 50, 50])
    store.pipe_file("/d/part-00002", framed(records(40, 100, 1000)))
    with pytest.raises(rio.TruncatedFileError, match="lists more records"):
        epoch(shuffle=shuffle)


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
