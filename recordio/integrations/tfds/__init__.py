"""Folders that TensorFlow Datasets wrote, RLDS included, read without TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from recordio.errors import SchemaError
from recordio.example._decoding import Decoder, Features
from recordio.example.parse._diagnose import listed_keys
from recordio.integrations.tfds._decoder import NestedParser
from recordio.integrations.tfds._features import FeatureInfo, nested
from recordio.integrations.tfds._folder import open_folder
from recordio.integrations.tfds._splits import portions_of
from recordio.loading._dataset import Dataset
from recordio.loading._portions import Portion, PortionSource
from recordio.storage._damage import DamageLog

__all__ = ["FeatureInfo", "load"]


def load(
    folder: str | os.PathLike[str],
    split: str,
    features: Sequence[str] | None = None,
    decode: bool = True,
    *,
    on_corrupt: str = "raise",
) -> Dataset:
    """Open a split as a `Dataset` of nested dicts, which `Loader` takes in place of paths.

    A sequence, such as an episode's steps, is a dict of `[T, ...]` arrays, and of `RaggedArray`s
    in a batch. The data set's `features` is a nested dict of `FeatureInfo`, with the class names.

    Args:
        folder: The path or URL of the folder with dataset_info.json and features.json.
        split: Such as "train", "train[:80%]", "train[10:20]", "train+test" or "all".
        features: The "/"-joined paths to decode, each of a leaf or of all below it. None for all.
        decode: False leaves images and video frames as bytes, for `recordio.decode_image`.
        on_corrupt: "raise", or "skip" to leave out what is damaged, warn, and list it in `skipped`.

    Raises:
        FileNotFoundError: It is no TFDS folder, or one of the split's shards is missing.
        SchemaError: Its description is malformed, or a feature is unknown or cannot be decoded.
        ValueError: The split is unknown or out of range.
    """
    log, found = DamageLog(on_corrupt), open_folder(folder)
    portions = portions_of(split, found.splits)
    return Dataset._of(_Source(portions, found.features, features, bool(decode), log.skips), log)


class _Source(PortionSource):
    def __init__(
        self,
        portions: Sequence[Portion],
        leaves: list[FeatureInfo],
        features: Features,
        decodes_images: bool,
        skips: bool,
    ) -> None:
        self._leaves = leaves
        self._decodes_images = decodes_images
        self._chosen(features)  # A misspelt path is refused before any shard is opened.
        super().__init__(portions, features, skips)
        _ = self.decoder

    def _chosen(self, features: Any) -> list[FeatureInfo] | None:
        """None for specs or `bytes`, which read the records as they are stored."""
        if features is None:
            return self._leaves
        if features is bytes or isinstance(features, Mapping):
            return None
        if not isinstance(features, (list, tuple)) or not features:
            raise SchemaError(f"features must be a list of paths or None, found {features!r}")
        for path in features:
            if not any(_is_under(leaf, path) for leaf in self._leaves):
                known = listed_keys([leaf.key for leaf in self._leaves])
                raise SchemaError(f"the data set has only the features {known}", path)
        return [leaf for leaf in self._leaves if any(_is_under(leaf, path) for path in features)]

    def _decoder_for(self, features: Features) -> Decoder:
        if (leaves := self._chosen(features)) is None:
            return super()._decoder_for(features)
        parser = NestedParser(leaves, self._decodes_images)
        return Decoder(parser.parser.features, parser.decode, None, parser.runs_python)

    @property
    def features(self) -> Any:
        if (leaves := self._chosen(self._features)) is None:
            return super().features
        return nested((leaf.path, leaf) for leaf in leaves)

    @property
    def runs_python(self) -> bool:  # type: ignore[override]
        parser = getattr(self.decoder.decode, "__self__", None)
        return parser.runs_python if isinstance(parser, NestedParser) else super().runs_python


def _is_under(leaf: FeatureInfo, path: object) -> bool:
    return isinstance(path, str) and f"{leaf.key}/".startswith(f"{path}/")
