"""Reads a folder of images that has one subfolder for each class."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from recordio.cli._convert._source import Notes, Options, Source, listed
from recordio.cli._status import UsageError
from recordio.cli._terminal import counted
from recordio.errors import ParseError
from recordio.example._dtypes import INT64
from recordio.example._encoder_inputs import objects
from recordio.example._table import Column, Table

_SUFFIX = re.compile(r"(?i)\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|p[bgpn]m|avif|heic)$")
_SIGNATURE = re.compile(
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|BM|RIFF....WEBP|II[*+]\0|MM\0[*+]|P[1-7]\s|....ftyp"
)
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
    return any(map(_SUFFIX.search, _files(folder)))


def is_image_folder(path: str) -> bool:
    return os.path.isdir(path) and _has_images(path)


class ImageSource(Source):
    extras: ClassVar[tuple[str, ...]] = ("class_name", "file_name")

    def __init__(self, folder: str, options: Options, notes: Notes) -> None:
        super().__init__([], options, notes)
        self._folder = folder
        self._classes = [each.name for each in _entries(folder) if each.is_dir()]
        if not any(_has_images(os.path.join(folder, name)) for name in self._classes):
            raise ParseError("expected one subfolder of images for each class, found none", folder)

    def refuse_inside(self, target: str) -> None:
        """It could be one of the images."""
        for name in self._classes:
            folder = os.path.join(os.path.realpath(os.path.join(self._folder, name)), "")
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
        loose = [each.path for each in _entries(self._folder) if not each.is_dir()]
        skipped, example = len(loose), next(iter(loose), None)
        empty, is_flat = [], False
        for label, name in enumerate(self._classes):
            folder, count = os.path.join(self._folder, name), 0
            for path in _files(folder):
                if _SUFFIX.search(path):
                    count += 1
                    is_flat = is_flat or os.path.dirname(path) == folder
                    yield label, path
                else:
                    skipped, example = skipped + 1, example or path
            if not count:
                empty.append(name)
        self.notes.add(f"the labels count the subfolders from 0: {listed(self._classes)}")
        if skipped:
            self.notes.warn(
                f"left out {counted(skipped, 'file')}, such as {example!r}, since only the images"
                " in subfolders count"
            )
        if empty:
            self.notes.warn(f"these subfolders have a label but no image: {listed(empty)}")
        if not is_flat:
            self.notes.warn(
                "all the images lie deeper down; if the subfolders are splits and not classes,"
                " convert each of them"
            )

    def _table(self, rows: list[tuple[Any, ...]]) -> Table:
        images, labels, classes, names = map(list, zip(*rows, strict=True))
        columns = {
            "image": Column.of(bytes, objects(images)),
            "label": Column.of(INT64, np.array(labels, INT64)),
            "class_name": Column.of(str, objects(classes)),
            "file_name": Column.of(str, objects(names)),
        }
        return Table(len(rows), {key: each for key, each in columns.items() if self.wants(key)})
