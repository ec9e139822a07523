"""The decoder of every format whose records have typed fields."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

from recordio.errors import ParseError, SchemaError
from recordio.example._batch import Batch, empty_batch
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array, Kind, kind_of, type_name
from recordio.example._parser import Seeds
from recordio.example._schema import Schema
from recordio.example._spec_bases import Spec
from recordio.example.parse._column_plan import ColumnPlan, Stored
from recordio.example.parse._finish import each_batch
from recordio.example.parse._first_fault import first_fault
from recordio.example.parse._forms import absent, in_form
from recordio.example.parse._plan import Mode, Plan
from recordio.example.wire._block import Block

Gather: TypeAlias = Callable[[Block, Sequence[int]], Iterable[list[Any]]]
"""Gives each batch's raw columns, in new memory. A ParseError has a row of the block.

A "view" is a `Block` of the values. Any other is the values in a row, with the rows' splits or the
number that every row has. Strings are as the plan asks, and numbers in its dtype or the field's.
A "fixed" column is instead the finished array, where the format's `finishes` says so.
"""


class RawColumns(Protocol):
    """What a format gives. It pickles."""

    title: ClassVar[str]

    @property
    def fields(self) -> Mapping[str, Stored]: ...
    def unknown(self, key: str) -> SchemaError: ...
    def finishes(self, plan: ColumnPlan) -> bool: ...
    def gatherer(self, plans: Sequence[ColumnPlan]) -> Gather: ...


def field_decoder(
    format: RawColumns, features: Features, usual: Iterable[str], own_spec: Callable[[str], Spec]
) -> Decoder:
    """Decode by specs, or by the `own_spec` of some keys, or of the `usual` ones for None.

    Raises:
        SchemaError: A spec does not suit its field, or needs one that the records lack.
    """
    if not isinstance(features, Mapping):
        given: Any = usual if features is None else features
        if isinstance(given, (str, bytes)) or not isinstance(given, Iterable):
            raise SchemaError(f"expected a dict of specs, a list of keys or None, found {given!r}")
        features, fields = {}, format.fields
        for key in given:
            if not isinstance(key, str) or key not in fields:
                raise format.unknown(key if isinstance(key, str) else repr(key))
            features[key] = own_spec(key)
    schema = Schema(features)
    if schema.sequence_features:
        raise SchemaError(f"{format.title} has no sequence features")
    return Decoder(schema, _FieldDecoder(format, schema))


class _FieldDecoder:
    def __init__(self, format: RawColumns, schema: Schema) -> None:
        self._arguments = format, schema
        self._modes = {"arrays": _Compiled(format, schema, "arrays")}

    def __call__(
        self, block: Block, sizes: Sequence[int], seeds: Seeds = None, mode: Mode = "arrays"
    ) -> list[Batch]:
        if (compiled := self._modes.get(mode)) is None:
            compiled = self._modes[mode] = _Compiled(*self._arguments, mode)
        drawn = seeds() if seeds and compiled.plan.wants_seeds else None
        try:
            return compiled.decode(drawn, block, sizes)
        except ParseError as error:
            again = functools.partial(compiled.decode, drawn)
            raise first_fault(error, again, block, sizes) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments


class _Compiled:
    def __init__(self, format: RawColumns, schema: Schema, mode: Mode) -> None:
        fields = format.fields
        self.plan = Plan(schema, mode=mode, converts=True, fields=fields)
        for column in self.plan.columns:
            if column.key in fields:
                _check(column, fields[column.key])
            elif column.required:
                raise format.unknown(column.key)
        stored = [column for column in self.plan.columns if column.key in fields]
        self._raw = [(at, c) for at, c in enumerate(stored) if c.lookup or not format.finishes(c)]
        self._absent = [each for each in enumerate(self.plan.columns) if each[1].key not in fields]
        self._gather = format.gatherer([_gathered(c, fields[c.key]) for c in stored])

    def decode(self, seeds: Array | None, block: Block, sizes: Sequence[int]) -> list[Batch]:
        return each_batch(functools.partial(self._finish, seeds), self._gather(block, sizes), sizes)

    def _finish(self, seeds: Array | None, parts: list[Any], first: int, rows: int) -> Batch:
        for at, plan in self._raw:
            part = parts[at]
            if plan.form == "view":
                parts[at] = part, None
            else:
                values, bounds = (part, 1) if type(part) is Block else part
                parts[at] = in_form(plan, values, bounds, rows)
        for at, plan in self._absent:
            parts.insert(at, absent(plan, rows))
        parts.append(None if seeds is None else seeds[first : first + rows])
        batch = empty_batch()
        for key, column, finish in self.plan.results:
            batch[key] = finish(parts) if finish else parts[column]
        return batch


def _gathered(plan: ColumnPlan, field: Stored) -> ColumnPlan:
    """A lookup is given the values as they are stored."""
    if plan.lookup is None:
        return plan
    if (kind := kind_of(field.dtype)) is Kind.BYTES:
        return ColumnPlan(plan.key, False, "view", kind, bytes)
    return ColumnPlan(plan.key, False, "ragged", kind, field.dtype)


def _check(plan: ColumnPlan, field: Stored) -> None:
    """Refuse now what would fail in every record."""
    found, kind = type_name(field.dtype), kind_of(field.dtype)
    if field.shape:
        found += f" of shape {[size or -1 for size in field.shape]}"
    other = Kind.INT64 if plan.lookup else Kind.FLOAT if plan.takes_floats else None
    if kind not in (plan.kind, other):
        asked = "one bytes value" if plan.form == "view" else type_name(plan.dtype)
        if plan.lookup:
            asked = f"{type(plan.lookup).__name__} ids, which come from strings and integers"
        raise SchemaError(f"it is {found} in the file, and cannot be read as {asked}", plan.key)
    count, unit = math.prod(plan.shape), math.prod(filter(None, field.shape))
    if plan.form in ("fixed", "masked") and (
        count % unit if None in field.shape else count != unit
    ):
        reason = f"it is {found} in the file, and cannot have the shape {plan.shape}"
        raise SchemaError(reason, plan.key)
