"""Fits, ids and encoded steps as tensors, and the example that trains on photographs."""

import runpy

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import recordio as rio
from recordio.integrations.torch import RecordDataset
from tests.support.maps import map_png, saved
from tests.support.resources import ROOT

SCHEMA = rio.Schema(
    {
        "image": rio.ImageFeature((8, 8, 3), fit=rio.RandomResizedCrop(flip=True)),
        "depth": rio.ImageFeature((8, 8, 1), "uint16", value_key="image", follows="image"),
        "site": rio.FixedLenFeature([], rio.Hashed(1000)),
    },
    {"frames": rio.RawFeature([2], "uint8")},
)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_batches_are_a_loaders_in_every_epoch(tmp_path, workers):
    with rio.TFRecordWriter(path := tmp_path / "a") as writer:
        for n in range(12):
            context = {"image": map_png(), "site": f"site {n}"}
            writer.write(rio.encode_sequence_example(context, {"frames": [b"ab"] * (n % 3)}))
    plain = rio.Loader(path, SCHEMA, 3, shuffle=True)
    dataset = RecordDataset(path, SCHEMA, 3, shuffle=True)
    loader = DataLoader(dataset, batch_size=None, num_workers=workers)
    for _ in range(2):
        for ours, expected in zip(loader, plain, strict=True):
            assert all(torch.equal(ours[key], torch.from_numpy(expected[key])) for key in SCHEMA)
            assert ours.lengths["frames"].tolist() == expected.lengths["frames"].tolist()


def test_the_classifier_learns_from_a_folder_of_jpegs(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(160, size=(*rng.integers(40, 90, 2), 3), dtype=np.uint8)
            pixels[..., channel] += 60
            (folder / f"{number}.jpg").write_bytes(saved(pixels, "JPEG"))
    (folder / "cut.jpg").write_bytes(saved(pixels, "JPEG")[:800])
    train = runpy.run_path(str(ROOT / "examples" / "train_classifier.py"))["train"]
    with pytest.warns(rio.SkippedDataWarning):
        train(tmp_path / "photos", tmp_path / "run", epochs=5, side=24, batch_size=10)
    assert float(capsys.readouterr().out.split("training accuracy")[1]) > 0.9
    assert (tmp_path / "run" / "weights.pt").exists()


def test_the_classifier_passes_over_a_batch_without_a_sound_image(tmp_path, capsys):
    (folder := tmp_path / "photos" / "black").mkdir(parents=True)
    photo = saved(np.zeros((40, 40, 3), np.uint8), "JPEG")
    (folder / "whole.jpg").write_bytes(photo)
    (folder / "cut.jpg").write_bytes(photo[:-9])
    train = runpy.run_path(str(ROOT / "examples" / "train_classifier.py"))["train"]
    with pytest.warns(rio.SkippedDataWarning):
        train(tmp_path / "photos", tmp_path / "run", epochs=1, side=8, batch_size=1)
    assert "loss 0.000" in capsys.readouterr().out
