"""Specs: how one feature is stored, and which array it becomes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from recordio.errors import ParseError, SchemaError
from recordio.example._dtypes import (
    INT64,
    Array,
    any_type,
    is_lookup,
    list_type,
    memory_type,
    pixel_type,
    type_name,
)
from recordio.example._spec_arguments import (
    ShapeLike,
    as_tuple,
    counted_shape,
    default_array,
    feature_key,
    fixed_shape,
    open_shape,
    optional_key,
    whole_number,
)
from recordio.example._spec_bases import EncodedSpec, Frozen, Spec

if TYPE_CHECKING:
    from recordio.example.codecs._fits import CenterCrop, RandomResizedCrop


class _Listed(Spec):
    """A spec for the values in a Feature's own list."""

    def __init__(self, dtype: Any) -> None:
        if is_lookup(dtype):
            self._set(dtype=dtype, _lookup=dtype, _result_type=INT64)
        else:
            self._set(dtype=list_type(dtype), _result_type=list_type(dtype))


class _WithDefault(_Listed):
    _given: Array | None

    def _set_default(self, value: Any, shape: tuple[int, ...]) -> None:
        given = default = default_array(value, shape, None if self._lookup else self.dtype)
        if self._lookup and given is not None:
            try:
                default = self._lookup._ids(given)
            except ParseError as error:
                raise SchemaError(f"default_value has no id: {error.reason}") from None
        self._set(_given=given, _default=default)

    @property
    def default_value(self) -> Any:
        """The default as a Python scalar or nested lists, or None."""
        return None if self._given is None else self._given.tolist()


class FixedLenFeature(_WithDefault):
    """Exactly `prod(shape)` values in every record, which give a dense array `[B, *shape]`.

    An empty list is an error even with a default, unless `shape` holds no values. `OptionalFeature`
    accepts it.

    Args:
        shape: The shape of one record's values, with at most 30 dimensions and 2^31 - 1 values. One
            dimension may be -1. It must then come out the same in every record of a batch, except
            in an Arrow table.
        dtype: An integer type or bool for an int64 list, a float type for a float list, or `bytes`
            or `str` for a bytes list. It may be a numpy dtype, TensorFlow's, or a name such as
            "int64" or "string", which means `bytes`. `Hashed` and `Vocabulary` give int64 ids. A
            value that does not fit is an error: an integer out of range, a float that overflows
            float16, or invalid UTF-8 for `str`. So is a list of another kind, even an empty one.
        default_value: Stands in where the key is absent or its Feature has no kind. Without it,
            such a record is an error. It is reshaped to `shape` and never broadcast. With `Hashed`
            or `Vocabulary` it is a value as stored, which is then looked up.
    """

    _required = ("shape", "dtype")
    _optional: ClassVar = {"default_value": None}
    _form = "fixed"
    shape: tuple[int, ...]

    def __init__(self, shape: ShapeLike, dtype: Any, default_value: Any = None) -> None:
        self._set(shape=counted_shape(shape))
        super().__init__(dtype)
        self._set_default(default_value, self.shape)
        self._set(_row_shape=open_shape(self.shape), _unit=self.shape)
        self._set(_needs_key=self._default is None)


class VarLenFeature(_Listed):
    """Any number of values, which give a `SparseArray` with the dense shape `[B, longest]`.

    A record that lacks the key has an empty row. As a sequence feature it gives
    `[B, most steps, longest step]`.

    Args:
        dtype: As for `FixedLenFeature`.
    """

    _required = ("dtype",)
    _form = "sparse"


class FixedLenSequenceFeature(_WithDefault):
    """Any number of steps of `shape`, which give an array `[B, longest, *shape]` padded at the end.

    As a sequence feature it reads a feature list, and the batch's `lengths` counts each record's
    steps. As an ordinary feature it cuts one list into steps. A batch that needs over 1 GiB of
    padding is a `ParseError`.

    Args:
        shape: The shape of one step.
        dtype: As for `FixedLenFeature`.
        allow_missing: Whether a record may lack the key. For an ordinary feature, `Parser` and the
            `parse_*` functions require True, as TensorFlow does.
        default_value: The value that pads, by default 0 or an empty string. A sequence feature
            always pads with those, and takes no `default_value`.
    """

    _required = ("shape", "dtype")
    _optional: ClassVar = {"allow_missing": False, "default_value": None}
    _form = "padded"
    shape: tuple[int, ...]
    allow_missing: bool

    def __init__(
        self, shape: ShapeLike, dtype: Any, allow_missing: bool = False, default_value: Any = None
    ) -> None:
        self._set(shape=fixed_shape(shape), allow_missing=bool(allow_missing))
        super().__init__(dtype)
        self._set_default(default_value, ())
        self._set(_row_shape=(None, *self.shape), _unit=self.shape, _needs_key=not allow_missing)


class Partition(Frozen):
    """One level of rows in a `RaggedFeature`."""

    _length: int | None = None  # Of every row, if they are alike.

    def _code_name(self) -> str:
        return f"RaggedFeature.{type(self).__name__}"


class KeyedPartition(Partition):
    """A level of rows that another int64 feature describes."""

    _required = ("key",)
    key: str

    def __init__(self, key: str) -> None:
        self._set(key=feature_key(key))


class RaggedFeature(_Listed):
    """Any number of values, which give a `RaggedArray` with one row for each record.

    A record that lacks the key has an empty row. As a sequence feature, each record's row holds one
    row for each step, and the partitions are feature lists that apply to each step.

    Args:
        dtype: As for `FixedLenFeature`.
        value_key: The stored key, if it is not the spec's own.
        partitions: Divide each record's values into further levels of rows, outermost first. Each
            is one of the classes below, and is always checked against the values. With
            `[RaggedFeature.RowLengths("n")]`, the values `[1, 2, 3]` and the int64 feature `n` of
            `[2, 0, 1]` give the rows `[[1, 2], [], [3]]`.
        row_splits_dtype: "int32", or "int64" for a batch of over 2^31 - 1 values.
        validate: Makes it an error for a single record to lack its `RowSplits`.
    """

    class RowLengths(KeyedPartition):
        """The feature `key` holds the length of each row."""

    class RowSplits(KeyedPartition):
        """The feature `key` holds where each row starts, and then where the last one ends."""

    class RowStarts(KeyedPartition):
        """The feature `key` holds where each row starts."""

    class RowLimits(KeyedPartition):
        """The feature `key` holds where each row ends."""

    class ValueRowIds(KeyedPartition):
        """The feature `key` holds the row of each value, so it cannot show empty rows at the end.

        A batch may have at most 2^24 more rows than values.
        """

    class UniformRowLength(Partition):
        """Every row has `length` values. Innermost ones become dimensions of `flat_values`."""

        _required = ("length",)
        length: int

        def __init__(self, length: int) -> None:
            self._set(length=whole_number(length, "a uniform row length", 1))
            self._set(_length=self.length)

    _required = ("dtype",)
    _optional: ClassVar = {
        "value_key": None,
        "partitions": (),
        "row_splits_dtype": "int32",
        "validate": False,
    }
    _form = "ragged"
    value_key: str | None
    partitions: tuple[Partition, ...]
    row_splits_dtype: np.dtype[Any]
    validate: bool

    def __init__(
        self,
        dtype: Any,
        value_key: str | None = None,
        partitions: Iterable[Partition] = (),
        row_splits_dtype: Any = "int32",
        validate: bool = False,
    ) -> None:
        super().__init__(dtype)
        value_key = optional_key(value_key, "value_key")
        splits_dtype = list_type(row_splits_dtype)
        if type_name(splits_dtype) not in ("int32", "int64"):
            raise SchemaError(
                f"row_splits_dtype must be int32 or int64, found {type_name(splits_dtype)}"
            )
        levels = tuple(_from_tensorflow(level) for level in as_tuple(partitions))
        for level in levels:
            if not isinstance(level, Partition):
                raise SchemaError(
                    f"expected a partition such as RaggedFeature.RowLengths, found {level!r}"
                )
        self._set(
            value_key=value_key,
            partitions=levels,
            row_splits_dtype=splits_dtype,
            validate=bool(validate),
            _value_key=value_key,
            _row_shape=(None, *(level._length for level in levels)),
        )


class SparseFeature(_Listed):
    """Values whose indices are in other features, which give a `SparseArray` `[B, *size]`.

    Args:
        index_key: The int64 feature with the indices, or a list of one for each dimension.
        value_key: The feature with the values.
        dtype: As for `FixedLenFeature`.
        size: The size of the dimension, or a list of one for each.
        already_sorted: Leaves each record's entries in their stored order. Otherwise they are
            sorted by index, and those with equal indices keep their order.
    """

    _required = ("index_key", "value_key", "dtype", "size")
    _optional: ClassVar = {"already_sorted": False}
    _form = "indexed"
    index_key: str | tuple[str, ...]
    value_key: str
    size: int | tuple[int, ...]
    already_sorted: bool
    _index_keys: tuple[str, ...]
    _sizes: tuple[int, ...]

    def __init__(
        self,
        index_key: str | Iterable[str],
        value_key: str,
        dtype: Any,
        size: int | Iterable[int],
        already_sorted: bool = False,
    ) -> None:
        super().__init__(dtype)
        keys = tuple(feature_key(key, "index_key") for key in as_tuple(index_key))
        sizes = tuple(whole_number(extent, "size", 0) for extent in as_tuple(size))
        if not keys or len(keys) != len(sizes):
            raise SchemaError(
                f"expected one size for each index key, found {len(sizes)} for {len(keys)}"
            )
        self._set(
            index_key=keys[0] if len(keys) == 1 else keys,
            value_key=feature_key(value_key, "value_key"),
            size=sizes[0] if len(sizes) == 1 else sizes,
            already_sorted=bool(already_sorted),
            _index_keys=keys,
            _sizes=sizes,
        )
        self._set(_value_key=self.value_key)


class OptionalFeature(_Listed):
    """Either `prod(shape)` values or none, which give a `numpy.ma` array `[B, *shape]`.

    A record is masked where the key is absent, has no kind or holds an empty list.

    Args:
        shape: The shape of one record's values.
        dtype: As for `FixedLenFeature`.
    """

    _required = ("shape", "dtype")
    _form = "masked"
    shape: tuple[int, ...]

    def __init__(self, shape: ShapeLike, dtype: Any) -> None:
        self._set(shape=fixed_shape(shape))
        super().__init__(dtype)
        self._set(_row_shape=self.shape, _unit=self.shape)


class RawFeature(EncodedSpec):
    """One bytes value of raw memory in C order, as `array.tobytes()` gives.

    The batch is `[B, *shape]`. As a sequence feature it decodes each step, and gives `[B, longest,
    *shape]`, padded with zeros.

    Args:
        shape: One dimension may be None. The batch is then a 1-d object array that holds an array
            for each record, or as a sequence feature a `RaggedArray` of such arrays.
        dtype: That of the memory, which is little-endian unless it says otherwise. Writing may
            round floats to it, but refuses to overflow or to round an integer.
        value_key: The stored key, if it is not the spec's own. Several specs may read one key.
    """

    dtype: np.dtype[Any]

    def __init__(self, shape: ShapeLike, dtype: Any, value_key: str | None = None) -> None:
        from recordio.example.codecs._raw import RawCodec

        super().__init__(RawCodec(open_shape(shape), memory_type(dtype)), value_key)
        if self.shape.count(None) > 1 or (None in self.shape and 0 in self.shape):
            raise SchemaError(
                f"a byte count cannot settle the shape {self.shape}; use TensorFeature, which"
                " stores the shape"
            )


class TensorFeature(EncodedSpec):
    """One bytes value from `serialize_tensor`. Its dtype and shape must match.

    The batch is `[B, *shape]`. As a sequence feature it decodes each step, as `RawFeature` does.

    Args:
        shape: Any dimension may be None. The batch is then a 1-d object array of arrays.
        dtype: Any that `serialize_tensor` takes, but bfloat16. Writing converts to it as for a
            `RawFeature`. For a numeric dtype, bytes are taken as a serialized tensor and checked.
        value_key: The stored key, if it is not the spec's own. Several specs may read one key.
    """

    def __init__(self, shape: ShapeLike, dtype: Any, value_key: str | None = None) -> None:
        from recordio.example.codecs._tensor import TensorCodec

        resolved = any_type(dtype)
        if isinstance(resolved, np.dtype):
            resolved = np.dtype(memory_type(resolved).name)
        super().__init__(TensorCodec(open_shape(shape), resolved), value_key)


class ImageFeature(EncodedSpec):
    """One PNG, JPEG, BMP, GIF or WebP file, decoded to `[height, width, channels]`.

    It needs the `image` extra, and `decode_image` describes the pixels and the limits. The batch is
    `[B, *shape]`. As a sequence feature it decodes each step, and the frames of a record share one
    random crop.

    Resizing is antialiased, like Pillow's `BILINEAR`, and does not weight colours by alpha. A JPEG
    is decoded only as far down as its crop reaches, and at a reduced size if the crop is at least
    five times the shape. Grey and colour JPEGs, and most PNGs that are not interlaced, are decoded
    without the GIL. Other files take a slower path through Pillow.

    When writing, an image file's bytes are checked and stored unchanged, and an array of the spec's
    dtype becomes a PNG. A `fit` does not change what is stored.

    Args:
        shape: The last dimension chooses grey (1), RGB (3) or RGBA (4), and None keeps the image's
            own channels. If any dimension is None, the batch is a 1-d object array of images.
        dtype: The pixels are uint8. A 16-bit PNG is an error without a `dtype`: uint16 keeps its
            values, and uint8 scales them down.
        fit: How an image of any size gets the shape: "stretch", a `CenterCrop`, or in a `Loader` a
            `RandomResizedCrop`. Without it, an image of another size is an error.
        value_key: The stored key, if it is not the spec's own. Several specs may read one key.
        labels: It is a segmentation mask, whose numbers are never scaled. A palette gives its
            indices, and a fit takes the nearest pixel. A mask in colour that has no palette needs 3
            or 4 channels.
        follows: The key of the `ImageFeature` whose crop and flip it takes, in place of a `fit`.
            That feature must be read too. If the two are stored at different sizes, they keep the
            same share of their height and width. To follow a `CenterCrop`, the shapes need the same
            aspect ratio.
    """

    _required = ("shape",)
    _optional: ClassVar = {
        "dtype": None,
        "fit": None,
        "value_key": None,
        "labels": False,
        "follows": None,
    }
    dtype: np.dtype[Any]
    fit: Literal["stretch"] | CenterCrop | RandomResizedCrop | None
    labels: bool
    follows: str | None
    _chosen: np.dtype[Any] | None

    def _argument(self, name: str) -> Any:
        return self._chosen if name == "dtype" else super()._argument(name)

    def __init__(
        self,
        shape: ShapeLike = (None, None, 3),
        dtype: Any = None,
        fit: Literal["stretch"] | CenterCrop | RandomResizedCrop | None = None,
        value_key: str | None = None,
        labels: bool = False,
        follows: str | None = None,
    ) -> None:
        from recordio.example.codecs._image import ImageCodec

        sizes = open_shape(shape)
        if len(sizes) != 3 or sizes[2] not in (1, 3, 4, None):
            raise SchemaError(
                f"an image's shape is (height, width, 1, 3 or 4 channels), found {sizes}"
            )
        if fit is not None and follows is not None:
            raise SchemaError(f"it takes the fit of {follows!r}, which it follows; leave out `fit`")
        if not isinstance(labels, (bool, np.bool_)):  # TFDS takes the names of the classes there.
            raise SchemaError(f"labels must be True or False, found {labels!r}")
        self._set(_chosen=pixel_type(dtype), fit=fit, labels=bool(labels))
        self._set(follows=optional_key(follows, "follows"))
        super().__init__(ImageCodec(sizes, self._chosen, fit, self.labels), value_key)


_TENSORFLOW_TWINS: dict[str, type[Frozen]] = {
    twin.__name__: twin
    for twin in (
        FixedLenFeature,
        VarLenFeature,
        FixedLenSequenceFeature,
        RaggedFeature,
        SparseFeature,
        RaggedFeature.UniformRowLength,
        *KeyedPartition.__subclasses__(),
    )
}


def _from_tensorflow(value: Any) -> Any:
    """Turn one of TensorFlow's specs or partitions into ours, and leave anything else alone."""
    twin = _TENSORFLOW_TWINS.get(type(value).__name__)
    if twin is None or not hasattr(value, "_asdict"):
        return value
    return twin(**value._asdict())


def as_spec(key: str, value: object) -> Spec:
    try:
        spec = _from_tensorflow(value)
    except SchemaError as error:
        raise SchemaError(error.reason, key) from None
    if not isinstance(spec, Spec):
        raise SchemaError(f"expected a spec such as FixedLenFeature, found {value!r}", key)
    return spec
