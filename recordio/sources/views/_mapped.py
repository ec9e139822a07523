"""A view whose batches pass through a function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from recordio._runtime._lazy import lazy
from recordio.errors import SchemaError
from recordio.example._batch import Batch, Loan, _shape
from recordio.example._batch_rows import key_of, leaves
from recordio.example._decoding import FEW_THREADS, Features
from recordio.example._dtypes import Array
from recordio.sources._batching import numbered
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
        result = self._function(batch)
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
        return FEW_THREADS


def _name_of(function: Any) -> str:
    """The same in every run of a program, as an address would not be."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
