"""Bytes that were spoiled on their way are fetched once more before they count as damage."""

import pytest

import recordio as rio
from recordio import arrayrecord
from recordio.storage.remote import _file
from tests.support.cached import ALL, URL, beyond_the_heads, epoch
from tests.support.numbered import ID, WRITERS, flat, ids
from tests.support.watched import Watched, bytes_read, records

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def spoil(alter):
    """Flip the bytes at these places, the first `times` that each is sent."""

    def spoil(*places, times=1):
        left = dict.fromkeys(places, times)

        def spoiled(start, data):
            data = bytearray(data)
            for place in places:
                if start <= place < start + len(data) and left[place]:
                    left[place] -= 1
                    data[place - start] ^= 0x55
            return bytes(data)

        alter(spoiled)
        return left

    return spoil


def checked_places(folder, kind):
    """Two bytes of the only file that the format's own check covers."""
    if kind == "gzip":
        return [(folder / "part-00000").stat().st_size // 2]
    rows = rio.Dataset(folder, ID)._feed.source.index.of_file(0).read_rows()
    return rows[[300, 700], 0 if kind == "array_record" else -2].tolist()


def fill_the_cache(loader):
    """As a reader does that checks nothing."""
    (file,) = loader._cursor.feed.source.locations
    _file.keep([file])
    file.read_at(0, file.stamp().size)


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize("way", ["in order", "buffer", "index", "shipped index"])
def test_spoiled_bytes_in_the_cache(upload, tmp_path, spoil, kind, on_corrupt, way):
    upload(kind, counts=[1000], indexed=way == "shipped index")
    options = {"shuffle": way != "in order", "on_corrupt": on_corrupt}
    if way == "buffer" or (kind == "gzip" and way != "in order"):
        options |= {"shuffle_buffer": 100}
    loader = rio.Loader(URL, ID, 50, **options)
    left = spoil(*checked_places(tmp_path, kind))
    fill_the_cache(loader)
    assert not any(left.values())
    assert "index" not in way or len(loader) == 20
    assert sorted(flat(ids(loader))) == ALL and not loader.skipped
    assert epoch(**options)[0] == ALL and not beyond_the_heads()


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"shuffle": True, "on_corrupt": "skip"}]
)
def test_a_spoiled_chunk_of_an_arrayrecord(store, spoil, options):
    with arrayrecord.Writer(f"{URL}/a", compression=None, group_size=100) as writer:
        writer.write_batch({"id": ALL, "ballast": [bytes(1000)] * 1000})
    loader, left = rio.Loader(URL, ID, 50, **options), spoil(300_000, 700_000)
    fill_the_cache(loader)
    assert not any(left.values())
    assert sorted(flat(ids(loader))) == ALL and not loader.skipped


def test_only_the_records_block_is_fetched_again(upload, spoil):
    upload(counts=[1000])
    spoil(500_000)
    fill_the_cache(rio.Loader(URL, ID))
    Watched.reads.clear()
    assert list(rio.TFRecordReader(URL)) == records(1000, ballast=1000)
    assert 1000 < sum(beyond_the_heads()) < 300_000


@pytest.mark.parametrize("limit", ["0", "1GB"])
@pytest.mark.parametrize("place", [100, 500_000])
def test_an_index_does_not_keep_what_was_spoiled(upload, spoil, monkeypatch, limit, place):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", limit)
    upload(counts=[1000])
    spoil(place)
    assert rio.Dataset(URL, ID)[ALL]["id"].tolist() == ALL


@pytest.mark.filterwarnings("ignore::recordio.errors.SkippedDataWarning")
def test_true_damage_counts_once_and_is_not_fetched_in_each_epoch(upload, spoil):
    size = upload(counts=[1000])
    spoil(*range(50_100, 1_000_000, 100_000), times=100)
    loader = rio.Loader(URL, ID, shuffle=True, shuffle_buffer=10, on_corrupt="skip")
    for most in (2.1 * size, 2000):
        Watched.reads.clear()
        found = flat(ids(loader))
        assert len(found) == len(set(found)) == 990 and len(loader.skipped) == 10
        assert bytes_read() < most


@pytest.mark.filterwarnings("ignore::recordio.errors.SkippedDataWarning")
def test_a_loss_that_turns_up_later_doubles_no_record(upload, spoil):
    upload(counts=[1000])
    spoil(200_000, 800_000, times=2)
    with pytest.raises(rio.CorruptRecordError, match="other bytes each time"):
        epoch(shuffle_buffer=10, on_corrupt="skip")
