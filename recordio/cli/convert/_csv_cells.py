"""What the cells of a CSV column hold."""

from __future__ import annotations

import base64
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio.cli.convert._json_columns import JsonColumn, Misfit, parse_json
from recordio.example._dtypes import INT64, Array
from recordio.example.encode._table import Column
from recordio.example.values._inputs import objects


class EmptyText(str):
    """A cell that is two quotes. Among text it is an empty string, and not a missing value."""


EMPTY_TEXT = EmptyText()

_SPACES = " \t\u00a0\u202f\u2009"
_GAP = "[ \u00a0\u202f\u2009'\u2019]"
_SIGN = "[-+\u2212]?"
_WHOLE = "(?:0|[1-9][0-9]*)"
_LEAD = "[1-9][0-9]{0,2}"
_EXPONENT = "[eE][-+]?[0-9]{1,3}"
_MISSING = r"NA|N/A|n/a|#N/A|<NA>|NULL|null|None|\\N"


def _fraction(mark: str, other: str) -> str:
    grouped = rf"{_LEAD}(?:(?:\{other}[0-9]{{3}})+|(?:{_GAP}[0-9]{{3}})+)"
    return rf"{_SIGN}(?:(?:{_WHOLE}|{grouped})?\{mark}[0-9]+(?:{_EXPONENT})?)"


# A cell has the first form that matches. A mark in a name is the decimal mark that it implies.
_PATTERNS = {
    "int": f"-?{_WHOLE}",
    "either .": rf"{_SIGN}{_LEAD}\.[0-9]{{3}}",
    "either ,": rf"{_SIGN}{_LEAD},[0-9]{{3}}",
    "fraction .": rf"{_fraction('.', ',')}|-?{_WHOLE}\.",
    "fraction ,": _fraction(",", "."),
    "grouped .": rf"{_SIGN}{_LEAD}(?:,[0-9]{{3}}){{2,}}",
    "grouped ,": rf"{_SIGN}{_LEAD}(?:\.[0-9]{{3}}){{2,}}",
    # Longer numbers with a plus are telephone numbers.
    "spelled": rf"{_SIGN}{_LEAD}(?:{_GAP}[0-9]{{3}})+|\+(?:0|[1-9][0-9]{{0,6}})|\u2212{_WHOLE}",
    "float": rf"{_SIGN}(?:{_WHOLE}{_EXPONENT}|(?i:nan|inf|infinity))",
    "bool": "(?i:true|false)",
    "missing": f"{_MISSING}|",
}
_FORMS = {name: re.compile(pattern).fullmatch for name, pattern in _PATTERNS.items()}
_ANY_FORM = re.compile("|".join(f"(?:{each})" for each in _PATTERNS.values())).fullmatch
IS_MISSING = _FORMS["missing"]
_DIGITS = re.compile("[0-9]+").fullmatch
_BINARY = re.compile(r'\{"b64": ?"([A-Za-z0-9+/]*={0,2})"\}').fullmatch
_FORMULA = re.compile("[\t\r]|\\s*[-=+@\uff0b\uff0d\uff1d\uff20]").match
_UNIT = "[$%\u00a3\u00a5\u20ac\u20b9]"
_AMOUNT = re.compile(rf"-?{_UNIT}\s?-?[0-9][0-9.,]*|-?[0-9][0-9.,]*\s?{_UNIT}").fullmatch
_LONG_WHOLE = re.compile("\n([-+]?[0-9]{16}.*)").findall
_LONGEST_INTEGER = 40


def is_number(cell: str) -> bool:
    cell = cell.strip(_SPACES)
    return bool(_ANY_FORM(cell)) and any(map(str.isdigit, cell))


def _is_json(cell: str) -> bool:
    if not cell.startswith("["):
        return False
    try:
        return isinstance(parse_json(cell), list)
    except (ValueError, RecursionError):
        return False


def binary_cell(value: bytes) -> str:
    return f'{{"b64": "{base64.b64encode(value).decode()}"}}'


def _binary(cell: str) -> bytes | None:
    match = _BINARY(cell)
    return base64.b64decode(match[1]) if match and not len(match[1]) % 4 else None


def is_plain(text: str) -> bool:
    """Whether this cell alone shows that its column is text."""
    text = text.strip(_SPACES)
    return not (_ANY_FORM(text) or _is_json(text))


def _never_plain(text: str) -> bool:
    return bool(_FORMULA(text) or _BINARY(text))


def _is_escape(cell: str) -> bool:
    rest = cell.lstrip("'")
    return rest != cell and bool(rest) and (_never_plain(rest) or not is_plain(rest))


def escaped(text: str, is_alone: bool) -> str:
    """Put the apostrophe that spreadsheets know in front of what would not be read as text."""
    needs_it = _never_plain(text) or _is_escape(text) or (is_alone and text and not is_plain(text))
    return f"'{text}" if needs_it else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _is_escape(cell) else cell


class PlacedCell(NamedTuple):
    file: str
    line: int
    cell: str


class CsvColumn:
    """Learns from all of a column's cells what they are.

    Attributes:
        examples: The first cell of each form, and of "text", "json" and "huge".
    """

    def __init__(self, as_text: bool) -> None:
        self.examples: dict[str, PlacedCell] = {}
        self.numbers = self.texts = 0
        self.has_escapes = False
        self._as_text = as_text
        self._json = JsonColumn()
        self._least = self._most = 0
        self._is_inexact = self._has_binary = False

    def learn(self, cells: Sequence[str], file: str, lines: Sequence[int]) -> None:
        if not self._as_text and not self._has_binary and '{"b64"' in "".join(cells):
            self._has_binary = any(_binary(cell) is not None for cell in cells)
        if self.texts > self.numbers + 100:
            return
        bare = [cell.strip(_SPACES) for cell in cells]

        def note(form: str, cell: str) -> None:
            if form not in self.examples:
                self.examples[form] = PlacedCell(file, lines[bare.index(cell)], cell)

        rest = list(filter(None, bare))
        for form, matches in _FORMS.items():
            others = list(itertools.filterfalse(matches, rest))
            if len(others) < len(rest):
                note(form, next(filter(matches, rest)))
                self.numbers += (len(rest) - len(others)) * (form not in ("bool", "missing"))
                if huge := self._beyond_range(
                    form, list(filter(matches, rest)) if others else rest
                ):
                    note("huge", huge)
            rest = others
        if rest and "text" not in self.examples and self._learn_json(rest):
            note("json", rest[0])
        elif rest:
            note("text", rest[0])
            self.texts += len(rest)

    def _beyond_range(self, form: str, cells: list[str]) -> str | None:
        """Keep track of the integers, and give a cell that no 64-bit number holds."""
        if form in ("float", "fraction .", "fraction ,"):
            suspects: Iterable[str]
            suspects = (cell for cell in cells if cell[-3:].isdigit() and "e" in cell[-5:].lower())
            mark = form[-1] if form != "float" else "."
            long = _LONG_WHOLE("\n" + "\n".join(cells))
            for number in (_plain(cell, mark).partition(".") for cell in long):
                if len(number[0]) <= 20 and not number[2].strip("0"):  # Such as an id with ".0".
                    self._is_inexact |= float(number[0]) != int(number[0])
            suspects = itertools.chain(suspects, long)
            return next((c for c in suspects if math.isinf(float(_plain(c, mark)))), None)
        if form not in ("int", "spelled", "grouped .", "grouped ,"):
            return None
        if len(longest := max(cells, key=len)) > _LONGEST_INTEGER:
            return longest
        values = list(map(int, cells if form == "int" else (_plain(cell, "") for cell in cells)))
        self._least, self._most = min(self._least, *values), max(self._most, *values)
        if self._least < -(2**63) or self._most >= (2**63 if self._least < 0 else 2**64):
            return longest
        if len(longest) > 15:
            self._is_inexact |= any(float(value) != value for value in values)
        return None

    def _learn_json(self, cells: list[str]) -> bool:
        try:
            if not all(cell.startswith("[") for cell in cells):
                return False
            self._json.column(list(map(parse_json, cells)), np.ones(len(cells), bool))
        except (ValueError, RecursionError, Misfit):
            return False
        return not self._json.is_uneven

    @property
    def _forms(self) -> set[str]:
        return self.examples.keys() - {"missing"}

    @property
    def marks(self) -> set[str]:
        """The decimal marks that its cells leave no doubt about."""
        return {form[-1] for form in self._forms if form.startswith(("fraction", "grouped"))}

    @property
    def is_numeric(self) -> bool:
        is_other = self._as_text or self._forms & {"text", "json", "bool", "huge"}
        return bool(self._forms) and not is_other

    @property
    def has_marks(self) -> bool:
        return any(form[-1] in ".," for form in self.examples)

    def reading(self, mark: str) -> str:
        """It changes whenever cells that were read before would now be read in another way."""
        return f"{self.form(mark)} {mark if self.has_marks and self.is_numeric else '.'}"

    def form(self, mark: str) -> Any:
        """The dtype, or for JSON that and the depth, if `mark` is the decimal mark."""
        forms = self._forms
        if self._as_text or self._has_binary:
            return bytes if self._has_binary else str
        if forms == {"json"}:
            return self._json.form
        if forms == {"bool"}:
            return np.dtype(bool)
        if not self.is_numeric or self.marks - {mark}:
            return str
        if forms.isdisjoint({"float", f"fraction {mark}", f"either {mark}"}):
            return INT64 if self._most < 2**63 else np.dtype(np.uint64)
        return str if self._is_inexact else np.dtype(np.float64)

    def doubt(self, mark: str) -> tuple[PlacedCell, str] | None:
        """A cell that made text of what are mostly numbers, and what is wrong with it."""
        if self._as_text or self.form(mark) is not str:
            return None
        if (first := self.examples.get("text")) and _AMOUNT(first.cell):
            return first, "has a unit"
        if not self.numbers:
            return None
        if example := self.examples.get("text") or self.examples.get("bool"):
            is_meant = _DIGITS(example.cell) or _is_escape(example.cell)
            return None if is_meant or self.texts > self.numbers else (example, "is no number")
        if example := self.examples.get("huge"):
            return example, "does not fit in 64 bits"
        for form, example in self.examples.items():
            if form.startswith(("fraction", "grouped")) and form[-1] != mark:
                return example, f"does not have {mark!r} as its decimal mark"
        start = next(iter(self.examples.values()))
        return start, "starts a column that no one type of number holds exactly"

    def column(self, cells: Sequence[str], mark: str) -> Column:
        form = self.form(mark)
        if form is str or form is bytes:
            texts = [str(cell) for cell in cells if cell or cell is EMPTY_TEXT]
            present = np.array([bool(cell) or cell is EMPTY_TEXT for cell in cells], bool)
            plain = [unescaped(text) if text[:1] == "'" else text for text in texts]
            self.has_escapes |= plain != texts
            if form is bytes:
                pairs = zip(map(_binary, texts), plain, strict=True)
                values = [text.encode() if value is None else value for value, text in pairs]
                return Column(bytes, objects(values), present)
            return Column(str, objects(plain), present)
        bare = [cell.strip(_SPACES) for cell in cells]
        if "missing" in self.examples:
            bare = ["" if IS_MISSING(cell) else cell for cell in bare]
        present = np.fromiter(map(bool, bare), bool, len(bare))
        bare = list(filter(None, bare))
        if isinstance(form, tuple):
            return self._json.column(list(map(parse_json, bare)), present)
        return Column(form, _numbers(bare, form, mark), present)


def _plain(cell: str, mark: str) -> str:
    """A number as Python spells it."""
    cell = re.sub(f"{_GAP}|[{'.,'.replace(mark, '')}]", "", cell)
    return cell.replace(",", ".").replace("\u2212", "-")


def _numbers(cells: list[str], dtype: np.dtype[Any], mark: str) -> Array:
    if dtype.kind == "b":
        return np.array([cell[0] in "tT" for cell in cells], bool)
    if cells and re.search(f"{_GAP}|[,\u2212{'.' * (mark != '.')}]", whole := "\n".join(cells)):
        cells = _plain(whole, mark).split("\n")
    return np.fromiter(map(float if dtype.kind == "f" else int, cells), dtype, len(cells))
