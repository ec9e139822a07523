"""Mixes and buckets."""

import collections
import itertools
import os
import pickle
import tracemalloc

import numpy as np
import pytest

import recordio as rio
from tests.loading.test_other_ranks import MODES, job, steps
from tests.support.framing import framed
from tests.support.numbered import ID, WRITERS, NumberedRows, example, flat, ids

pytestmark = pytest.mark.filterwarnings("ignore:compressed files and pipes")
TEXT = ID | {"t": rio.RaggedFeature("int64")}


def source(folder, first, count, kind="tfrecord", **options):
    """Its ids count from `first`, a multiple of 100."""
    WRITERS[kind](path := folder / f"{kind}-{first}", range(first, first + count))
    return rio.Dataset(path, ID, **options)


@pytest.fixture
def abc(tmp_path):
    return [source(tmp_path, 100 * n, count) for n, count in enumerate([20, 7, 5])]


def mix_of(sources, weights=(6, 3, 1), **options):
    return rio.Mix(
        dict(zip("abcdefghi", zip(sources, weights, strict=True), strict=False)), **options
    )


def rows_of(data, epochs=1, **options):
    return flat(ids(rio.Loader(data, **options).repeat(epochs)))


def by_source(rows):
    found = collections.defaultdict(list)
    for row in rows:
        found[row // 100].append(row)
    return found


def test_the_order_never_changes(tmp_path, abc):
    found = rows_of(mix_of(abc, rows=12))
    assert found == [0, 100, 1, 101, 2, 3, 200, 4, 102, 5, 6, 103]
    found = rows_of(mix_of(abc, rows=8), 2, shuffle=True, seed=5)
    assert found == [12, 103, 13, 106, 2, 19, 203, 17, 101, 0, 9, 102, 18, 100, 11, 14]
    late = rio.Loader(mix_of(abc, (0.31, 1 / 7, 2**0.5), rows=8), shuffle=True)
    late.set_epoch(2**50)
    found = flat(ids(late))
    assert found == [100, 202, 17, 201, 203, 200, 200, 204]
    zipped = mix_of([abc[0], source(tmp_path, 100, 7, "gzip")], (1, 2), rows=15)
    found = rows_of(zipped, shuffle=True, shuffle_buffer=3)
    assert found == [100, 15, 103, 104, 18, 101, 105, 14, 102, 106, 11, 100, 103, 10, 101]
    found = rows_of(texts(tmp_path, 13), batch_size=3, bucket="t", shuffle=True)
    assert found == [4, 7, 10, 0, 11, 3, 9, 1, 12, 2, 5, 8, 6]


@pytest.mark.parametrize(
    "weights", [(6, 3, 1), (1, 0, 1e-3), (np.pi, 1, np.float32(2)), range(1, 10)]
)
def test_every_start_has_the_right_shares(abc, weights):
    mix = mix_of([abc[0]] * len(weights), weights, rows=1500)
    sources = np.concatenate([batch.source for batch in rio.Loader(mix).repeat(2)])
    for number, weight in enumerate(weights):
        ideal = np.arange(1, 3001) * (float(weight) / sum(map(float, weights)))
        assert np.abs(np.cumsum(sources == number) - ideal).max() < 2


def test_the_order_depends_on_names_and_shares_alone(abc):
    expected = rows_of(mix_of(abc), shuffle=True)
    turned = rio.Mix({"c": (abc[2], 0.1), "b": (abc[1], 0.3), "a": (abc[0], 0.6)})
    assert rows_of(pickle.loads(pickle.dumps(turned)), shuffle=True) == expected
    assert turned.names == ["c", "b", "a"] and len(turned) == 32
    renamed = rio.Mix({"a": (abc[0], 6), "b": (abc[1], 3), "d": (abc[2], 1)})
    before, after = (by_source(rows_of(m, 5, shuffle=True)) for m in (turned, renamed))
    assert before[0] == after[0] and before[2] != after[2]


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 3}, {"processes": 2}])
def test_sources_of_any_format_give_all_rows_before_a_repeat(tmp_path, options):
    counts = {"tfrecord": 9, "gzip": 12, "rec": 5, "mindrecord": 6}
    sources = [
        source(tmp_path, 100 * n, count, kind) for n, (kind, count) in enumerate(counts.items())
    ]
    mix = mix_of(sources, (1, 2, 1, 1), rows=25)
    batches = list(rio.Loader(mix, None, 4, shuffle=True, **options).repeat(6))
    for batch in batches:
        assert np.array_equal(batch["id"], 100 * batch.source + batch.index)
        assert np.array_equal(batch[::-1].source, batch.source[::-1])
    for (number, rows), count in zip(
        sorted(by_source(flat(ids(batches))).items()), counts.values(), strict=True
    ):
        rounds = [rows[at : at + count] for at in range(0, len(rows) - count + 1, count)]
        assert all(
            sorted(each) == list(range(100 * number, 100 * number + count)) for each in rounds
        )
        assert rounds[0] != rounds[1]
    ranks = job(mix, 2, 2, shuffle=True, last_batch="pad")
    assert flat(steps(ranks)) == flat(ids(batches))[:25]


@pytest.mark.filterwarnings("ignore:.*skip")
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_bad_record_is_named_or_skipped(tmp_path, abc, compression):
    (path := tmp_path / "bad").write_bytes(
        framed([example(100), b"\xff", example(102)], compression)
    )
    mix = mix_of([abc[0], rio.Dataset(path, ID)], (1, 1), rows=6)
    with pytest.raises(rio.ParseError) as caught:
        rows_of(mix)
    assert (caught.value.path, caught.value.record) == (str(path), 1)
    loader = rio.Loader(mix, None, 6, on_corrupt="skip", last_batch="pad")
    (batch,) = loader
    assert batch["id"].tolist() == [0, 100, 1, 2, 102, 0] and batch.pad == 1
    assert batch.source.tolist() == [0, 1, 0, 0, 1, 0] and len(loader.skipped) == 1


@pytest.mark.filterwarnings("ignore:.*skip")
def test_damage_after_indexing_costs_only_its_row(tmp_path, abc):
    mix, path = mix_of(abc[:2], (1, 1), rows=6), tmp_path / "tfrecord-100"
    data, times = bytearray(path.read_bytes()), path.stat()
    data[len(framed([example(100)])) + 14] ^= 1
    with open(path, "r+b") as file:
        file.write(data)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    loader = rio.Loader(mix, None, 2, on_corrupt="skip")
    assert ids(itertools.islice(loader, 3)) == [[0, 100], [1], [2, 102]]
    assert [loss.path for loss in loader.skipped] == [str(path)]


def test_bad_arguments_are_refused_at_once(tmp_path, abc):
    a, b, _ = abc
    other = rio.Dataset(tmp_path / "tfrecord-0", {"id": rio.FixedLenFeature((), "int32")})
    for sources, error, words in [
        ([(a, 1)], TypeError, "takes a dict"),
        ({}, ValueError, "at least one source"),
        ({1: (a, 1)}, TypeError, "name must be a str"),
        ({"a": a}, TypeError, r"'a' must be \(Dataset, weight\)"),
        ({"a": ("train-*", 1)}, TypeError, r"'a' must be \(Dataset, weight\)"),
        ({"a": (a, "1")}, TypeError, "must be a number"),
        ({"a": (a, 1), "b": (b, -1)}, ValueError, "'b' must be finite and not negative"),
        ({"a": (a, np.nan)}, ValueError, "must be finite"),
        ({"a": (a, 0)}, ValueError, "above 0"),
        ({"a": (a, 1), "b": (b, 1e-12)}, ValueError, "billionth"),
        ({"a": (a, 1), "b": (b.select([]), 1)}, ValueError, "'b' has no rows"),
        ({"a": (a, 1), "b": (other, 1)}, rio.SchemaError, "the source 'b'"),
    ]:
        with pytest.raises(error, match=words):
            rio.Mix(sources)
    with pytest.raises(ValueError, match="rows"):
        mix_of(abc, rows=0)
    for data, options, error, words in [
        (a, {"bucket": 1}, TypeError, "bucket must be"),
        (a, {"bucket": "nope"}, rio.SchemaError, "nope"),
        (a, {"bucket": "id", "shuffle": True, "shuffle_buffer": 4}, ValueError, "shuffle_buffer"),
        (
            source(tmp_path, 0, 3, "gzip"),
            {"bucket": "id"},
            rio.NotSeekableError,
            "recordio convert",
        ),
        (NumberedRows(3), {"bucket": "id"}, TypeError, "source of your own"),
    ]:
        with pytest.raises(error, match=words):
            rio.Loader(data, **options)
    with pytest.raises(RuntimeError, match="Mix"):
        _ = rio.Loader(a).peek().source


def test_a_state_has_counts_and_refuses_another_mix(tmp_path, abc):
    first = job(mix_of(abc), 5, 2)
    steps(first, 2)
    state = first[0].state_dict()
    assert {name: each["count"] for name, each in state["sources"].items()} == {
        "a": 12,
        "b": 6,
        "c": 2,
    }
    for data, words in [
        (mix_of(abc, (1, 1, 1)), "shares.*strict=False"),
        (mix_of(abc[:2], (6, 3), rows=32), "shares.*strict=False"),
        (mix_of(abc, rows=9), "rows=32, not 9"),
        (mix_of(abc[::-1]), "other data for the source 'a'"),
        (abc[0], "other data"),
    ]:
        with pytest.raises(rio.LoaderStateError, match=words):
            job(data, 5, 2, state)
    for change in ({"sources": 1}, {"sources": {"a": {}}}, {"rows": 0}, {"anchor": [1]}):
        with pytest.raises(rio.LoaderStateError):
            job(mix_of(abc), 5, 2, state | change)


@pytest.mark.parametrize("mode", ["keep", "pad", "roll_over"])
@pytest.mark.parametrize("stop", [0, 1, 2, 3])
def test_known_names_go_on_from_their_counts(tmp_path, abc, mode, stop):
    sources, options = (
        [*abc, source(tmp_path, 300, 6, "gzip")],
        {"shuffle": True, "last_batch": mode},
    )
    alone = by_source(rows_of(mix_of(sources, (1, 1, 1, 1), rows=800), shuffle=True))
    got, state = [], None
    # After two steps of the first, "keep" has held two rows back.
    for weights, rows, size, world in [
        ((6, 3, 1), 13, 2, 3),
        ((1, 0, 5, 2), 40, 1, 1),
        ((1, 2, 1, 1), 9, 3, 2),
    ]:
        mix = mix_of(sources[: len(weights)], weights, rows=rows)
        loaders = job(mix, size, world, **options)
        for loader in loaders if state else ():
            loader.load_state_dict(state, strict=False)
        got += flat(steps(loaders, stop))
        state = loaders[0].state_dict()
    loaders = job(mix, 2, 1, state, **options)
    got += flat(flat(steps(loaders)) for _ in range(4))
    for number, rows in by_source(got).items():
        assert sorted(rows) == sorted(alone[number][: len(rows)])
    assert len(by_source(got)) == 4


def test_a_longer_epoch_takes_no_more_memory(abc):
    def peak(rows):
        tracemalloc.start()
        first = job(mix_of(abc, rows=rows), 64, 1, shuffle=True, prefetch=0)
        steps(first, 1)
        steps(job(mix_of(abc, rows=rows), 8, 2, first[0].state_dict(), shuffle=True, prefetch=0), 1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(10**6) > peak(10**12) / 2


def texts(folder, count):
    with rio.TFRecordWriter(folder / "texts") as writer:
        writer.write_batch({"id": range(count), "t": [[1] * length_of(n) for n in range(count)]})
    return rio.Dataset(folder / "texts", TEXT)


def length_of(number):
    return number * 37 % 101


@pytest.mark.parametrize("mixed", [False, True])
def test_each_run_of_steps_is_sorted_cut_and_shuffled(tmp_path, mixed):
    data = texts(tmp_path, 450)
    data = mix_of([data, data.select(slice(50))], (3, 1)) if mixed else data
    plain = steps(job(data, 3, 2, shuffle=True))
    loaders = job(data, 3, 2, shuffle=True, bucket="t")
    assert len(loaders[0]) == len(plain)
    got, full = steps(loaders), len(data) // 6
    assert got[full:] == plain[full:]
    for start in range(0, full, 32):
        run = slice(start, min(start + 32, full))
        rows = sorted(flat(plain[run]), key=length_of)
        expected = [rows[at : at + 6] for at in range(0, len(rows), 6)]
        assert sorted(got[run]) == sorted(expected) and got[run] != expected
    assert ids(rio.Loader(data, None, 6, shuffle=True, bucket="t", processes=1)) == got


def test_a_changed_mix_goes_on_from_the_start_of_its_bucketed_run(tmp_path):
    data = texts(tmp_path, 200)
    first = job(mix_of([data, data], (1, 1)), 2, 1, bucket="t")
    steps(first, 40)
    (second,) = job(mix_of([data, data], (1, 0)), 2, 1, bucket="t")
    second.load_state_dict(first[0].state_dict(), strict=False)
    assert sorted(flat(steps([second], 32))) == list(range(32, 96))


@pytest.mark.parametrize("mode", MODES)
def test_buckets_resume_on_other_ranks(tmp_path, mode):
    texts(tmp_path, 151)
    path, options = tmp_path / "texts", {"features": ID, "bucket": "t", "last_batch": mode}
    first = job(path, 2, 2, **options)
    steps(first, 5)
    state = first[0].state_dict()
    assert steps(job(path, 4, 1, state, **options)) == steps(job(path, 2, 2, state, **options))
    with pytest.raises(rio.LoaderStateError, match="bucket='t', not None"):
        job(path, 2, 2, state, ID, last_batch=mode)
    for stops in ([5, 3, 20], [33, 1, 1], [36, 0, 0]):
        got, state = [], None
        for (size, world), stop in zip([(2, 2), (1, 3), (1, 1)], stops, strict=True):
            loaders = job(path, size, world, state, **options)
            got += flat(steps(loaders, stop))
            state = loaders[0].state_dict()
        loaders = job(path, 5, 2, state, **options)
        for loader in loaders:
            loader.set_epoch(0)
        loaders = [each.repeat(1 + (mode == "roll_over")) for each in loaders]
        counts = collections.Counter(got + flat(steps(loaders)))
        if mode == "roll_over":
            assert counts.total() > 292 and all(counts[n] == 2 for n in range(140))
            assert set(counts) == set(range(151)) and max(counts.values()) == 2
        else:
            assert set(counts.values()) == {1} and len(counts) > (141 if mode == "drop" else 150)
