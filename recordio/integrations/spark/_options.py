"""The data source's options. Spark gives them as text, with the names in lower case."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from recordio.sources._decoders import SAMPLE_BYTES
from recordio.storage._compression import Compression
from recordio.storage.publish import checked_level
from recordio.storage.remote._url import without_file_scheme

Choice = TypeVar("Choice")

_COMMON = ("path", "compression", "codec", "recordType", "sequenceFeatures")
_READING = (*_COMMON, "paths", "on_corrupt", "splitSize", "sampleSize")
_WRITING = (*_COMMON, "level")
_HADOOP_CODECS = "org.apache.hadoop.io.compress."
_COMPRESSIONS: dict[str, Compression] = {
    "auto": "auto",
    "none": "none",
    "uncompressed": "none",
    "": "none",
    "gzip": "gzip",
    "zlib": "zlib",
    "deflate": "zlib",
    f"{_HADOOP_CODECS}GzipCodec": "gzip",
    f"{_HADOOP_CODECS}DefaultCodec": "zlib",
    f"{_HADOOP_CODECS}DeflateCodec": "zlib",
}
_RECORD_TYPES = {name: name for name in ("auto", "Example", "SequenceExample", "ByteArray")}


class ReadOptions(NamedTuple):
    paths: str | list[str]
    compression: Compression
    record_type: str
    sequences: tuple[str, ...]
    skips: bool
    split_size: int | None
    sample_size: int | None


class WriteOptions(NamedTuple):
    path: str
    compression: Compression
    record_type: str
    sequences: tuple[str, ...]
    level: int | None


def read_options(options: Mapping[str, str]) -> ReadOptions:
    given = _named(options, _READING, "reading")
    paths = json.loads(given.get("paths", "[]")) + ([given["path"]] if "path" in given else [])
    if not paths:
        raise ValueError("expected a path, as in .load(path), found none")
    sample_size = _size(given, "sampleSize")
    return ReadOptions(
        _path(paths[0]) if len(paths) == 1 else [_path(path) for path in paths],
        *_common(given),
        skips=_choice(given, "on_corrupt", {"raise": False, "skip": True}),
        split_size=_size(given, "splitSize"),
        sample_size=SAMPLE_BYTES if sample_size is None else sample_size or None,
    )


def write_options(options: Mapping[str, str]) -> WriteOptions:
    given = _named(options, _WRITING, "writing")
    if "path" not in given:
        raise ValueError("expected a folder, as in .save(path), found none")
    level = given.get("level")
    if level is not None and not re.fullmatch("[0-9]", level):
        raise ValueError(f"level must be from 0 to 9, found {level!r}")
    chosen = WriteOptions(
        _path(given["path"]), *_common(given), None if level is None else checked_level(int(level))
    )
    if level is not None and chosen.compression in ("auto", "none"):
        raise ValueError("level needs a codec; add the option compression=gzip or compression=zlib")
    return chosen


def _named(options: Mapping[str, str], known: tuple[str, ...], use: str) -> dict[str, str]:
    """An unknown option is refused: ignoring one like `pathGlobFilter` would give other rows."""
    names = {name.replace("_", "").lower(): name for name in known}
    given = {}
    for key, value in options.items():
        if (name := names.get(key.replace("_", "").lower())) is None:
            raise ValueError(f"there is no option {key!r} for {use}; there are {', '.join(known)}")
        given[name] = value
    return given


def _common(given: Mapping[str, str]) -> tuple[Compression, str, tuple[str, ...]]:
    chosen = {_choice(given, name, _COMPRESSIONS) for name in ("compression", "codec")} - {"auto"}
    if len(chosen) > 1:
        raise ValueError("the options compression and codec disagree; give one of them")
    names = (name.strip() for name in given.get("sequenceFeatures", "").split(","))
    sequences = tuple(filter(None, names))
    record_type = _choice(given, "recordType", _RECORD_TYPES)
    if sequences and record_type == "ByteArray":
        raise ValueError("recordType=ByteArray has no features, so leave out sequenceFeatures")
    return chosen.pop() if chosen else "auto", record_type, sequences


def _choice(given: Mapping[str, str], name: str, choices: Mapping[str, Choice]) -> Choice:
    """The first choice is the default."""
    for text, choice in choices.items():
        if given.get(name, text).lower() == text.lower():
            return choice
    raise ValueError(
        f"{name} must be one of {', '.join(map(repr, choices))}, found {given[name]!r}"
    )


def _size(given: Mapping[str, str], name: str) -> int | None:
    if name not in given:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,18}) ?(?:([kmgt])i?)?b?", given[name].lower())):
        raise ValueError(f"{name} must be a size such as 1000, 64k or 128m, found {given[name]!r}")
    return int(match[1]) << 10 * " kmgt".index(match[2] or " ")


def _path(path: str) -> str:
    if not path:
        raise ValueError("the path is empty")
    # Hadoop writes file:/folder, with one slash.
    return without_file_scheme(re.sub(r"(?i)^file:/(?!/)", "file:///", path))
