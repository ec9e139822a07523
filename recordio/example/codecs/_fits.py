"""How an image of any size gets the shape of its spec."""

from __future__ import annotations

import math
import numbers
from typing import Any, ClassVar, Literal, TypeAlias

from recordio.errors import SchemaError
from recordio.example._spec_bases import Frozen


class CenterCrop(Frozen):
    """The largest centred box of the shape's aspect ratio, with its sides times `fraction`.

    `CenterCrop(0.875)` with a shape of 224 by 224 is the usual "resize to 256, and crop to 224".
    """

    _optional: ClassVar = {"fraction": 1.0}
    fraction: float

    def __init__(self, fraction: float = 1.0) -> None:
        if not _is_within(fraction, 1):
            raise SchemaError(f"fraction must be above 0 and at most 1, found {fraction!r}")
        self._set(fraction=float(fraction))


class RandomResizedCrop(Frozen):
    """A random box, distributed as torchvision's.

    A draw depends on the loader's seed, the epoch, the row's place in the epoch and the spec's key,
    and leaves `batch.rng` alone. Only a `Loader` or a `RecordDataset` draws, and any other reading
    raises `SchemaError`.

    Args:
        scale: The least and the greatest share of the image's area.
        ratio: The least and the greatest width, in heights.
        flip: Mirror half of the images from left to right.
    """

    _optional: ClassVar = {"scale": (0.08, 1.0), "ratio": (3 / 4, 4 / 3), "flip": False}
    scale: tuple[float, float]
    ratio: tuple[float, float]
    flip: bool

    def __init__(
        self,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip: bool = False,
    ) -> None:
        if flip not in (False, True):
            raise SchemaError(f"flip must be True or False, found {flip!r}")
        self._set(scale=_bounds(scale, "scale", 1), ratio=_bounds(ratio, "ratio", math.inf))
        self._set(flip=bool(flip))


Fit: TypeAlias = Literal["stretch"] | CenterCrop | RandomResizedCrop


def check_fit(fit: object, shape: tuple[int | None, ...]) -> None:
    is_stretch = isinstance(fit, str) and fit == "stretch"
    if not (is_stretch or isinstance(fit, (CenterCrop, RandomResizedCrop))):
        raise SchemaError(
            f"fit must be 'stretch', CenterCrop(...) or RandomResizedCrop(...), found {fit!r}"
        )
    if not (shape[0] and shape[1]):
        raise SchemaError(f"a fit needs a height and a width to resize to, found shape {shape}")


def _is_within(value: Any, most: float) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) <= most and math.isfinite(value)


def _bounds(pair: Any, name: str, most: float) -> tuple[float, float]:
    try:
        low, high = pair
    except (TypeError, ValueError):
        low = high = None
    if not (_is_within(high, most) and _is_within(low, high)):
        limit = f" <= {most}" if math.isfinite(most) else ""
        raise SchemaError(f"{name} must be (low, high) with 0 < low <= high{limit}, found {pair!r}")
    return float(low), float(high)
