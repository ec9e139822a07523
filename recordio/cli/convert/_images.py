"""Reads a folder of images that has one subfolder for each class."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from recordio.cli._status import UsageError
from recordio.cli.convert._source import Notes, Options, Source, listed
from recordio.cli.output._terminal import counted
from recordio.errors import ParseError
from recordio.example._dtypes import INT64
from recordio.example.encode._table import Column, Table
from recordio.example.values._inputs import objects

_SUFFIX = re.compile(r"(?i)\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|p[bgpn]m|avif|heic)$")
_SIGNATURE = re.compile(
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|BM|RIFF....WEBP|II[*+]\0|MM\0[*+]|P[1-7]\s|....ftyp"
)
_SPLIT = re.compile(
    r"(?i)(?:[a-z]+[-_])?(train(?:ing)?|val(?:id(?:ation)?)?|dev|eval|test(?:ing)?)"
    r"[-_ ]?(?:set|data|images)?[0-9]*"
).fullmatch
_HEAD_SIZE = 16
_TABLE_BYTES = 1 << 22
_ROW_COST = 512


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        shown = [each for each in found if each.name[0] != "." and each.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: entry.name)


def _files(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:
        raise ParseError("this link leads to a folder that holds it", folder)
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _files(entry.path, (*above, real))
        else:
            yield entry.path


def _has_images(folder: str) -> bool:
    return any(map(_is_image, _files(folder)))


def is_image_folder(path: str) -> bool:
    return os.path.isdir(path) and any(map(_SUFFIX.search, _files(path)))


def _is_image(path: str) -> bool:
    if os.path.splitext(path)[1] or not os.path.isfile(path):
        return bool(_SUFFIX.search(path))
    with open(path, "rb") as file:
        return file.read(4).startswith((b"\xff\xd8\xff", b"\x89PNG", b"GIF8"))


def _at_level(folder: str, level: int) -> tuple[list[str], list[str]]:
    """The folders that lie `level` deep, and the files outside them."""
    folders, files = [folder], []
    for _ in range(level):
        entries = [entry for each in folders for entry in _entries(each)]
        files += [entry.path for entry in entries if not entry.is_dir()]
        folders = [entry.path for entry in entries if entry.is_dir()]
    return folders, files


def _names(folders: list[str]) -> list[str]:
    return sorted(set(map(os.path.basename, folders)))


def _refuse_other_layouts(folder: str, folders: list[str], loose: list[str]) -> None:
    """The subfolders may be splits, or parts of one set, with the classes below them."""
    filled = list(filter(_has_images, folders))
    inner = {each: list(filter(_has_images, _at_level(each, 1)[0])) for each in filled}
    deeper = [path for paths in inner.values() for path in paths]
    splits = [each for each in filled if _SPLIT(os.path.basename(each))]
    # "train" alone may be a class, and a lone inner name such as "images" is none.
    is_split = len(splits) > 1 or any(inner[each] for each in splits)
    kinds = len(_names(deeper))
    is_nested = kinds > 1 and (kinds < len(deeper) or len(filled) == 1)
    if is_split or is_nested:
        below = f", 2 for {listed(_names(deeper))}" if deeper else ""
        reason = (
            "its subfolders may be splits or groups, and not classes; convert each of them, or"
            f" name the classes with --class-level: 1 for {listed(_names(folders))}{below}"
        )
        raise ParseError(reason, folder)
    if stray := next(filter(_is_image, loose), None):
        reason = "it lies in no class's folder; move it, or pass --class-level 1 to leave it out"
        raise ParseError(reason, stray)


def _training_classes(folder: str, own: list[str]) -> list[str]:
    """A split that lacks some classes must still number the others as the training split does."""
    parent, name = os.path.split(os.path.abspath(folder))
    if not (split := _SPLIT(name)):
        return own
    for word in ("train", "training", "Train", "Training", "TRAIN"):
        beside = os.path.join(parent, name[: split.start(1)] + word + name[split.end(1) :])
        if os.path.isdir(beside):
            names = _names(_at_level(beside, 1)[0])
            return names if set(own) <= set(names) else own
    return own


class ImageSource(Source):
    extras: ClassVar[tuple[str, ...]] = ("class_name", "file_name")

    def __init__(self, folder: str, options: Options, notes: Notes) -> None:
        super().__init__([], options, notes)
        self._folder = folder
        self._folders, self._loose = _at_level(folder, options.class_level or 1)
        if not any(map(_has_images, self._folders)):
            raise ParseError("expected one subfolder of images for each class, found none", folder)
        if options.class_level is None:
            _refuse_other_layouts(folder, self._folders, self._loose)
        self._classes = _training_classes(folder, _names(self._folders))

    def refuse_inside(self, target: str) -> None:
        """It could be one of the images."""
        for each in self._folders:
            folder = os.path.join(os.path.realpath(each), "")
            if os.path.realpath(target).startswith(folder):
                raise UsageError(f"{target!r} lies among the source's images; choose another place")

    def tables(self) -> Iterator[Table]:
        return self._tables(-1)

    def preview(self) -> Iterator[Table]:
        return self._tables(_HEAD_SIZE)

    def _tables(self, limit: int) -> Iterator[Table]:
        rows: list[tuple[Any, ...]] = []
        size = 0
        for label, path in self._images():
            name = os.path.relpath(path, self._folder)
            if name.encode(errors="ignore").decode() != name:
                raise ParseError("its name is not valid Unicode; rename it", path)
            if not os.path.isfile(path):
                raise ParseError("it is no regular file, nor a link to one", path)
            with open(path, "rb") as file:
                content = file.read(limit)
            if not _SIGNATURE.match(content):
                found = f"one that starts with {content[:_HEAD_SIZE]!r}" if content else "nothing"
                raise ParseError(f"expected an image, found {found}; remove or replace it", path)
            # A preview must not pass for text, as a few bytes of some formats would.
            rows.append((content if limit < 0 else b"\xff", label, self._classes[label], name))
            if (size := size + len(content) + _ROW_COST) >= _TABLE_BYTES:
                yield self._table(rows)
                rows, size = [], 0
        if rows:
            yield self._table(rows)

    def _images(self) -> Iterator[tuple[int, str]]:
        skipped, example = len(self._loose), next(iter(self._loose), None)
        labels = {name: label for label, name in enumerate(self._classes)}
        empty = dict(labels)
        for folder in self._folders:
            name = os.path.basename(folder)
            for path in _files(folder):
                if _is_image(path):
                    empty.pop(name, None)
                    yield labels[name], path
                else:
                    skipped, example = skipped + 1, example or path
        self.notes.add(f"the labels count the subfolders from 0: {listed(self._classes)}")
        if skipped:
            self.notes.warn(
                f"left out {counted(skipped, 'file')}, such as {example!r}, since only the images"
                " in subfolders count"
            )
        if empty:
            self.notes.warn(f"these classes have a label but no image: {listed(empty)}")

    def _table(self, rows: list[tuple[Any, ...]]) -> Table:
        images, labels, classes, names = map(list, zip(*rows, strict=True))
        columns = {
            "image": Column.of(bytes, objects(images)),
            "label": Column.of(INT64, np.array(labels, INT64)),
            "class_name": Column.of(str, objects(classes)),
            "file_name": Column.of(str, objects(names)),
        }
        return Table(len(rows), {key: each for key, each in columns.items() if self.wants(key)})
