import io
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from recordio.containers import _index
from recordio.containers._index_rows import Rows, sealed
from recordio.storage._files import OpenFiles
from recordio.storage._location import SeekableObject
from recordio.tfrecord._format import TFRecordFiles
from tests.support.framing import framed
from tests.support.numbered import ID, POSITIONAL, example, write_numbered
from tests.support.resources import start_script


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def scans(monkeypatch):
    """The files that were read to build an index."""
    scanned, scan = [], TFRecordFiles.locate

    def watched(self, file):
        scanned.append(file)
        return scan(self, file)

    monkeypatch.setattr(TFRecordFiles, "locate", watched)
    return scanned


def everything(paths):
    return rio.Dataset(paths, ID)[:]["id"].tolist()


def test_an_index_is_built_once_and_not_beside_the_data(tmp_path, cache, scans):
    paths = write_numbered(tmp_path, [3, 4])
    assert everything(paths) == everything(paths) == list(range(7))
    assert sorted(scans) == [0, 1] and len(list(cache.iterdir())) == 2
    assert sorted(tmp_path.iterdir()) == [cache, *paths]


def test_damage_that_was_indexed_by_other_rules_is_indexed_again(tmp_path, cache, scans):
    paths = write_numbered(tmp_path, [3, 4])
    os.truncate(paths[1], paths[1].stat().st_size - 1)
    with pytest.warns(rio.SkippedDataWarning):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("recordio.containers._index_file._SALVAGE", None)
            assert len(rio.Dataset(paths, ID, on_corrupt="skip")) == 6
        assert len(rio.Dataset(paths, ID, on_corrupt="skip")) == 6
    assert sorted(scans) == [0, 1, 1]


def test_a_changed_file_is_indexed_again_even_with_the_same_size_and_time(tmp_path, cache):
    padding = [example(0, 20_000)]
    (path := tmp_path / "data").write_bytes(
        framed([*padding, example(1), example(300), *padding * 9])
    )
    assert everything(path)[1:3] == [1, 300]
    status = path.stat()
    path.write_bytes(framed([*padding, example(300), example(1), *padding * 9]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert everything(path)[1:3] == [300, 1] and len(list(cache.iterdir())) == 1


def test_an_open_dataset_accepts_a_touched_file_and_refuses_a_replaced_one(tmp_path, cache):
    paths = write_numbered(tmp_path, [2, 2, 2])
    dataset = rio.Dataset(paths, ID)
    assert len(dataset) == 6
    os.utime(paths[0], (1, 1))
    paths[1].write_bytes(framed([example(8), example(9)]))
    os.utime(paths[1], (2, 2))
    os.truncate(paths[2], 5)
    assert dataset[1]["id"] == 1
    with pytest.raises(rio.CorruptRecordError, match="has changed while in use"):
        dataset[2]
    with pytest.raises(rio.TruncatedFileError, match="part-00002"):
        dataset[4]


def test_an_index_beside_the_data_survives_copying_until_the_data_changes(tmp_path, cache, scans):
    (path,) = write_numbered(tmp_path, [5])
    len(rio.Dataset(path, ID))
    (shipped := tmp_path / "shipped").mkdir()
    shutil.copy(path, shipped / "data")
    shutil.copy(next(cache.iterdir()), shipped / "data.rioidx")
    assert everything(shipped) == list(range(5)) and scans == [0]
    (shipped / "data").write_bytes(framed([example(7)]))
    assert everything(shipped) == [7]


def test_a_shipped_index_does_not_hold_on_to_damage_that_was_mended(tmp_path, cache):
    good = framed(map(example, range(3000)))
    (path := tmp_path / "data").write_bytes(good[:10_000] + b"?" + good[10_001:])
    with pytest.raises(rio.CorruptRecordError):
        len(rio.Dataset(path, ID))
    shutil.move(next(cache.iterdir()), f"{path}.rioidx")
    path.write_bytes(good)
    assert everything(path) == list(range(3000))


@pytest.mark.parametrize("resident", [0, 1 << 24])
def test_an_index_of_version_1_still_opens(cache, scans, monkeypatch, resident):
    monkeypatch.setattr(_index, "RESIDENT_BYTES", resident)
    assert everything(Path(__file__).parents[1] / "data" / "index-1") == [0, 1, 2, 3]
    assert not scans


def test_an_index_row_that_points_at_another_sound_record_is_noticed(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(_index, "RESIDENT_BYTES", 0)
    (path := tmp_path / "data").write_bytes(framed(bytes([n]) * 16 for n in range(4)))
    assert rio.Dataset(path, bytes).record(0) == bytes(16)
    (stored,) = cache.iterdir()
    data = bytearray(stored.read_bytes())
    data[16] ^= 32  # The first record's position becomes the second's.
    stored.write_bytes(data)
    with pytest.raises(rio.CorruptRecordError, match=f"index is damaged; delete.*{stored.name}"):
        rio.Dataset(path, bytes).record(0)


@pytest.mark.parametrize("kind", POSITIONAL)
@pytest.mark.parametrize("packed", [0, 100, 1 << 20])
def test_a_large_index_gives_the_same_rows_as_it_fills(tmp_path, monkeypatch, kind, packed):
    monkeypatch.setattr(_index, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(_index, "PACKED_BYTES", packed)
    monkeypatch.setattr(_index, "PACKED_AFTER_ROWS", 5)
    dataset = rio.Dataset(write_numbered(tmp_path, [63, 1, 64, 65, 700], kind), ["id"])
    assert dataset[50:300]["id"].tolist() == list(range(50, 300))
    for count in (1, 7, 2000, 2000):
        numbers = np.random.default_rng(count).integers(893, size=count)
        assert dataset[numbers]["id"].tolist() == numbers.tolist()


@given(st.data(), st.sampled_from([2, 4]), st.lists(st.integers(0, 150), min_size=1, max_size=4))
def test_rows_are_kept_packed_and_exact(data, width, counts):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    bits = data.draw(st.lists(st.integers(0, 48), min_size=width, max_size=width))
    table = rng.integers(2 ** np.array(bits), size=(sum(counts), width))
    if data.draw(st.booleans()):
        table.sort(axis=0)
    starts = np.cumsum([0, *counts])
    stores = [io.BytesIO(sealed(table[a:b], 0)) for a, b in itertools.pairwise(starts)]
    rows = Rows(starts, width)
    rows.page_from(OpenFiles([SeekableObject(each, "index", 0) for each in stores]), 0, 1 << 20)
    numbers = rng.permutation(len(table)).repeat(2)  # Never in file order.
    for _ in range(2):
        found, damaged = rows.find(numbers)
        assert damaged == -1 and np.array_equal(found[:, 2:], table[numbers])
        assert np.array_equal(starts[found[:, 0]] + found[:, 1], numbers)
        for store in stores:  # The second round must not need them.
            store.truncate(0)


def test_a_wrong_compression_is_refused_with_a_cached_index_too(tmp_path, cache):
    paths = write_numbered(tmp_path, [1])
    assert everything(paths) == [0]
    with pytest.raises(rio.CorruptRecordError, match="compression='auto'"):
        rio.Dataset(paths, ID, compression="gzip")[0]


@pytest.mark.parametrize("resident", [0, 1 << 24])
def test_a_damaged_index_never_gives_a_wrong_record(tmp_path, cache, monkeypatch, resident):
    monkeypatch.setattr(_index, "RESIDENT_BYTES", resident)
    paths = write_numbered(tmp_path, [3])
    assert everything(paths) == [0, 1, 2]
    (stored,) = cache.iterdir()
    good = stored.read_bytes()
    for position in range(len(good)):
        flipped = (
            good[:position] + bytes([good[position] ^ 1 << position % 8]) + good[position + 1 :]
        )
        for bad in (flipped, good[:position]):
            stored.write_bytes(bad)
            try:
                assert everything(paths) == [0, 1, 2]
            except rio.CorruptRecordError as error:
                assert not resident and "index" in str(error)


@pytest.mark.parametrize("resident", [0, 1 << 24])
def test_an_unwritable_cache_only_costs_time(tmp_path, cache, monkeypatch, resident):
    monkeypatch.setattr(_index, "RESIDENT_BYTES", resident)
    cache.write_text("a file stands where the folder would be")
    assert everything(write_numbered(tmp_path, [2, 0, 3])) == list(range(5))


def test_a_cache_that_is_cleared_in_use_is_rebuilt(tmp_path, cache):
    dataset = rio.Dataset(write_numbered(tmp_path, [4]), ID)
    assert len(dataset) == 4
    shutil.rmtree(cache)
    assert dataset[3]["id"] == 3


def test_one_process_builds_while_the_others_wait(tmp_path, cache):
    (path,) = write_numbered(tmp_path, [100])
    code = """
        import sys, time, recordio as rio
        from recordio.tfrecord._format import TFRecordFiles
        scan = TFRecordFiles.locate
        def slow(self, file):
            print("building")
            time.sleep(0.5)
            return scan(self, file)
        TFRecordFiles.locate = slow
        dataset = rio.Dataset(sys.argv[1], bytes)
        print("ready", flush=True)
        input()
        print(len(dataset))
    """
    folders = [tmp_path / str(number) for number in range(3)]
    ranks = [folder.mkdir() or start_script(folder, code, path, stdin=-1) for folder in folders]
    assert [rank.stdout.readline() for rank in ranks] == ["ready\n"] * 3
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    assert sorted(rank.communicate()[0] for rank in ranks) == ["100\n", "100\n", "building\n100\n"]
    assert len(list(cache.iterdir())) == 1
