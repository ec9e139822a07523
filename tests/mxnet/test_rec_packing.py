"""pack, unpack and their forms for images."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from recordio import ParseError, SchemaError, decode_image
from recordio.mxnet import IRHeader, pack, pack_img, unpack, unpack_img
from tests.support.rec_files import packed

HEADER = IRHeader(0, 1.0, 2, 3)


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize(
    ("label", "stored"),
    [
        (np.int64(16777218), 16777218),
        (np.float32(16777217), 16777216),
        (-np.inf, -np.inf),
        (3.4028235e38, np.finfo(np.float32).max),
        ([], 0),
        (np.array(7), [7]),
        (np.array([[1, 2], [3, 4]], ">i4").T, [1, 3, 2, 4]),
        ([np.inf, 1e20], [np.inf, 1e20]),
        (["1.5", "2"], [1.5, 2]),
    ],
)
def test_the_label_decides_the_flag(label, stored):
    assert pack((99, label, 2, 3), memoryview(b"x")) == packed(stored, 2, b"x", 3)


def test_a_vector_label_is_read_only_and_the_content_is_bytes():
    header, content = unpack(bytearray(packed([1, 2], 5, b"x")))
    assert (header.flag, header.label.tolist(), header.id) == (2, [1, 2], 5)
    assert not header.label.flags.writeable
    assert type(content) is bytes


def test_bad_arguments_of_pack():
    with pytest.raises(struct.error):
        pack((0, 0, -1, 0), b"")
    with pytest.raises(TypeError):
        pack((0, None, 0, 0), b"")
    with pytest.raises(TypeError, match="encode it"):
        pack(HEADER, "text")


@pytest.mark.parametrize("record", [b"", bytes(23), packed([1, 2])[:-1], b"\xff" * 24])
def test_a_short_record_raises_what_either_library_would(record):
    with pytest.raises(ParseError, match="IRHeader") as caught:
        unpack(record)
    assert isinstance(caught.value, struct.error)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 4)])
def test_png_keeps_every_value(shape, dtype):
    pixels = noise(*shape, dtype=dtype)[::-1]
    header, found = unpack_img(pack_img(HEADER, pixels, img_fmt=".PNG"))
    assert header == HEADER
    assert found.dtype == dtype and found.flags.writeable and found.flags.c_contiguous
    assert np.array_equal(found, pixels)


@pytest.mark.parametrize("suffix", [".bmp", ".tiff", ".webp"])
def test_other_lossless_formats(suffix):
    pixels = noise(5, 7, 3)
    assert np.array_equal(unpack_img(pack_img(HEADER, pixels, img_fmt=suffix))[1], pixels)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_arrays_are_bgr_and_files_are_rgb(suffix):
    blue = np.broadcast_to([255.2, -0.3, 0.4], (8, 8, 3))
    record = pack_img(HEADER, blue, img_fmt=suffix)
    assert np.allclose(decode_image(unpack(record)[1]), [0, 0, 255], atol=2)
    assert np.allclose(unpack_img(record, 1)[1], [255, 0, 0], atol=2)
    assert unpack_img(record, 0)[1].tolist() == [[29] * 8] * 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_the_image_unless_it_is_asked_for_unchanged(kind, orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    Image.fromarray(noise(4, 6)).save(file, kind, exif=exif)
    record, image = pack(HEADER, file.getvalue()), Image.open(file)
    assert np.array_equal(unpack_img(record)[1], image)
    assert np.array_equal(unpack_img(record, 128)[1], image)
    assert np.array_equal(unpack_img(record, 0)[1], ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp"])
def test_a_cut_image_is_an_error(suffix):
    record = pack_img(HEADER, noise(32, 32, 3), img_fmt=suffix)
    for size in (24, 30, len(record) // 2):
        with pytest.raises(ParseError):
            unpack_img(record[:size])


def test_bad_arguments_for_images():
    for image in (noise(3), noise(2, 2, 2), noise(0, 2), [["a"]], Image.new("RGB", (2, 2))):
        with pytest.raises(SchemaError):
            pack_img(HEADER, image)
    with pytest.raises(SchemaError, match="img_fmt"):
        pack_img(HEADER, noise(2, 2), img_fmt=".gif")
    with pytest.raises(ValueError, match="iscolor"):
        unpack_img(pack_img(HEADER, noise(2, 2)), 16)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tiff", ".webp"])
@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.array([0, 0.4, 1], "float32"), "multiply them by 255"),
        (np.array([-1, 0.4, 1]), "from -1 to 1; scale or clip"),
        (np.array([9, np.nan]), "nan"),
        (np.array([9, 1000], "int32"), "from 9 to 1000"),
    ],
)
def test_pixels_that_would_be_lost_are_refused(suffix, values, words):
    with pytest.raises(SchemaError, match=words):
        pack_img(HEADER, values[None], img_fmt=suffix)


def test_pixels_that_only_png_keeps():
    for pixels in (np.array([[300, 40000]], "uint16"), np.array([[0.0, 1.0]])):
        with pytest.raises(SchemaError, match="from 0 to 255"):
            pack_img(HEADER, pixels)
        assert np.array_equal(unpack_img(pack_img(HEADER, pixels, img_fmt=".png"))[1], pixels)
    assert not unpack_img(pack_img(HEADER, np.zeros((2, 2))))[1].any()
