"""Folders that TensorFlow Datasets wrote, RLDS included, read without TensorFlow."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from recordio.errors import SchemaError
from recordio.example._decoding import Decoder
from recordio.example.parse._diagnose import listed_keys
from recordio.integrations.tfds._choices import Choice, choices_of, paths_to
from recordio.integrations.tfds._decoder import NestedParser
from recordio.integrations.tfds._features import FeatureInfo, nested
from recordio.integrations.tfds._folder import open_folder
from recordio.integrations.tfds._splits import portions_of
from recordio.sources._dataset import Dataset
from recordio.sources._feed import RecordFeed
from recordio.sources._files import open_files
from recordio.sources._take import Range, Take
from recordio.storage._damage import DamageLog

__all__ = ["FeatureInfo", "load"]


def load(
    folder: str | os.PathLike[str],
    split: str,
    features: Sequence[str] | None = None,
    decode: bool | Mapping[str, Any] = True,
    *,
    on_corrupt: str = "raise",
) -> Dataset:
    """Open a split as a `Dataset` of nested dicts, which `Loader` takes in place of paths.

    The data set's `features` is a nested dict of `FeatureInfo`, which describes what is stored and
    has the class names. A shard with more or fewer records than the folder lists is damaged.

    A sequence, such as an episode's steps, is a dict of `[T, ...]` arrays, and of `RaggedArray`s in
    a batch. Its elements are an object array if their shapes differ within the batch. An optional
    tensor is a masked array, whose `filled()` gives what TFDS gives. If its shape varies, a missing
    one is empty, or None if it is encoded. Audio with `lazy_decode` is `bytes`.

    An unencoded float64 has only float32's precision, since TFDS stores it so, and an unencoded
    bfloat16 is given as float32. A zlib tensor may inflate to 1 GiB, and features may nest 64 deep.

    Args:
        folder: The path or URL of the folder with dataset_info.json and features.json. A local path
            may be up to two levels above it, if it holds only one such folder.
        split: Such as `train`, `train[:80%]`, `train[10:20]`, `train[2shard]`, `train+test` or
            `all`. Percentages are rounded to the nearest record, as in TFDS. When skipping, a bound
            inside a damaged shard counts its intact records.
        features: The "/"-joined paths to decode, each of a leaf or of all below it. None for all.
        decode: False leaves images and video frames as bytes, for `recordio.decode_image`. A dict,
            which may be nested, chooses for single paths. There, False leaves the images, frames or
            encoded tensor at or below a path as bytes, and a longer path overrides it. A spec
            describes one element of the path; in a sequence it is a `FixedLenFeature`,
            `RawFeature`, `TensorFeature` or `ImageFeature`, and a record's frames share their crop.
            A spec with `value_key` adds a further view of a feature under a new path. A path that
            an `ImageFeature` follows needs one too, and must be among `features`.
        on_corrupt: "raise", or "skip" to leave out what is damaged, warn, and list it in `skipped`.

    Raises:
        FileNotFoundError: It is no TFDS folder, or one of the split's shards is missing.
        SchemaError: Its description is malformed, or a feature is unknown or cannot be decoded.
        ValueError: The split is unknown or out of range.
    """
    log, found = DamageLog(on_corrupt), open_folder(folder)
    portions = portions_of(split, found.splits)
    described = functools.partial(_decoder, choices_of(found.features, decode))
    described(features)  # A misspelt path is refused before any shard is opened.
    files = open_files([portion.path for portion in portions], "auto", log.skips)
    if files.parts != len(portions) or any(each.listed for each in files.locations):
        raise ValueError("each shard must be one file, not a folder or a pattern")
    for location, portion in zip(files.locations, portions, strict=True):
        location.catalogued = portion.total
    source = Take(files, [Range(portion.start, portion.stop) for portion in portions])
    feed = RecordFeed(source, features, log.skips, described)
    feed.prepare(False)
    return Dataset._of(feed, log)


def _decoder(choices: list[Choice], features: Any) -> tuple[Decoder, Any] | None:
    """None for specs or `bytes`, which read the records as they are stored."""
    if features is bytes or isinstance(features, Mapping):
        return None
    if features is not None:
        if not isinstance(features, (list, tuple)) or not features:
            raise SchemaError(f"features must be a list of paths or None, found {features!r}")
        leading = [set(paths_to(choice.leaf.key)) for choice in choices]
        known = set().union(*leading)
        for path in features:
            if not isinstance(path, str) or path not in known:
                keys = listed_keys([choice.leaf.key for choice in choices])
                raise SchemaError(f"the data set has only the features {keys}", path)
        wanted = set(features)
        choices = [choice for choice, paths in zip(choices, leading, strict=True) if paths & wanted]
    parser = NestedParser(choices)
    decoder = Decoder(
        parser.parser.features, parser.decode, parser.runs_python, parser.images, parser.columns
    )
    return decoder, nested((choice.leaf.path, choice.leaf) for choice in choices)
