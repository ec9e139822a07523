"""Damage and malformed payloads, as a loader and a data set meet them."""

import io
import pickle

import numpy as np
import pytest

import recordio as rio
from tests.support.framing import frame, framed
from tests.support.numbered import ID, example, flat, ids

pytestmark = pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")

MALFORMED = b"\x0a\x7f\x00"
FRAME_SIZE = len(frame(example(0)))
ORDERS = [
    {},
    {"shuffle": True},
    {"shuffle": True, "shuffle_buffer": 4},
    {"world_size": 3},
    {"world_size": 3, "shuffle": True, "shuffle_buffer": 4},
    {"processes": 2},
]


def write(path, count, broken=(), malformed=(), other=()):
    frames = [bytearray(frame(example(number))) for number in range(count)]
    for number in broken:
        frames[number][14] ^= 1
    for number in malformed:
        frames[number] = frame(MALFORMED.ljust(FRAME_SIZE - 16, b"\0"))
    for number in other:
        frames[number] = frame(example(number).replace(b"id", b"ix"))
    path.write_bytes(b"".join(frames))
    return path


def until_error(loader, kind):
    batches = []
    with pytest.raises(kind) as caught:
        for batch in loader:
            batches.append(batch)
    return ids(batches), caught.value


@pytest.mark.parametrize("options", ORDERS)
@pytest.mark.parametrize("last_batch", ["keep", "pad"])
def test_skipping_loses_only_the_bad_records_and_keeps_ranks_in_step(tmp_path, options, last_batch):
    path = write(tmp_path / "data", 40, broken=[7, 30], malformed=[0, 1, 2, 3, 20, 39])
    kept, lost = [], set()
    for rank in range(options.get("world_size", 1)):
        loader = rio.Loader(
            path, ID, 4, rank=rank, last_batch=last_batch, on_corrupt="skip", **options
        )
        with pytest.warns(rio.SkippedDataWarning):
            batches = list(iter(loader))
        assert len(batches) == len(loader) == -(-38 // (4 * options.get("world_size", 1)))
        assert last_batch == "keep" or {len(batch["id"]) for batch in batches} == {4}
        kept += flat(batch["id"][: len(batch["id"]) - batch.pad] for batch in batches)
        assert {7 * FRAME_SIZE, 30 * FRAME_SIZE} <= {loss.offset for loss in loader.skipped}
        lost |= {(loss.path, loss.offset, loss.size) for loss in loader.skipped}
    bad = {0, 1, 2, 3, 7, 20, 30, 39}
    assert sorted(kept) == sorted(set(range(40)) - bad)
    assert lost == {(str(path), number * FRAME_SIZE, FRAME_SIZE) for number in bad}


@pytest.mark.parametrize("options", [*ORDERS[:3], ORDERS[-1]])
@pytest.mark.parametrize("fault", ["malformed", "other"])
def test_a_parse_error_names_the_file_and_its_record(tmp_path, options, fault):
    paths = [write(tmp_path / "a", 5), write(tmp_path / "b", 20, **{fault: [9]})]
    on_corrupt = "skip" if fault == "other" else "raise"  # A misfit is never skipped.
    loader = rio.Loader(paths, ID, 4, on_corrupt=on_corrupt, **options)
    batches, error = until_error(loader, rio.ParseError)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert (each.path, each.record, each.offset) == (str(paths[1]), 9, 9 * FRAME_SIZE)
        assert each.key == ("id" if fault == "other" else None)
    if "shuffle" not in options:
        assert flat(batches) == [*range(5), *range(7)]


@pytest.mark.parametrize("options", [{}, {"processes": 1}])
@pytest.mark.parametrize(("last_batch", "count"), [("keep", 10), ("drop", 8), ("pad", 8)])
def test_the_records_before_damage_are_delivered(tmp_path, options, last_batch, count):
    path = write(tmp_path / "data", 30, broken=[10])
    loader = rio.Loader(path, ID, 4, last_batch=last_batch, **options)
    batches, error = until_error(loader, rio.CorruptRecordError)
    assert flat(batches) == list(range(count)) and error.record == 10

    resumed = rio.Loader(path, ID, 4, last_batch=last_batch, on_corrupt="skip")
    resumed.load_state_dict(loader.state_dict())
    assert ids(resumed)[0] == [8, 9, 11, 12]


def test_damage_in_rows_that_are_dropped_still_raises(tmp_path):
    loader = rio.Loader(write(tmp_path / "data", 10, broken=[9]), ID, 4, last_batch="drop")
    assert until_error(loader, rio.CorruptRecordError)[1].record == 9


def test_damage_that_the_index_holds_is_raised_or_reported_by_every_user(tmp_path):
    path = write(tmp_path / "data", 10, broken=[3])
    for _ in range(2):
        with pytest.raises(rio.CorruptRecordError, match="record 3"):
            len(rio.Dataset(path, ID))
        with pytest.raises(rio.CorruptRecordError, match="record 3"):
            next(iter(rio.Loader(path, ID, 2, world_size=2)))
        with pytest.raises(rio.CorruptRecordError, match="record 3"):
            rio.Loader(path, ID, 2, shuffle=True).peek()
        with pytest.warns(rio.SkippedDataWarning):
            dataset = rio.Dataset(path, ID, on_corrupt="skip")
            assert [loss.offset for loss in dataset.skipped] == [3 * FRAME_SIZE]
        assert len(dataset) == 9 and dataset[3]["id"] == 4
        assert len(flat(ids(rio.Loader(dataset)))) == 9


def test_stored_damage_is_known_again_however_the_path_is_spelt(tmp_path):
    (path := tmp_path / "data").write_bytes(b"\0" + framed(map(example, range(5)))[1:])
    assert len(rio.Dataset(path, ID, on_corrupt="skip")) == 4
    options = {"shuffle": True, "shuffle_buffer": 4, "world_size": 2, "on_corrupt": "skip"}
    assert sorted(flat(ids(rio.Loader(f"{tmp_path}/*", ID, **options)))) == [1, 2]


def test_damage_that_appears_after_indexing_is_found(tmp_path):
    path = write(tmp_path / "data", 10)
    dataset = rio.Dataset(path, ID, on_corrupt="skip")
    assert dataset[5]["id"] == 5
    with open(path, "r+b") as file:
        file.seek(5 * FRAME_SIZE + 14)
        file.write(b"?")
    with pytest.raises(rio.CorruptRecordError, match=r"record 5 .*checksum"):
        dataset[5]
    assert dataset[4:7]["id"].tolist() == [4, 6] and len(dataset.skipped) == 1


def test_a_malformed_payload_keeps_its_number_in_a_dataset(tmp_path):
    dataset = rio.Dataset(write(tmp_path / "data", 4, malformed=[1]), ID, on_corrupt="skip")
    assert len(dataset) == 4 and dataset[:]["id"].tolist() == [0, 2, 3]
    assert [row["id"] for row in dataset] == [0, 2, 3]
    assert [row["id"] for row in dataset.__getitems__([3, 1])] == [3]
    with pytest.raises(rio.ParseError, match="record 1"):
        dataset[1]


def test_undecodable_images_are_skipped_and_images_of_another_size_are_not():
    spec = {"image": rio.ImageFeature((2, 2, 3))}

    def record(size):
        image = np.full((size, size, 3), 9, np.uint8)
        return rio.encode_example({"image": image}, {"image": rio.ImageFeature()})

    records = [record(2), rio.encode_example({"image": b"no image"}), record(2)]
    loader = rio.Loader(io.BytesIO(framed(records)), spec, on_corrupt="skip")
    (batch,) = loader
    assert batch["image"].shape == (2, 2, 2, 3) and "'image'" in loader.skipped[0].reason
    with pytest.raises(rio.ParseError, match="record 3"):
        list(rio.Loader(io.BytesIO(framed([*records, record(3)])), spec, on_corrupt="skip"))
