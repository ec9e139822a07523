import hashlib
import io
import math
import pickle
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, features

from recordio import ParseError, SchemaError, decode_image
from recordio.example.codecs import _image, _linked
from recordio.example.codecs._boxes import random_boxes
from recordio.example.codecs._fits import CenterCrop, RandomResizedCrop
from recordio.example.codecs._image import ImageCodec
from recordio.example.codecs._pixels import reduction_for, resize_into
from recordio.example.wire._block import Block
from tests.support.images import (
    PNG_FORMATS,
    SAMPLES,
    chunk,
    file_of,
    png,
    random_png,
    scene,
    through_pillow,
)
from tests.support.resources import run_script

RANDOM = RandomResizedCrop(flip=True)
JPEGS = {
    "4:2:0": {},
    "4:2:2": {"subsampling": 1},
    "4:4:4": {"subsampling": 0},
    "grey": {"mode": "L"},
    "cmyk": {"mode": "CMYK"},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 3},
}
UINT16 = np.dtype(np.uint16)
sides, seeds = st.integers(1, 90), st.integers(0, 2**32)


def decode(files, shape, fit=None, seed=0, dtype=None, labels=False, leaders=None):
    codec = ImageCodec(shape, dtype, fit, labels)
    draws = np.arange(seed, seed + len(files), dtype=np.uint64)
    return codec.decode_beside(Block.of(files), draws, Block.of(leaders or files))


def random_box(size, seed):
    draws = np.array([seed], np.uint64)
    return random_boxes(np.array([size]), draws, RANDOM.scale, RANDOM.ratio, True)[0]


def by_pillow(pixels, shape, box, method=Image.Resampling.BILINEAR):
    planes = [Image.fromarray(plane) for plane in pixels.astype(np.float32).transpose(2, 0, 1)]
    result = np.stack([each.resize(shape[1::-1], method, tuple(box[:4])) for each in planes], 2)
    return result[:, ::-1] if len(box) > 4 and box[6] else result


@given(sides, sides, sides, sides, st.integers(1, 4), st.sampled_from([8, 16]), seeds)
def test_resizing_is_pillows(height, width, high, wide, channels, bits, seed):
    pixels = np.random.default_rng(seed).integers(2**bits, size=(height, width, channels))
    pixels, box = pixels.astype(f"uint{bits}"), random_box((height, width), seed)
    found = np.empty((high, wide, channels), pixels.dtype)
    resize_into(pixels, (height, width), 1, box, found, False)
    # Each of two passes rounds, and weights have 14 bits.
    assert np.abs(found - by_pillow(pixels, found.shape, box)).max() < 1 + 2**bits / 1000
    resize_into(pixels, (height, width), 1, box, found, True)
    assert np.array_equal(found, by_pillow(pixels, found.shape, box, Image.Resampling.NEAREST))


def digest_of_resizes():
    rng, digest = np.random.default_rng(0), hashlib.sha256()
    for seed in range(300):
        size, channels = tuple(rng.integers(1, 200, 2)), rng.integers(1, 5)
        pixels = rng.integers(256, size=(*size, channels), dtype=np.uint8)
        target = np.empty((*rng.integers(1, 70, 2), channels), np.uint8)
        resize_into(pixels, size, 1, random_box(size, seed), target, False)
        digest.update(target)
    return digest.hexdigest()


def test_the_portable_path_gives_the_same_pixels(tmp_path):
    code = f"""
import runpy
from recordio.example.codecs._pixels import VECTORISED
print(bool(VECTORISED), runpy.run_path({__file__!r})["digest_of_resizes"]())
"""
    output = run_script(tmp_path, code, env={"RECORDIO_PORTABLE": "1"})
    assert output.split() == ["False", digest_of_resizes()]


@pytest.mark.skipif(not features.check("libjpeg_turbo"), reason="Pillow has another libjpeg")
def test_usual_files_never_reach_python(monkeypatch):
    files = [file_of(scene(20, 30), **JPEGS[kind]) for kind in JPEGS if kind != "cmyk"]
    files += [file_of(scene(20, 30), "PNG", mode) for mode in ("L", "P", "RGB", "RGBA")]
    monkeypatch.delattr(_image, "open_image")
    for shape, fit in [((20, 30, 3), None), ((None, None, 3), None), ((9, 9, 3), RANDOM)]:
        assert len(decode(files, shape, fit)) == len(files)


def test_a_library_that_disagrees_with_pillow_is_not_used(monkeypatch):
    frombytes = Image.frombytes
    monkeypatch.setattr(Image, "frombytes", lambda *given: frombytes(*given).rotate(180))
    assert _linked.libjpeg.__wrapped__() is None


@pytest.mark.parametrize("name", ["libjpeg_turbo_version", "__file__"])
def test_an_old_or_hidden_library_is_not_used(monkeypatch, name):
    monkeypatch.setattr(Image.core, name, "2.0.6")
    assert _linked.libjpeg.__wrapped__() is None


@given(
    st.sampled_from(sorted(JPEGS)),
    st.tuples(st.integers(1, 260), st.integers(1, 260)),
    st.tuples(st.integers(1, 30), st.integers(1, 30), st.sampled_from([1, 3, 4, None])),
    seeds,
)
def test_decoding_a_part_gives_the_pixels_of_decoding_the_whole(kind, size, shape, seed):
    files = [file_of(scene(*size, seed), **JPEGS[kind])] * 3
    found = [*decode(files, shape, RANDOM, seed), *decode(files, (None, None, shape[2]))]
    with through_pillow():
        expected = [*decode(files, shape, RANDOM, seed), *[decode_image(files[0], shape[2])] * 3]
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("scans", [1, 5])
def test_so_it_does_without_the_last_scans_of_a_progressive_file(scans):
    parts = file_of(scene(90, 120), progressive=True).split(b"\xff\xda")
    files = [b"\xff\xda".join(parts[: scans + 1]) + b"\xff\xd9"] * 20
    found = decode(files, (30, 30, 3), RANDOM)
    with through_pillow():
        assert np.array_equal(found, decode(files, (30, 30, 3), RANDOM))


@pytest.mark.parametrize("kind", ["4:2:0", "4:4:4", "cmyk", "progressive"])
def test_a_reduced_jpeg_stays_close_to_pillows(kind):
    data, reductions = file_of(scene(483, 645), quality=90, **JPEGS[kind]), set()
    pixels, box = decode_image(data), np.array([101.25, 20.25, 543.75, 462.75, 645, 483, 0])
    for side in (224, 89, 88, 60, 44, 22):  # With the least shrinking for each reduction.
        found = decode([data], (side, side, 3), CenterCrop(442.5 / 483))[0]
        assert np.abs(found - by_pillow(pixels, found.shape, box)).mean() < 1.1
        reductions.add(reduction_for((483, 645), box, (side, side)))
    assert reductions == {1, 2, 4, 8}


@pytest.mark.parametrize(
    ("fit", "shape", "box"),
    [
        ("stretch", (8, 8, 3), (0, 0, 61, 40)),
        (CenterCrop(), (8, 8, 3), (10.5, 0, 50.5, 40)),
        (CenterCrop(0.5), (4, 61, 3), (15.25, 19, 45.75, 21)),
    ],
)
@pytest.mark.parametrize("kind", ["PNG", "BMP", "WEBP"])
def test_fixed_fits(fit, shape, box, kind):
    data = file_of(scene(40, 61), kind)
    expected = by_pillow(decode_image(data), shape, box)
    assert np.abs(decode([data], shape, fit)[0] - expected).max() <= 1


def test_a_strip_takes_no_longer_than_its_pixels():
    data = file_of(np.full((1, 2**20), 7, np.uint8), "PNG", "L")
    assert (decode([data], (2**18, 2, 3), "stretch") == 7).all()


@pytest.mark.parametrize(("colour", "depth"), PNG_FORMATS)
def test_both_decoders_of_pngs_agree(colour, depth):
    files = [random_png(colour, depth, transparent=each) for each in (False, True)]
    for channels in (1, 3, 4, None):
        for dtype in (np.dtype(np.uint8), UINT16):
            for shape, fit in [((None, None, channels), None), ((5, 4, channels), RANDOM)]:
                found = decode(files, shape, fit, dtype=dtype)
                with through_pillow():
                    assert all(map(np.array_equal, found, decode(files, shape, fit, dtype=dtype)))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("colour", "depth"), [pair for pair in PNG_FORMATS if pair[0] in (0, 3)])
def test_labels_are_the_stored_numbers(colour, depth, interlaced):
    numbers = np.random.default_rng(0).integers(2**depth, size=(11, 13, SAMPLES[colour]))
    extra = chunk(b"PLTE", b"abc") + chunk(b"tRNS", b"\0") if colour == 3 else b""
    files = [png(numbers, colour, depth, extra=extra, interlaced=interlaced)]
    nearest = by_pillow(numbers, (20, 6), random_box((11, 13), 0), Image.Resampling.NEAREST)
    for dtype in [UINT16] + [None] * (depth < 16):
        assert np.array_equal(decode(files, (None,) * 3, dtype=dtype, labels=True)[0], numbers)
        assert np.array_equal(decode(files, (20, 6, 1), RANDOM, 0, dtype, True)[0], nearest)


@pytest.mark.parametrize("kind", ["BMP", "GIF"])
def test_labels_of_other_palettes(kind):
    data = file_of(scene(9, 9), kind, "P")
    numbers = np.asarray(Image.open(io.BytesIO(data)))
    assert np.array_equal(decode([data], (9, 9, 1), labels=True)[0, ..., 0], numbers)


def test_labels_are_never_merged():
    for data, reason in [(random_png(0, 16), "dtype='uint16'"), (random_png(2, 8), "colours")]:
        with pytest.raises(ParseError, match=reason) as caught:
            decode([data], (4, 4, 1), "stretch", dtype=np.dtype(np.uint8), labels=True)
        assert not caught.value._malformed
    grey = file_of(scene(4, 4)[..., 0], "PNG")
    assert np.array_equal(decode([grey], (4, 4, 1), labels=True)[0], scene(4, 4)[..., :1])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF"])
@pytest.mark.parametrize("fit", [RANDOM, CenterCrop(0.8)])
def test_a_follower_of_another_size_keeps_the_same_share(kind, fit):
    def ramps(height, width):
        places = (np.indices((height, width)) + 0.5) / np.array([[[height]], [[width]]])
        return png((places[[0, 1, 1]].transpose(1, 2, 0) * 60_000).astype(int), 2, 16)

    leaders = [file_of(scene(90, 120), kind)] * 20
    found = decode([ramps(200, 150)] * 20, (8, 8, 3), fit, dtype=UINT16, leaders=leaders)
    expected = decode([ramps(90, 120)] * 20, (8, 8, 3), fit, dtype=UINT16)
    assert np.abs(found.astype(int) - expected).max() < 60_000 / 120 / 4


def torchvisions_box(rng, height, width, scale, ratio):
    for _ in range(10):
        area = height * width * rng.uniform(*scale)
        aspect = math.exp(rng.uniform(*map(math.log, ratio)))
        across, down = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
        if 0 < across <= width and 0 < down <= height:
            return rng.randint(0, width - across), rng.randint(0, height - down), across, down
    across, down = min(width, round(height * ratio[1])), min(height, round(width / ratio[0]))
    return (width - across) // 2, (height - down) // 2, across, down


@pytest.mark.parametrize("size", [(375, 500), (7, 5), (40, 400), (400, 40)])
@pytest.mark.parametrize(("scale", "ratio"), [((0.08, 1), (3 / 4, 4 / 3)), ((0.5, 0.9), (0.2, 3))])
def test_boxes_are_distributed_as_torchvisions(size, scale, ratio):
    count, rng = 5000, random.Random(0)
    draws = np.arange(count, dtype=np.uint64)
    boxes = random_boxes(np.array([size] * count), draws, scale, ratio, True)
    ours = np.hstack([boxes[:, :2], boxes[:, 2:4] - boxes[:, :2]])
    theirs = np.array([torchvisions_box(rng, *size, scale, ratio) for _ in range(count)])
    measures = [
        np.sort([*each.T, each[:, 2] * each[:, 3], each[:, 2] / each[:, 3]])
        for each in (ours, theirs)
    ]
    for our, their in zip(*measures, strict=True):  # Kolmogorov and Smirnov's test, at 1e-5.
        ranks = [np.searchsorted(each, [*our, *their], "right") for each in (our, their)]
        assert np.abs(np.subtract(*ranks)).max() / count < 0.05
    assert abs(boxes[:, 6].mean() - 0.5) < 0.03
    assert not random_boxes(np.array([size] * count), draws, scale, ratio, False)[:, 6].any()


@pytest.mark.parametrize("kind", [*JPEGS, "PNG"])
def test_a_cut_is_an_error_wherever_the_crop_lies(kind):
    sound = file_of(scene(64, 64), **JPEGS.get(kind, {"kind": kind}))
    for size in [*range(0, len(sound), 97), len(sound) - 1]:
        with pytest.raises(ParseError) as caught:
            decode([sound, sound[:size], sound], (4, 4, 3), CenterCrop(0.1))
        assert caught.value.record == 1 and caught.value._malformed


@pytest.mark.skipif(not features.check("libjpeg_turbo"), reason="Pillow has another libjpeg")
@pytest.mark.parametrize("kind", JPEGS)
def test_a_cut_that_was_given_an_end_marker_is_never_grey(kind):
    sound = file_of(scene(64, 64), **JPEGS[kind])
    for shape, fit in [((64, 64, 3), None), ((4, 4, 3), "stretch")]:
        with pytest.raises(ParseError, match="not a valid JPEG") as caught:
            decode([sound[:-100] + sound[-2:]], shape, fit)
        assert caught.value._malformed


def test_nor_is_it_grey_through_pillow():
    sound = file_of(scene(64, 64))
    with through_pillow(), pytest.raises(ParseError, match="not a valid JPEG"):
        decode_image(sound[:-100] + sound[-2:])


def test_harmless_flaws_change_no_pixel():
    sound = file_of(scene(40, 40))
    scan = sound.index(b"\xff\xda")
    files = [
        sound,
        sound[:scan] + b"stray" + sound[scan:],
        sound[:scan] + b"\xff\xff" + sound[scan:],
        sound[:-2] + bytes(30) + sound[-2:],
        sound[:-2] + b"\xff" + sound[-2:],
        sound + b"trailing",
        sound.replace(b"JFIF\0\1", b"JFIF\0\7"),
    ]
    found = decode(files, (9, 9, 3), "stretch")
    assert (found == found[0]).all()
    with through_pillow():
        assert np.array_equal(decode(files, (9, 9, 3), "stretch"), found)


def test_a_fit_stores_any_size():
    codec, data = ImageCodec((4, 4, 3), None, "stretch"), file_of(scene(9, 7))
    assert codec.encode(data) == data
    assert np.array_equal(decode_image(codec.encode(scene(9, 7))), scene(9, 7))
    mask = Image.fromarray(scene(9, 7)).convert("P")
    stored = ImageCodec((4, 4, 1), None, "stretch", labels=True).encode(mask)
    assert np.array_equal(decode_image(stored)[..., 0], mask)


def test_fits_are_values():
    fits = [CenterCrop(), CenterCrop(0.5), RandomResizedCrop([0.5, 1], flip=True)]
    assert pickle.loads(pickle.dumps(fits)) == fits
    assert repr(fits) == (
        "[CenterCrop(), CenterCrop(fraction=0.5), RandomResizedCrop(scale=(0.5, 1.0), flip=True)]"
    )


@pytest.mark.parametrize(
    "make",
    [
        *[lambda value=value: CenterCrop(value) for value in (0, 224, math.nan, "1")],
        *[
            lambda value=value: RandomResizedCrop(value)
            for value in (224, (1, 0.5), (0, 1), (1, 2))
        ],
        lambda: RandomResizedCrop(ratio=(1, math.inf)),
        lambda: RandomResizedCrop(flip=0.5),
        lambda: ImageCodec((4, 4, 3), None, "crop"),
        lambda: ImageCodec((4, 4, 3), None, CenterCrop),
        lambda: ImageCodec((4, None, 3), None, "stretch"),
        lambda: ImageCodec((0, 4, 3), None, "stretch"),
    ],
)
def test_bad_arguments(make):
    with pytest.raises(SchemaError):
        make()
