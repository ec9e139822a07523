"""`batch[rows]` and `batch.index`."""

import numpy as np
import pytest

import recordio as rio
from recordio.integrations import tfds
from tests.integrations.tfds.test_tfds import MIXED
from tests.support.numbered import ID, WRITERS, NumberedRows, ids, write_numbered
from tests.support.results import plain

CHOICES = [[2, 0, -1], np.array([True, False, False, True]), slice(None, None, -3), range(2, 4)]


@pytest.mark.parametrize("rows", CHOICES)
def test_rows_of_a_batch_are_those_of_the_data_set(tmp_path, rows):
    context = {"a": rio.VarLenFeature("int64"), "b": rio.OptionalFeature((), "int64")}
    lists = {"c": rio.FixedLenSequenceFeature((), "int64"), "d": rio.RaggedFeature(bytes)}
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        for n in range(1, 5):
            steps = {"c": [[n]] * n, "d": [[b"d"] * n] * 2}
            writer.write(rio.encode_sequence_example({"a": [n] * n, "b": [n][n % 2 :]}, steps))
    nested = tfds.load(MIXED, "train[:4]")
    for dataset in rio.Dataset(tmp_path / "data", rio.Schema(context, lists)), nested:
        found, expected = dataset[:][rows], dataset[rows]
        assert type(found) is rio.Batch and plain(found) == plain(expected)
        assert plain(found.lengths) == plain(expected.lengths)
        assert found.index.tolist() == np.arange(4)[rows].tolist()


def test_keys_still_work_and_bad_rows_are_refused():
    batch = rio.Batch(x=np.arange(3))
    batch[0] = batch[1, 2] = batch["x"]
    assert batch[0] is batch[np.int64(0)] is batch[1, 2] is batch[np.str_("x")]
    for rows, error in [(1, KeyError), ([3], IndexError), ([True], ValueError), (["x"], TypeError)]:
        with pytest.raises(error):
            batch[rows]


def test_filler_is_counted_in_the_rows_that_are_taken(tmp_path):
    (batch,) = rio.Loader(write_numbered(tmp_path, [3]), ID, 5, last_batch="pad")
    assert batch.index.tolist() == batch["id"].tolist() == [0, 1, 2, 0, 1]
    assert (batch[:2].pad, batch[1:4].pad) == (0, 1)
    with pytest.raises(RuntimeError, match="pad is unknown"):
        _ = batch[::-1].pad
    (kept,) = rio.Loader(NumberedRows(3), None, 5, last_batch="pad", transform=lambda b: b[1:4])
    assert (kept.pad, kept.index.tolist()) == (1, [1, 2, 0])


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": True, "shuffle_buffer": 5, "world_size": 2}, {"world_size": 3, "rank": 1}],
)
def test_the_index_is_each_rows_position(tmp_path, kind, options):
    loader = rio.Loader(write_numbered(tmp_path, [9, 14], kind), ID, 4, last_batch="pad", **options)
    batches = list(loader)
    assert batches and [batch.index.tolist() for batch in batches] == ids(batches)


def test_an_index_that_is_not_known_says_why(tmp_path):
    paths = write_numbered(tmp_path, [9], "gzip")
    loader = rio.Loader(paths, ID, shuffle=True, shuffle_buffer=4)
    (batch,) = loader
    assert not hasattr(batch, "index")
    with pytest.raises(RuntimeError, match=r"call len\(loader\)"):
        _ = batch.index
    len(loader)
    (batch,) = loader
    assert batch.index.tolist() == batch["id"].tolist()
    (cut,) = rio.Loader(paths, ID, transform=lambda batch: {"id": batch["id"][1:]})
    with pytest.raises(RuntimeError, match="rows or steps were changed"):
        _ = cut.index
