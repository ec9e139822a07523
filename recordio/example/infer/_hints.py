"""Which spec would decode the bytes values that a survey saw."""

from __future__ import annotations

from recordio.example._spec_bases import Spec
from recordio.example._specs import FixedLenFeature, FixedLenSequenceFeature
from recordio.example.infer._summary import FeatureSummary


def decoding_spec(feature: FeatureSummary, inferred: Spec) -> str | None:
    """Its code. It is only a hint, since nothing was decoded to see that every value allows it."""
    one_each = (FixedLenSequenceFeature if feature.is_sequence else FixedLenFeature)((), bytes)
    if inferred != one_each or not feature.sizes:
        return None
    looks, (least, most) = feature.looks.keys(), feature.sizes
    if looks <= {"png", "jpeg"}:
        return "ImageFeature()"
    if looks == {"tensor"} and feature.tensor_dtype and feature.tensor_shape is not None:
        return f"TensorFeature({feature.tensor_shape}, {feature.tensor_dtype!r})"
    if feature.is_sequence and least == most and "binary" in looks:
        return f"RawFeature(({most},), 'uint8')"
    return None
