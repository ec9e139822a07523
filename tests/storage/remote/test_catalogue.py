"""Ranks that stream a remote TFDS folder go by its counts, and need no index."""

import json

import pytest

import recordio as rio
from recordio.integrations import tfds
from tests.support.framing import framed
from tests.support.numbered import flat, ids
from tests.support.watched import Watched, mirror, records

OPTIONS = {"shuffle": True, "shuffle_buffer": 30, "world_size": 4}


@pytest.fixture
def folder(store, tmp_path):
    info = {"name": "d", "splits": [{"name": "train", "shardLengths": ["200"] * 8}]}
    features = {"featuresDict": {"features": {"id": {"tensor": {"dtype": "int64", "shape": {}}}}}}
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    (tmp_path / "features.json").write_text(json.dumps(features))
    for at in range(8):
        (tmp_path / f"d-train.tfrecord-{at:05}-of-00008").write_bytes(
            framed(records(200, 200 * at))
        )
    mirror(store, tmp_path)
    return tmp_path


@pytest.mark.parametrize("split", ["train", "train[150:1333]"])
def test_a_rank_fetches_only_its_files_and_gives_the_local_batches(folder, split, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE_SIZE", "0")
    for rank in (0, 3):
        local, remote = (
            rio.Loader(tfds.load(path, split), batch_size=10, rank=rank, **OPTIONS)
            for path in (folder, "watched://d")
        )
        Watched.reads.clear()
        assert len(remote) == len(local)
        found = ids(remote)
        assert found == ids(local)
        fetched = {int(path[-14:-9]) for path, start, _ in Watched.reads if start}
        assert fetched == {number // 200 for number in flat(found)}

        next(iter(local))
        remote.load_state_dict(state := local.state_dict())
        local.load_state_dict(state)
        assert ids(remote) == ids(local)


@pytest.mark.parametrize("count", [199, 201])
def test_a_shard_with_another_count_is_an_error(folder, store, count):
    store.pipe_file("/d/d-train.tfrecord-00002-of-00008", framed(records(count, 400)))
    data = tfds.load("watched://d", "train")
    with pytest.raises(rio.CorruptRecordError, match=f"200 records.*found {count}"):
        for rank in range(4):
            ids(rio.Loader(data, rank=rank, **OPTIONS))
