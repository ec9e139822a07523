"""Images that take the crop and flip of another."""

from __future__ import annotations

from typing import NamedTuple

from recordio.errors import SchemaError
from recordio.example._schema import Schema
from recordio.example._spec_bases import EncodedSpec
from recordio.example._specs import ImageFeature


class Leader(NamedTuple):
    name: str
    spec: ImageFeature
    in_lists: bool

    def lend_fit(self, name: str, spec: ImageFeature) -> ImageFeature:
        """The follower `spec`, with this image's fit as its own."""
        from recordio.example.codecs._fits import CenterCrop

        fit = self.spec.fit
        try:
            fitted = ImageFeature(spec.shape, spec._chosen, fit, spec.value_key, spec.labels)
        except SchemaError as error:
            raise SchemaError(f"it takes the fit of {self.name!r}: {error.reason}", name) from None
        height, width, high, wide = (size or 0 for size in spec.shape[:2] + self.spec.shape[:2])
        if isinstance(fit, CenterCrop) and height * wide != width * high:
            raise SchemaError(
                f"it follows the CenterCrop of {self.name!r}, so its shape needs the aspect ratio"
                f" of {high} by {wide}, found {height} by {width}",
                name,
            )
        return fitted


def followed(
    schema: Schema, name: str, spec: EncodedSpec, in_lists: bool
) -> tuple[EncodedSpec, Leader | None]:
    """The spec to decode and encode by, and the image whose fit it has taken, if any."""
    if not isinstance(spec, ImageFeature) or spec.follows is None:
        return spec, None
    leader = _end_of_chain(schema, Leader(name, spec, in_lists))
    return (spec, None) if leader.spec.fit is None else (leader.lend_fit(name, spec), leader)


def _end_of_chain(schema: Schema, first: Leader) -> Leader:
    parts = schema.features, schema.sequence_features
    image, seen = first, {first}
    while (key := image.spec.follows) is not None:
        in_lists = image.in_lists if key in parts[image.in_lists] else not image.in_lists
        if not isinstance(spec := parts[in_lists].get(key), ImageFeature):
            images = [name for name, each in schema.items() if isinstance(each, ImageFeature)]
            raise SchemaError(
                f"it follows {key!r}, which must be an ImageFeature that is read with it; those"
                f" are {', '.join(map(repr, images))}",
                image.name,
            )
        if (image := Leader(key, spec, in_lists)) in seen:
            raise SchemaError("`follows` leads in a circle; give one image a fit", first.name)
        seen.add(image)
    return image
