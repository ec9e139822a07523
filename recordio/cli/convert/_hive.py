"""The columns that a partitioned table keeps in the names of its folders, such as `day=1/`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote

import numpy as np

from recordio.example._dtypes import INT64
from recordio.example.encode._table import Column

_NULL = "__HIVE_DEFAULT_PARTITION__"
_PAIR = re.compile("([^=]+)=([^=]*)").fullmatch
_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}").fullmatch


def _decoded(text: str) -> str | None:
    try:
        return unquote(text, errors="strict").encode().decode()
    except UnicodeError:
        return None


def _values(folders: list[str], shared: int) -> dict[str, str]:
    """Of the folders that all files share, only those right above the rest are the table's."""
    while shared and _PAIR(folders[shared - 1]):
        shared -= 1
    pairs = (match.groups() for match in map(_PAIR, folders[shared:]) if match)
    decoded = ((_decoded(key), _decoded(value)) for key, value in pairs)
    return {key: value for key, value in decoded if key and value is not None}


class Partitions:
    """A key's values are integers if all of them are written as such, and otherwise text.

    Attributes:
        keys: Those that any file has.
        constant: Those of them that have one value for all files.
    """

    def __init__(self, names: Sequence[str]) -> None:
        paths = [name.partition("?")[0] if "://" in name else name for name in names]
        folders = [path.replace(os.sep, "/").split("/")[:-1] for path in paths]
        shared = len(
            list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))
        )
        found = [_values(each, shared) for each in folders]
        self._by_file = dict(zip(names, found, strict=True))
        self.keys = list({key: None for each in found for key in each})
        self.constant = {key for key in self.keys if len({each.get(key) for each in found}) == 1}
        pairs = (pair for each in found for pair in each.items())
        self._texts = {key for key, value in pairs if value != _NULL and not _INTEGER(value)}

    def column(self, name: str, key: str, count: int) -> Column:
        """For `count` records of the file `name`."""
        value, is_text = self._by_file[name].get(key, _NULL), key in self._texts
        if value == _NULL:
            return Column.absent(str if is_text else INT64, count)
        if is_text:
            return Column.of(str, np.full(count, value, object))
        return Column.of(INT64, np.full(count, int(value), INT64))
