"""Decodes bytes values that each hold a whole array."""

from __future__ import annotations

from recordio.errors import SchemaError
from recordio.example._dtypes import Array
from recordio.example._specs import EncodedSpec, ImageFeature, RawFeature, TensorFeature
from recordio.example.codecs._raw import decode_raw_values
from recordio.example.wire._block import Block


def decode_values(spec: EncodedSpec, values: Block, key: str) -> Array:
    """Decode one value for each row: `[B, *shape]`, or `[B]` of arrays if the shape is open.

    Raises:
        ParseError: A value does not fit `spec`. Its `record` is the row in `values`.
    """
    if isinstance(spec, RawFeature):
        return decode_raw_values(values, spec, key)
    if isinstance(spec, TensorFeature):
        from recordio.example.codecs._tensor import decode_tensors

        return decode_tensors(values, spec, key)
    if isinstance(spec, ImageFeature):
        from recordio.example.codecs._image import decode_images

        return decode_images(values, spec, key)
    raise SchemaError(f"expected a RawFeature, TensorFeature or ImageFeature, found {spec!r}", key)
