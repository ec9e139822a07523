"""`load(decode={path: spec or False})`."""

import pickle

import numpy as np
import pytest

import recordio as rio
from recordio import ImageFeature, RandomResizedCrop
from recordio._runtime._threads import Threads
from recordio.integrations import tfds
from recordio.loading.workers import _running
from tests.integrations.tfds.test_tfds import KINDS, MIXED, recorded
from tests.support.results import plain

SHAPE = (6, 6, 3)
STRETCHED, CROP = (
    ImageFeature(SHAPE, fit=fit) for fit in ("stretch", RandomResizedCrop(flip=True))
)
CAMERA = "steps/seen/camera"


def by_spec(files, spec):
    return rio.parse_example([rio.encode_example({"x": each}) for each in files], {"x": spec})["x"]


def test_a_choice_changes_only_its_own_feature():
    usual, files = tfds.load(MIXED, "train")[1], tfds.load(MIXED, "train", decode=False)[:]["image"]
    for how, expected in [(False, files), (STRETCHED, by_spec(files, STRETCHED))]:
        dataset = pickle.loads(pickle.dumps(tfds.load(MIXED, "train", decode={"image": how})))
        assert plain(dataset[:]["image"]) == plain(expected)
        assert recorded(dataset[1]) == recorded({**usual, "image": expected[1]})


def test_a_spec_in_a_sequence_decodes_each_element():
    def camera(decode):
        return tfds.load(KINDS, "train", ["steps"], decode)[:]["steps"]["seen"]["camera"]

    files = camera({"steps": False})
    assert plain(camera({"steps": {"seen": {"camera": False}}})) == plain(files)
    found = camera({"steps": False, CAMERA: STRETCHED})
    assert np.array_equal(found.values, by_spec(files.values, STRETCHED))
    assert np.array_equal(found.row_splits, files.row_splits)


def test_text_becomes_ids():
    decode = dict.fromkeys(["text", "objects/name"], rio.FixedLenFeature([], rio.Hashed(99)))
    usual, batch = tfds.load(MIXED, "train")[:], tfds.load(MIXED, "train", decode=decode)[:]
    assert np.array_equal(batch["text"], by_spec(usual["text"], decode["text"]))
    names = usual["objects"]["name"].values
    assert np.array_equal(batch["objects"]["name"].values, by_spec(names, decode["text"]))


@pytest.mark.parametrize(("folder", "key"), [(MIXED, "image"), (KINDS, "video")])
def test_random_crops_with_a_second_view_that_follows(folder, key):
    decode = {key: CROP, "same": ImageFeature(SHAPE, value_key=key, follows=key)}
    dataset = tfds.load(folder, "train", [key, "same"], decode)
    loader = rio.Loader(dataset)
    (first,), (second,), (again,) = loader, loader, rio.Loader(dataset, threads=0)
    assert plain(first[key]) == plain(first["same"]) == plain(again[key]) != plain(second[key])
    with pytest.raises(rio.SchemaError, match="through a Loader"):
        dataset[0]


def test_an_image_that_follows_can_be_asked_for_alone():
    decode = {"video": STRETCHED, "same": ImageFeature(SHAPE, value_key="video", follows="video")}
    dataset = tfds.load(KINDS, "train", ["video", "same"], decode)
    assert dataset.lengths("same").tolist() == dataset.lengths("video").tolist()
    row = dataset.windows({"same": [0], "video": [0]})[0]
    assert plain(row["same"]) == plain(row["video"])


def test_a_view_beside_the_usual_image():
    small = ImageFeature(SHAPE, fit="stretch", value_key=CAMERA)
    large = ImageFeature(SHAPE, fit="stretch", value_key="mask")
    batch = tfds.load(KINDS, "train", decode={"small": small, "large": large})[1]
    assert batch.pop("large").shape == SHAPE
    usual = tfds.load(KINDS, "train")[1]
    assert batch.pop("small").shape[1:] == SHAPE and recorded(batch) == recorded(usual)


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        ({"imag": False}, "has only the features"),
        ({"view": ImageFeature(value_key="imag")}, "has only the features"),
        ({"objects": STRETCHED}, "leads to several"),
        ({"image": "stretch"}, "expected a spec"),
        ({"label": ImageFeature(value_key="image")}, "outside other features"),
        ({"objects/name": rio.RaggedFeature(bytes)}, "describes one element"),
        ({"image": ImageFeature(SHAPE, follows="label")}, "must be an ImageFeature"),
    ],
)
def test_bad_choices(decode, message):
    with pytest.raises(rio.SchemaError, match=message):
        tfds.load(MIXED, "train", decode=decode)


@pytest.mark.parametrize("key", ["video", CAMERA])
def test_many_cores_do_not_each_hold_batches_of_large_frames(monkeypatch, key):
    monkeypatch.setattr(_running, "usable_cores", lambda: 200)
    started = []
    monkeypatch.setattr(
        Threads, "map", lambda pool, *_: started.append(len(pool._runners)) or (x for x in ())
    )
    decode = {key: ImageFeature((512, 512, 3), fit="stretch")}
    assert not list(rio.Loader(tfds.load(KINDS, "train", [key], decode)))
    assert started == [8]
