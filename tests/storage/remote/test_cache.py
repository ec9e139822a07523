"""The cache of remote data: what it saves, and that it holds the right version."""

import pickle
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import recordio as rio
from recordio.storage.remote import _file, _listing, _spans, _store
from recordio.storage.remote._url import lasting_name
from tests.support.cached import ALL, URL, beyond_the_heads, copies, epoch
from tests.support.framing import framed
from tests.support.numbered import ID, WRITERS, flat, ids
from tests.support.watched import Watched, bytes_read, records

pytestmark = pytest.mark.usefixtures("cache")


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


def test_the_first_batch_of_a_shuffle_is_fetched_alone(upload):
    upload(indexed=True)
    loader = rio.Loader(URL, ID, 10, shuffle=True)
    len(loader)
    Watched.reads.clear()
    batches = iter(loader)
    first = next(batches)["id"].tolist()
    sizes = beyond_the_heads()
    assert sorted(first + flat(ids(batches))) == ALL
    assert max(sizes[:8]) < 5000 and len(beyond_the_heads()) < 30


def test_a_shuffle_does_not_wait_for_each_missing_block(upload, monkeypatch):
    size = upload(indexed=True)
    monkeypatch.setattr(_spans, "BLOCK_SIZE", 1 << 12)
    batches = iter(rio.Loader(URL, ID, 1, shuffle=True, prefetch=0))
    for _ in range(4):
        next(batches)
    assert size < bytes_read() < 1.2 * size


@pytest.mark.parametrize(("round_trip", "pause", "looks"), [(0.03, 0, 0), (0.03, 1, 8), (0, 0, 8)])
def test_a_far_store_is_not_asked_again_at_once(upload, monkeypatch, round_trip, pause, looks):
    upload(counts=[2] * 8)
    clock = types.SimpleNamespace(monotonic=lambda: now)
    for module in (_file, _listing):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(_store.Store, "round_trip", property(lambda _: round_trip, lambda *_: None))
    now = 100
    loader = rio.Loader(URL, ID)
    now += pause
    for expected in (looks, 8):
        Watched.reads.clear()
        iter(loader)
        assert len(Watched.reads) == expected
