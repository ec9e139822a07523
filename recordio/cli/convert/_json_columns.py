"""Between columns and the values that JSON has."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from recordio.cli.convert._floats import shortest
from recordio.cli.output._json_values import from_json, to_json
from recordio.example._dtypes import INT64, Array, ValueType
from recordio.example.encode._columns import row_holding
from recordio.example.encode._sparse import splits_of
from recordio.example.encode._table import Column
from recordio.example.values._inputs import objects

MAX_DEPTH = 30
_GROUPS = {bool: "true or false", int: "a number", float: "a number", str: "text", bytes: "text"}
# Infinities that were spelled out are these very objects. Any other is a number that overflowed.
_CONSTANTS = {"Infinity": math.inf, "-Infinity": -math.inf, "NaN": math.nan}
_INFINITIES = {each: each for each in _CONSTANTS.values() if math.isinf(each)}


class Misfit(Exception):
    """A value cannot join its column. The arguments are its place among those given, and why."""


def _object(pairs: list[tuple[str, Any]]) -> Any:
    if len(items := dict(pairs)) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} is there twice")
            seen.add(key)
    value = from_json(items)
    return _INFINITIES.get(value, value) if type(value) is float else value


parse_json = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_CONSTANTS.get).decode


def as_json(column: Column) -> list[Any]:
    """One value for each record that has the key."""
    values = column.values
    rows: list[Any] = to_json(shortest(values) if values.dtype.kind == "f" else values)
    for splits in reversed(column.levels):
        rows = [rows[start:stop] for start, stop in itertools.pairwise(splits.tolist())]
    return rows


def _first(values: Iterable[Any], kinds: set[type]) -> int:
    return next(at for at, value in enumerate(values) if type(value) in kinds)


def _refuse_overflow(values: list[Any]) -> None:
    for at, value in enumerate(values):
        if type(value) is float and _INFINITIES.get(value, value) is not value:
            raise Misfit(at, "a number is too large for float64; put it in quotes, or --drop it")


class JsonColumn:
    """Makes columns of one key's values, in the narrowest form that holds all it has seen."""

    def __init__(self, as_text: bool = False) -> None:
        self._as_text = as_text
        self._kinds: set[type] = set()
        self._depth = 0
        self._shallowest: int | None = None
        self._least = self._most = 0
        self._inexact: int | None = None

    @property
    def form(self) -> tuple[ValueType, int]:
        return self._dtype(), self._depth

    @property
    def is_uneven(self) -> bool:
        """Whether some single values had to become lists of one."""
        return self._shallowest is not None and self._shallowest < self._depth

    def _dtype(self) -> ValueType:
        for kind in (bytes, str):
            if kind in self._kinds:
                return kind
        if int in self._kinds and float not in self._kinds:
            return INT64 if self._most < 2**63 else np.dtype(np.uint64)
        return np.dtype(bool if bool in self._kinds else np.float64) if self._kinds else str

    def column(self, values: list[Any], present: Array) -> Column:
        """Raises `Misfit`."""
        levels: list[Array] = []
        try:
            while list in (kinds := set(map(type, values))) or len(levels) < self._depth:
                if len(levels) == MAX_DEPTH:
                    raise Misfit(0, f"its lists nest more than {MAX_DEPTH} deep")
                if kinds - {list}:
                    self._reached(len(levels))
                    values = [value if type(value) is list else [value] for value in values]
                levels.append(splits_of(np.fromiter(map(len, values), np.int64, len(values))))
                values = list(itertools.chain.from_iterable(values))
            self._depth = len(levels)
            if values:
                self._reached(len(levels))
            array = self._array(values, kinds)
        except Misfit as misfit:
            raise Misfit(row_holding(levels, misfit.args[0]), misfit.args[1]) from None
        return Column.nested(self._dtype(), array, levels, present)

    def _reached(self, depth: int) -> None:
        self._shallowest = depth if self._shallowest is None else min(self._shallowest, depth)

    def _array(self, values: list[Any], kinds: set[type]) -> Array:
        if strange := kinds - _GROUPS.keys():
            at = _first(values, strange)
            found = "null" if values[at] is None else "an object that is not like its neighbours"
            raise Misfit(
                at, f"a list holds {found}, which cannot be converted; --drop leaves it out"
            )
        if self._as_text and kinds - {str, bytes}:
            _refuse_overflow(values)
            values = [each if type(each) in (str, bytes) else json.dumps(each) for each in values]
            kinds = set(map(type, values))
        self._admit(values, kinds)
        if int in kinds or self._inexact is not None:
            self._check_integers(values)
        if isinstance(dtype := self._dtype(), np.dtype):
            array = np.array(values, dtype)
            if float in kinds and np.isinf(array).any():
                _refuse_overflow(values)
            return array
        if str not in kinds:
            return objects(values)
        for at in itertools.compress(itertools.count(), (not v.isascii() for v in values)):
            if type(text := values[at]) is str and text.encode(errors="ignore").decode() != text:
                raise Misfit(at, "its text holds half of a surrogate pair, which is no Unicode")
        if dtype is bytes:
            values = [each.encode() if type(each) is str else each for each in values]
        return objects(values)

    def _admit(self, values: list[Any], kinds: set[type]) -> None:
        if values:
            expected = _GROUPS[next(iter(self._kinds), type(values[0]))]
            if others := {kind for kind in kinds if _GROUPS[kind] != expected}:
                at = _first(values, others)
                raise Misfit(
                    at,
                    f"expected {expected}, as in earlier records, found {values[at]!r:.60};"
                    " --text makes all of them text",
                )
        self._kinds |= kinds

    def _check_integers(self, values: list[Any]) -> None:
        whole = [value for value in values if type(value) is int]
        self._least = min(self._least, min(whole, default=0))
        self._most = max(self._most, max(whole, default=0))
        remedy = "--text keeps every digit"
        if self._least < -(2**63) or self._most >= (2**63 if self._least < 0 else 2**64):
            at = values.index(
                self._most if self._most >= 2**63 and self._most in whole else self._least
            )
            raise Misfit(at, f"no 64-bit type holds all of its integers; {remedy}")
        if self._inexact is None and max(-self._least, self._most) > 2**53:
            self._inexact = next((value for value in whole if float(value) != value), None)
        if self._inexact is not None and float in self._kinds:
            at = values.index(self._inexact) if self._inexact in whole else _first(values, {float})
            raise Misfit(at, f"it has fractions, and a float would round {self._inexact}; {remedy}")
