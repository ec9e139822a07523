"""Reads the tree in features.json, in its present and older forms, into a list of leaves."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from recordio.errors import SchemaError
from recordio.example._dtypes import ValueType, any_type
from recordio.example._spec_arguments import feature_key, open_shape

Value = TypeVar("Value")

_DEEPEST = 64
# The content field for each class. Only the older forms need the class to be known.
_CONTENT_OF_CLASS = {
    "Audio": "audio",
    "BBoxFeature": "boundingbox",
    "ClassLabel": "classlabel",
    "Dataset": "sequence",
    "FeaturesDict": "featuresdict",
    "Image": "image",
    "LabeledImage": "image",
    "Scalar": "tensor",
    "Sequence": "sequence",
    "Tensor": "tensor",
    "Text": "text",
    "Translation": "translation",
    "TranslationVariableLanguages": "translation",
    "Video": "video",
}
_CONTENTS = frozenset(_CONTENT_OF_CLASS.values())


@dataclasses.dataclass(frozen=True)
class FeatureInfo:
    """One leaf of a data set's features.

    Attributes:
        path: The names of the dicts that lead to it.
        kind: "tensor", "text", "class_label", "bounding_box", "image", "video", "audio", or
            "custom" for a class whose layout is unknown.
        dtype: A numpy dtype, or `bytes`.
        shape: That of one element, such as a step or a frame, with None for a size that varies.
        sequences: The length of each sequence around it, outermost first, or None if it varies.
        encoding: A tensor's: "none", "bytes" or "zlib".
        optional: Whether a record may lack it.
        num_classes: A class label's, if it is known.
        names: The classes' names by number, if the folder has them.
        sample_rate: That of audio, if it is known.
        description: The author's.
    """

    path: tuple[str, ...]
    kind: str = "custom"
    dtype: ValueType = bytes
    shape: tuple[int | None, ...] = ()
    sequences: tuple[int | None, ...] = ()
    encoding: str = "none"
    optional: bool = False
    num_classes: int | None = None
    names: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)
    sample_rate: int | None = None
    description: str = dataclasses.field(default="", repr=False)
    # The path of the outermost sequence, whose leaves all have the same number of elements.
    _owner: tuple[str, ...] | None = dataclasses.field(default=None, repr=False)

    @property
    def key(self) -> str:
        """The path as `features` takes it."""
        return "/".join(self.path)


def nested(items: Iterable[tuple[tuple[str, ...], Value]]) -> dict[str, Any]:
    """Put values into dicts of dicts by their paths."""
    tree: dict[str, Any] = {}
    for (*parents, name), value in items:
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = value
    return tree


def leaves_of(root: Any) -> list[FeatureInfo]:
    """The leaves of the tree, ordered by path.

    Raises:
        SchemaError: The tree is not one that TFDS writes.
    """
    leaves = sorted(_walk(root, FeatureInfo(()), 0), key=lambda leaf: leaf.path)
    if not leaves or not leaves[0].path:
        raise SchemaError("expected a dictionary of features at the top, found none")
    keys: set[str] = set()
    for leaf in leaves:
        if leaf.key in keys:
            raise SchemaError("two features are stored under this key", leaf.key)
        keys.add(leaf.key)
    return leaves


def fields_of(message: Any) -> dict[str, Any]:
    """A message's fields under one spelling, since both camelCase and snake_case occur."""
    return {name.replace("_", "").lower(): value for name, value in _as_object(message).items()}


def _as_object(value: Any) -> dict[str, Any]:
    value = json.loads(value) if isinstance(value, str) else value
    if not isinstance(value, dict):
        raise TypeError(f"expected an object, found {type(value).__name__}")
    return value


def _walk(node: Any, place: FeatureInfo, depth: int) -> Iterator[FeatureInfo]:
    """`place` has what the nodes above have settled: the path and the sequences."""
    if depth > _DEEPEST:
        raise SchemaError(f"features nest more than {_DEEPEST} deep")
    try:
        below = list(_read_node(fields_of(node), place))
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise SchemaError(f"its description is malformed: {cause}", place.key or None) from None
    for child, info in below:
        yield from [info] if child is None else _walk(child, info, depth + 1)


def _read_node(node: dict[str, Any], place: FeatureInfo) -> Iterator[tuple[Any, FeatureInfo]]:
    """Yield each child with its place, or None with a finished leaf."""
    name = str(node.get("pythonclassname") or node.get("type")).rpartition(".")[2]
    is_message = True
    if found := sorted(_CONTENTS & node.keys()):
        kind, content = found[0], node[found[0]]
    elif "jsonfeature" in node:
        kind, content = _CONTENT_OF_CLASS.get(name, ""), node["jsonfeature"]["json"]
        is_message = False
    elif "type" in node:
        kind, content = _CONTENT_OF_CLASS.get(name, ""), node["content"]
        is_message = bool(node.get("protocls"))
        if is_message:  # The message tells the layout, even of a class that is not known.
            message = str(node["protocls"]).rpartition(".")[2].lower().removesuffix("feature")
            kind = message if message in _CONTENTS else kind
    elif "pythonclassname" in node:
        kind, content = "", {}
    else:
        raise KeyError("pythonClassName")
    if kind == "featuresdict":
        children = fields_of(content).get("features", {}) if is_message else content
        for key, child in _as_object(children).items():
            yield _as_object(child), _below(place, key)
        return
    fields = fields_of(content) if kind else {}
    if kind == "sequence":
        yield _as_object(fields["feature"]), _in_sequence(place, int(fields.get("length") or -1))
    elif kind == "translation":
        varies = fields.get("variablelanguagesperexample") or name.endswith("VariableLanguages")
        place = _in_sequence(place, None) if varies else place
        for key in ("language", "translation") if varies else fields["languages"]:
            yield None, dataclasses.replace(_below(place, key), kind="text")
    else:
        place = dataclasses.replace(place, description=str(node.get("description", "")))
        yield None, _leaf(kind, fields, place)


def _below(place: FeatureInfo, name: Any) -> FeatureInfo:
    return dataclasses.replace(place, path=(*place.path, feature_key(name)))


def _in_sequence(place: FeatureInfo, length: int | None) -> FeatureInfo:
    sequences = (*place.sequences, length if length and length > 0 else None)
    owner = place._owner if place.sequences else place.path
    return dataclasses.replace(place, sequences=sequences, _owner=owner)


def _leaf(kind: str, fields: dict[str, Any], place: FeatureInfo) -> FeatureInfo:
    def leaf(kind: str, dtype: str, shape: Any, **others: Any) -> FeatureInfo:
        return dataclasses.replace(place, kind=kind, dtype=_dtype(dtype), shape=shape, **others)

    if kind == "text":
        # An old text encoder stored token numbers.
        return (
            leaf(kind, "int64", (None,)) if fields.get("useencoder") else leaf(kind, "string", ())
        )
    if kind == "classlabel":
        return leaf("class_label", "int64", (), num_classes=_positive(fields.get("numclasses")))
    if kind == "boundingbox":
        return leaf("bounding_box", "float32", (4,))
    if kind in ("image", "video"):
        shape = _shape(fields["shape"])
        if kind == "video" and shape:
            place, shape = _in_sequence(place, shape[0]), shape[1:]
        return leaf(kind, fields.get("dtype") or "uint8", shape)
    if kind not in ("tensor", "audio"):
        return place
    rate = _positive(fields.get("samplerate"))
    if fields.get("lazydecode"):
        return leaf(kind, "string", (), sample_rate=rate)
    if kind == "audio":
        fields = {"dtype": "int64", "shape": [None]} | fields
    if fields["dtype"] == "bfloat16" and str(fields.get("encoding") or "none").lower() != "none":
        return place
    return leaf(
        *(kind, fields["dtype"], _shape(fields.get("shape", {}))),
        encoding=str(fields.get("encoding") or "none").lower(),
        optional=bool(fields.get("optional")),
        sample_rate=rate,
    )


def _positive(number: Any) -> int | None:
    return int(number) if number and int(number) > 0 else None


def _shape(shape: Any) -> tuple[int | None, ...]:
    sizes = shape.get("dimensions", []) if isinstance(shape, dict) else shape
    if not isinstance(sizes, list):
        raise TypeError(f"expected a list of sizes, found {type(sizes).__name__}")
    return open_shape([int(size) if isinstance(size, str) else size for size in sizes])


def _dtype(name: Any) -> ValueType:
    if name == "bfloat16":  # numpy has none. In a list it is stored as a float32 anyway.
        return np.dtype(np.float32)
    dtype = any_type(str(name))
    return dtype if isinstance(dtype, np.dtype) else bytes
