"""Threads and processes: their results, their failures, and what they leave behind."""

import gc
import multiprocessing
import os
import random
import signal
import threading
import time

import numpy as np
import pytest

import recordio as rio
from tests.support.numbered import ID, NumberedRows, ids, write_numbered
from tests.support.resources import open_files, run_script, start_script, workers

pytestmark = pytest.mark.usefixtures("forking")

KINDS = [{"threads": 2}, {"processes": 2}]


@pytest.fixture(autouse=True)
def _nothing_is_left_behind():
    gc.collect()
    before = open_files()
    yield
    assert not workers()
    gc.collect()
    assert open_files() == before


@pytest.fixture
def paths(tmp_path):
    return write_numbered(tmp_path, [100, 100])


class NeedsArguments(Exception):
    def __init__(self, one, two):
        super().__init__(f"{one} and {two}")


def failing_at_30(error):
    def transform(batch):
        if 30 in batch["id"]:
            raise error
        return batch

    return transform


@pytest.mark.parametrize("kind", KINDS)
def test_an_exception_reaches_the_caller_in_its_place(paths, kind):
    batches = iter(rio.Loader(paths, ID, 10, transform=failing_at_30(KeyError("oops")), **kind))
    assert [next(batches)["id"][0] for _ in range(3)] == [0, 10, 20]
    with pytest.raises(KeyError, match="oops") as caught:
        next(batches)
    assert not workers()
    assert "threads" in kind or "in transform" in str(caught.value.__cause__)


@pytest.mark.parametrize("kind", [*KINDS, {"threads": 0}])
def test_stop_iteration_in_a_transform_does_not_end_the_epoch_quietly(paths, kind):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(rio.Loader(paths, ID, 10, transform=failing_at_30(StopIteration()), **kind))


def test_what_cannot_be_pickled_is_an_error(paths):
    with pytest.raises(rio.WorkerError, match="NeedsArguments: 1 and 2"):
        list(rio.Loader(paths, ID, transform=failing_at_30(NeedsArguments(1, 2)), processes=1))
    with pytest.raises(TypeError, match="pickle"):
        list(rio.Loader(paths, ID, transform=lambda batch: threading.Lock(), processes=1))


@pytest.mark.parametrize(
    ("end", "words"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9"), (lambda: os._exit(3), "code 3")],
)
def test_the_death_of_a_process_reaches_the_caller(paths, end, words):
    def transform(batch):
        return end() if 30 in batch["id"] else batch

    with pytest.raises(rio.WorkerError, match=words):
        list(rio.Loader(paths, ID, 10, transform=transform, processes=2))


def test_a_death_does_not_wait_for_an_earlier_batch_that_takes_for_ever(paths):
    def transform(batch):
        return time.sleep(1000) if 0 in batch["id"] else os._exit(1)

    with pytest.raises(rio.WorkerError):
        list(rio.Loader(paths, ID, 10, transform=transform, processes=2))


@pytest.mark.parametrize("kind", KINDS)
def test_leaving_a_loop_early_stops_the_workers(paths, kind):
    loader = rio.Loader(paths, ID, 1, transform=dict, **kind)
    for batches in (lambda: loader, loader.repeat):
        for _ in batches():
            assert workers()
            break
        assert not workers()
    held = loader.repeat()
    next(held)
    loader.close()
    assert not workers()
    with pytest.raises(rio.LoaderStateError, match=r"ended early.*close"):
        next(held)


def test_a_process_that_is_busy_for_ever_is_stopped(paths):
    def transform(batch):
        return batch if 0 in batch["id"] else time.sleep(1000)

    for batch in rio.Loader(paths, ID, 10, transform=transform, processes=2):
        assert batch["id"][0] == 0
        break


@pytest.mark.threaded
def test_another_thread_may_close_a_loader_that_is_being_waited_on(paths):
    loader = rio.Loader(paths, ID, transform=lambda batch: time.sleep(1000), processes=1)
    closer = threading.Timer(0.5, loader.close)
    closer.start()
    with pytest.raises(rio.LoaderStateError, match=r"ended early.*close"):
        ids(loader)
    closer.join()


def test_arrays_from_processes_are_ordinary_and_hold_no_descriptor(paths):
    def transform(batch):
        big = np.full((300, 100), batch["id"][0])
        return {
            "big": big,
            "turned": big.T,
            "none": big[:0],
            "ragged": rio.RaggedArray(big, [0, 300]),
        }

    before = open_files()
    batches = list(iter(rio.Loader(paths, ID, 4, transform=transform, processes=2)))
    assert open_files() == before
    for step, batch in enumerate(batches):
        assert (batch["big"] == 4 * step).all() and batch["turned"].shape == (100, 300)
        assert batch["big"].flags.writeable and batch["big"].flags.aligned
        assert batch["none"].shape == (0, 100) and len(batch["ragged"]) == 1


class RandomRows(NumberedRows):
    def __getitem__(self, number):
        return {"id": (random.random(), np.random.random())}


def test_processes_seed_the_global_generators_for_each_batch():
    runs = [ids(rio.Loader(RandomRows(8), None, 1, processes=n).repeat(2)) for n in (1, 3)]
    assert runs[0] == runs[1] and len(np.unique(runs[0])) == 32


def test_repeat_keeps_its_processes_from_one_epoch_to_the_next(paths):
    loader = rio.Loader(paths, ID, transform=lambda batch: os.getpid(), processes=1)
    assert len(set(loader.repeat(3))) == 1


@pytest.mark.forks_beside_threads
def test_a_pass_that_was_started_before_a_fork_raises_in_the_child(paths):
    loader = rio.Loader(paths, ID, 1, transform=dict)
    batches = iter(loader)
    next(batches)

    def child():
        with pytest.raises(RuntimeError, match="fork"):
            next(batches)
        assert len(ids(loader)) == 200

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0 and len(ids(batches)) == 199


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_processes_work_under_every_start_method(tmp_path, paths, method):
    code = """
        import multiprocessing, sys, recordio as rio
        from tests.support.numbered import ID, NumberedRows, ids
        def doubled(batch):
            return {"id": 2 * batch["id"]}
        if __name__ == "__main__":
            multiprocessing.set_start_method(sys.argv[1])
            for source, features in ((sys.argv[2:], ID), (NumberedRows(200), None)):
                options = dict(batch_size=16, shuffle=True, transform=doubled)
                apart = ids(rio.Loader(source, features, processes=2, **options))
                print(apart == ids(rio.Loader(source, features, **options)))
    """
    assert run_script(tmp_path, code, method, *paths) == "True\nTrue\n"


_ENDLESS = """
    import multiprocessing, sys, threading, time, recordio as rio
    from tests.support.numbered import NumberedRows
    def slow(batch):
        time.sleep(0.2)
        return batch
    if __name__ == "__main__":
        options = {sys.argv[1]: 2}
        batches = iter(rio.Loader(NumberedRows(10**6), None, 1, transform=slow, **options))
        next(batches)
        try:
            print(*(child.pid for child in multiprocessing.active_children()), flush=True)
            while sys.argv[2] == "loop":
                next(batches)
        except KeyboardInterrupt:
            print(threading.active_count(), multiprocessing.active_children())
"""


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_ctrl_c_stops_everything_quietly(tmp_path, kind):
    with start_script(tmp_path, _ENDLESS, kind, "loop", start_new_session=True) as process:
        process.stdout.readline()
        time.sleep(0.1)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate() == ("1 []\n", "")


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_exiting_in_mid_epoch_is_quiet(tmp_path, kind):
    assert len(run_script(tmp_path, _ENDLESS, kind, "exit").split()) == 2 * (kind == "processes")


def test_processes_end_when_their_parent_is_killed(tmp_path):
    with start_script(tmp_path, _ENDLESS, "processes", "loop") as process:
        assert len(process.stdout.readline().split()) == 2
        process.kill()
        # The workers share the parent's stdout, so it ends only when they have.
        assert process.communicate(timeout=60) == ("", "")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_the_collector_ends_a_pass_before_its_links(paths):
    gc.disable()
    try:
        cycle = [iter(rio.Loader(paths, ID, 10, processes=1, prefetch=0))]
        gc.collect(0)  # The links are made later, and a younger generation is finalised first.
        next(cycle[0])
        cycle.append(cycle)
        del cycle
        gc.collect()
    finally:
        gc.enable()
    assert not workers()
