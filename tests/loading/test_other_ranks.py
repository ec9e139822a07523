"""States that are loaded with another batch_size or world_size."""

import itertools
import json
import random

import numpy as np
import pytest

import recordio as rio
from tests.support.numbered import ID, NumberedRows, flat, ids, write_numbered

MODES = ["keep", "drop", "pad", "roll_over"]


def job(data, size, world, state=None, features=None, **options):
    loaders = [
        rio.Loader(data, features, size, rank=rank, world_size=world, threads=0, **options)
        for rank in range(world)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def steps(loaders, most=None, key="id"):
    """The real rows of each global batch. All ranks must have equally many steps."""
    ranks = [itertools.islice(loader, most) for loader in loaders]
    return [
        flat(batch[key][: len(batch[key]) - batch.pad].tolist() for batch in batches)
        for batches in zip(*ranks, strict=True)
    ]


@pytest.mark.parametrize("mode", MODES)
def test_any_chain_of_changes_gives_each_row_once(mode):
    draw = random.Random(mode)
    for _ in range(60):
        data = NumberedRows(count := draw.randint(1, 30))
        options = {"shuffle": True, "last_batch": mode}
        orders = ids(rio.Loader(data, None, count, shuffle=True, threads=0).repeat(8))
        got, state = [[] for _ in orders], None
        for _ in range(6):
            size, world = draw.randint(1, 4), draw.randint(1, 4)
            loaders = job(data, size, world, state, **options)
            epoch = loaders[0].epoch
            for loader in loaders:
                loader.set_epoch(epoch)
            most = max(len(loaders[0]) - loaders[0].state_dict()["step"] - draw.randint(0, 2), 0)
            got[epoch] += flat(steps(loaders, draw.choice([most, most, min(most, 1)])))
            state = loaders[0].state_dict()
            assert all(loader.state_dict() == state for loader in loaders)
        if mode == "roll_over":
            assert flat(got) == flat(orders)[: len(flat(got))]
            assert len(flat(got)) > epoch * count - 16
        for rows, order in zip(got[:epoch], orders, strict=False):
            if mode == "drop":
                assert rows == order[: len(rows)] and len(rows) > count - 16
            elif mode != "roll_over":
                assert sorted(rows) == list(range(count))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("version", [1, 2])
def test_the_same_product_gives_the_same_global_batches(tmp_path, mode, version):
    paths = write_numbered(tmp_path, [40, 23])
    options = {"features": ID, "shuffle": True, "last_batch": mode}
    first = job(paths, 6, 2, **options)
    steps(first, 2)
    state = first[0].state_dict() | {"version": version}
    if version == 1:
        del state["bucket"]
    same, other = job(paths, 6, 2, state, **options), job(paths, 4, 3, state, **options)
    assert len(same[0]) == len(other[0])
    for _ in range(3):
        assert steps(same) == steps(other) != []


def test_rows_that_keep_held_back_are_still_delivered():
    first = job(NumberedRows(13), 2, 3)
    assert steps(first, 2) == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 10]]
    assert steps(job(NumberedRows(13), 2, 1, first[0].state_dict())) == [[9, 11], [12]]


def test_rows_that_roll_over_wait_for_the_next_epoch():
    first = job(NumberedRows(10), 4, 1, last_batch="roll_over")
    steps(first)
    (loader,) = job(NumberedRows(10), 1, 1, first[0].state_dict(), last_batch="roll_over")
    loader.set_epoch(1)
    assert flat(ids(loader)) == [8, 9, *range(10)] and flat(ids(loader)) == list(range(10))


def test_an_epoch_that_is_set_again_is_whole():
    first = job(NumberedRows(10), 3, 1)
    steps(first, 1)
    (loader,) = job(NumberedRows(10), 5, 1, first[0].state_dict())
    assert ids(loader) == [[3, 4, 5, 6, 7], [8, 9]]
    loader.set_epoch(0)
    assert flat(ids(loader)) == list(range(10))


@pytest.mark.parametrize("mode", ["keep", "roll_over"])
def test_random_crops_stay_with_their_rows(tmp_path, mode):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    stored = {"x": rio.ImageFeature((16, 16, 3))}
    with rio.TFRecordWriter(tmp_path / "a", features=stored) as writer:
        writer.write_batch({"x": [pixels] * 23})
    features = {"x": rio.ImageFeature((2, 2, 3), fit=rio.RandomResizedCrop())}
    options = {"features": features, "shuffle": True, "last_batch": mode}
    whole = job(tmp_path / "a", 1, 1, **options)
    expected = flat(steps(whole, key="x") + steps(whole, key="x"))
    first = job(tmp_path / "a", 2, 2, **options)
    got = steps(first, 2, "x")
    second = job(tmp_path / "a", 3, 2, first[0].state_dict(), **options)
    got = flat(got + steps(second, key="x") + steps(second, key="x"))
    assert got == expected[: len(got)] and len(got) > 40 and got[0] != got[1]


@pytest.mark.parametrize(
    ("kind", "options"), [("gzip", {}), ("tfrecord", {"shuffle": True, "shuffle_buffer": 4})]
)
@pytest.mark.parametrize(("size", "world", "name"), [(3, 2, "batch_size"), (2, 1, "world_size")])
def test_streaming_refuses_a_change(tmp_path, kind, options, size, world, name):
    paths = write_numbered(tmp_path, [20], kind)
    first = job(paths, 2, 2, None, ID, **options)
    steps(first, 1)
    with pytest.raises(rio.LoaderStateError, match=f"{name}=2, not .* streams: each rank reads"):
        job(paths, size, world, first[0].state_dict(), ID, **options)


def test_a_malformed_origin_is_refused():
    first = job(NumberedRows(10), 3, 1)
    steps(first, 1)
    state = job(NumberedRows(10), 2, 1, first[0].state_dict())[0].state_dict()
    changes = [
        {"row": 11},
        {"row": -1},
        {"held": [3]},
        {"step": 9},
        {"epoch": 1},
        {"run": [0, 4, 0]},
    ]
    for origin in [5, {}, *(state["origin"] | change for change in changes)]:
        with pytest.raises(rio.LoaderStateError):
            job(NumberedRows(10), 2, 1, state | {"origin": origin})
    for change in ({"batch_size": 0}, {"world_size": "2"}, {"step": 99, "batch_size": 1}):
        with pytest.raises(rio.LoaderStateError):
            job(NumberedRows(10), 2, 1, state | change)
