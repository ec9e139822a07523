import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from tensorflow.core.framework.tensor_pb2 import TensorProto

from recordio import (
    CenterCrop,
    ImageFeature,
    ParseError,
    decode_image,
    parse_tensor,
    serialize_tensor,
)
from tests.support.codecs import decoded
from tests.support.images import (
    PNG_FORMATS,
    SHORT_SEGMENTS,
    chunk,
    file_of,
    random_jpeg,
    random_png,
    saved_as,
    scene,
    spoiled,
    with_segment,
)
from tests.support.tensors import LISTS as NUMPY_LISTS

LISTS = {**NUMPY_LISTS, "bfloat16": "half_val"}
SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6)


def assert_same(ours, theirs):
    theirs = np.asarray(theirs, ours.dtype if ours.dtype == object else None)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype == object:
        assert ours.tolist() == theirs.tolist()
    else:
        assert ours.tobytes() == theirs.tobytes()


@given(
    hnp.arrays(st.sampled_from(list(NUMPY_LISTS)), SHAPES)
    | hnp.arrays(object, SHAPES, elements=st.binary(max_size=200))
)
def test_the_bytes_are_tensorflows(array):
    tensor = tf.constant(array, tf.string if array.dtype == object else None)
    serialized = tf.io.serialize_tensor(tensor).numpy()
    assert serialize_tensor(array) == serialized
    assert_same(parse_tensor(serialized, tensor.dtype), array)


def test_bfloat16_and_tensorflows_own_tensors():
    tensor = tf.constant([[1.5, -2.0]], tf.bfloat16)
    serialized = tf.io.serialize_tensor(tensor)
    assert serialize_tensor(tensor) == serialized.numpy()
    assert_same(parse_tensor(serialized, tf.bfloat16), np.array([[1.5, -2]], ml_dtypes.bfloat16))


@pytest.mark.parametrize("count", [0, 2, 6])
@pytest.mark.parametrize("name", LISTS)
def test_typed_lists_are_filled_alike(name, count):
    proto = TensorProto(dtype=tf.as_dtype(name).as_datatype_enum)
    proto.tensor_shape.CopyFrom(tf.TensorShape([2, 3]).as_proto())
    first = -3 if name.startswith("int") else 0
    getattr(proto, LISTS[name]).extend(range(first, first + count))
    serialized = proto.SerializeToString()
    assert_same(parse_tensor(serialized), tf.io.parse_tensor(serialized, name))


@pytest.mark.parametrize(
    "values", [{}, {"string_val": [b"a", b"b\0"]}, {"tensor_content": b"\x01\x00\x02abc"}]
)
def test_every_form_of_strings(values):
    shape = tf.TensorShape([3]).as_proto()
    serialized = TensorProto(dtype=7, tensor_shape=shape, **values).SerializeToString()
    assert_same(parse_tensor(serialized), tf.io.parse_tensor(serialized, tf.string).numpy())


@pytest.mark.parametrize(
    "name", ["variant", "resource", "qint8", "quint8", "qint16", "quint16", "qint32", "int4"]
)
def test_types_that_numpy_lacks_are_named(name):
    proto = TensorProto(dtype=tf.as_dtype(name).as_datatype_enum)
    with pytest.raises(ParseError, match=f" {name} "):
        parse_tensor(proto.SerializeToString())


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [0, 1, 3, 4])
@pytest.mark.parametrize(("colour", "depth"), PNG_FORMATS)
def test_pngs_match(colour, depth, channels, dtype):
    for transparent, interlaced in [(False, False), (True, False), (False, True)]:
        data = random_png(colour, depth, transparent=transparent, interlaced=interlaced)
        ours = decode_image(data, channels, dtype)
        theirs = tf.io.decode_png(data, channels, dtype).numpy()
        if channels == 4 and depth < 8 and not transparent:
            # TensorFlow makes these almost transparent, with an alpha of 2**depth - 1.
            theirs[..., 3] = np.iinfo(dtype).max
        assert_same(ours, theirs)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
@pytest.mark.parametrize(
    ("mode", "channels"),
    [*[(mode, count) for mode in ("L", "RGB") for count in (0, 1, 3)], ("CMYK", 0), ("CMYK", 3)],
)
def test_jpegs_match_the_accurate_method(mode, channels, options):
    data = random_jpeg(mode, (37, 51), **options)
    theirs = tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE")
    assert_same(decode_image(data, channels), theirs)


@pytest.mark.parametrize("size", [(56, 56), (30, 30), (100, 100), (224, 224)])
@pytest.mark.parametrize("fit", ["stretch", CenterCrop(0.75)])
def test_fits_are_close_to_an_antialiased_resize(size, fit):
    data = file_of(scene(160, 240), quality=90)
    window = [0, 0, 160, 240] if fit == "stretch" else [20, 60, 120, 120]
    crop = tf.io.decode_and_crop_jpeg(data, window, 3, dct_method="INTEGER_ACCURATE")
    ours = decoded([data], ImageFeature((*size, 3), fit=fit))[0]
    assert np.abs(ours - tf.image.resize(crop, size, antialias=True).numpy()).mean() < 1


def test_cmyk_without_adobes_marker():
    data = random_jpeg("CMYK").replace(b"\xff\xee\x00\x0eAdobe", b"\xff\xfe\x00\x0eOther")
    assert_same(decode_image(data), tf.io.decode_jpeg(data, dct_method="INTEGER_ACCURATE"))


@pytest.mark.parametrize(
    ("kind", "mode", "options", "counts"),
    [
        *[("BMP", mode, {}, (0, 3, 4)) for mode in ("L", "RGB", "RGBA")],
        *[("GIF", mode, {}, (0, 3)) for mode in ("L", "RGB", "RGBA")],
        ("GIF", "P", {"transparency": 3}, (0, 3)),
        ("WEBP", "RGB", {}, (0, 3)),
        ("WEBP", "RGBA", {}, (0, 4)),
        ("WEBP", "RGBA", {"lossless": True}, (0, 4)),
    ],
)
def test_rarer_formats_match(kind, mode, options, counts):
    data = saved_as(kind, mode, **options)
    for channels in counts:
        theirs = tf.io.decode_image(data, channels, expand_animations=False)
        assert_same(decode_image(data, channels), theirs)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("segment", SHORT_SEGMENTS)
def test_jpegs_with_short_segments_match(mode, segment):
    data = with_segment(random_jpeg(mode), *segment)
    assert_same(decode_image(data), tf.io.decode_jpeg(data, dct_method="INTEGER_ACCURATE"))


@pytest.mark.parametrize("name", [b"iCCP", b"tEXt", b"gAMA", b"tRNS"])
def test_pngs_with_a_damaged_ancillary_chunk_match(name):
    sound = random_png(2, 8)
    data = sound[:33] + spoiled(chunk(name, bytes(6))) + sound[33:]
    assert_same(decode_image(data), tf.io.decode_png(data))
