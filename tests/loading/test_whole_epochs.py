"""A pass delivers its whole epoch of one version of the files, or raises."""

import os
import pickle
import shutil

import pytest

import recordio as rio
from tests.support.framing import framed
from tests.support.numbered import example, flat, ids

ID = {"id": rio.FixedLenFeature((), "int64")}
ORDERS = [{}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 8}, {"world_size": 2}]


def write(folder, first, count=100, shards=40, in_place=False):
    for shard in range(shards):
        start = first + shard * count
        path = folder / (f"part{shard:02}" if in_place else ".new")
        path.write_bytes(framed(map(example, range(start, start + count))))
        os.utime(path, ns=(first + count, first + count))  # The clock may be too coarse.
        path.replace(folder / f"part{shard:02}")


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("count", [50, 100, 150])
def test_files_that_are_rewritten_in_mid_epoch(tmp_path, order, in_place, count):
    write(tmp_path, 100_000)
    loader = rio.Loader(tmp_path, ID, 4, prefetch=0, **order)
    batches = iter(loader)
    seen = next(batches)["id"].tolist()
    write(tmp_path, 200_000, count, in_place=in_place)
    if "shuffle_buffer" in order:  # It has read files as small as these ahead.
        assert sorted(seen + flat(ids(batches))) == list(range(100_000, 104_000))
    else:
        with pytest.raises(rio.CorruptRecordError, match=r"part\d+.*(in use|shrank)"):
            for batch in batches:
                seen += batch["id"].tolist()
    assert max(seen) < 200_000
    again = flat(ids(loader))
    assert min(again) >= 200_000 and len(again) == 40 * count // order.get("world_size", 1)


def test_a_reader_does_not_mix_versions(tmp_path):
    write(tmp_path, 100_000)
    reader = rio.TFRecordReader(sorted(tmp_path.iterdir()))
    records = iter(reader)
    next(records)
    write(tmp_path, 200_000, 150, in_place=True)
    with pytest.raises(rio.CorruptRecordError, match="while in use"):
        list(records)
    assert len(list(reader)) == 6000


def test_one_large_file_that_is_written_over(tmp_path):
    write(tmp_path, 100_000, 50_000, 1)
    batches = iter(rio.Loader(tmp_path, ID, prefetch=0))
    next(batches)
    write(tmp_path, 200_000, 50_000, 1, in_place=True)
    with pytest.raises(rio.CorruptRecordError, match="while in use"):
        list(batches)


@pytest.mark.parametrize("order", ORDERS[:3])
def test_records_appended_in_mid_epoch_belong_to_the_next(tmp_path, order):
    write(tmp_path, 0)
    loader = rio.Loader(tmp_path, ID, 4, prefetch=0, **order)
    batches = iter(loader)
    seen = next(batches)["id"].tolist()
    for path in tmp_path.iterdir():
        with rio.TFRecordWriter(path, append=True) as writer:
            writer.write({"id": -1})
    assert sorted(seen + flat(ids(batches))) == list(range(4000))
    assert len(flat(ids(loader))) == 4040


def test_len_agrees_with_the_loop_after_a_change(tmp_path):
    write(tmp_path, 0, shards=1)
    loader, counted, unused = (
        rio.Loader(tmp_path, ID, 10),
        *(rio.Dataset(tmp_path, ID) for _ in "ab"),
    )
    assert (len(loader), len(counted)) == (10, 100)
    write(tmp_path, 0, 50, shards=1)
    assert len(loader) == len(ids(loader)) == 5
    assert len(unused) == sum(1 for _ in unused) == 50
    for use in (lambda: next(iter(counted)), lambda: counted[0]):
        with pytest.raises(rio.CorruptRecordError, match="open the data again"):
            use()


def test_a_dataset_refuses_an_open_file_that_was_written_over(tmp_path):
    write(tmp_path, 100_000, shards=1)
    dataset = rio.Dataset(tmp_path, ID)
    assert dataset[3]["id"] == 100_003
    write(tmp_path, 200_000, shards=1, in_place=True)
    with pytest.raises(rio.CorruptRecordError, match="while in use"):
        dataset[3]


def test_a_pickled_dataset_takes_another_machines_copy(tmp_path):
    write(tmp_path, 0, shards=1)
    dataset = rio.Dataset(tmp_path, ID)
    assert len(dataset) == 100
    os.replace(shutil.copy(tmp_path / "part00", tmp_path / ".copy"), tmp_path / "part00")
    assert pickle.loads(pickle.dumps(dataset))[99]["id"] == 99


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(
    "interrupt",
    [lambda loader: next(iter(loader)), lambda loader: loader.load_state_dict(loader.state_dict())],
)
def test_a_loop_that_is_ended_from_inside_raises(tmp_path, interrupt, repeats):
    write(tmp_path, 0, shards=1)
    loader = rio.Loader(tmp_path, ID, 10)
    with pytest.raises(rio.LoaderStateError, match="ended early, at step 3"):
        for step, _ in enumerate(loader.repeat(2) if repeats else loader):
            if step == 2:
                interrupt(loader)


def test_an_iterator_outside_its_with_block_raises(tmp_path):
    write(tmp_path, 0, shards=1)
    with rio.Loader(tmp_path, ID, 10) as loader:
        finished = iter(loader)
        assert len(list(finished)) == 10
        fresh = iter(loader)
    assert not list(finished)
    with pytest.raises(rio.LoaderStateError, match="with block"):
        next(fresh)


@pytest.mark.parametrize(
    "read", [lambda paths: rio.Loader(paths, bytes, 1, prefetch=0), rio.TFRecordReader]
)
def test_a_touched_file_is_read_and_a_longer_one_with_the_same_start_is_not(tmp_path, read):
    def fill(path, label, count):
        path.write_bytes(framed([bytes(2000) + label] * count))

    for name in "abc":
        fill(tmp_path / name, b"0", 600)
    rows = iter(read(tmp_path))
    next(rows)
    os.utime(tmp_path / "c", ns=(1, 1))
    assert sum(1 for _ in rows) == 1799
    rows = iter(read(tmp_path))
    next(rows)
    fill(tmp_path / "c", b"1", 700)
    with pytest.raises(rio.CorruptRecordError, match="while in use"):
        list(rows)
