"""A row for each step of each record, with the steps around it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from recordio._runtime._arguments import checked_int
from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray
from recordio.example._batch import Batch
from recordio.example._batch_rows import Path, is_under, key_of, splits_of, taken
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example._parser import Seeds
from recordio.example._spec_arguments import feature_key
from recordio.example._undecoded import Column, Columns
from recordio.sources.views._bundle import Bundle, one_each
from recordio.sources.views._lengths import columns_under, lengths_of, row_lengths
from recordio.sources.views._merging import batch_of, described
from recordio.sources.views._regrouped import Regrouped
from recordio.sources.views._view import RUN_BYTES, Request, View
from recordio.storage._damage import DamageLog

_MOST_OFFSETS = 1 << 16
_MOST_ROWS_IN_A_RUN = 1 << 16


class Windows(Regrouped):
    _is_narrowed = False  # Some keys that have offsets may then be absent.

    def __init__(self, parent: View, offsets: Any, log: DamageLog) -> None:
        self._offsets = _checked(offsets)
        listed = sorted((key, each.tolist()) for key, each in self._offsets.items())
        super().__init__(parent, f"windows {listed}", "windows")
        if not parent.runs_users_code:  # Refuse bad keys before the pass.
            none = np.empty(0, np.int64)
            self._cut(parent.join([]), none, none, [0], none.astype(np.uint64).copy)
        self._firsts = splits_of(lengths_of(parent, listed[0][0], log))
        # Other specs, or another function, may give the same records other steps.
        self.arguments += f" {hex_digest(self._firsts.astype('<i8', copy=False).data, 32)}"
        if parent.runs_users_code and self.count():
            held, first = self.join(list(self.span(0, 1, log.skips))), np.zeros(1, np.int64)
            self.decode(Request(held, first, [1], first.astype(np.uint64).copy))

    @lazy
    def starts(self) -> Array:
        return np.asarray(self._firsts[self.parent.starts])

    def shared_runs(self) -> Array:
        return self._firsts[:-1]

    @lazy
    def runs_python(self) -> bool:
        return True

    @lazy
    def rows_in_a_run(self) -> int:
        records = RUN_BYTES // (self.mean_size() + 64) + 1
        return min(records * (self.count() // max(self.parent.count(), 1) + 1), _MOST_ROWS_IN_A_RUN)

    def _records_of(self, numbers: Array) -> Array:
        return np.asarray(self._firsts.searchsorted(numbers, "right") - 1)

    def needs(self, numbers: Array) -> RaggedArray:
        return one_each(self._records_of(numbers))

    def lowest_needed(self, number: int) -> int:
        return int(self._records_of(np.array(number)))

    def origin(self, number: int) -> tuple[str, int, int]:
        return self.parent.origin(self.lowest_needed(number))

    def decode(self, request: Request) -> list[Batch]:
        records = self._records_of(request.numbers)
        firsts = self._firsts[records]
        steps = np.stack([request.numbers - firsts, self._firsts[records + 1] - firsts], axis=1)
        rows = cast(Bundle, request.rows).unshared()
        return self._cut(rows, records, steps, request.sizes, request.seeds)

    def _cut(
        self, rows: Any, records: Array, steps: Array, sizes: Sequence[int], seeds: Seeds
    ) -> list[Batch]:
        cut = functools.partial(_windows, self._offsets, self._is_narrowed)
        return self.parent.read(Request(rows, records, sizes, seeds, cut, steps.reshape(-1, 2)))

    def reading(self, wanted: Features) -> View:
        if not isinstance(wanted, (list, tuple)):
            raise SchemaError(
                "a view from windows() has the features that its steps were counted with; give"
                " specs to the Dataset before windows()"
            )
        return self.narrowed(wanted)

    def narrowed(self, keys: Sequence[str]) -> View:
        masks = {f"{key}_mask": key for key in self._offsets}
        keys = [masks.get(key, key) for key in keys]
        view: Windows = self.over([self.parent.narrowed(keys)])
        view._is_narrowed = True
        return view

    def version(self, key: str) -> None:
        return None


def _checked(offsets: Any) -> dict[str, Array]:
    if not isinstance(offsets, Mapping):
        raise TypeError(f"offsets must be a dict such as {{'frames': [-1, 0]}}, found {offsets!r}")
    if not offsets:
        raise ValueError("offsets must name at least one sequence, found none")
    checked = {}
    for key, given in offsets.items():
        name = f"offsets[{key!r}]"
        if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable):
            raise TypeError(f"{name} must be a list of integers, found {given!r}")
        first = zip(range(_MOST_OFFSETS + 1), given, strict=False)
        steps = [checked_int(each, f"each of {name}", -(2**62), 2**62) for _, each in first]
        if not 0 < len(steps) <= _MOST_OFFSETS:
            raise ValueError(f"{name} must have from 1 to {_MOST_OFFSETS:,} steps")
        checked[feature_key(key)] = np.array(steps, np.int64)
    return checked


def _windows(
    offsets: Mapping[str, Array], may_lack: bool, view: View, request: Request
) -> list[Batch]:
    """`request.steps` has each row's step, and the length of its record."""
    seeds = request.seeds() if request.seeds else None
    batches, columns, parsed = [], None, np.empty(0)
    for start, stop in request.bounds():
        rows, numbers = request.rows.cut(start, stop), request.numbers[start:stop]
        distinct, firsts, records = np.unique(numbers, True, True)
        drawn = None if seeds is None else seeds[start:stop]
        if columns is None or not np.array_equal(distinct, parsed):
            own = None if drawn is None else drawn[firsts].copy
            columns, parsed = view.columns(rows.take(firsts), distinct, own), distinct
            for key in () if may_lack else offsets:
                columns_under(columns, key)
        steps, totals = cast(Array, request.steps)[start:stop].T
        try:
            batches.append(_batch(offsets, columns, records, steps, totals, drawn))
        except ParseError as error:
            raise view.blamed(error, rows, numbers) from None
    return batches


def _batch(
    offsets: Mapping[str, Array],
    columns: Columns,
    records: Array,
    steps: Array,
    totals: Array,
    seeds: Array | None,
) -> Batch:
    named = _named(columns, offsets)
    own, last = steps[:, np.newaxis], totals[:, np.newaxis] - 1
    wanted = {key: own + each for key, each in offsets.items()}
    values = {}
    for path, column in columns.items():
        if path in named or _is_stepped(column.owner, offsets):
            _check_steps(key_of(path), column, records, totals)
            picks = wanted[named[path]].clip(0, last) if path in named else own
            value = _finished(path, column, records, picks, seeds)
            values[path] = _shaped(value, picks.shape if path in named else steps.shape)
        else:
            values[path] = _finished(path, column, records, None, seeds)
    for key, path in _mask_paths(columns, offsets).items():
        values[path] = (wanted[key] >= 0) & (wanted[key] <= last)
    return batch_of(values)


def _is_stepped(owner: Path | None, keys: Iterable[str]) -> bool:
    """Whether it is the record's only sequence, or one that some of `keys` lie in."""
    return owner is not None and (not owner or any(is_under((k,), key_of(owner)) for k in keys))


def _named(columns: Columns, offsets: Mapping[str, Array]) -> dict[Path, str]:
    """For each column that has offsets, their key. Of several, the longest decides."""
    named = {}
    for key in sorted(offsets, key=len):
        named.update({path: key for path in columns if is_under(path, key)})
    return named


def _mask_paths(columns: Columns, offsets: Mapping[str, Array]) -> dict[str, Path]:
    paths = {}
    for key in offsets:
        if any(is_under(path, f"{key}_mask") for path in columns):
            reason = f"windows() makes this key for {key!r}; leave it out of the features"
            raise SchemaError(reason, f"{key}_mask")
        if (path := next((path for path in columns if is_under(path, key)), None)) is None:
            continue
        depth = max(at for at in range(len(path)) if len(key_of(path[:at])) < len(key))
        paths[key] = (*path[:depth], key[len(key_of(path[:depth])) + bool(depth) :] + "_mask")
    return paths


def _check_steps(key: str, column: Column, records: Array, totals: Array) -> None:
    values = column.values
    is_dense = isinstance(values, np.ndarray) and values.ndim > 1
    if not (is_dense or isinstance(values, RaggedArray) or _holds_arrays(values)):
        raise SchemaError(
            f"windows() needs a sequence, but it is {described(values)}; read steps with a"
            " Schema's sequence_features or with RaggedFeature",
            key,
        )
    found = np.full(len(records), values.shape[1]) if is_dense else row_lengths(values)[records]
    if column.unpadded and (found > totals).any():
        found = column.unpadded()[records]
    if (differs := found != totals).any():
        row = int(differs.argmax())
        reason = f"expected {totals[row]} steps, as in the other sequences, found {found[row]}"
        raise ParseError(reason, record=row, key=key)


def _holds_arrays(values: Any) -> bool:
    is_objects = type(values) is np.ndarray and values.dtype == object
    return is_objects and all(isinstance(each, np.ndarray) and each.ndim for each in values)


def _finished(
    path: Path, column: Column, records: Array, steps: Array | None, seeds: Array | None
) -> Any:
    """Only now, when the steps are chosen, are they decoded."""
    values = _picked(column.values, records, steps)
    if column.finish is None:
        return values
    others = [
        _picked(each, records, steps if _has_steps_of(each, column.values) else None)
        for each in column.others
    ]
    try:
        return column.finish([values, *others], seeds)
    except ParseError as error:
        error.key = key_of(path)
        place = re.match(r"(step|element) (\d+)", error.reason)
        if place and steps is not None and error.record is not None:
            step = steps[error.record, int(place[2])]
            error.reason = f"{place[1]} {step}{error.reason[place.end() :]}"
        raise


def _has_steps_of(values: Any, model: Any) -> bool:
    are_ragged = isinstance(values, RaggedArray) and isinstance(model, RaggedArray)
    return are_ragged and np.array_equal(values.row_splits, model.row_splits)


def _picked(values: Any, records: Array, steps: Array | None) -> Any:
    """The values of these records. With `steps`, a `RaggedArray` of those steps of each."""
    if steps is None:
        return taken(values, records)
    if isinstance(values, RaggedArray):
        items = values.values[(values.row_splits[records, np.newaxis] + steps).ravel()]
    elif values.ndim > 1:
        items = values[records.repeat(steps.shape[1]), steps.ravel()]
    else:
        chosen = [values[record][each] for record, each in zip(records, steps, strict=True)]
        items = np.concatenate(chosen) if chosen else values[:0]
    return RaggedArray._unchecked(items, np.arange(len(steps) + 1) * steps.shape[1])


def _shaped(rows: RaggedArray, shape: tuple[int, ...]) -> Any:
    """Rows that have as many steps each need not be ragged, unless their steps are."""
    if isinstance(rows.values, RaggedArray):
        return rows if len(shape) > 1 else rows.values
    return rows.values.reshape(*shape, *rows.values.shape[1:])
