"""`pad`, `lengths` and `rng` describe the batch that has them, or raise."""

import copy
import pickle

import numpy as np
import pytest

import recordio as rio

SCHEMA = rio.Schema(
    {"id": rio.FixedLenFeature((), "int64")}, {"steps": rio.FixedLenSequenceFeature((2,), "int64")}
)


@pytest.fixture
def last(tmp_path):
    """The batch of ids 4, 5, 0 and 1, of which two are filler. A record has `id + 1` steps."""
    with rio.TFRecordWriter(tmp_path / "data", features=SCHEMA) as writer:
        for number in range(6):
            writer.write({"id": number, "steps": np.ones((number + 1, 2), int)})

    def read(transform=None, last_batch="pad"):
        options = {"last_batch": last_batch, "transform": transform}
        return list(rio.Loader(tmp_path / "data", SCHEMA, 4, **options))[-1]

    return read


def known(batch):
    found = {}
    for name in ("pad", "lengths", "rng"):
        try:
            found[name] = getattr(batch, name)
        except RuntimeError as error:
            assert f"batch.{name} is unknown" in str(error)
    lengths = found["lengths"]["steps"].tolist() if "lengths" in found else None
    return found.get("pad"), lengths, "rng" in found


def fewer(batch):
    return {key: value[1:] for key, value in batch.items()}


def in_place(batch):
    batch.update(fewer(batch))
    return batch


@pytest.mark.parametrize(
    "transform",
    [
        fewer,
        in_place,
        lambda batch: in_place(batch.copy()),
        lambda batch: rio.Batch(fewer(batch)),
        lambda batch: {"renamed": {"inner": batch["id"][:1]}},
        lambda batch: {"id": batch["id"].tolist() * 2},
        lambda batch: {**batch, "steps": batch["steps"][:2]},
    ],
)
def test_other_rows_outdate_pad_and_lengths(last, transform):
    batch = last(transform)
    for twin in (batch, batch.copy(), batch.to("cpu"), pickle.loads(pickle.dumps(batch))):
        assert known(twin) == (None, None, True)
    assert last(transform, "keep").pad == 0


def test_a_batch_inside_the_result_is_checked_too(last):
    assert known(last(lambda batch: (in_place(batch), 1))[0]) == (None, None, True)


@pytest.mark.parametrize(
    "transform",
    [
        lambda batch: rio.Batch(dict(batch)),
        lambda batch: {"renamed": batch["steps"], "mean": np.zeros(3), "name": "a", "scale": 2},
        lambda batch: {**batch, "steps": batch["steps"].transpose(0, 2, 1)},
    ],
)
def test_the_same_rows_keep_them(last, transform):
    assert known(last(transform)) == (2, [5, 6, 1, 2], True)


def test_cut_steps_outdate_only_the_lengths(last):
    assert known(last(lambda batch: {"steps": batch["steps"][:, :1]})) == (2, None, True)


def test_a_transform_may_set_them_after_it_changed_the_rows(last):
    def transform(batch):
        in_place(batch)
        batch.pad = batch.pad
        batch.lengths["steps"] = batch.lengths["steps"][1:]
        return dict(batch)

    assert known(last(transform)) == (2, [6, 1, 2], True)


def test_a_rebuilt_batch_raises_and_a_copy_does_not(last):
    batch = last()
    for items in (dict(batch), batch.items(), list(batch.items())):
        rebuilt = type(batch)(items)
        assert list(rebuilt) == list(batch)
        assert known(rebuilt) == known(copy.deepcopy(rebuilt)) == (None, None, False)
    rebuilt.pad = 1
    assert rebuilt.pad == 1
    for twin in (rio.Batch(batch), copy.copy(batch), batch.to("cpu")):
        assert known(twin) == (2, [5, 6, 1, 2], True)
        assert twin.rng.random() == last().rng.random()


def test_writers_refuse_outdated_lengths_and_take_a_batch_of_bare_items(last, tmp_path):
    with rio.TFRecordWriter(tmp_path / "out", features=SCHEMA) as writer:
        with pytest.raises(RuntimeError, match="lengths is unknown"):
            writer.write_batch(last(fewer))
        writer.write_batch(rio.Batch({"id": [7], "steps": np.ones((1, 3, 2), int)}))
    assert rio.Loader(tmp_path / "out", SCHEMA).peek().lengths["steps"].tolist() == [3]


def test_a_dict_of_reordered_rows_does_not_get_the_old_attributes(tmp_path):
    with rio.TFRecordWriter(tmp_path / "data") as writer:
        writer.write_batch({"id": [0, 1, 2]})

    def batch_from(transform):
        return rio.Loader(tmp_path / "data", None, 4, last_batch="pad", transform=transform).peek()

    moved = batch_from(lambda batch: {"id": batch[::-1]["id"]})
    for name in ("pad", "index"):
        with pytest.raises(RuntimeError, match="another order"):
            getattr(moved, name)
    kept = batch_from(lambda batch: {"id": batch["id"], "other": batch[::-1]["id"]})
    assert (kept.pad, kept.index.tolist()) == (1, [0, 1, 2, 0])
    assert batch_from(lambda batch: batch[[2, 1, 0, 3]]).index.tolist() == [2, 1, 0, 0]
