"""`ImageFeature`'s arguments, from the spec to a loader's batches."""

import pickle

import numpy as np
import pytest

import recordio as rio
from recordio import CenterCrop, ImageFeature, RandomResizedCrop
from recordio.example.codecs._image import ImageCodec
from tests.example.test_every_format import FORMATS, write
from tests.support.images import random_jpeg
from tests.support.maps import map_pixels, map_png, palette_png, saved

SHAPE = (12, 12, 3)
RANDOM = RandomResizedCrop(flip=True)
CROP = ImageFeature(SHAPE, fit=RANDOM)
ID = rio.FixedLenFeature([], "int64")
MAP = map_png()
JPEG = saved(map_pixels(), "JPEG")


def stored(folder, format="tfrecord", images=(MAP,) * 24):
    return write(folder, format, [[0.0]] * len(images), images)


def crops(batches, key="data"):
    return [image.tobytes() for batch in batches for image in batch[key]]


def written(path, records):
    with rio.TFRecordWriter(path) as writer:
        for record in records:
            writer.write(record)
    return path


SPECS = [
    ImageFeature(),
    ImageFeature(SHAPE, "uint8"),
    ImageFeature(SHAPE, fit="stretch"),
    ImageFeature(SHAPE, fit=CenterCrop(0.875), value_key="a"),
    ImageFeature(SHAPE, fit=CenterCrop()),
    ImageFeature(SHAPE, fit=RandomResizedCrop((0.5, 1), (1, 2), True)),
    ImageFeature((4, 4, 1), "uint16", labels=True, follows="image"),
    ImageFeature((4, 4, 1), "uint16", follows="image"),
    rio.RawFeature([2], "uint8", "a"),
    rio.RawFeature([2], "uint8"),
    rio.TensorFeature([2], "uint8", value_key="a"),
]


@pytest.mark.parametrize("spec", SPECS, ids=repr)
def test_a_spec_is_a_value(spec):
    names = {name: getattr(rio, name) for name in rio.__all__}
    for copy in (eval(repr(spec), names), pickle.loads(pickle.dumps(spec))):
        assert [other for other in SPECS if other == copy] == [spec] and hash(copy) == hash(spec)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fit": "crop"}, "fit must be"),
        ({"fit": CenterCrop}, "fit must be"),
        ({"fit": "stretch", "shape": (None, 4, 3)}, "needs a height and a width"),
        ({"fit": "stretch", "follows": "a"}, "leave out `fit`"),
        ({"value_key": ""}, "value_key must not be empty"),
        ({"follows": 1}, "follows must be a str"),
        ({"labels": ["sky", "sea"]}, "labels must be True or False"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(rio.SchemaError, match=message):
        ImageFeature(**{"shape": SHAPE} | arguments)


@pytest.mark.parametrize("format", FORMATS)
def test_two_fits_of_one_key_in_every_format(tmp_path, format):
    images = [MAP, JPEG, map_png(30, 90)]
    features = {
        "whole": ImageFeature(SHAPE, fit="stretch", value_key="data"),
        "middle": ImageFeature(SHAPE, fit=CenterCrop(0.5), value_key="data"),
        "data": rio.FixedLenFeature([], bytes),
    }
    path = stored(tmp_path, format, images)
    batch = pickle.loads(pickle.dumps(rio.Dataset(path, features)))[:]
    assert batch["data"].tolist() == images
    assert np.abs(batch["whole"] - map_pixels(12, 12).astype(int)).max() < 9
    assert np.abs(batch["middle"][..., 1] - (64 + map_pixels(12, 12)[..., 1] / 2)).max() < 4
    parsed = rio.parse_example([rio.encode_example({"data": each}) for each in images], features)
    assert all(np.array_equal(parsed[key], batch[key]) for key in features)
    arrow = pytest.importorskip("recordio.integrations.arrow")
    assert arrow.read_table(path, features).to_pydict() == {k: v.tolist() for k, v in batch.items()}


def test_a_draw_is_the_same_in_every_format(tmp_path):
    first, *others = (crops(rio.Loader(stored(tmp_path, each), {"data": CROP})) for each in FORMATS)
    assert others == [first] * (len(FORMATS) - 1) and len(set(first)) == 24


@pytest.mark.parametrize("order", [{}, {"shuffle": True}, {"shuffle": True, "shuffle_buffer": 9}])
def test_draws_follow_the_seed_the_epoch_and_the_place(tmp_path, order):
    path = stored(tmp_path, images=[JPEG] * 24)

    def loader(size=4, **options):
        return rio.Loader(path, {"data": CROP}, size, **order, **options)

    ours = loader()
    first, second = crops(ours), crops(ours)
    assert len({*first, *second, *crops(loader(seed=1))}) > 68
    assert crops(loader(5, threads=0)) == crops(loader(3, threads=3)) == first
    assert crops([loader().peek()]) == first[:4]
    stopped, *ranks = (loader(2, rank=rank, world_size=2) for rank in (0, 0, 1))
    next(iter(stopped))
    for rank in ranks:
        rank.load_state_dict(stopped.state_dict())
    assert crops(batch for step in zip(*ranks, strict=True) for batch in step) == first[4:]


def test_draws_follow_the_key_and_leave_the_batchs_generator_alone(tmp_path):
    path, other = stored(tmp_path), ImageFeature(SHAPE, fit=RANDOM, value_key="data")
    (both,) = rio.Loader(path, {"other": other, "data": CROP})
    (alone,), (plain,) = rio.Loader(path, {"data": CROP}), rio.Loader(path, ["data"])
    assert crops([both]) == crops([alone])
    assert not set(crops([both])) & set(crops([both], "other"))
    assert both.rng.random() == plain.rng.random()


@pytest.mark.parametrize("format", FORMATS)
def test_a_random_fit_needs_a_loader(tmp_path, format):
    path, features = stored(tmp_path, format), {"data": CROP}
    record, dataset = rio.encode_example({"data": MAP}), rio.Dataset(path, features)
    readings = [
        lambda: rio.parse_example([record], features),
        lambda: rio.parse_single_example(record, features),
        lambda: rio.Parser(features)([record]),
        lambda: dataset[0],
        lambda: dataset[:],
        lambda: list(dataset),
        lambda: pytest.importorskip("recordio.integrations.arrow").read_table(path, features),
    ]
    assert crops(rio.Loader(dataset)) == crops(rio.Loader(path, features))
    for read in readings:
        with pytest.raises(rio.SchemaError, match=r"'data'.*through a Loader"):
            read()


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
@pytest.mark.parametrize("format", FORMATS)
def test_a_bad_image_is_named_or_skipped_and_the_rest_keep_their_crops(tmp_path, format):
    images = [JPEG] * 12
    expected = crops(rio.Loader(stored(tmp_path, images=images), {"data": CROP}, 5))
    images[3], images[4], images[11] = JPEG[:-200], b"", MAP[:99]
    (tmp_path / "bad").mkdir()
    path = stored(tmp_path / "bad", format, images)
    with pytest.raises(rio.ParseError) as caught:
        list(rio.Loader(path, {"data": CROP}, 5))
    assert (caught.value.path, caught.value.record, caught.value.key) == (path, 3, "data")
    loader = rio.Loader(path, {"data": CROP}, 5, on_corrupt="skip")
    assert crops(loader) == expected[:3] + expected[5:11] and len(loader.skipped) == 3
    padded = rio.Loader(path, {"data": CROP}, 5, on_corrupt="skip", last_batch="pad")
    assert [(len(batch["data"]), batch.pad) for batch in padded] == [(5, 2), (5, 0), (5, 4)]


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
@pytest.mark.parametrize("last_batch", ["keep", "pad"])
def test_damage_that_only_some_crops_reach_is_skipped_where_they_do(tmp_path, last_batch):
    sound = random_jpeg(size=(160, 160))
    cut = sound[: len(sound) * 3 // 5] + b"\xff\xd9"
    features = {"data": ImageFeature(SHAPE, fit=RandomResizedCrop((0.05, 0.2))), "id": ID}
    (whole,) = rio.Loader(stored(tmp_path, images=[sound] * 30), features)
    path = stored(tmp_path, images=[cut, sound] * 15)
    loader = rio.Loader(path, features, 8, on_corrupt="skip", last_batch=last_batch)
    kept = {}
    for batch in loader:
        rows = len(batch["id"]) - batch.pad
        kept |= dict(zip(batch["id"][:rows].tolist(), crops([batch]), strict=False))
    assert set(range(1, 30, 2)) <= kept.keys() and 30 - len(kept) == len(loader.skipped) > 0
    assert all(crop == whole["data"][row].tobytes() for row, crop in kept.items())


@pytest.mark.filterwarnings("ignore::recordio.SkippedDataWarning")
def test_skipping_decodes_the_sound_images_only_a_few_times(tmp_path, monkeypatch):
    images = [b"" if row % 100 == 60 else JPEG for row in range(256)]
    counts, decode = [], ImageCodec.decode

    def counted(codec, values, seeds):
        counts.append([*values, b""].index(b""))  # Decoding stops at a bad one.
        return decode(codec, values, seeds)

    monkeypatch.setattr(ImageCodec, "decode", counted)
    (batch,) = rio.Loader(stored(tmp_path, images=images), {"data": CROP}, on_corrupt="skip")
    assert len(batch["data"]) == 254 and sum(counts) < 3 * 256


@pytest.mark.parametrize("fit", [RANDOM, CenterCrop(0.6), "stretch"], ids=repr)
@pytest.mark.parametrize("scale", [1, 2])
def test_a_mask_and_a_depth_map_stay_aligned_with_their_image(tmp_path, fit, scale):
    pixels = map_pixels(96 // scale, 128 // scale)
    record = {
        "image": map_png(96, 128),
        "mask": palette_png(pixels[..., 0]),
        "depth": saved(pixels[..., 1].astype(np.uint16) * 200),
    }
    features = {
        "depth": ImageFeature((12, 12, 1), "uint16", follows="mask"),
        "mask": ImageFeature((12, 12, 1), labels=True, follows="image"),
        "image": ImageFeature(SHAPE, fit=fit),
    }
    (batch,) = rio.Loader(written(tmp_path / "a", [record] * 16), features)
    image = batch["image"].astype(int)
    assert np.abs(batch["mask"][..., 0] - image[..., 0]).max() <= 5
    assert np.abs(batch["depth"][..., 0] / 200 - image[..., 1]).max() <= 3
    assert np.isin(batch["mask"], pixels[..., 0]).all()


def test_the_frames_of_a_row_share_a_draw_with_their_followers(tmp_path):
    follower = ImageFeature(SHAPE, follows="frames")
    schema = rio.Schema({"still": follower}, {"frames": CROP, "copies": follower})
    records = [
        rio.encode_sequence_example({"still": MAP}, {"frames": [MAP] * n, "copies": [MAP] * 4})
        for n in (3, 1, 0, 2)
    ]
    (batch,) = rio.Loader(written(tmp_path / "a", records), schema)
    assert (
        batch.lengths["frames"].tolist() == [3, 1, 0, 2] and len(set(crops([batch], "still"))) == 4
    )
    for row, count in enumerate(batch.lengths["frames"]):
        assert (batch["frames"][row, :count] == batch["still"][row]).all()
        assert (batch["copies"][row] == batch["still"][row]).all()
        assert not batch["frames"][row, count:].any()


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({}, "must be an ImageFeature that is read with it"),
        ({"image": rio.RawFeature([1], "uint8")}, "must be an ImageFeature"),
        ({"image": ImageFeature(SHAPE, follows="mask")}, "in a circle"),
        ({"image": ImageFeature((6, 12, 3), fit=CenterCrop())}, "needs the aspect ratio"),
    ],
)
def test_what_cannot_be_followed(others, message):
    with pytest.raises(rio.SchemaError, match=message) as caught:
        rio.Parser({"mask": ImageFeature(SHAPE, follows="image"), **others})
    assert caught.value.key == "mask"


def test_a_spec_with_a_fit_stores_any_image_unchanged(tmp_path):
    features = {
        "train": ImageFeature(SHAPE, fit=RANDOM, value_key="image"),
        "valid": ImageFeature(SHAPE, fit=CenterCrop(), value_key="image"),
        "mask": ImageFeature((12, 12, 1), labels=True, follows="train"),
    }
    mask = map_pixels()[..., :1]
    with rio.TFRecordWriter(path := tmp_path / "a", features=features) as writer:
        writer.write({"train": JPEG, "mask": mask})
        writer.write({"train": JPEG, "valid": JPEG, "mask": mask})
        writer.write_batch({"valid": [map_pixels(5, 7)], "mask": [mask]})
        with pytest.raises(rio.SchemaError, match="'image'"):
            writer.write({"train": JPEG, "valid": MAP, "mask": mask})
        with pytest.raises(rio.SchemaError, match="'train'"):
            writer.write({"mask": mask})
    batch = rio.Dataset(path)[:]
    assert batch["image"][:2].tolist() == [JPEG] * 2 and sorted(batch) == ["image", "mask"]
    assert np.array_equal(rio.decode_image(batch["image"][2]), map_pixels(5, 7))
    assert np.array_equal(rio.decode_image(batch["mask"][2]), mask)
