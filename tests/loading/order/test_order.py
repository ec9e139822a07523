"""What every order promises, over counts, files, batch sizes, ranks, modes and stopping points."""

import collections
import itertools
import json
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordio as rio
from recordio.tfrecord._format import TFRecordFiles
from tests.support.numbered import ID, WRITERS, NumberedRows, flat, ids, numbered, write_numbered

EPOCHS = 3


@st.composite
def setups(draw, modes=("keep", "drop", "pad", "roll_over")):
    kind = draw(st.sampled_from([*WRITERS, "own"]))
    counts = draw(st.lists(st.integers(0, 12), min_size=1, max_size=draw(st.sampled_from([3, 20]))))
    options = {
        "batch_size": draw(st.integers(1, 7)),
        "world_size": draw(st.integers(1, 4)),
        "last_batch": draw(st.sampled_from(modes)),
        "shuffle": draw(st.booleans()),
        "seed": draw(st.integers(0, 3)),
    }
    if options["shuffle"] and (kind == "gzip" or (kind != "own" and draw(st.booleans()))):
        options["shuffle_buffer"] = draw(st.sampled_from([1, 3, 10, 1000]))
    return kind, counts, options


@contextmanager
def loaders(setup):
    """Give a function that makes one rank's loader."""
    kind, counts, options = setup
    if kind == "own":
        yield lambda **more: rio.Loader(NumberedRows(sum(counts)), **options, **more)
        return
    with numbered(counts, kind) as paths:
        yield lambda **more: rio.Loader(paths, ID, **options, **more)


def run_ranks(setup):
    """The batches of each epoch and rank. All ranks have as many as `len` says."""
    with loaders(setup) as make:
        ranks = [make(rank=rank, threads=0) for rank in range(setup[2]["world_size"])]
        epochs = []
        for _ in range(EPOCHS):
            lengths = {len(loader) for loader in ranks}
            epochs.append([list(iter(loader)) for loader in ranks])
            assert len(lengths) == 1 and {len(batches) for batches in epochs[-1]} == lengths
        return epochs


def sizes_of(setup):
    _, counts, options = setup
    return sum(counts), options["batch_size"], options["world_size"]


@given(setups(["keep"]))
def test_keep_gives_each_record_once_in_batches_that_are_full_until_the_last_two(setup):
    count, size, world = sizes_of(setup)
    for ranks in run_ranks(setup):
        assert sorted(flat(flat(map(ids, ranks)))) == list(range(count))
        for batches in ranks:
            rows = ids(batches)
            assert len(rows) == -(-count // (size * world))
            assert all(len(batch) == size for batch in rows[:-2])
            assert all(len(batch) <= size for batch in rows)
            assert all(rows) or len(flat(rows)) < len(rows)
            assert all(batch.pad == 0 for batch in batches)


@given(setups(["drop"]))
def test_drop_gives_full_steps_without_repeats(setup):
    count, size, world = sizes_of(setup)
    for ranks in run_ranks(setup):
        rows = flat(map(ids, ranks))
        assert all(len(batch) == size for batch in rows)
        assert len(flat(rows)) == len(set(flat(rows))) == count - count % (size * world)


@given(setups(["pad"]))
def test_pad_fills_from_the_start_of_the_ranks_order(setup):
    count, size, world = sizes_of(setup)
    for ranks in run_ranks(setup):
        everyone = []
        for batches in ranks:
            assert len(batches) == -(-count // (size * world))
            assert all(len(batch["id"]) == size for batch in batches)
            assert all(batch.pad == 0 for batch in batches[:-1])
            rows = flat(ids(batches))
            real = rows[: len(rows) - sum(batch.pad for batch in batches)]
            if real:
                assert rows == list(itertools.islice(itertools.cycle(real), len(rows)))
            everyone += real
        assert sorted(everyone) == list(range(count))


@given(setups(["roll_over"]))
def test_roll_over_cuts_the_endless_run_into_full_steps(setup):
    count, size, world = sizes_of(setup)
    seen = collections.Counter()
    for epoch, ranks in enumerate(run_ranks(setup)):
        rows = flat(map(ids, ranks))
        assert all(len(batch) == size for batch in rows)
        assert all(batch.pad == 0 for batch in flat(ranks))
        seen.update(flat(rows))
        due = (epoch + 1) * count
        assert seen.total() == due - due % (size * world)
        # Whole earlier epochs have been delivered, and part of one more.
        whole = seen.total() // max(count, 1)
        assert {seen[number] for number in range(count)} <= {whole, whole + 1}


@given(setups(), st.integers(0, 3))
def test_a_single_rank_without_shuffling_reads_in_file_order(setup, threads):
    kind, counts, options = setup
    options = {"batch_size": options["batch_size"], "last_batch": options["last_batch"]}
    with loaders((kind, counts, options)) as make:
        loader = make(threads=threads)
        epochs = [flat(ids(iter(loader))) for _ in range(EPOCHS)]
    for rows in [flat(epochs)] if options["last_batch"] == "roll_over" else epochs:
        assert rows == [position % sum(counts) for position in range(len(rows))]
        assert len(rows) > sum(counts) - options["batch_size"]


def summary(batches):
    return [(batch["id"].tolist(), batch.pad, batch.rng.integers(2**60)) for batch in batches]


@given(setups(), st.integers(1, 4), st.sampled_from([None, 0, 1, 5, 100]), st.integers(0, 3))
@pytest.mark.threaded
def test_threads_and_prefetch_do_not_change_the_batches(setup, threads, prefetch, rank):
    rank %= setup[2]["world_size"]
    with loaders(setup) as make:
        expected = summary(make(rank=rank, threads=0).repeat(2))
        assert summary(make(rank=rank, threads=threads, prefetch=prefetch).repeat(2)) == expected


@settings(max_examples=settings.default.max_examples // 2)
@given(setups(), st.integers(1, 3), st.integers(0, 3))
def test_processes_do_not_change_the_batches(setup, processes, rank):
    rank %= setup[2]["world_size"]
    with loaders(setup) as make:
        expected = summary(make(rank=rank, threads=0).repeat(2))
        assert summary(make(rank=rank, processes=processes).repeat(2)) == expected


@settings(max_examples=settings.default.max_examples * 3)
@given(setups(), st.data())
def test_every_rank_resumes_exactly_from_the_state_of_rank_0(setup, data):
    with loaders(setup) as make:
        first = make(rank=0, threads=2)
        epoch = data.draw(st.integers(0, 2))
        first.set_epoch(epoch)
        steps = len(first)
        stop = data.draw(st.integers(0, steps))
        batches = iter(first)
        for _ in range(stop):
            next(batches)
        text = json.dumps(first.state_dict())
        first.close()
        assert len(text) < 1000
        for rank in range(setup[2]["world_size"]):
            whole = make(rank=rank, threads=0)
            whole.set_epoch(epoch)
            rest, following = summary(iter(whole))[stop:], summary(iter(whole))
            resumed = make(rank=rank, threads=data.draw(st.integers(0, 2)))
            resumed.load_state_dict(json.loads(text))
            if data.draw(st.booleans()):
                resumed.set_epoch(epoch)
                assert summary(iter(resumed)) == rest
            elif stop < steps:
                assert summary(iter(resumed)) == rest
            assert summary(iter(resumed)) == following


@pytest.mark.parametrize("kind", ["tfrecord", "gzip"])
@pytest.mark.parametrize("stop", [1, 40, 95])
def test_resuming_a_streamed_shuffle_of_long_files(tmp_path, kind, stop):
    paths = write_numbered(tmp_path, [9000, 0, 17000, *[500] * 20], kind, ballast=50)
    options = {"shuffle": True, "shuffle_buffer": 300, "batch_size": 370}
    loader = rio.Loader(paths, ID, **options)
    batches = iter(loader)
    head = ids(itertools.islice(batches, stop))
    resumed = rio.Loader(paths, ID, **options)
    resumed.load_state_dict(loader.state_dict())
    tail = ids(batches)
    assert ids(resumed) == tail
    assert sorted(flat(head + tail)) == list(range(36000))


def test_resuming_and_ranks_open_only_the_compressed_files_that_they_need(tmp_path, monkeypatch):
    paths = write_numbered(tmp_path, [20] * 100, "gzip")
    options = {"shuffle": True, "shuffle_buffer": 10, "batch_size": 10, "world_size": 2}
    loader = rio.Loader(paths, ID, **options)
    assert len(ids(itertools.islice(loader, 99))) == 99
    state = loader.state_dict()

    opened, stream = [], TFRecordFiles.stream

    def watched(self, file, *options):
        opened.append(file)
        return stream(self, file, *options)

    monkeypatch.setattr(TFRecordFiles, "stream", watched)
    assert len(flat(ids(rio.Loader(paths, ID, rank=1, **options)))) == 1000
    assert len(opened) == 50
    opened.clear()
    loader.load_state_dict(state)
    assert len(flat(ids(loader))) == 10
    assert len(opened) <= 10


def test_the_order_does_not_depend_on_how_records_are_split_into_plain_files():
    with numbered([50]) as one, numbered([1, 0, 42, 7]) as many:
        orders = [ids(rio.Loader(paths, ID, 8, shuffle=True)) for paths in (one, many)]
    assert orders[0] == orders[1]
