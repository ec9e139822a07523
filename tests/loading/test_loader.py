import collections
import copy
import io
import json
import os
import pickle
import shutil
import subprocess

import numpy as np
import pytest

import recordio as rio
from recordio.loading.order._planning import Plan
from tests.support.framing import frame, framed
from tests.support.numbered import ID, NumberedRows, example, flat, ids, write_numbered
from tests.support.resources import workers


@pytest.fixture
def paths(tmp_path):
    return write_numbered(tmp_path, [4, 0, 1, 5])


def test_batches_run_across_files(paths):
    batches = list(rio.Loader(paths, ID, 4))
    assert ids(batches) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    for batch in batches:
        assert type(batch) is rio.Batch and batch.pad == 0 and batch.lengths == {}
        assert batch["id"].flags.writeable and batch["id"].flags.c_contiguous


def test_a_plain_pass_builds_no_index(paths, tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDIO_CACHE", str(tmp_path / "cache"))
    loader = rio.Loader(paths, ID, 4, last_batch="pad")
    assert loader and ids(loader)[-1] == [8, 9, 0, 1] and loader.state_dict() and loader.peek()
    assert not (tmp_path / "cache").exists()


def test_sequence_examples_have_lengths(tmp_path):
    steps = [[1, 2, 3], [], [4]]
    records = [rio.encode_sequence_example({"id": n}, {"t": each}) for n, each in enumerate(steps)]
    sequences = {"t": rio.FixedLenSequenceFeature((), "int64", allow_missing=True)}
    (batch,) = rio.Loader(io.BytesIO(framed(records)), rio.Schema(ID, sequences))
    assert batch["t"].tolist() == [[1, 2, 3], [0, 0, 0], [4, 0, 0]]
    assert batch.lengths["t"].tolist() == [3, 0, 1] and batch["id"].tolist() == [0, 1, 2]
    with pytest.raises(rio.SchemaError, match="both"):
        rio.Loader(io.BytesIO(), rio.Schema({"t": ID["id"]}, sequences))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"batch_size": 0}, ValueError),
        ({"batch_size": 2.0}, TypeError),
        ({"seed": -1}, ValueError),
        ({"seed": None}, TypeError),
        ({"shuffle": 1000}, TypeError),
        ({"shuffle": "False"}, TypeError),
        ({"shuffle_buffer": 10}, ValueError),
        ({"last_batch": "discard"}, ValueError),
        ({"rank": 1}, ValueError),
        ({"world_size": 0}, ValueError),
        ({"threads": -1}, ValueError),
        ({"prefetch": -1}, ValueError),
        ({"processes": -1}, ValueError),
        ({"transform": "flip"}, TypeError),
        ({"compression": "zstd"}, ValueError),
        ({"on_corrupt": "ignore"}, ValueError),
    ],
)
def test_a_bad_argument_is_named(paths, options, error):
    with pytest.raises(error, match=next(iter(options))):
        rio.Loader(paths, ID, **options)


def test_a_rank_is_held_against_the_world_size(paths):
    with pytest.raises(ValueError, match="below world_size, which is 1, found 1"):
        rio.Loader(paths, ID, rank=1)


def test_a_dict_is_a_source_only_if_it_has_rows_by_number():
    assert ids(rio.Loader({0: {"id": 5}, 1: {"id": 6}})) == [[5, 6]]
    with pytest.raises(TypeError, match="write_batch"):
        rio.Loader({"id": [5, 6]})


def test_each_iter_ends_the_old_pass_and_starts_the_next_epoch(paths):
    loader = rio.Loader(paths, ID, 2, shuffle=True)
    epochs = [ids(loader) for _ in range(3)]
    assert loader.epoch == 2 and epochs[0] != epochs[1] != epochs[2]
    loader.set_epoch(1)
    old = iter(loader)
    assert next(old)["id"].tolist() == epochs[1][0] and loader.epoch == 1
    assert ids(loader) == epochs[2]
    with pytest.raises(rio.LoaderStateError, match=r"epoch 1 was ended early, at step 1.*peek"):
        next(old)
    loader.set_epoch(0)
    assert ids(loader.repeat(3)) == flat(epochs) and ids(loader.repeat(0)) == []


def test_an_endless_repeat_of_no_batches_raises(paths):
    with pytest.raises(ValueError, match="no batch"):
        next(rio.Loader(paths, ID, 11, last_batch="drop").repeat())
    rolling = rio.Loader(paths, ID, 25, last_batch="roll_over")
    assert ids([rolling.peek(), next(rolling.repeat())]) == [[n % 10 for n in range(25)]] * 2


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"processes": 1}])
def test_peek_gives_the_next_batch_and_changes_nothing(paths, options):
    expected = ids(rio.Loader(paths, ID, 4, **options).repeat(2))
    loader = rio.Loader(paths, ID, 4, **options)
    peeked, got = [], []

    def peek():
        state = loader.state_dict()
        batch = loader.peek()
        assert loader.state_dict() == state
        peeked.append(batch["id"].tolist())
        batch["id"][:] = -1

    peek()
    assert not workers()
    for batch in loader.repeat(2):
        got.append(batch["id"].tolist())
        peek()
    assert got == peeked[:-1] == expected


def test_peek_of_nothing_raises():
    with pytest.raises(ValueError, match="no batch"):
        rio.Loader(io.BytesIO(), ID).peek()


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "shuffle_buffer": 5}, {"processes": 1}])
def test_a_pipe_is_read_once_and_has_no_length(tmp_path, options):
    os.mkfifo(path := tmp_path / "pipe")
    loader = rio.Loader(path, ID, 4, last_batch="pad", **options)
    with pytest.raises(TypeError, match="pipe"):
        len(loader)
    with pytest.raises(TypeError, match="pipe"):
        loader.state_dict()
    (tmp_path / "data").write_bytes(framed(map(example, range(10))))
    # A forked worker could inherit a thread's end of the pipe, and keep it open.
    feeder = subprocess.Popen(["sh", "-c", "cat data > pipe"], cwd=tmp_path)
    first = loader.peek()
    feeder.wait()
    batches = list(loader)
    assert ids([first]) == ids(batches[:1]) and batches[-1].pad == 2
    assert sorted(flat(ids(batches))[:10]) == list(range(10))
    with pytest.raises(OSError, match="only once"):
        list(loader)


def test_closing_does_not_wait_for_a_silent_pipe():
    readable, writable = os.pipe()
    with open(readable, "rb") as source, open(writable, "wb", buffering=0) as sink:
        sink.write(frame(example(7)))
        with rio.Loader(source, ID, 1) as loader:
            batches = iter(loader)
            assert next(batches)["id"].tolist() == [7]
        assert not workers()


def saved_after(loader, steps):
    batches = iter(loader)
    for _ in range(steps):
        next(batches)
    return json.loads(json.dumps(loader.state_dict()))


def test_a_state_knows_data_by_content_and_not_by_path_or_time(paths, tmp_path):
    state = saved_after(rio.Loader(paths, ID, 4), 1)
    (tmp_path / "moved").mkdir()
    copies = [shutil.copy(path, tmp_path / "moved") for path in paths]
    moved = rio.Loader(copies, ID, 4)
    moved.load_state_dict(state)
    assert ids(moved) == [[4, 5, 6, 7], [8, 9]]
    paths[2].write_bytes(frame(example(99)))
    for other in (paths, copies[::-1], copies[:3]):
        with pytest.raises(rio.LoaderStateError, match="other data"):
            rio.Loader(other, ID, 4).load_state_dict(state)


@pytest.mark.parametrize(
    "change",
    [
        {"shuffle": False},
        {"seed": 1},
        {"shuffle_buffer": 3},
        {"last_batch": "drop"},
    ],
)
def test_a_state_from_other_order_settings_is_refused(paths, change):
    options = {"batch_size": 4, "shuffle": True}
    state = saved_after(rio.Loader(paths, ID, **options), 1)
    with pytest.raises(rio.LoaderStateError, match=next(iter(change))):
        rio.Loader(paths, ID, **options | change).load_state_dict(state)


def test_a_malformed_state_is_refused(paths):
    loader = rio.Loader(paths, ID, 4)
    state = loader.state_dict()
    changes = [{"version": 3}, {"step": -1}, {"step": 4}, {"epoch": "1"}]
    for bad in [None, {}, {"version": 1}, *(state | change for change in changes)]:
        with pytest.raises(rio.LoaderStateError):
            loader.load_state_dict(bad)
    assert loader.state_dict() == state


def test_a_state_of_version_1_still_loads(paths):
    loader = rio.Loader(paths, ID, 4, shuffle=True, seed=7)
    loader.load_state_dict(
        {
            "version": 1,
            "epoch": 1,
            "step": 1,
            "started": True,
            "data": "3c0edf746ab792dcdd2332a7e0dca235",
            "batch_size": 4,
            "shuffle": True,
            "seed": 7,
            "shuffle_buffer": None,
            "last_batch": "keep",
            "world_size": 1,
        }
    )
    assert loader.epoch == 1 and ids(loader) == [[5, 4, 6, 2], [0, 1]]


def test_a_loaded_state_can_be_saved_again_and_another_epoch_drops_it(paths):
    state = saved_after(rio.Loader(paths, ID, 4), 2)
    first, second = rio.Loader(paths, ID, 4), rio.Loader(paths, ID, 4)
    first.load_state_dict(state)
    second.load_state_dict(first.state_dict())
    assert ids(pickle.loads(pickle.dumps(second))) == ids(second) == [[8, 9]]
    first.set_epoch(5)
    assert len(ids(first)) == 3


@pytest.mark.parametrize("stop", [2, 3])
def test_an_earlier_epoch_cannot_discard_a_loaded_state(paths, stop):
    saved, resumed = rio.Loader(paths, ID, 4), rio.Loader(paths, ID, 4)
    saved.set_epoch(2)
    resumed.load_state_dict(saved_after(saved, stop))
    with pytest.raises(rio.LoaderStateError, match=f"step {stop} of epoch 2"):
        resumed.set_epoch(0)
    resumed.set_epoch(2)
    assert len(ids(resumed)) == 3 - stop
    resumed.set_epoch(0)
    assert len(ids(resumed)) == 3


def test_a_file_that_changes_between_epochs_is_indexed_again(paths):
    loader = rio.Loader(paths, ID, 20, shuffle=True, processes=1)
    batches = loader.repeat(2)
    assert sorted(next(batches)["id"]) == list(range(10))
    paths[1].write_bytes(frame(example(10)))
    assert sorted(next(batches)["id"]) == list(range(11))
    batches.close()


def test_a_dataset_is_a_source(paths):
    dataset = rio.Dataset(paths, ID)
    assert ids(rio.Loader(dataset, shuffle=True)) == ids(rio.Loader(paths, ID, shuffle=True))
    assert rio.Loader(dataset, bytes).peek()["record"][3] == example(3)

    class Doubled(rio.Dataset):
        def __getitem__(self, number):
            return {"id": 2 * super().__getitem__(number)["id"]}

    assert ids(rio.Loader(Doubled(paths, ID))) == [list(range(0, 20, 2))]


def test_rows_of_your_own_are_stacked():
    rows = [
        {"x": np.full((2,), n, "f2"), "name": b"a\0" * n, "word": "é", "n": n, "p": n / 2}
        | {"nested": {"flag": n > 1}, "steps": list(range(n))}
        for n in (1, 2)
    ]
    (batch,) = rio.Loader(rows)
    assert batch["x"].dtype == "f2" and batch["x"].tolist() == [[1, 1], [2, 2]]
    assert batch["name"].tolist() == [b"a\0", b"a\0a\0"] and batch["word"].dtype == object
    assert (batch["n"].dtype, batch["p"].dtype) == ("int64", "float64")
    assert batch["nested"]["flag"].tolist() == [False, True]
    assert [steps.tolist() for steps in batch["steps"]] == [[0], [0, 1]]
    assert list(rio.Loader(rows, ["n"]).peek()) == ["n"]
    (empty,) = rio.Loader(rows, rank=2, world_size=3)
    assert empty["x"].shape == (0, 2) and empty["name"].shape == (0,)


def test_rows_of_your_own_that_do_not_match_are_named():
    with pytest.raises(rio.ParseError, match=r"record 1.*\['a'\].*\['b'\]"):
        list(rio.Loader([{"a": 1}, {"b": 2}]))
    with pytest.raises(TypeError, match="row 0: expected a dict, found tuple"):
        list(rio.Loader([(1, 2)]))
    with pytest.raises(rio.SchemaError, match="list of keys"):
        rio.Loader(NumberedRows(3), ID)


def test_what_a_transform_returns_is_yielded_and_a_dict_becomes_a_batch(paths):
    def last(transform):
        return list(rio.Loader(paths, ID, 4, last_batch="pad", transform=transform))[-1]

    for wrap in (dict, collections.OrderedDict, rio.Batch):
        batch = last(lambda batch, wrap=wrap: wrap(twice=2 * batch["id"]))
        assert type(batch) is rio.Batch and batch.pad == 2
        assert batch["twice"].tolist() == [16, 18, 0, 2]
    assert last(lambda batch: (len(batch["id"]), batch.pad)) == (4, 2)
    with pytest.raises(TypeError, match="transform returned None"):
        last(lambda batch: None)


def test_batch_rng_differs_by_seed_epoch_rank_and_step(paths):
    loaders = [
        rio.Loader(paths, ID, 1, seed=seed, rank=rank, world_size=2)
        for seed in (0, 1)
        for rank in (0, 1)
    ]
    draws = [batch.rng.random() for loader in loaders for batch in loader.repeat(2)]
    assert len(set(draws)) == len(draws) == 40


@pytest.mark.parametrize(("prefetch", "ahead"), [(0, 0), (1, 2), (6, 6), (None, 4)])
def test_prefetch_bounds_the_work_done_ahead(prefetch, ahead):
    made = []
    loader = rio.Loader(
        NumberedRows(50),
        None,
        1,
        threads=2,
        prefetch=prefetch,
        transform=lambda b: made.append(1) or b,
    )
    for taken, _ in enumerate(loader, 1):
        assert len(made) <= taken + ahead
    assert len(made) == 50


def test_tasks_stay_small_for_large_defaults_and_for_one_file_of_large_records(tmp_path):
    def most_steps(paths, features):
        loader = rio.Loader(paths, features, 8, shuffle=True)
        plan = Plan(loader._cursor.feed, loader._cursor.settings, False, 0, 0, 1, 256, True)
        return max(len(task.steps) for task in plan.tasks())

    (tiny,) = write_numbered(tmp_path, [20_000])
    (large := tmp_path / "large").write_bytes(frame(example(0, 250_000)) * 20)
    wide = {"absent": rio.FixedLenFeature([2**15], "float32", np.zeros(2**15))}
    assert most_steps(tiny, ID) == 256
    assert most_steps([tiny, large], ID) == most_steps(tiny, wide) == 1


@pytest.mark.parametrize("options", [{}, {"shuffle": True}])
def test_a_file_that_gets_another_schema_between_epochs_is_read_by_it(tmp_path, options):
    def write(schema, row):
        with rio.mindrecord.FileWriter(str(tmp_path / "data"), overwrite=True) as writer:
            writer.add_schema(schema)
            writer.write_raw_data([row])

    write({"a": {"type": "int32"}}, {"a": 1})
    loader = rio.Loader(tmp_path / "data", **options)
    assert [batch["a"].tolist() for batch in loader] == [[1]]
    write({"b": {"type": "string"}}, {"b": "x"})
    assert [batch["b"].tolist() for batch in loader] == [["x"]]


def test_a_shallow_copy_keeps_its_own_position(tmp_path):
    loader = rio.Loader(write_numbered(tmp_path, [30]), ID, 10)
    batches = iter(loader)
    next(batches)
    twin = copy.copy(loader)
    twin.set_epoch(5)
    assert next(batches)["id"][0] == 10
    assert (loader.epoch, loader.state_dict()["step"], twin.epoch) == (0, 2, 5)
