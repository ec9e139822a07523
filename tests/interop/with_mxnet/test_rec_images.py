"""pack_img and unpack_img beside MXNet's, which use OpenCV."""

import io

import mxnet as mx
import numpy as np
import pytest
from PIL import Image

import recordio.mxnet as ours

theirs = mx.recordio
pytestmark = pytest.mark.filterwarnings("ignore:tostring:DeprecationWarning")

HEADER = (0, 1.0, 2, 0)
FLAGS = [-1, 0, 1, 2, 3, 4, 6, 129]


def noise(*shape, dtype="uint8"):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


def assert_decoded_alike(record, flags=FLAGS, tolerance=0):
    for flag in flags:
        found, wanted = (module.unpack_img(record, flag)[1] for module in (ours, theirs))
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), flag
        assert np.abs(found.astype(int) - wanted).max() <= tolerance, flag


@pytest.mark.parametrize(
    ("suffix", "dtype"), [(".jpg", "uint8"), (".png", "uint8"), (".png", "uint16")]
)
@pytest.mark.parametrize("shape", [(9, 14), (9, 14, 1), (9, 14, 3), (9, 14, 4)])
def test_each_side_decodes_what_either_encodes(shape, suffix, dtype):
    records = [m.pack_img(HEADER, noise(*shape, dtype=dtype), 80, suffix) for m in (ours, theirs)]
    for record in records:
        assert_decoded_alike(record)
    assert np.array_equal(*(theirs.unpack_img(record)[1] for record in records))


def test_floats_are_rounded_alike():
    pixels = np.array([[-0.3, 0.5, 1.5, 2.4, 254.6, 255.4]])
    records = [module.pack_img(HEADER, pixels, 3, ".png") for module in (ours, theirs)]
    assert np.array_equal(*(theirs.unpack_img(record)[1] for record in records))


@pytest.mark.parametrize("suffix", [".bmp", ".tiff", ".webp"])
def test_rarer_formats(suffix):
    for module in (ours, theirs):
        record = module.pack_img(HEADER, noise(9, 14, 3), img_fmt=suffix)
        assert_decoded_alike(record, [-1, 1])
        assert_decoded_alike(record, [0], tolerance=1)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("PNG", "1", {}),
        ("PNG", "LA", {}),
        ("PNG", "P", {}),
        ("PNG", "P", {"transparency": 0}),
        ("PNG", "L", {"transparency": 0}),
        ("PNG", "RGB", {"transparency": (0, 0, 0)}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "RGB", {"progressive": True}),
    ],
)
def test_images_from_other_encoders(kind, mode, options):
    Image.fromarray(noise(9, 14, 3)).convert(mode).save(file := io.BytesIO(), kind, **options)
    assert_decoded_alike(ours.pack(HEADER, file.getvalue()), tolerance=2 * (mode == "CMYK"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(kind, orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    Image.fromarray(noise(9, 14, 3)).save(file, kind, exif=exif)
    assert_decoded_alike(ours.pack(HEADER, file.getvalue()))
