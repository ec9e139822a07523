"""A view whose batches pass through a function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._batch import Batch, Loan, _shape
from recordio.example._batch_rows import Path, key_of, leaves
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example._parser import Seeds
from recordio.example._schema import Schema
from recordio.example._undecoded import Columns, columns_of
from recordio.example.wire._block import Block
from recordio.sources._batching import numbered
from recordio.sources._sift import faulty_rows
from recordio.sources.views._bundle import Held
from recordio.sources.views._view import Request, View

_FIRST_PATHS = "_first_paths"


class Mapped(View):
    narrows = False

    def __init__(self, parent: View, function: Callable[[Batch], Mapping[str, Any]]) -> None:
        if not callable(function):
            raise TypeError(f"map takes a function of a batch, found {function!r}")
        super().__init__([parent], f"map {_name_of(function)}")
        self._function = function
        self._depth = _maps_in(parent)  # So that each map of a chain has its own draws.

    @property
    def starts(self) -> Array:
        return self.parent.starts

    def decode(self, request: Request) -> list[Batch]:
        try:
            return self._decoded(request)
        except ParseError as error:
            if error.path is None and len(request.numbers):
                self._raise_for_its_row(request, error)
            raise

    def _raise_for_its_row(self, request: Request, error: ParseError) -> None:
        """Only trying tells which row the function failed on."""

        def attempt(rows: Held, first: int) -> None:
            self._decoded(request.part(np.arange(first, first + len(rows)), [len(rows)]))

        rows = cast(Block, request.rows)
        faults = [(0, error)] if len(rows) == 1 else faulty_rows(rows, attempt, ParseError)
        for row, fault in faults:
            if fault.path is None:
                place = f"{self.arguments} failed on row {request.numbers[row]}"
                fault.record, fault.reason = row, f"{place}: {fault.reason}"
            raise self.blamed(fault, rows, request.numbers) from fault.__cause__

    def _decoded(self, request: Request) -> list[Batch]:
        batches = self.parent.read(request._replace(instead=None))
        seeds = request.seeds() if request.seeds else request.numbers
        for batch, (start, stop) in zip(batches, request.bounds(), strict=True):
            batch._entropy = (int(seeds[start]) if start < stop else 0, self._depth, 0, 0, 0)
        numbered(batches, request.sizes, request.numbers.copy())
        return list(map(self._applied, batches, request.sizes))

    def _applied(self, batch: Batch, rows: int) -> Batch:
        loan, given = Loan(batch), dict(leaves(batch))
        try:
            result = self._function(batch)
        except StopIteration as error:  # It must not pass for the end of the rows.
            raise RuntimeError(f"{self.arguments} raised StopIteration") from error
        except ParseError as error:  # Its place is not one in this view.
            own = ParseError(error.reason if error.path is None else str(error), key=error.key)
            own._malformed = error._malformed
            raise own from error
        if not isinstance(result, Mapping):
            raise TypeError(f"{self.arguments} must return a dict, found {type(result).__name__}")
        for path, value in leaves(result):
            if (found := _shape(value)[:1]) != (rows,):
                raise ValueError(
                    f"{self.arguments} must return the {rows} rows that it took, but"
                    f" {key_of(path)!r} has {found[0] if found else 'none'}; use filter() to drop"
                    " rows, or the loader's transform"
                )
        mapped = batch._with_items(result)
        attributes = vars(mapped)
        if isinstance(result, Batch) and "lengths" in vars(result):
            mapped.lengths = result.lengths
        loan.settle(mapped)
        if lengths := attributes.get("lengths"):
            mapped.lengths = {key: value for key, value in lengths.items() if key in mapped}
        if first_paths := _first_paths(given, mapped, attributes.pop(_FIRST_PATHS, {})):
            attributes[_FIRST_PATHS] = first_paths
        for name in ("rng", "_entropy", "_index"):  # The loader gives the batch its own.
            attributes.pop(name, None)
        return mapped

    def columns(self, rows: Held, numbers: Array, seeds: Seeds = None) -> Columns:
        """A dense value may be padded to its batch's longest row, so only a row alone shows it."""

        @functools.cache
        def alone() -> list[dict[Path, Any]]:
            batches = self.decode(Request(rows, numbers, [1] * len(numbers), seeds))
            return [dict(leaves(batch)) for batch in batches]

        def steps(path: Path) -> Array:
            return np.array([row[path].shape[1] for row in alone()], np.int64)

        (batch,) = self.decode(Request(rows, numbers, [len(rows)], seeds))
        columns, schema = columns_of(batch), self.features
        sequences = {*self.fills, *(schema.sequence_features if isinstance(schema, Schema) else ())}
        for path, column in columns.items():
            is_dense = isinstance(column.values, np.ndarray) and column.values.ndim > 1
            if is_dense:
                column = column._replace(unpadded=functools.partial(steps, path))
            first = vars(batch).get(_FIRST_PATHS, {}).get(path, path)
            is_ragged = isinstance(column.values, RaggedArray)
            has_left_its_folder = is_ragged and len(first) > 1 and first[0] != path[0]
            if has_left_its_folder or (key_of(first) in sequences and (is_dense or is_ragged)):
                column = column._replace(owner=())
            columns[path] = column
        return columns

    def reading(self, wanted: Features) -> View:
        raise SchemaError(
            "a view from map() has the features that its function gives; give specs to the Dataset"
            " before map()"
        )

    def version(self, key: str) -> None:
        return None

    @property
    def runs_users_code(self) -> bool:
        return True

    @lazy
    def runs_python(self) -> bool:
        return True

    @lazy
    def useful_threads(self) -> int:
        return self.parents[0].useful_threads_with_python


def _first_paths(
    given: dict[Path, Any], result: Batch, older: dict[Path, Path]
) -> dict[Path, Path]:
    """Where values lay before any function renamed them. That tells which are sequences."""
    by_value = {id(value): path for path, value in given.items()}
    before = {path: by_value.get(id(value), path) for path, value in leaves(result)}
    return {path: first for path, old in before.items() if (first := older.get(old, old)) != path}


def _maps_in(view: View) -> int:
    return isinstance(view, Mapped) + max(map(_maps_in, view.parents), default=0)


def _name_of(function: Any) -> str:
    """The same in every run of a program, as an address would not be."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
