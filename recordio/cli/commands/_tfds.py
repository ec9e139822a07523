"""What `inspect` adds for a TFDS folder: its splits, and the features as it declares them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from recordio.cli.output._terminal import counted
from recordio.example._dtypes import type_name
from recordio.integrations.tfds._features import FeatureInfo
from recordio.integrations.tfds._folder import Folder
from recordio.storage.remote._url import is_url, public_name

HEADINGS = ("feature", "kind", "dtype", "shape", "classes")
_NAMED_CLASSES = 4


def overview(folder: Folder) -> Iterator[tuple[str, str]]:
    yield "TFDS folder", " ".join(filter(None, [folder.name, folder.config, folder.version]))
    sizes = (f"{name} ({counted(sum(s.counts), 'record')})" for name, s in folder.splits.items())
    yield "Splits", ", ".join(sizes)


def row(feature: FeatureInfo) -> list[str]:
    classes = "" if feature.num_classes is None else f"{feature.num_classes:,}"
    if names := feature.names:
        classes += f": {', '.join(names[:_NAMED_CLASSES])}{', ...' * bool(names[_NAMED_CLASSES:])}"
    shape = str((*feature.sequences, *feature.shape))
    return [feature.key, feature.kind, type_name(feature.dtype), shape, classes]


def code_lines(folder: Folder) -> Iterator[str]:
    path = public_name(folder.path) if is_url(folder.path) else os.path.abspath(folder.path)
    yield ""
    yield "# Or decoded as the folder declares, for recordio.Loader(splits[name])"
    yield "from recordio.integrations import tfds"
    yield ""
    yield f"folder = {path!r}"
    yield f"splits = {{name: tfds.load(folder, name) for name in {list(folder.splits)!r}}}"


def as_json(folder: Folder) -> dict[str, Any]:
    features = {
        feature.key: {
            "kind": feature.kind,
            "dtype": type_name(feature.dtype),
            "shape": (*feature.sequences, *feature.shape),
            "classes": feature.num_classes,
            "names": feature.names,
        }
        for feature in folder.features
    }
    return {
        "name": folder.name,
        "config": folder.config,
        "version": folder.version,
        "splits": {name: sum(split.counts) for name, split in folder.splits.items()},
        "features": features,
    }
