"""What becomes of each column in the target, and what the target cannot hold."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np

from recordio.cli._status import FAULT, Exit, UsageError
from recordio.cli.convert._jsonl import JsonWriter
from recordio.cli.convert._profile import ColumnProfile, Profile, described
from recordio.cli.convert._source import Source, is_named, listed
from recordio.cli.convert._table_writer import TextWriter
from recordio.cli.output._terminal import note
from recordio.containers._batch_writer import BatchWriter, PayloadWriter
from recordio.errors import SchemaError
from recordio.example._dtypes import INT64
from recordio.example.encode._table import PAYLOAD_KEY, Column, Outline, Table

_LISTED_REFUSALS = 20


def renames(arguments: Iterable[str]) -> dict[str, str]:
    found = {}
    for argument in arguments:
        old, _, new = argument.rpartition("=")
        if not old or not new or new.encode(errors="ignore").decode() != new:
            raise UsageError(f"--rename takes OLD=NEW, found {argument!r}")
        found[old] = new
    return found


def _check_names(source: Source) -> None:
    options, keys = source.options, list(source.keys)
    named = {"keep": options.keep, "drop": options.drop, "text": options.text}
    named["round"] = options.round
    for option, names in {**named, "rename": list(renames(options.rename))}.items():
        for name in names:
            if name not in keys and (
                option == "rename" or not any(is_named(k, [name]) for k in keys)
            ):
                close = difflib.get_close_matches(name, [key[:200] for key in keys[:1000]], 1)
                hint = (
                    f"did you mean {close[0]!r}?" if close else f"it has {listed(keys) or 'none'}"
                )
                if "," in name and set(name.split(",")) <= set(keys):
                    hint = f"repeat --{option} for each column"
                raise UsageError(f"--{option}: the source has no column {name!r}; {hint}")


class Plan:
    """Says all that stands in the way, and ends the command, unless there is nothing.

    Attributes:
        outlines: The target's columns.
        vanished: Those of them that leave no trace, since no record has them.
        gives_payloads: Whether the one column holds whole records.
    """

    def __init__(self, source: Source, profile: Profile, writer: type[BatchWriter]) -> None:
        _check_names(source)
        notes = self._notes = source.notes
        self._writer, self._source = writer, source
        self.outlines: dict[str, Outline] = {}
        self.vanished: set[str] = set()
        self._origins: dict[str, str] = {}
        self._rounded: dict[str, ColumnProfile] = {}
        new_names = renames(source.options.rename)
        names = {new_names.get(key, key): key for key in profile.columns}
        if len(names) < len(profile.columns):
            raise UsageError("--rename gives two columns the same name")
        if profile.records and not names:
            raise SchemaError("the records have no values, or all their columns were left out")
        outlines = {name: profile.columns[key].outline for name, key in names.items()}
        keep = source.options.keep
        spare = {key for key in source.added if not is_named(key, keep)}
        needed = {name: outlines[name] for name, key in names.items() if key not in spare}
        no_place = f"{writer.title} has no place for these, so they were left out"
        self.gives_payloads = issubclass(writer, PayloadWriter) and needed in (
            {PAYLOAD_KEY: Outline(bytes)},
            {PAYLOAD_KEY: Outline(str)},
        )
        if self.gives_payloads:
            notes.add(f"the values of the only column, {PAYLOAD_KEY!r}, became whole records")
            for key in sorted(spare):
                notes.add(no_place, key)
            self.outlines, self._origins = needed, names
            return
        refusals = []
        for name, key in names.items():
            try:
                self._add(key, name, outlines, profile.columns[key])
            except SchemaError as error:
                if key in spare or (key in source.extras and not is_named(key, keep)):
                    notes.add(no_place, key)
                else:
                    refusals.append(self._refusal(key, profile.columns[key], error.reason))
        lacking = [key for key in writer.required if key not in self.outlines and profile.records]
        if refusals or lacking:
            self._refuse(refusals, [key for key in lacking if key not in names])
        self._report_rounding()
        if profile.records and issubclass(writer, (PayloadWriter, JsonWriter)):  # No schema.
            for name, key in self._origins.items():
                if not profile.columns[key].has_rows:
                    self.vanished.add(name)
                    notes.add(f"{writer.title} keeps no trace of columns that have no values", key)

    def _add(
        self, key: str, name: str, outlines: dict[str, Outline], column: ColumnProfile
    ) -> None:
        before, title = outlines[name], self._writer.title
        stored, after = self._writer.stored(name, outlines)
        if column.lost and self._keeps_as_integers(key, name, before, after, column):
            self._notes.add("float32 would round these whole numbers, so they became int64", key)
            before, after = before._replace(dtype=INT64), after._replace(dtype=INT64)
        if stored != name and (stored in outlines or stored in self.outlines):
            raise SchemaError(f"its name would become {stored!r}, which is taken")
        if isinstance(after.dtype, np.dtype) and after.dtype != before.dtype:
            self._check_numbers(key, np.dtype(before.dtype), after.dtype, column)
        is_float32 = isinstance(after.dtype, np.dtype) and after.dtype == np.float32
        if is_float32 and issubclass(self._writer, TextWriter) and self._source.holds_float64:
            # On the way back, its shortest digits would become another number.
            after = after._replace(dtype=np.dtype(np.float64))
        if stored != name:
            self._notes.add(
                f"{title} needs other names, so these were given", f"{name} -> {stored}"
            )
        if len(after.shape) < len(before.shape):
            self._notes.add(f"{title} keeps no shape, so arrays were flattened", key)
        self.outlines[stored], self._origins[stored] = after, key

    def _keeps_as_integers(
        self, key: str, name: str, before: Outline, after: Outline, column: ColumnProfile
    ) -> bool:
        """Such are ids that pandas made floats of, because one was missing."""
        if before.dtype != np.float64 or after.dtype != np.float32 or column.overflow:
            return False
        if not column.is_whole or is_named(key, self._source.options.round):
            return False
        return self._writer.stored(name, {name: before._replace(dtype=INT64)})[1].dtype == INT64

    def _check_numbers(
        self, key: str, before: np.dtype[Any], after: np.dtype[Any], column: ColumnProfile
    ) -> None:
        if before.kind == "b":
            self._notes.add(f"{self._writer.title} has no bools, so they became 0 and 1", key)
        elif after.kind != "f":
            limits = np.iinfo(after)
            for found in (column.least, column.most):
                if not limits.min <= found.value <= limits.max:
                    raise SchemaError(
                        f"{found.value} in record {found.record} does not fit {after}"
                    )
        elif after.itemsize == 4:
            if beyond := column.overflow:
                raise SchemaError(f"{beyond.value} in record {beyond.record} does not fit {after}")
            if is_named(key, self._source.options.round):
                return
            if lost := column.lost or (column.rounded if self._source.options.exact else None):
                became = int(lost.became) if column.lost else lost.became
                raise SchemaError(
                    f"{after} would round {lost.value} in record {lost.record} to {became};"
                    " --round allows that for a column"
                )
            if column.rounded:
                self._rounded[key] = column

    def _refusal(self, key: str, column: ColumnProfile, reason: str) -> str:
        if "lack" in reason and column.first_null is not None:
            reason += f", first record {column.first_null}"
        return f"{key!r} ({described(column.outline)}): {reason}"

    def _refuse(self, refusals: list[str], lacking: list[str]) -> None:
        title = self._writer.title
        for refusal in refusals[:_LISTED_REFUSALS]:
            note(f"error: {title} cannot hold {refusal}")
        if more := refusals[_LISTED_REFUSALS:]:
            note(f"error: nor can it hold {len(more):,} more columns")
        for key in lacking:
            note(f"error: {title} needs a column {key!r}; --rename OLD={key} names one so")
        note(
            "Nothing was written. --drop or --keep leave columns out, --rename names them anew, and"
            " --text keeps numbers as text."
        )
        raise Exit(FAULT)

    def _report_rounding(self) -> None:
        findings = [(each.rounded, key) for key, each in self._rounded.items() if each.rounded]
        if findings:
            worst, key = max(findings, key=lambda pair: abs(pair[0].value - pair[0].became))
            self._notes.warn(
                f"{self._writer.title} holds floats as float32, so values of"
                f" {listed(self._rounded)} were rounded; at worst, {worst.value} in {key!r},"
                f" record {worst.record}, became {worst.became} (--exact refuses to round)"
            )

    def apply(self, table: Table) -> Table:
        """Give a table the target's keys and dtypes."""
        columns = {}
        for name, outline in self.outlines.items():
            column = table.columns.get(self._origins[name])
            if column is None or not len(column.rows):
                column = Column.absent(outline.dtype, table.records)
            elif isinstance(outline.dtype, np.dtype) and column.dtype != outline.dtype:
                column = column.with_values(outline.dtype, column.values.astype(outline.dtype))
            columns[name] = column
        return Table(table.records, columns)
