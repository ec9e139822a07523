"""RecordIter over real loaders. Most tests guard against a fault of home-made prefetchers."""

import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from recordio import (
    Dataset,
    FixedLenFeature,
    Loader,
    OptionalFeature,
    RaggedFeature,
    SchemaError,
    TFRecordWriter,
)
from recordio.errors import WorkerError
from recordio.mxnet import PrefetchingIter, RecordIter, ResizeIter
from tests.support import prefetching

FEATURES = {"id": FixedLenFeature([], "int64"), "x": FixedLenFeature([3], "float32")}
IN_ORDER = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / "a.tfrecord", tmp_path / "b.tfrecord"]
    for path, rows in zip(paths, [range(3), range(3, 10)], strict=True):
        with TFRecordWriter(path) as writer:
            for row in rows:
                writer.write(prefetching.Rows(10)[row])
    return paths


@pytest.fixture(params=["files", "own source"])
def source(request, files):
    return (files, FEATURES) if request.param == "files" else (prefetching.Rows(10), None)


def iterate(source, data="x", processes=4, **options):
    return RecordIter(Loader(*source, 4, processes=processes, **options), data, "id")


def ids(batches):
    return [batch.label[0].tolist() for batch in batches]


def epochs(iterator, count, read=ids):
    found = []
    with iterator:
        for _ in range(count):
            found.append(read(iterator))
            iterator.reset()
    return found


def is_running(pid):
    plain = {**os.environ, "LD_PRELOAD": ""}  # ps hangs under AddressSanitizer.
    command = ["ps", "-o", "stat=", "-p", str(pid)]
    state = subprocess.run(command, capture_output=True, text=True, env=plain)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_workers_divide_the_rows(source):
    for epoch in epochs(iterate(source, shuffle=True), 3):
        assert sorted(np.concatenate(epoch)) == list(range(10))


def test_each_batch_has_random_numbers_of_its_own_that_repeat(source):
    def noise(processes):
        iterator = iterate(source, "noise", processes, transform=prefetching.add_noise)
        return np.array(epochs(iterator, 2, lambda batches: [b.data[0][0] for b in batches]))

    drawn = noise(4)
    assert len(np.unique(drawn)) == 2 * 3 * 3
    assert np.array_equal(drawn, noise(1))


def test_order_does_not_depend_on_the_workers(source):
    assert epochs(iterate(source, transform=prefetching.delay_first), 1) == [IN_ORDER]
    orders = [epochs(iterate(source, processes=count, shuffle=True), 2) for count in (0, 1, 4)]
    assert orders[0] == orders[1] == orders[2]
    assert orders[0][0] != orders[0][1]


def test_batches_hold_fresh_rows_and_keep_them(source):
    for batches in epochs(iterate(source, transform=prefetching.add_pid), 3, list):
        assert ids(batches) == IN_ORDER
        assert [batch.data[0][:, 2].tolist() for batch in batches] == IN_ORDER


def test_reset_discards_work_done_ahead(source):
    expected = epochs(iterate(source, processes=0, shuffle=True), 2)
    with iterate(source, shuffle=True) as iterator:
        assert ids([next(iterator)]) == expected[0][:1]
        iterator.reset()
        assert ids(iterator) == expected[1]
        assert ids(iterator) == []


@pytest.mark.parametrize("wrap", [lambda inner: inner, PrefetchingIter], ids=["plain", "prefetch"])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("keep", [IN_ORDER] * 3),
        ("drop", [IN_ORDER[:2]] * 3),
        ("roll_over", [IN_ORDER[:2], [[8, 9, 0, 1], [2, 3, 4, 5], [6, 7, 8, 9]], IN_ORDER[:2]]),
    ],
)
def test_extra_resets_change_no_epoch(source, mode, expected, wrap):
    def reset_and_read(iterator):
        iterator.reset()
        return ids(iterator)

    assert epochs(wrap(iterate(source, last_batch=mode)), 3, reset_and_read) == expected


def test_filler_rows_are_reported(source):
    with iterate(source, last_batch="pad") as iterator:
        batches = list(iterator)
    assert ids(batches) == [*IN_ORDER[:2], [8, 9, 0, 1]]
    assert [batch.pad for batch in batches] == [0, 0, 2]


def test_a_workers_error_reaches_the_consumer(source):
    with iterate(source, transform=prefetching.raise_at_8) as iterator:
        for _ in range(2):
            assert ids([next(iterator), next(iterator)]) == IN_ORDER[:2]
            with pytest.raises(ZeroDivisionError, match="row 8"):
                next(iterator)
            with pytest.raises(RuntimeError, match="has failed"):
                next(iterator)
            iterator.reset()


def test_a_workers_death_reaches_the_consumer(source):
    with (
        iterate(source, transform=prefetching.die_at_8) as iterator,
        pytest.raises(WorkerError),
    ):
        list(iterator)


def test_closing_ends_the_workers(source):
    with iterate(source, "pid", transform=prefetching.add_pid) as iterator:
        pids = {int(next(iterator).data[0][0]) for _ in range(2)}
        assert os.getpid() not in pids
    assert not any(map(is_running, pids))


@pytest.mark.threaded
def test_exit_ends_the_workers(source):
    code = """
import pickle, sys
from recordio import Loader
from recordio.mxnet import RecordIter
from tests.support.prefetching import add_pid
loader = Loader(*pickle.load(sys.stdin.buffer), 1, processes=4, transform=add_pid)
iterator = RecordIter(loader, "pid")
print(*[next(iterator).data[0][0] for _ in range(4)])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(source), capture_output=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert [is_running(int(pid)) for pid in done.stdout.split()] == [False] * 4


@pytest.fixture(params=multiprocessing.get_all_start_methods())
def start_method(request):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def test_every_start_method_works(source, start_method):
    assert epochs(iterate(source, processes=2, transform=prefetching.add_pid), 2) == [IN_ORDER] * 2


@pytest.mark.parametrize("wrap", [lambda data: data, prefetching.Through], ids=["files", "own"])
def test_workers_read_what_the_parent_has_open(files, wrap):
    with Dataset(files, FEATURES) as dataset:
        assert dataset[9]["id"] == 9
        with iterate((wrap(dataset), None), transform=prefetching.add_pid) as iterator:
            first = next(iterator)
            assert dataset[1]["id"] == 1
            assert ids([first, *iterator]) == IN_ORDER


def test_descriptors_cost_no_batch(source):
    with RecordIter(Loader(*source, 4), {"data": "x", "row": "id"}, ["id"]) as iterator:
        assert iterator.batch_size == 4
        assert iterator.provide_data == [("data", (4, 3)), ("row", (4,))]
        assert [desc.dtype for desc in iterator.provide_data] == [np.float32, np.int64]
        assert iterator.provide_label == [("id", (4,))]
        assert ids(iterator) == IN_ORDER


def test_resuming_at_a_short_batch_still_describes_a_full_one(source):
    with iterate(source, processes=0) as iterator:
        next(iterator), next(iterator)
        state = iterator.loader.state_dict()
    with RecordIter(Loader(*source, 4), "id") as iterator:
        iterator.loader.load_state_dict(state)
        assert (iterator.provide_data, iterator.provide_label) == ([("id", (4,))], [])
        assert [(batch.data[0].tolist(), batch.label) for batch in iterator] == [([8, 9], [])]


def test_resizing_runs_on_into_the_next_epoch(source):
    resized = ResizeIter(iterate(source, processes=0), 2, reset_internal=False)
    assert epochs(resized, 2) == [IN_ORDER[:2], [IN_ORDER[2], IN_ORDER[0]]]


@pytest.mark.parametrize(
    ("key", "reason"),
    [("typo", "which have"), ("x", "RaggedArray"), ("absent", "values are missing")],
)
def test_inputs_must_be_dense(files, key, reason):
    features = {"x": RaggedFeature("float32"), "absent": OptionalFeature([], "int64")}
    with RecordIter(Loader(files, features), key) as iterator:
        with pytest.raises(SchemaError, match=reason) as caught:
            next(iterator)
        assert caught.value.key == key
