"""What a TFDS folder says about itself: its splits, its shards and its features."""

from __future__ import annotations

import dataclasses
import errno
import glob
import json
import os
import re
from typing import Any, NamedTuple

from recordio.errors import SchemaError
from recordio.integrations.tfds._features import FeatureInfo, fields_of, leaves_of
from recordio.storage._listing import Listing
from recordio.storage._location import SeekableLocation
from recordio.storage._paths import expand_paths
from recordio.storage._side_files import CATALOGUE, TFDS_FORMATS
from recordio.storage.remote._url import has_query, is_url, public_name, without_file_scheme

_DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MAX_FILE_BYTES = 1 << 28
_MAX_RECORDS = 1 << 48


class Split(NamedTuple):
    """The shards' paths in order, and how many records each should hold."""

    files: tuple[str, ...]
    counts: tuple[int, ...]


class Folder(NamedTuple):
    """A TFDS folder. `splits` names the shards of `file_format`, which is readable if any is."""

    path: str
    name: str
    version: str
    config: str
    file_format: str
    splits: dict[str, Split]
    features: list[FeatureInfo]


def describe_folder(path: str | os.PathLike[str]) -> Folder | None:
    """Describe the TFDS folder at or just below `path`, or give None if it is anything else.

    Raises:
        SchemaError: Its description is malformed, or `path` holds several data sets.
    """
    folder = _located(without_file_scheme(os.fsdecode(path)))
    if folder is None or (info := _read(folder, CATALOGUE)) is None:
        return None
    if (features := _read(folder, "features.json")) is None:
        return None
    name = "features.json"
    try:
        leaves = [_with_names(leaf, folder) for leaf in leaves_of(json.loads(features))]
        name = CATALOGUE
        return _described(folder, fields_of(json.loads(info)), leaves)
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        file = os.path.join(public_name(folder), name)
        raise SchemaError(f"{file!r} cannot be read: {cause}") from None


def open_folder(path: str | os.PathLike[str]) -> Folder:
    folder = describe_folder(path)
    if folder is None:
        raise FileNotFoundError(
            errno.ENOENT,
            f"expected a TFDS folder, which has {CATALOGUE} and features.json; recordio.Dataset"
            " reads shards without them",
            public_name(os.fsdecode(path)),
        )
    if folder.file_format not in TFDS_FORMATS:
        raise SchemaError(
            f"expected TFRecord or ArrayRecord shards in {public_name(folder.path)!r}, found the"
            f" file format {folder.file_format!r}"
        )
    return folder


def _located(path: str) -> str | None:
    """People often name the data set's folder, and not that of its config and version."""
    if is_url(path):
        return None if glob.has_magic(path) or has_query(path) else path
    if not os.path.isdir(path):
        return None
    for levels in ("", "*", "*/*"):
        if found := sorted(glob.glob(os.path.join(glob.escape(path), levels, CATALOGUE))):
            if len(found) > 1:
                choices = ", ".join(repr(os.path.dirname(each)) for each in found[:20])
                raise SchemaError(f"{path!r} holds several TFDS folders; choose one of {choices}")
            return os.path.dirname(found[0])
    return None


def _read(folder: str, name: str) -> bytes | None:
    path = os.path.join(folder, name)
    if not is_url(path) and not os.path.isfile(path):
        return None
    try:
        file = expand_paths(path, Listing(bool))[0]
    except (FileNotFoundError, NotADirectoryError):
        return None
    assert isinstance(file, SeekableLocation)
    if (size := file.stamp().size) > _MAX_FILE_BYTES:
        raise SchemaError(f"{file.name!r} has over {_MAX_FILE_BYTES >> 20} MiB")
    return file.read_at(0, size)


def _with_names(leaf: FeatureInfo, folder: str) -> FeatureInfo:
    if leaf.kind not in ("class_label", "image"):  # A segmentation mask has classes too.
        return leaf
    stem = "-".join(name.replace("/", ".") for name in leaf.path)
    try:
        text = _read(folder, f"{stem}.labels.txt")
    except PermissionError:  # How a host that may not be listed says that there is no such file.
        text = None
    if text is None:
        return leaf
    lines = text.decode("utf-8-sig", "replace").split("\n")
    names = tuple(filter(None, map(str.strip, lines)))
    return dataclasses.replace(leaf, names=names, num_classes=leaf.num_classes or len(names))


def _described(path: str, info: dict[str, Any], features: list[FeatureInfo]) -> Folder:
    formats = [info.get("fileformat") or "tfrecord", *info.get("alternativefileformats", [])]
    file_format = next((each for each in TFDS_FORMATS if each in formats), str(formats[0]))
    splits = {}
    for split in map(fields_of, info.get("splits", [])):
        counts = tuple(int(count) for count in split.get("shardlengths", []))
        if min(counts, default=0) < 0 or sum(counts) > _MAX_RECORDS:
            raise ValueError(f"the shard lengths of {split['name']!r} are out of range")
        template = split.get("filepathtemplate") or _DEFAULT_TEMPLATE
        words = {"DATASET": info["name"], "SPLIT": split["name"], "FILEFORMAT": file_format}
        files = (_shard_name(template, words, shard, len(counts)) for shard in range(len(counts)))
        splits[str(split["name"])] = Split(tuple(f"{path.rstrip('/')}/{f}" for f in files), counts)
    name, version, config = (
        str(info.get(field, "")) for field in ("name", "version", "configname")
    )
    return Folder(path, name, version, config, file_format, splits, features)


def _shard_name(template: str, words: dict[str, str], shard: int, shards: int) -> str:
    width = max(5, len(str(shards)))
    index, count = f"{shard:0{width}}", f"{shards:0{width}}"
    words = words | {
        "SHARD_INDEX": index,
        "NUM_SHARDS": count,
        "SHARD_X_OF_Y": f"{index}-of-{count}",
    }
    return re.sub(r"\{(\w+)\}", lambda match: words[match[1]], template)
