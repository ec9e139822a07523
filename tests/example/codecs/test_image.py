import io
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile

from recordio import ImageFeature, Loader, ParseError, SchemaError, TFRecordWriter, decode_image
from tests.support.codecs import decoded, encoded
from tests.support.images import (
    PNG_FORMATS,
    SAMPLES,
    SHORT_SEGMENTS,
    chunk,
    png,
    random_jpeg,
    random_png,
    saved_as,
    spoiled,
    with_segment,
)

PIXELS = np.random.default_rng(0).integers(256, size=(5, 7, 4), dtype=np.uint8)
FILES = {
    "png": random_png(2, 8),
    "palette": random_png(3, 2, transparent=True, interlaced=True),
    "jpeg": random_jpeg(size=(16, 16)),
    "progressive": random_jpeg(size=(16, 16), progressive=True),
}


def decode(payloads, shape):
    return decoded(payloads, ImageFeature(shape))


def assert_malformed(data, reason=None):
    with pytest.raises(ParseError, match=reason) as caught:
        decode_image(data)
    assert caught.value._malformed


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (9, 17)])
@pytest.mark.parametrize(("colour", "depth"), [pair for pair in PNG_FORMATS if pair[0] != 3])
def test_png_samples_are_exact(colour, depth, size, interlaced):
    samples = np.random.default_rng(1).integers(2**depth, size=(*size, SAMPLES[colour]))
    data = png(samples, colour, depth, interlaced=interlaced)
    wide = samples * (65535 // (2**depth - 1))
    for dtype, expected in [("uint16", wide), ("uint8", wide >> 8)]:
        pixels = decode_image(data, dtype=dtype)
        assert pixels.dtype == dtype and pixels.tolist() == expected.tolist()
        assert pixels.flags.writeable and pixels.flags.c_contiguous


@pytest.mark.parametrize("colour", SAMPLES)
@pytest.mark.parametrize("transparent", [False, True])
def test_channels_are_converted_as_pillow_does(colour, transparent):
    data = random_png(colour, 8, transparent=transparent)
    rgba = Image.open(io.BytesIO(data)).convert("RGBA")
    assert np.array_equal(decode_image(data, 4), rgba)
    assert np.array_equal(decode_image(data, 3), rgba.convert("RGB"))
    assert np.abs(decode_image(data, 1)[..., 0] - np.array(rgba.convert("L"), int)).max() <= 1


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpegs(mode):
    data = random_jpeg(mode)
    expected = np.array(Image.open(io.BytesIO(data)).convert("RGB"), int)
    assert np.abs(decode_image(data, 3) - expected).max() <= (mode == "CMYK")
    assert decode_image(data).shape == (24, 40, 1 if mode == "L" else 3)
    assert decode_image(data, 1).shape == (24, 40, 1)
    assert (decode_image(data, 4)[..., 3] == 255).all()


@pytest.mark.parametrize("name", FILES)
def test_every_cut_is_an_error_whatever_pillows_settings(name, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1)
    data = FILES[name]
    assert decode_image(data + b"trailing").ndim == 3
    for size in range(len(data)):
        assert_malformed(data[:size])


@pytest.mark.parametrize("name", FILES)
def test_a_flipped_bit_is_an_error_or_an_image(name):
    original = decode_image(FILES[name])
    for at in range(len(FILES[name])):
        data = bytearray(FILES[name])
        data[at] ^= 1 << at % 8
        try:
            pixels = decode_image(data)
        except ParseError as error:
            assert error._malformed
        else:  # A JPEG has no checksum.
            assert data.startswith(b"\xff\xd8") or np.array_equal(pixels, original)


def test_pngs_whose_checksums_pass():
    assert_malformed(png(PIXELS, 6, size=(6, 7)), "do not match its size")
    assert_malformed(png(PIXELS, 6, size=(4, 7)), "do not match its size")
    assert_malformed(png(PIXELS, 6, size=(2**13, 2**14)), "do not match its size")
    assert_malformed(png(PIXELS, 6, size=(2**14, 2**14)), "134217728 pixels")
    assert_malformed(png(PIXELS, 6, size=(0, 7)), "pixels")
    assert_malformed(png(PIXELS, 5), "unknown pixel format")
    assert_malformed(png(PIXELS, 6, extra=chunk(b"CgBI")), "unknown chunk")
    assert_malformed(png(PIXELS[..., :1], 3), "palette is missing")
    assert_malformed(png(PIXELS[..., :1], 3, extra=chunk(b"PLTE", b"abc")), "outside its palette")


def test_small_jpegs_that_ask_for_much():
    data = FILES["progressive"]
    at = data.index(b"\xff\xc2") + 5
    for side, reason in [(60_000, "134217728 pixels"), (10_000, "too short")]:
        assert_malformed(data[:at] + struct.pack(">HH", side, side) + data[at + 4 :], reason)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    assert_malformed(data[:-2] + last_scan * 1000 + data[-2:], "1000 scans")


def test_other_formats_and_arguments_are_refused():
    assert_malformed(b"II*\0", "not a PNG, JPEG, BMP, GIF or WebP")
    for arguments in ({"channels": 2}, {"dtype": "float32"}):
        with pytest.raises(SchemaError):
            decode_image(FILES["png"], **arguments)


@pytest.mark.threaded
def test_threads_agree():
    files = list(FILES.values()) * 20
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(decode_image, files), map(decode_image, files)))


def test_batches():
    data = png(PIXELS, 6)
    assert np.array_equal(decode([data] * 2, (5, 7, 3)), [PIXELS[..., :3]] * 2)
    batch = decode([data, FILES["jpeg"]], (None, None, None))
    assert [(row.shape, row.flags.writeable) for row in batch] == [
        ((5, 7, 4), True),
        ((16, 16, 3), True),
    ]
    assert decode([], (5, 7, 3)).shape == (0, 5, 7, 3)
    assert decode([], (None, 7, 3)).shape == (0,)


@pytest.mark.parametrize("shape", [(5, 7, 3), (5, None, 3)])
@pytest.mark.parametrize(("bad", "malformed"), [(b"", True), (FILES["png"], False)])
def test_errors_name_the_row_and_key(shape, bad, malformed):
    with pytest.raises(ParseError) as caught:
        decode([png(PIXELS, 6), bad], shape)
    assert (caught.value.record, caught.value.key, caught.value._malformed) == (1, "x", malformed)


@pytest.mark.parametrize("part", [0, slice(1), slice(2), slice(3), slice(4)])
def test_an_array_becomes_a_png(part):
    pixels = PIXELS[::-1, :, part]
    data = encoded(pixels, ImageFeature((5, None, None)))
    assert np.array_equal(decode_image(data), pixels.reshape(5, 7, -1))


def test_a_file_is_passed_on():
    assert encoded(bytearray(FILES["jpeg"]), ImageFeature((16, 16, 1))) == FILES["jpeg"]


@pytest.mark.parametrize(
    "value",
    [
        FILES["png"],
        png(PIXELS, 6)[:-1],
        random_jpeg(size=(5, 7))[:-3],
        "photo.png",
        PIXELS,
        PIXELS[:, :0, :3],
        PIXELS[..., :3] / 255,
        Image.new("HSV", (7, 5)),
    ],
    ids=["size", "cut png", "cut jpeg", "path", "channels", "empty", "floats", "mode"],
)
def test_encoding_refuses_what_does_not_fit(value):
    with pytest.raises(SchemaError) as caught:
        encoded(value, ImageFeature((5, None, 3)))
    assert caught.value.key == "x"


DEPTH = np.array([[[100], [1000], [40000]]], np.uint16)


@pytest.mark.parametrize("colour", [0, 2, 4, 6])
def test_sixteen_bits_need_a_dtype(colour):
    data = random_png(colour, 16)
    for call in (lambda: decode_image(data), lambda: decode([data], (None, None, 3))):
        with pytest.raises(ParseError, match="dtype='uint16'") as caught:
            call()
        assert not caught.value._malformed  # So it is never skipped.


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_there_and_back(tmp_path, channels):
    pixels, path = DEPTH.repeat(channels, 2), tmp_path / "a.tfrecord"
    with TFRecordWriter(path, features={"x": ImageFeature(pixels.shape, "uint16")}) as writer:
        writer.write({"x": pixels})
        writer.write_batch({"x": pixels[None].astype(">u2")})
    for dtype, expected in [("uint16", pixels), ("uint8", pixels >> 8)]:
        for shape in (pixels.shape, (None, None, None)):
            found = np.stack(Loader(path, {"x": ImageFeature(shape, dtype)}).peek()["x"])
            assert found.dtype == dtype and np.array_equal(found, [expected] * 2)
    with pytest.raises(SchemaError, match="give the spec dtype='uint16'"):
        encoded(pixels, ImageFeature(pixels.shape))


def test_a_spec_remembers_whether_its_dtype_was_given():
    specs = [ImageFeature(dtype=dtype) for dtype in (None, "uint8", np.uint16)]
    assert list(map(repr, pickle.loads(pickle.dumps(specs)))) == [
        f"ImageFeature((None, None, 3){rest})"
        for rest in ("", ", dtype='uint8'", ", dtype='uint16'")
    ]


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("BMP", mode) for mode in ("1", "L", "P", "RGB")],
        ("GIF", "L"),
        ("GIF", "P"),
        ("WEBP", "RGBA"),
    ],
)
def test_rarer_formats(kind, mode, monkeypatch):
    data = saved_as(kind, mode)
    expected = np.array(Image.open(io.BytesIO(data)).convert("RGB"))
    assert np.array_equal(decode([data], (5, 7, 3))[0], expected)
    assert encoded(data, ImageFeature()) == data
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    for size in range(len(data) - 3):  # Padding and end marks hold no pixels.
        assert_malformed(data[:size])
    with pytest.raises(SchemaError):
        encoded(data[:-9], ImageFeature())


@pytest.mark.parametrize("kind", ["GIF", "WEBP"])
def test_an_animation_gives_its_first_frame(kind):
    more = {"save_all": True, "append_images": [Image.new("RGB", (7, 5), "red")]}
    still, moving = (saved_as(kind, lossless=True, **each) for each in ({}, more))
    assert np.array_equal(decode_image(moving, 3), decode_image(still, 3))


def test_damaged_metadata_spoils_no_pixels():
    data = png(PIXELS, 6, extra=spoiled(chunk(b"iCCP", b"p\0\0")))
    assert np.array_equal(decode_image(data), PIXELS)
    for segment in SHORT_SEGMENTS:
        data = with_segment(FILES["jpeg"], *segment)
        assert np.array_equal(decode_image(data), decode_image(FILES["jpeg"]))


def test_damaged_transparency_matters_only_for_alpha():
    data = png(PIXELS[..., :3], 2, extra=spoiled(chunk(b"tRNS", bytes(6))))
    assert np.array_equal(decode_image(data), PIXELS[..., :3])
    with pytest.raises(ParseError, match="transparency fails its checksum"):
        decode_image(data, 4)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("kind", ["BMP", "GIF", "WEBP"])
def test_a_flipped_bit_in_a_rarer_format_is_an_error_or_an_image(kind):
    sound = saved_as(kind, "RGBA")
    for at in range(len(sound)):
        data = bytearray(sound)
        data[at] ^= 1 << at % 8
        try:
            assert decode_image(data, 3).shape[2] == 3
        except ParseError as error:
            assert error._malformed
