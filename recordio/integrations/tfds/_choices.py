"""What `load(decode=)` says of each feature."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio.errors import SchemaError
from recordio.example._spec_arguments import feature_key
from recordio.example._spec_bases import EncodedSpec, Spec
from recordio.example._specs import as_spec
from recordio.example.parse._diagnose import listed_keys
from recordio.integrations.tfds._features import FeatureInfo

PICTURES = ("image", "video")


class Choice(NamedTuple):
    """One leaf of the result.

    Attributes:
        stored: The leaf that it is made from. Only a further view has another path than that.
        how: Its spec, True for what the folder describes, or False for the stored bytes.
    """

    leaf: FeatureInfo
    stored: FeatureInfo
    how: Spec | bool


def choices_of(leaves: Sequence[FeatureInfo], decode: Any) -> list[Choice]:
    """Of several paths that lead to a leaf, the longest decides."""
    given = dict(_flattened(decode, "")) if isinstance(decode, Mapping) else {"": bool(decode)}
    by_key = {leaf.key: leaf for leaf in leaves}
    folders = {folder for key in by_key for folder in _folders_of(key)}
    choices = {}
    for key, leaf in by_key.items():
        nearest = next((given[folder] for folder in _folders_of(key) if folder in given), True)
        choices[key] = Choice(leaf, leaf, bool(nearest) or leaf.kind not in PICTURES)
    for key, how in given.items():
        source = key if isinstance(how, bool) else how._value_key or key
        if isinstance(how, bool) and key in folders:
            continue
        if source in folders or key in folders:
            raise SchemaError("a spec decodes one feature, but this path leads to several", key)
        if source not in by_key:
            raise SchemaError(f"the data set has only the features {listed_keys(by_key)}", source)
        leaf = stored = by_key[source]
        if source != key:
            if not isinstance(how, EncodedSpec) or not choices.keys().isdisjoint(paths_to(key)):
                reason = "value_key adds an image, a tensor or raw memory, outside other features"
                raise SchemaError(reason, key)
            leaf = dataclasses.replace(stored, path=tuple(key.split("/")))
            folders.update(_folders_of(key))
        choices[key] = Choice(leaf, stored, how)
    return list(choices.values())


def _flattened(decode: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Spec | bool]]:
    for name, how in decode.items():
        key = prefix + feature_key(name, "a path in decode")
        if isinstance(how, Mapping):
            yield from _flattened(how, f"{key}/")
        else:
            yield key, bool(how) if isinstance(how, (bool, np.bool_)) else as_spec(key, how)


def _folders_of(key: str) -> Iterator[str]:
    """From the nearest to the root, which is ""."""
    while key:
        yield (key := key.rpartition("/")[0])


def paths_to(key: str) -> list[str]:
    """Every path that selects a leaf."""
    return [key, *filter(None, _folders_of(key))]
