"""JPEGs to random 224 by 224 crops, beside TensorFlow or a torch DataLoader."""

from __future__ import annotations

import argparse
import functools
import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

import recordio as rio
from benchmarks import serial_share
from benchmarks.harness import (
    KEPT,
    ROUNDS,
    cached_afresh,
    describe_machine,
    drain,
    in_new_process,
    race,
    rate,
    table,
    times,
)
from recordio.example.codecs._boxes import random_boxes
from recordio.example.wire._block import Block

SIDE, BATCH_SIZE = 224, 32
FIT = rio.RandomResizedCrop(flip=True)
FEATURES = {
    "image": rio.ImageFeature((SIDE, SIDE, 3), fit=FIT),
    "label": rio.FixedLenFeature((), "int64"),
}


class Album(NamedTuple):
    """`count` records, which repeat `distinct` pictures of about that size."""

    width: int
    height: int
    count: int
    distinct: int

    def __str__(self) -> str:
        return f"{self.width:,} by {self.height:,}"

    def file(self) -> Path:
        path = KEPT / f"photographs-{self.width}.tfrecord"
        if not path.exists():
            KEPT.mkdir(parents=True, exist_ok=True)
            rng = np.random.default_rng(0)
            pictures = [photograph(rng, self.width, self.height) for _ in range(self.distinct)]
            with rio.TFRecordWriter(path, features=FEATURES) as writer:
                for number in range(self.count):
                    writer.write({"image": pictures[number % self.distinct], "label": number})
        return cached_afresh(path)


ALBUMS = {"small": Album(500, 375, 1024, 64), "large": Album(2000, 1500, 256, 8)}


def photograph(rng: np.random.Generator, width: int, height: int) -> bytes:
    """Overlapping discs under texture of every scale, which have the statistics of a scene."""
    width, height = (round(side * rng.uniform(0.92, 1.08)) for side in (width, height))
    if rng.random() < 0.25:
        width, height = height, width
    scene = Image.new("RGB", (width, height), "grey")
    pen = ImageDraw.Draw(scene)
    for radius in np.sort(width / 80 / rng.uniform(0.02, 1, 400))[::-1]:
        x, y = rng.uniform(0, (width, height))
        colour = rng.uniform(50, 200) + rng.normal(0, 16, 3)
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), tuple(map(int, colour)))
    frequencies = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    noise = np.fft.rfft2(rng.standard_normal((3, height, width), np.float32))
    light, red, blue = np.fft.irfft2(noise / (frequencies + 0.02), (height, width))
    texture = np.stack([light + red / 3, light, light + blue / 3], axis=2) * rng.uniform(1.4, 3.4)
    pixels = np.clip(np.asarray(scene) + texture, 0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def loader(path: Path) -> rio.Loader:
    return rio.Loader(path, FEATURES, BATCH_SIZE)


def boxes_of(sizes: list[tuple[int, int]], seeds: np.ndarray) -> list[list[int]]:
    """The left, top, right, bottom and flip that recordio draws for each height and width."""
    boxes = random_boxes(np.array(sizes), seeds, FIT.scale, FIT.ratio, FIT.flip)
    return boxes[:, [0, 1, 2, 3, 6]].astype(int).tolist()


def check(path: Path, crop: Callable[..., Any], batches: Iterable[dict[str, Any]]) -> str:
    """The peer's `crop` must give our pixels for our boxes, and its batches must be like ours."""
    files = list(rio.Loader(path, {"image": rio.FixedLenFeature((), bytes)}, 16).peek()["image"])
    seeds = np.arange(len(files), dtype=np.uint64)
    ours = FEATURES["image"]._codec.decode(Block.of(files), seeds).astype(int)
    boxes = boxes_of([Image.open(io.BytesIO(file)).size[::-1] for file in files], seeds)
    theirs = [np.asarray(crop(file, *box)) for file, box in zip(files, boxes, strict=True)]
    difference = np.abs(ours - theirs).mean(axis=(1, 2, 3)).max()
    assert difference < 1.5, difference
    for our, their in zip(loader(path), batches, strict=True):
        images = np.asarray(their["image"])
        assert (images.shape, images.dtype) == (our["image"].shape, our["image"].dtype)
        assert np.array_equal(our["label"], their["label"])
    return f"{difference:.2f}"


def beside_tensorflow(albums: list[Album], rounds: int) -> None:
    from benchmarks.with_tensorflow import VERSION, tf

    def crop(data: Any, left: Any, top: Any, right: Any, bottom: Any, flip: Any, **how: Any) -> Any:
        window = [top, left, bottom - top, right - left]
        image = tf.io.decode_and_crop_jpeg(data, window, 3, dct_method=how.pop("dct_method", ""))
        image = tf.cast(tf.image.resize(image, (SIDE, SIDE), **how) + 0.5, tf.uint8)
        return tf.reverse(image, tf.ones([flip], tf.int32))

    def pipeline(path: Path, antialias: bool) -> Callable[[], Iterator[dict[str, Any]]]:
        def decode(row: dict[str, Any]) -> dict[str, Any]:
            start, size, _ = tf.image.sample_distorted_bounding_box(
                tf.io.extract_jpeg_shape(row["image"]),
                tf.zeros([1, 0, 4]),
                min_object_covered=0,
                aspect_ratio_range=FIT.ratio,
                area_range=FIT.scale,
                max_attempts=10,
                use_image_if_no_bounding_boxes=True,
            )
            stop, flip = start + size, tf.random.uniform([], 0, 2, tf.int32)
            box = start[1], start[0], stop[1], stop[0], flip
            return {**row, "image": crop(row["image"], *box, antialias=antialias)}

        stored = {
            "image": tf.io.FixedLenFeature((), tf.string),
            "label": tf.io.FixedLenFeature((), tf.int64),
        }
        rows = tf.data.TFRecordDataset(str(path), buffer_size=8 << 20).batch(BATCH_SIZE)
        rows = rows.map(lambda records: tf.io.parse_example(records, stored)).unbatch()
        batches = rows.map(decode, tf.data.AUTOTUNE).batch(BATCH_SIZE).prefetch(tf.data.AUTOTUNE)
        return lambda: ({key: each._numpy() for key, each in batch.items()} for batch in batches)

    def row(album: Album) -> list[str]:
        path = album.file()
        smooth, rough, ours = pipeline(path, True), pipeline(path, False), loader(path)
        # The timed pipelines keep TensorFlow's faster and less accurate default.
        accurate = functools.partial(crop, antialias=True, dct_method="INTEGER_ACCURATE")
        difference = check(path, accurate, smooth())
        contenders = {
            "smooth": lambda: drain(smooth()),
            "rough": lambda: drain(rough()),
            "ours": lambda: drain(ours),
        }
        seconds = race(contenders, rounds)
        return [
            str(album),
            f"{path.stat().st_size / album.count / 1000:.0f} KB",
            difference,
            *(rate(album.count, each) for each in seconds.values()),
            times(seconds["smooth"], seconds["ours"], 1.8),
            times(seconds["rough"], seconds["ours"], 1),
        ]

    describe_machine(VERSION)
    header = ["Photographs", "Each", "Difference", "TensorFlow", "Without antialiasing", "recordio"]
    table("Beside TensorFlow", [*header, "Ratio", "Ratio without"], map(row, albums))


def pillow_crop(data: bytes, left: int, top: int, right: int, bottom: int, flip: int) -> np.ndarray:
    """What torchvision's `RandomResizedCrop` and `RandomHorizontalFlip` ask of Pillow."""
    image = Image.open(io.BytesIO(data)).crop((left, top, right, bottom))
    image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return np.array(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image)


class PillowRows:
    """The files are already in memory, and their sizes known, which favours the peer."""

    def __init__(self, path: Path) -> None:
        self.files = list(rio.Dataset(path, {"image": rio.FixedLenFeature((), bytes)})[:]["image"])
        sizes = [Image.open(io.BytesIO(file)).size[::-1] for file in self.files]
        self.boxes = boxes_of(sizes, np.arange(len(sizes), dtype=np.uint64))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> dict[str, Any]:
        return {"image": pillow_crop(self.files[number], *self.boxes[number]), "label": number}


def beside_torch(albums: list[Album], rounds: int) -> None:
    import torch

    def row(album: Album) -> list[str]:
        path = album.file()
        workers = {"num_workers": os.cpu_count() or 1, "persistent_workers": True}
        theirs = torch.utils.data.DataLoader(PillowRows(path), BATCH_SIZE, **workers)
        difference, ours = check(path, pillow_crop, theirs), loader(path)
        seconds = race({"theirs": lambda: drain(theirs), "ours": lambda: drain(ours)}, rounds)
        rates = [rate(album.count, each) for each in seconds.values()]
        return [str(album), difference, *rates, times(*seconds.values())]

    describe_machine(f"torch {torch.__version__}", f"Pillow {Image.__version__}")
    header = ["Photographs", "Difference", "DataLoader with Pillow", "recordio", "Ratio"]
    table("Beside torch", header, map(row, albums))


_TEN_EPOCHS = """
import resource, sys
from benchmarks.photographs import loader
batches = loader(sys.argv[1])
for _ in range(10):
    most = 0
    for _ in batches:
        with open("/proc/self/statm") as file:
            most = max(most, int(file.read().split()[1]))
    print(most * resource.getpagesize() / 1e6)
"""


def alone(albums: list[Album], rounds: int) -> None:
    def row(album: Album) -> list[str]:
        path = album.file()
        ours = loader(path)
        seconds = race({"ours": lambda: drain(ours)}, rounds)["ours"]
        share = serial_share.serial_share(lambda: ours)
        megabytes = in_new_process(_TEN_EPOCHS, path)
        memory = [f"{megabytes[epoch - 1]:.0f} MB" for epoch in (1, 2, 5, 10)]
        return [str(album), rate(album.count, seconds), str(share), *memory]

    serial_share.check()
    header = ["Photographs", "recordio", "Serial share", "Memory in epoch 1", "2", "5", "10"]
    table("Many cores and many epochs", header, map(row, albums))


def main() -> None:
    parts = {"tensorflow": beside_tensorflow, "torch": beside_torch, "alone": alone}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--part", choices=parts, action="append", help="`alone` needs Linux")
    arguments.add_argument("--size", choices=ALBUMS, action="append")
    arguments.add_argument("--rounds", type=int, default=ROUNDS)
    options = arguments.parse_args()
    for part in options.part or ["tensorflow", "alone"]:
        parts[part]([ALBUMS[size] for size in options.size or ALBUMS], options.rounds)


if __name__ == "__main__":
    main()
