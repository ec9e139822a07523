"""Epochs, workers and checkpoints of RecordDataset, with Loader as the reference."""

import contextlib
import copy
import gc
import itertools
import json
import multiprocessing
import os
import pickle
import random
import time

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import recordio as rio
from recordio._runtime import _platform
from recordio.example.codecs._image import ImageCodec
from recordio.integrations.torch import RecordDataset
from recordio.integrations.torch._ranks import current_job
from recordio.tfrecord import _stream
from tests.support.framing import framed
from tests.support.numbered import ID, NumberedRows, example, flat, ids, write_numbered

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*set_vital", "ignore:os.fork"
)
OPTIONS = {"features": ID, "batch_size": 4, "shuffle": True, "seed": 3}
ARRANGEMENTS = [(0, False), (2, False), (3, True)]


@pytest.fixture
def paths(tmp_path):
    return write_numbered(tmp_path, [11, 0, 16])


def epochs(paths, count, **options):
    loader = rio.Loader(paths, **OPTIONS | options)
    return [ids(loader) for _ in range(count)]


def batches_of(dataset, workers=2, persistent=False, kind=DataLoader, **options):
    return kind(dataset, None, num_workers=workers, persistent_workers=persistent, **options)


def test_workers_shuffle_the_large_groups_of_an_array_record_file(tmp_path):
    paths = write_numbered(tmp_path, [11, 0, 16], "array_record", ballast=5000)
    dataset = RecordDataset(paths, **OPTIONS)
    assert ids(batches_of(dataset)) == epochs(paths, 1)[0]


@pytest.mark.parametrize("last_batch", ["keep", "drop", "pad", "roll_over"])
@pytest.mark.parametrize(("kind", "buffer"), [("tfrecord", None), ("gzip", 5)])
def test_any_arrangement_gives_the_loaders_epochs(tmp_path, last_batch, kind, buffer):
    paths = write_numbered(tmp_path, [11, 0, 16], kind)
    options = {"last_batch": last_batch, "shuffle_buffer": buffer, "rank": 1, "world_size": 2}
    dataset = RecordDataset(paths, **OPTIONS, **options)
    persistent = batches_of(dataset, 3, True)
    turns = [dataset, persistent, batches_of(dataset, 0), batches_of(dataset), persistent]
    for epoch, expected in enumerate(epochs(paths, len(turns), **options)):
        assert len(turns[epoch]) == len(expected)
        assert ids(turns[epoch]) == expected
        assert dataset.epoch == epoch


@pytest.mark.parametrize(
    ("method", "persistent"),
    [("fork", False), ("fork", True), ("spawn", True), ("forkserver", False)],
)
def test_break_and_set_epoch_under_each_start_method(paths, method, persistent):
    multiprocessing.set_forkserver_preload(["torch"])
    expected = epochs(paths, 9)
    dataset = RecordDataset(paths, **OPTIONS)
    loader = batches_of(dataset, 2, persistent, multiprocessing_context=method)
    assert ids(itertools.islice(loader, 1)) == expected[0][:1]
    assert ids(loader) == expected[1]
    for _ in range(2):
        dataset.set_epoch(7)
        assert ids(loader) == expected[7]
    assert ids(loader) == expected[8]


def test_workers_that_outnumber_the_batches_and_a_source_of_ones_own():
    dataset = RecordDataset(NumberedRows(5), batch_size=4)
    assert ids(batches_of(dataset, 3)) == [[0, 1, 2, 3], [4]]


def _delay_second(worker):
    time.sleep(0.3 * worker)


def _stall_second(worker):
    if worker:
        time.sleep(60)


def test_a_late_worker_stays_in_its_own_epoch(paths):
    expected = epochs(paths, 6)
    dataset = RecordDataset(paths, **OPTIONS)
    slow = iter(batches_of(dataset, worker_init_fn=_delay_second))
    first = ids([next(slow)])
    assert ids(batches_of(dataset)) == expected[1]
    dataset.set_epoch(5)
    assert first + ids(slow) == expected[0]
    assert ids(batches_of(dataset)) == expected[5]


def test_a_worker_that_never_begins_shifts_no_epoch(paths, monkeypatch):
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 0.2)
    dataset = RecordDataset(paths, **OPTIONS)
    next(iter(batches_of(dataset, worker_init_fn=_stall_second)))
    assert ids(batches_of(dataset)) == epochs(paths, 2)[1]


def test_set_epoch_while_workers_start_is_for_the_next_pass(paths):
    expected = epochs(paths, 6)
    dataset = RecordDataset(paths, **OPTIONS)
    starting = iter(batches_of(dataset, worker_init_fn=lambda _: time.sleep(0.2)))
    dataset.set_epoch(5)
    assert ids(starting) == expected[0]
    assert ids(batches_of(dataset)) == expected[5]


def test_epochs_advance_when_torch_is_reseeded_each_time(paths):
    loader = batches_of(RecordDataset(paths, **OPTIONS))
    for expected in epochs(paths, 2):
        torch.manual_seed(0)
        assert ids(loader) == expected


def test_copies_count_their_epochs_apart(paths):
    expected = epochs(paths, 2)
    dataset = RecordDataset(paths, **OPTIONS)
    assert ids(batches_of(dataset)) == expected[0]
    for each in (copy.deepcopy(dataset), pickle.loads(pickle.dumps(dataset)), dataset):
        assert ids(batches_of(each)) == expected[1]


@pytest.mark.parametrize(("workers", "persistent"), ARRANGEMENTS)
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_stateful_loader_resumes_exactly(paths, workers, persistent, sets_epoch):
    def fresh():
        dataset = RecordDataset(paths, **OPTIONS)
        return dataset, batches_of(dataset, workers, persistent, StatefulDataLoader)

    expected = epochs(paths, 4)
    _, loader = fresh()
    stops = [(copy.deepcopy(loader.state_dict()), 0, 0)]
    ids(loader)
    for step, _ in enumerate(loader, 1):
        if step in (1, 5, 7):
            stops.append((copy.deepcopy(loader.state_dict()), 1, step))
    stops.append((loader.state_dict(), 2, 0))
    for state, epoch, step in stops:
        dataset, loader = fresh()
        loader.load_state_dict(state)
        if sets_epoch:
            dataset.set_epoch(epoch)
        assert ids(loader) == expected[epoch][step:]
        assert ids(loader) == expected[epoch + 1]


@pytest.mark.parametrize(("workers", "persistent"), ARRANGEMENTS)
@pytest.mark.parametrize("stop", [3, 7, None])
def test_a_later_epoch_that_is_set_after_loading_is_whole(paths, workers, persistent, stop):
    datasets = [RecordDataset(paths, **OPTIONS) for _ in range(2)]
    saved, resumed = (
        batches_of(each, workers, persistent, StatefulDataLoader) for each in datasets
    )
    ids(itertools.islice(saved, stop))
    resumed.load_state_dict(saved.state_dict())
    datasets[1].set_epoch(1)
    if workers and stop:
        with pytest.raises(rio.LoaderStateError, match=r"resume with set_epoch\(0\)"):
            ids(resumed)
    else:
        assert [ids(resumed), ids(resumed)] == epochs(paths, 3)[1:]


def test_a_resumed_run_can_be_resumed(paths):
    seen, state = [], {}
    for _ in range(3):
        loader = batches_of(RecordDataset(paths, **OPTIONS), kind=StatefulDataLoader)
        loader.load_state_dict(state)
        seen += ids(itertools.islice(loader, 1 if not seen else 3))
        state = loader.state_dict()
    assert seen == epochs(paths, 1)[0]


@pytest.mark.filterwarnings("ignore:compressed files")
@pytest.mark.parametrize(
    ("workers", "persistent", "sets_epoch"), [(2, False, False), (3, True, True)]
)
def test_compressed_files_resume_exactly(tmp_path, workers, persistent, sets_epoch):
    paths = write_numbered(tmp_path, [11, 0, 16], "gzip")
    test_stateful_loader_resumes_exactly(paths, workers, persistent, sets_epoch)
    test_a_resumed_run_can_be_resumed(paths)


def test_only_one_worker_inflates(tmp_path, monkeypatch):
    paths = write_numbered(tmp_path, [11, 16], "gzip")
    dataset, inflated = RecordDataset(paths, ID, 4), _stream.inflated
    assert len(dataset) == 7

    def logged(source, compression):
        with open(tmp_path / "log", "a") as log:
            print(os.getpid(), file=log)
        return inflated(source, compression)

    monkeypatch.setattr(_stream, "inflated", logged)
    assert flat(ids(batches_of(dataset, 3, multiprocessing_context="fork"))) == list(range(27))
    assert len(set((tmp_path / "log").read_text().split()) - {str(os.getpid())}) == 1


@pytest.mark.parametrize(
    ("options", "decoders"), [({}, 1), ({"threads": 0}, 2), ({"threads": 1}, 2)]
)
def test_workers_with_few_threads_share_the_images(tmp_path, monkeypatch, options, decoders):
    features, decode = {"x": rio.ImageFeature((2, 2, 3))}, ImageCodec.decode
    with rio.TFRecordWriter(tmp_path / "a.gz", compression="gzip", features=features) as writer:
        writer.write_batch({"x": np.zeros((8, 2, 2, 3), np.uint8)})

    def logged(*given):
        with open(tmp_path / "log", "a") as log:
            print(os.getpid(), file=log)
        return decode(*given)

    monkeypatch.setattr(ImageCodec, "decode", logged)
    dataset = RecordDataset(tmp_path / "a.gz", features, 2, **options)
    assert len(list(batches_of(dataset, 2, multiprocessing_context="fork"))) == 4
    assert len(set((tmp_path / "log").read_text().split())) == decoders


@pytest.mark.parametrize(("launcher", "bound", "cores"), [(16, 16, 4), (64, 16, 16), (32, 4, 4)])
def test_the_ranks_of_torchrun_divide_its_cores(monkeypatch, launcher, bound, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(launcher if pid else bound))
    monkeypatch.setattr(_platform, "_quotas", tuple)
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"):
        monkeypatch.setenv(name, "4")
    monkeypatch.setenv("RANK", "1")
    assert current_job().cores == cores


@pytest.mark.parametrize(
    ("bound", "variables", "cores"),
    [
        (64, {"LOCAL_WORLD_SIZE": "4"}, 16),
        (8, {"LOCAL_WORLD_SIZE": "8"}, 8),
        (8, {}, 8),
        (16, {"SLURM_NTASKS": "16", "SLURM_CPUS_PER_TASK": "16"}, 16),
        (16, {"SLURM_NTASKS": "16", "SLURM_NTASKS_PER_NODE": "4"}, 16),
    ],
)
def test_a_ranks_cores_are_divided_once(monkeypatch, bound, variables, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(bound))
    monkeypatch.setattr(_platform, "_quotas", tuple)
    for name, value in (variables | {"RANK": "1", "WORLD_SIZE": "16"}).items():
        monkeypatch.setenv(name, value)
    assert current_job().cores == cores


def test_a_checkpoint_of_other_settings_is_refused(paths, monkeypatch):
    # torchdata cannot stop workers that failed to start, and waits this long for each.
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 0.2)
    state = batches_of(RecordDataset(paths, **OPTIONS), kind=StatefulDataLoader).state_dict()
    loader = batches_of(RecordDataset(paths, **OPTIONS | {"seed": 4}), kind=StatefulDataLoader)
    loader.load_state_dict(state)
    with pytest.raises(rio.LoaderStateError, match="seed=3"):
        iter(loader)
    gc.collect()


def test_own_state_resumes_with_workers_but_cannot_be_taken_from_them(paths):
    expected = epochs(paths, 2)
    dataset = RecordDataset(paths, **OPTIONS)
    ids(itertools.islice(dataset, 3))
    resumed = RecordDataset(paths, **OPTIONS)
    resumed.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
    resumed.set_epoch(0)
    assert ids(batches_of(resumed)) == expected[0][3:]
    with pytest.raises(rio.LoaderStateError, match="StatefulDataLoader"):
        resumed.state_dict()
    assert ids(resumed) == expected[1]
    assert resumed.state_dict()["epoch"] == 1


def test_peek_and_repeat_give_tensors(paths):
    with RecordDataset(paths, **OPTIONS) as dataset:
        batches = [dataset.peek(), *dataset.repeat(2)]
    expected = flat(epochs(paths, 2))
    assert ids(batches) == expected[:1] + expected
    assert all(isinstance(batch["id"], torch.Tensor) for batch in batches)


def _draw(batch):
    return {"id": np.array([random.random(), np.random.random(), torch.rand(()).item()])}


def test_workers_seed_the_global_generators_for_each_batch(paths):
    def drawn(workers, **options):
        return ids(batches_of(RecordDataset(paths, ID, 4, transform=_draw, **options), workers))

    assert drawn(0, processes=1) == drawn(2) == drawn(3, processes=2)
    assert len(set(flat(drawn(1)))) == 21


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_size_in_the_data_loader_is_refused(paths, workers):
    with pytest.raises(ValueError, match="batch_size=None"):
        list(DataLoader(RecordDataset(paths, ID), num_workers=workers))


@pytest.fixture
def malformed(tmp_path):
    path = tmp_path / "malformed"
    path.write_bytes(framed([b"\xff" if n in (2, 5) else example(n) for n in range(12)]))
    return path


def test_an_error_in_a_worker_keeps_its_attributes(malformed):
    with pytest.raises(rio.ParseError) as caught:
        list(batches_of(RecordDataset(malformed, ID, 4)))
    assert (caught.value.path, caught.value.record) == (str(malformed), 2)


def test_an_error_or_a_break_leaves_no_worker(malformed, paths):
    before = set(multiprocessing.active_children())
    with contextlib.suppress(rio.ParseError):
        list(batches_of(RecordDataset(malformed, ID, 4)))
    next(iter(batches_of(RecordDataset(paths, ID, 1))))
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
def test_losses_in_workers_are_listed_once_in_the_parent(malformed):
    loader = rio.Loader(malformed, ID, 4, on_corrupt="skip")
    dataset = RecordDataset(malformed, ID, 4, on_corrupt="skip")
    for _ in range(2):
        assert ids(batches_of(dataset)) == ids(loader)
    assert sorted(dataset.skipped) == loader.skipped
    assert len(loader.skipped) == 2


def test_torchruns_variables_give_the_rank_unless_arguments_do(paths, monkeypatch):
    found = RecordDataset(paths, **OPTIONS)
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert [ids(batches_of(found))] == epochs(paths, 1, rank=2, world_size=3)
    assert [ids(RecordDataset(paths, **OPTIONS, world_size=1))] == epochs(paths, 1)
    with pytest.raises(ValueError, match="pass rank too"):
        len(RecordDataset(paths, **OPTIONS, world_size=2))


def test_a_dropped_data_set_leaves_no_file_open(paths):
    ids(RecordDataset(paths, **OPTIONS))
    before = len(os.listdir("/dev/fd"))
    for _ in range(5):
        with RecordDataset(paths, **OPTIONS, on_corrupt="skip") as dataset:
            ids(dataset)
    del dataset
    assert len(os.listdir("/dev/fd")) <= before


@pytest.mark.parametrize("last_batch", ["keep", "roll_over"])
@pytest.mark.parametrize(("workers", "persistent"), ARRANGEMENTS)
def test_a_checkpoint_resumes_on_other_ranks_and_again(paths, workers, persistent, last_batch):
    def loaders(size, world, state):
        options = OPTIONS | {"batch_size": size, "world_size": world, "last_batch": last_batch}
        for rank in range(world):
            dataset = RecordDataset(paths, **options, rank=rank)
            loader = batches_of(dataset, workers, persistent, StatefulDataLoader)
            if state:
                loader.load_state_dict(copy.deepcopy(state))
            yield loader

    got, state = [], None
    for size, world, steps in [(5, 1, 1), (1, 2, 4)]:
        ranks = []
        for loader in loaders(size, world, state):
            ranks.append(ids(itertools.islice(loader, steps)))
        got += flat(map(flat, zip(*ranks, strict=True)))
        state = loader.state_dict()
    (loader,) = loaders(3, 1, state)
    got += flat(ids(loader) + ids(loader))
    assert got == flat(flat(epochs(paths, 2)))[: 52 if last_batch == "roll_over" else 54]


def test_a_whole_checkpoint_loads_into_the_data_set_for_any_workers(paths):
    loader = batches_of(RecordDataset(paths, **OPTIONS), 2, kind=StatefulDataLoader)
    got = ids(itertools.islice(loader, 3))
    dataset = RecordDataset(paths, **OPTIONS | {"batch_size": 5})
    dataset.load_state_dict(loader.state_dict())
    assert flat(got + ids(batches_of(dataset, 3))) == flat(epochs(paths, 1)[0])


def test_steps_after_a_snapshot_cannot_be_replayed_in_another_size(paths):
    def make(size):
        dataset = RecordDataset(paths, **OPTIONS | {"batch_size": size})
        return batches_of(dataset, kind=StatefulDataLoader, snapshot_every_n_steps=2)

    first, second = make(4), make(5)
    ids(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    with pytest.raises(rio.LoaderStateError, match="snapshot_every_n_steps"):
        iter(second)


def test_a_bucketed_mix_resumes_through_workers(paths):
    sources = {"a": (rio.Dataset(paths[0], ID), 1), "b": (rio.Dataset(paths[2], ID), 2)}
    mix, options = rio.Mix(sources, rows=60), {"shuffle": True, "bucket": "id"}

    def make(size, **place):
        dataset = RecordDataset(mix, None, size, **options, **place)
        return batches_of(dataset, kind=StatefulDataLoader)

    first, second = make(6), make(3, rank=1, world_size=2)
    got = list(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    expected = ids(rio.Loader(mix, None, 6, **options))
    assert ids(got) == expected[:3] and ids(second) == [rows[3:] for rows in expected[3:]]
    assert all(batch.source.tolist() == (batch["id"] > 10).tolist() for batch in got)
