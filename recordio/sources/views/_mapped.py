"""A view whose batches pass through a function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.errors import SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._batch import Batch, Loan, _shape
from recordio.example._batch_rows import Path, key_of, leaves
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example._schema import Schema
from recordio.example._undecoded import Columns
from recordio.sources._batching import numbered
from recordio.sources.views._bundle import Held
from recordio.sources.views._view import Request, View


class Mapped(View):
    def __init__(self, parent: View, function: Callable[[Batch], Mapping[str, Any]]) -> None:
        if not callable(function):
            raise TypeError(f"map takes a function of a batch, found {function!r}")
        super().__init__([parent], f"map {_name_of(function)}")
        self._function = function

    @property
    def starts(self) -> Array:
        return self.parent.starts

    def decode(self, request: Request) -> list[Batch]:
        batches = self.parent.read(request._replace(instead=None))
        seeds = request.seeds() if request.seeds else request.numbers
        for batch, (start, stop) in zip(batches, request.bounds(), strict=True):
            batch._entropy = (int(seeds[start]) if start < stop else 0, 0, 0, 0, 0)
        numbered(batches, request.sizes, request.numbers.copy())
        return list(map(self._applied, batches, request.sizes))

    def _applied(self, batch: Batch, rows: int) -> Batch:
        loan = Loan(batch)
        try:
            result = self._function(batch)
        except StopIteration as error:  # It must not pass for the end of the rows.
            raise RuntimeError(f"{self.arguments} raised StopIteration") from error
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
        for name in ("rng", "_entropy", "_index"):  # The loader gives the batch its own.
            attributes.pop(name, None)
        return mapped

    def columns(self, rows: Held, numbers: Array) -> Columns:
        """A dense value may be padded to its batch's longest row, so only a row alone shows it."""

        @functools.cache
        def alone() -> list[dict[Path, Any]]:
            batches = self.decode(Request(rows, numbers, [1] * len(numbers)))
            return [dict(leaves(batch)) for batch in batches]

        def steps(path: Path) -> Array:
            return np.array([row[path].shape[1] for row in alone()], np.int64)

        columns, schema = super().columns(rows, numbers), self.features
        sequences = {*self.fills, *(schema.sequence_features if isinstance(schema, Schema) else ())}
        for path, column in columns.items():
            is_dense = isinstance(column.values, np.ndarray) and column.values.ndim > 1
            if is_dense:
                column = column._replace(unpadded=functools.partial(steps, path))
            if key_of(path) in sequences and (is_dense or isinstance(column.values, RaggedArray)):
                column = column._replace(owner=())
            columns[path] = column
        return columns

    def reading(self, wanted: Features) -> View:
        raise SchemaError(
            "a view from map() has the features that its function gives; give specs to the Dataset"
            " before map()"
        )

    def narrowed(self, keys: Sequence[str]) -> View:
        return self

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


def _name_of(function: Any) -> str:
    """The same in every run of a program, as an address would not be."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
