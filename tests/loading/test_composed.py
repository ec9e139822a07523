"""Random views and mixes, stopped at a random step and resumed on other ranks, beside lists."""

import collections
import itertools
import random

import pytest

import recordio as rio
from tests.loading.test_other_ranks import MODES, job
from tests.support.numbered import flat

pytestmark = pytest.mark.filterwarnings("ignore:compressed files and pipes")
FEATURES = {"t": rio.RaggedFeature("int64")}
WIDTH = 4


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Data sets with their rows. No token occurs twice."""
    folder, tokens, found = tmp_path_factory.mktemp("composed"), itertools.count(1), []
    for name, count in [("a", 23), ("b", 9), ("c", 40), ("d.gz", 17)]:
        rows = [tuple(itertools.islice(tokens, 1 + n * 7 % 5)) for n in range(count)]
        with rio.TFRecordWriter(folder / name) as writer:
            writer.write_batch({"t": rows})
        found.append((rio.Dataset(folder / name, FEATURES), rows))
    return found


def negated(batch):
    return {"t": rio.RaggedArray(-batch["t"].values, batch["t"].row_splits)}


def random_view(draw, stored, in_order):
    data, rows = draw.choice(stored if in_order else stored[:3])
    for _ in range(draw.randint(0, 3)):
        kind = draw.choice(["slice", "numbers", "filter", "split", "concat", "map"])
        if kind == "slice":
            part = slice(draw.randint(0, 3), None, draw.randint(1, 2))
            view, kept = data.select(part), rows[part]
        elif kind == "numbers":
            picks = draw.sample(range(len(rows)), draw.randint(1, len(rows)))
            picks = sorted(picks) if in_order else picks
            view, kept = data.select(picks), [rows[at] for at in picks]
        elif kind == "filter":
            view = data.filter(lambda batch: batch["t"].row_lengths() != 2)
            kept = [row for row in rows if len(row) != 2]
        elif kind == "split":  # Which rows is its own choice. The other part tells.
            view, other = data.split(0.7, 0.3, seed=draw.randrange(9))
            left = collections.Counter(tuple(row["t"].tolist()) for row in other)
            if max(collections.Counter(rows).values()) > 1:
                continue
            kept = [row for row in rows if not left[row]]
        elif kind == "concat":
            other, more = draw.choice(stored[:3])
            view, kept = rio.concat([data, other]), rows + more
        else:
            view, kept = data.map(negated), [tuple(-t for t in row) for row in rows]
        if kept:
            data, rows = view, kept
    return data, rows


def packed(data, rows):
    tokens = flat(rows) + [0] * (-sum(map(len, rows)) % WIDTH)
    rows = [tuple(tokens[at : at + WIDTH]) for at in range(0, len(tokens), WIDTH)]
    return data.pack(WIDTH, seed=None), rows


def windowed(data, rows):
    pairs = [(row[max(at - 1, 0)], row[at]) for row in rows for at in range(len(row))]
    return data.windows({"t": [-1, 0]}), pairs


def global_batches(loaders, most=None):
    """Each real row as its source, its position there and its tokens."""
    found = []
    for batches in zip(*(itertools.islice(each, most) for each in loaders), strict=True):
        found.append([])
        for batch in batches:
            count = len(batch["t"]) - batch.pad
            sources = getattr(batch, "source", [0] * count)
            found[-1] += [
                (int(sources[row]), int(batch.index[row]), tuple(batch["t"][row].tolist()))
                for row in range(count)
            ]
    return found


@pytest.mark.parametrize("seed", range(60))
def test_a_resumed_job_agrees_with_lists(stored, monkeypatch, seed):
    if seed % 3 == 0:  # Packed rows then take even these documents for long ones.
        monkeypatch.setattr("recordio.sources.views._excerpts._SHORT", 0)
    draw = random.Random(seed)
    mode, shuffle, is_mixed = MODES[seed % 4], draw.random() < 0.6, draw.random() < 0.7
    streams = is_mixed and draw.random() < 0.4
    views = [
        random_view(draw, stored, streams) for _ in range(draw.randint(1, 3) if is_mixed else 1)
    ]
    if regrouped := draw.choice([None, None, packed, packed, windowed]):
        views = [regrouped(*view) for view in views]
    weights = [draw.randint(1, 5) for _ in views]
    data = views[0][0]
    if is_mixed:
        sources = {f"s{n}": (view, weights[n]) for n, (view, _) in enumerate(views)}
        data = rio.Mix(sources, rows=draw.choice([None, draw.randint(1, 50)]))
    count, options = len(data), {"shuffle": shuffle, "seed": seed}

    # The whole sequence, from one rank with one batch in an epoch, obeys the rules.
    whole = job(data, count, 1, **options)
    order = flat(flat(global_batches(whole)) for _ in range(4))
    for number, (_, rows) in enumerate(views):
        own = [(at, tokens) for source, at, tokens in order if source == number]
        assert all(tokens == rows[at] for at, tokens in own)
        for start in range(0, len(own), len(rows)):
            turn = [at for at, _ in own[start : start + len(rows)]]
            assert len(set(turn)) == len(turn) and (shuffle or turn == list(range(len(turn))))
        counts = itertools.accumulate(source == number for source, _, _ in order)
        share = weights[number] / sum(weights)
        assert all(abs(got - share * n) <= 1 for n, got in enumerate(counts, 1))

    # Any ranks deal that sequence. `left` has the places that the epoch has still to give.
    state, epoch, left, is_begun = None, 0, list(range(count)), False
    for _ in range(3):
        size, world = draw.randint(1, 4), draw.randint(1, 3)
        loaders = job(data, size, world, state, last_batch=mode, **options)
        expected = model_steps(left, size, world, mode)
        if is_begun and not expected:  # Nothing fills a step, so the epoch is over.
            epoch += 1
            left = left * (mode == "roll_over") + list(range(epoch * count, (epoch + 1) * count))
            expected = model_steps(left, size, world, mode)
        stop = draw.randint(1, len(expected)) if expected else 0
        assert loaders[0].epoch == epoch
        assert {len(each) - each.state_dict()["step"] for each in loaders} == {len(expected)}
        assert global_batches(loaders, stop) == [[order[at] for at in s] for s in expected[:stop]]
        state, consumed = loaders[0].state_dict(), set(flat(expected[:stop]))
        left = [at for at in left if at not in consumed]
        if not (is_begun := stop < len(expected)):
            epoch += 1
            left = left * (mode == "roll_over") + list(range(epoch * count, (epoch + 1) * count))


def model_steps(places, size, world, mode):
    step = size * world
    cut = [places[at : at + step] for at in range(0, len(places), step)]
    if not cut or len(cut[-1]) == step:
        return cut
    if mode in ("drop", "roll_over"):
        return cut[:-1]
    if mode == "keep" and size > 1 and len(cut) > 1:  # A rank with no last row holds one back.
        held = [cut[-2][(rank + 1) * size - 1] for rank in range(len(cut[-1]), world)]
        cut[-2:] = [at for at in cut[-2] if at not in held], cut[-1] + held
    return cut
