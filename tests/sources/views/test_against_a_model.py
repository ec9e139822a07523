"""Random views of random files, beside plain Python lists."""

import functools
import itertools
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio as rio
from recordio import arrayrecord
from recordio.mindrecord import FileWriter

TOKENS = {"t": rio.RaggedFeature("int64")}
KINDS = ["tfrecord", "gzip", "mindrecord", "arrayrecord"]


def written(folder, kind, shards):
    paths = [Path(tempfile.mkdtemp(dir=folder)) / "data" for _ in shards]
    for path, documents in zip(paths, shards, strict=True):
        if kind == "mindrecord":
            writer = FileWriter(path)
            writer.set_header_size(1 << 14)
            writer.set_page_size(1 << 15)
            writer.add_schema({"t": {"type": "int64", "shape": [-1]}})
        elif kind == "arrayrecord":
            writer = arrayrecord.Writer(path, compression=None, group_size=2)
        else:
            writer = rio.TFRecordWriter(path, compression="gzip" if kind == "gzip" else None)
        with writer:
            values = np.array([token for document in documents for token in document], np.int64)
            splits = np.cumsum([0, *map(len, documents)])
            writer.write_batch({"t": rio.RaggedArray(values, splits)})
    return rio.Dataset(paths, TOKENS)


def rows_of(batch):
    columns = {k: v.to_list() if hasattr(v, "to_list") else v.tolist() for k, v in batch.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def sums(values):
    return np.array([sum(row.tolist()) for row in values], np.int64)


def is_kept(divisor, batch):
    return sums(batch["t"]) % divisor != 0


def doubled(batch):
    old = batch["t"]
    new = rio.RaggedArray(old.values * 2, old.row_splits) if hasattr(old, "values") else old * 2
    return {**batch, "t": new}


def packed_model(rows, length):
    stream = [(number, token) for number, row in enumerate(rows) for token in row["t"]]
    for start in range(0, len(stream), length):
        pairs = stream[start : start + length]
        segments = [list(group) for _, group in itertools.groupby(pairs, lambda pair: pair[0])]
        padding = [0] * (length - len(pairs))
        yield {
            "t": [token for _, token in pairs] + padding,
            "t_segment_ids": [at + 1 for at, each in enumerate(segments) for _ in each] + padding,
            "t_positions": [at for each in segments for at in range(len(each))] + padding,
        }


def windows_model(rows, offsets):
    for tokens in (row["t"] for row in rows):
        for step in range(len(tokens)):
            yield {
                "t": [tokens[min(max(step + each, 0), len(tokens) - 1)] for each in offsets],
                "t_mask": [0 <= step + each < len(tokens) for each in offsets],
            }


class Builder:
    """Each method gives a data set, its rows, and whether some file is compressed."""

    def __init__(self, draw, folder):
        self.draw, self.folder, self.tokens = draw, folder, itertools.count(1)

    def stored(self):
        kind = self.draw(st.sampled_from(KINDS))
        sizes = self.draw(
            st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=12), min_size=1, max_size=3)
        )
        shards = [[list(itertools.islice(self.tokens, n)) for n in shard] for shard in sizes]
        rows = [{"t": document} for shard in shards for document in shard]
        return written(self.folder, kind, shards), rows, kind == "gzip"

    def changed(self, make, depth):
        if not depth:
            return make()
        draw, (dataset, rows, in_order) = self.draw, self.changed(make, depth - 1)
        how = draw(st.sampled_from(["slice", "list", "split", "filter", "map", "concat"]))
        if how == "concat":
            other, more, is_compressed = self.changed(make, depth - 1)
            return rio.concat([dataset, other]), rows + more, in_order or is_compressed
        if how == "map":
            rows = [{**row, "t": [2 * token for token in row["t"]]} for row in rows]
            return dataset.map(doubled), rows, in_order
        if how == "filter":
            view = dataset.filter(
                functools.partial(is_kept, 3), draw(st.sampled_from([None, ["t"]]))
            )
            return view, [row for row in rows if sum(row["t"]) % 3], in_order
        if how == "split":
            # The parts depend on nothing but the count, so those of row numbers are the model.
            part, seed = draw(st.integers(0, 2)), draw(st.integers(0, 9))
            numbers = written(self.folder, "tfrecord", [[[n] for n in range(len(rows))]])
            picks = numbers.split(0.5, 0.2, 0.3, seed=seed)[part][:]["t"].values.tolist()
            return dataset.split(0.5, 0.2, 0.3, seed=seed)[part], [rows[n] for n in picks], in_order
        if how == "slice":
            step = draw(st.sampled_from([1, 2] if in_order else [1, 3, -1]))
            cut = slice(draw(st.none() | st.integers(0, 3)), None, step)
            return dataset.select(cut), rows[cut], in_order
        picks = draw(st.lists(st.integers(0, len(rows) - 1), max_size=30)) if rows else []
        picks = sorted(set(picks)) if in_order else picks
        return dataset.select(picks), [rows[n] for n in picks], in_order

    def view(self):
        draw = self.draw
        how = draw(st.sampled_from(["records", "pack", "windows"]))
        length, offsets = draw(st.integers(1, 7)), draw(st.sampled_from([[0], [-1, 0], [2, -9]]))

        def make():
            dataset, rows, in_order = self.changed(self.stored, draw(st.integers(0, 2)))
            if not rows:
                return make()
            assert dataset.lengths("t").tolist() == [len(row["t"]) for row in rows]
            if how == "pack":
                return dataset.pack(length, seed=None), list(packed_model(rows, length)), in_order
            if how == "windows":
                return dataset.windows({"t": offsets}), list(windows_model(rows, offsets)), in_order
            return dataset, rows, in_order

        return self.changed(make, draw(st.integers(0, 2)))


@given(st.data())
def test_views_agree_with_lists_in_every_order_and_resume(data):
    draw = data.draw
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        view, rows, in_order = Builder(draw, folder).view()
        view = pickle.loads(pickle.dumps(view))
        assert len(view) == len(rows)
        assert [{k: v.tolist() for k, v in row.items()} for row in view] == rows
        if rows and not in_order:
            assert rows_of(view[[-1, 0, -1]]) == [rows[-1], rows[0], rows[-1]]

        shuffle, world = draw(st.booleans()), draw(st.integers(1, 3))
        mode = draw(st.sampled_from(["keep", "drop", "pad", "roll_over"]))
        size = draw(st.integers(1, 5))
        options = {
            "batch_size": size,
            "shuffle": shuffle,
            "shuffle_buffer": draw(st.sampled_from([None, 1, 3, 9])) if shuffle else None,
            "last_batch": mode,
            "world_size": world,
            "threads": draw(st.integers(0, 2)),
        }
        seen, steps = [], set()
        for rank in range(world):
            batches = list(rio.Loader(view, rank=rank, **options))
            steps.add(len(batches))
            for batch in batches:
                assert rows_of(batch) == [rows[number] for number in batch.index]
                assert mode == "keep" or len(batch.index) == size
                seen += batch.index[: len(batch.index) - batch.pad].tolist()
            first, stop = rio.Loader(view, rank=rank, **options), draw(st.integers(0, len(batches)))
            if stop < len(batches):
                list(itertools.islice(first, stop))
                second = rio.Loader(view, rank=rank, **options)
                second.load_state_dict(first.state_dict())
                assert list(map(rows_of, second)) == list(map(rows_of, batches[stop:]))
        is_whole = mode in ("keep", "pad")
        assert len(steps) == 1 and len(set(seen)) == len(seen)
        assert len(seen) == len(rows) - (0 if is_whole else len(rows) % (size * world))
        if world == 1 and not shuffle:
            assert seen == sorted(seen)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("buffer", [None, 4])
@pytest.mark.threaded
def test_worker_processes_give_what_threads_do(tmp_path, kind, buffer):
    documents = [list(range(n, n + n % 5)) for n in range(100)]
    base = written(tmp_path, kind, [documents[:25], documents[25:]]).split(0.8, 0.2)[0].map(doubled)
    options = {"batch_size": 6, "shuffle": bool(buffer), "shuffle_buffer": buffer}
    for view in rio.concat([base, base]), base.pack(4, seed=None), base.windows({"t": [-1, 1]}):
        threads, processes = (
            [(rows_of(b), b.index.tolist()) for b in rio.Loader(view, processes=n, **options)]
            for n in (0, 1)
        )
        assert threads == processes and len(threads) > 5
