import functools
import subprocess
import sys
import threading
import time
import weakref

import pytest

from recordio._runtime._threads import Pipeline, ordered_map

pytestmark = pytest.mark.threaded


def our_threads():
    return [each for each in threading.enumerate() if each.name.startswith("recordio")]


def filled(count, threads=3):
    pipeline = Pipeline(threads)
    for number in range(count):
        pipeline.put(functools.partial(int, number))
    return pipeline


@pytest.mark.parametrize("threads", [0, 1, 3])
def test_results_keep_their_order_and_an_error_its_place(threads):
    results = ordered_map(lambda number: 12 // number, [1, 2, 3, 0, 4], threads)
    assert [next(results) for _ in range(3)] == [12, 6, 4]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert not our_threads()


def test_on_demand_all_threads_come_to_calls_that_wait():
    meeting = threading.Barrier(13, timeout=60)
    assert sorted(ordered_map(lambda _: meeting.wait(), range(13), 13, on_demand=True)) == [
        *range(13)
    ]
    assert not our_threads()


@pytest.mark.parametrize(("long_seconds", "threads"), [(60, 1), (0, 4)])
def test_on_demand_quick_calls_get_threads_only_if_they_add_up(monkeypatch, long_seconds, threads):
    monkeypatch.setattr("recordio._runtime._threads._SLOW_SECONDS", 60)
    monkeypatch.setattr("recordio._runtime._threads._LONG_SECONDS", long_seconds)

    def count_threads(_):
        time.sleep(0.002)
        return len(our_threads())

    assert max(ordered_map(count_threads, range(100), 4, on_demand=True)) == threads


def test_one_thread_is_the_callers():
    assert list(ordered_map(lambda _: threading.get_ident(), [0], 1)) == [threading.get_ident()]


@pytest.mark.parametrize("threads", [1, 2])
def test_stop_iteration_from_the_function_is_no_end(threads):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(ordered_map(next, [iter([1]), iter([])], threads))


def test_the_window_bounds_what_is_drawn():
    items = iter(range(100))
    results = ordered_map(int, items, 2, window=5)
    assert next(results) == 0
    results.close()
    assert next(items) <= 6
    assert not our_threads()


def test_a_kept_error_does_not_keep_the_items():
    def start():
        items = (number for number in range(100))
        return weakref.ref(items), ordered_map(lambda number: 1 // number, items, 2)

    items, results = start()
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert items() is None


def test_thousands_of_pipelines_share_their_threads():
    pipelines = [filled(2) for _ in range(3000)]
    assert 1 <= len(our_threads()) <= 3
    for pipeline in pipelines:
        assert list(pipeline.results()) == [0, 1]
        pipeline.close()
    assert not our_threads()


def test_a_dropped_pipeline_ends_the_threads():
    pipeline = filled(5)
    assert our_threads()
    del pipeline
    assert not our_threads()


def test_a_pipeline_can_be_finished_on_a_shared_thread():
    """As when the collector ends a writer there. Its pieces wait behind the calls that run."""
    outer, inner, is_filled = Pipeline(2), Pipeline(2), threading.Event()
    outer.put(is_filled.wait)
    outer.put(lambda: is_filled.wait() and list(inner.results()))
    inner.put(lambda: 7)
    is_filled.set()
    assert list(outer.results()) == [True, [7]]
    inner.close()
    outer.close()


def test_a_pipeline_works_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(filled(5).results()) == [0, 1, 2, 3, 4]


def test_a_pipeline_is_finished_after_a_fork_and_at_exit():
    script = """
import atexit, os, threading
atexit.register(lambda: (pipeline.put(lambda: 2), print(list(pipeline.results()))))
from recordio._runtime._threads import Pipeline
parent, go = os.getpid(), threading.Event()
pipeline = Pipeline(2)
pipeline.put(lambda: os.getpid() != parent or go.wait())
if not os.fork():
    other = Pipeline(2)
    other.put(lambda: threading.current_thread().name)
    print(list(pipeline.results()), list(other.results()), flush=True)
    os._exit(0)
os.wait()
go.set()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.stdout == b"[True] ['recordio-shared']\n[True, 2]\n"
