"""Documents joined into rows of one length."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from recordio._runtime._arguments import checked_int
from recordio._runtime._cancel import check_cancelled
from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray, SparseArray, _filled
from recordio.example._batch import Batch
from recordio.example._batch_rows import Path, key_of, leaves, splits_of
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example._parser import Parser
from recordio.example._specs import RaggedFeature, VarLenFeature
from recordio.sources.views._bundle import Bundle, Held
from recordio.sources.views._filling import Decoded, Encoded
from recordio.sources.views._lengths import measured, row_lengths
from recordio.sources.views._merging import batch_of, described
from recordio.sources.views._numbering import first_fit, row_spans, shuffle
from recordio.sources.views._reading import every_batch
from recordio.sources.views._regrouped import Regrouped
from recordio.sources.views._view import Request, View
from recordio.storage._damage import DamageLog

# Whole documents are fitted in groups, which grow until they fill their rows well, or are so
# large in both documents and rows that more would not help.
_FIRST_GROUP = 1024
_GOOD_FILL = 0.99
_LARGE_GROUP, _MANY_ROWS = 16_384, 256
# Each segment counts all its document's values. Past so many for each byte that was read, the rows
# share long documents, which are better parsed once.
_MOST_RECOUNTS = 4
_SUFFIXES = ("", "_segment_ids", "_positions")


class _Layout(NamedTuple):
    """Where the documents go.

    Attributes:
        order: The documents that have values, as they follow each other.
        bounds: With splitting, where each starts in the joined stream. Without, where each row
            starts in `order`. The end comes last.
        groups: The first row of each run whose documents may have changed places.
    """

    order: Array
    bounds: Array
    groups: Array | None = None


class _Segments(NamedTuple):
    """What some rows hold, as `row_spans` gives it. `places` are in the layout's `order`."""

    places: Array
    splits: Array
    cuts: Array | None


def packed(parent: View, length: Any, split: Any, seed: Any, log: DamageLog) -> Packed:
    if not isinstance(split, (bool, np.bool_)):
        raise TypeError(f"split must be True or False, found {split!r}")
    if seed is not None:
        seed = checked_int(seed, "seed", 0, 2**64 - 1)
        parent.refuse_if_compressed("pack() shuffles the documents", "pass seed=None")
    return Packed(parent, length, bool(split), seed, log)


class Packed(Regrouped):
    has_fixed_rows = True

    def __init__(
        self, parent: View, length: Any, split: bool, seed: int | None, log: DamageLog
    ) -> None:
        super().__init__(parent, "", "pack")
        self.parts, self._splits, self._is_shuffled = 1, split, seed is not None
        self._model = _model_of(parent, log)
        self._room = _room_of(length, list(self._model), split)
        sizes = {key_of(path): measured(parent, key_of(path), log) for path in self._model}
        if (is_lost := np.any([each < 0 for each in sizes.values()], axis=0)).any():
            sizes = {key: np.where(is_lost, 0, each) for key, each in sizes.items()}
        order = np.flatnonzero(np.any([each > 0 for each in sizes.values()], axis=0))
        if seed is not None:
            shuffle(order, seed)
        self._layout = self._stream(order, sizes) if split else self._fitted(order, sizes)
        # Other specs, or another function, may give the same records other lengths.
        digest = hex_digest(self._layout.bounds.astype("<i8", copy=False).data, 32)
        self.arguments = f"pack {sorted(self._room.items())} {split} {seed} {digest}"

    def _stream(self, order: Array, sizes: Mapping[str, Array]) -> _Layout:
        (first, expected), *others = sizes.items()
        for key, found in others:
            if (differs := found != expected).any():
                at = int(differs.argmax())
                reason = (
                    f"it has {found[at]} values and {first!r} has {expected[at]}, so they cannot"
                    " be cut at the same places; pass split=False, or leave one out of the features"
                )
                raise ParseError(reason, *self.parent.origin(at)[:2], key)
        bounds = np.zeros(len(order) + 1, np.int64)
        expected.take(order, out=bounds[1:], mode="clip")
        return _Layout(order, bounds.cumsum(out=bounds))

    def _fitted(self, order: Array, sizes: Mapping[str, Array]) -> _Layout:
        """First-fit decreasing, a group at a time."""
        for key, found in sizes.items():
            if (is_long := found > self._room[key]).any():
                at = int(is_long.argmax())
                reason = (
                    f"it has {found[at]} values, and a row has room for {self._room[key]}; pass"
                    f" split=True, or first select(lengths({key!r}) <= {self._room[key]})"
                )
                raise ParseError(reason, *self.parent.origin(at)[:2], key)
        room = np.array([self._room[key] for key in sizes])
        counts, start, size = [np.empty(0, np.int64)], 0, _FIRST_GROUP
        while start < len(order):
            check_cancelled()
            is_last = start + 2 * size > len(order)  # A few that were left over would fit badly.
            group = order[start:] if is_last else order[start : start + size]
            table = np.stack([each[group] for each in sizes.values()], axis=1)
            longest_first = np.lexsort([*-table.T, -(table / room).max(axis=1)])
            rows = np.empty(len(group), np.int64)
            rows[longest_first] = first_fit(table[longest_first], room)
            used = int(rows.max()) + 1
            is_large = size >= _LARGE_GROUP and used >= _MANY_ROWS
            if not (is_last or is_large or (table.sum(axis=0) / room).max() >= _GOOD_FILL * used):
                size *= 2
                continue
            # Rows go by their first documents, so that their order says nothing of lengths.
            leaders = np.unique(rows, return_index=True)[1]
            group[:] = group[np.argsort(leaders[rows], kind="stable")]
            counts.append(np.bincount(rows)[leaders.argsort()])
            start += len(group)
        groups = splits_of(np.array([len(each) for each in counts[1:]], np.int64))
        return _Layout(order, splits_of(np.concatenate(counts)), groups)

    @lazy
    def _length(self) -> int:
        return max(self._room.values())

    @lazy
    def starts(self) -> Array:
        bounds = self._layout.bounds
        return np.array([0, -(-bounds[-1] // self._length) if self._splits else len(bounds) - 1])

    def shared_runs(self) -> Array:
        return np.arange(self.count())

    def mean_size(self) -> int:
        return self.parent.mean_size() * (len(self._layout.order) // max(self.count(), 1) + 1)

    @lazy
    def row_bytes(self) -> int:
        """Less than it takes, since a task must be large enough to be worth its Python."""
        return 4 * sum(self._room.values())

    def _segments(self, numbers: Array) -> _Segments:
        length = self._length if self._splits else 0
        return _Segments(*row_spans(self._layout.bounds, numbers, length))

    def needs(self, numbers: Array) -> RaggedArray:
        places, splits, _ = self._segments(numbers)
        return RaggedArray._unchecked(self._layout.order.take(places), splits)

    def lowest_needed(self, number: int) -> int:
        if (groups := self._layout.groups) is not None:
            number = groups[groups.searchsorted(number, "right") - 1]
        return int(self.needs(np.array([number])).values[0])

    def runs(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        if self._is_shuffled:
            return self.fetched_runs(start, stop)
        return super().runs(part, start, stop, salvage)

    def origin(self, number: int) -> tuple[str, int, int]:
        return self.parent.origin(int(self.needs(np.array([number])).values[0]))

    def decode(self, request: Request) -> list[Batch]:
        if self.runs_users_code and len(request.sizes) > 1:  # It sees one batch at a time.
            bounds = request.bounds()
            return [self.decode(request.part(np.arange(a, b), [b - a]))[0] for a, b in bounds]
        segments, bundle = self._segments(request.numbers), cast(Bundle, request.rows)
        filled = self._from_records(bundle, segments) or self._from_batch(bundle, segments)
        arrays = {
            (*path[:-1], path[-1] + suffix): array
            for path, three in zip(self._model, filled, strict=True)
            for suffix, array in zip(_SUFFIXES, three, strict=True)
        }
        return [
            batch_of({path: array[start:stop] for path, array in arrays.items()})
            for start, stop in request.bounds()
        ]

    @lazy
    def _stored_keys(self) -> list[bytes] | None:
        """Where each feature lies in an Example, if all are integers that are read as they are."""
        decoder = self.parent.plain
        parser = getattr(decoder and decoder.decode, "__self__", None)
        if not isinstance(parser, Parser) or parser.features.sequence_features:
            return None
        specs = {key_of(path): parser.features[key_of(path)] for path in self._model}
        for spec in specs.values():
            if type(spec) not in (RaggedFeature, VarLenFeature) or spec._lookup is not None:
                return None
        if any(each.values.dtype not in (np.int64, np.int32) for each in self._model.values()):
            return None
        return [(spec._value_key or key).encode() for key, spec in specs.items()]

    def _from_records(self, bundle: Bundle, segments: _Segments) -> list[list[Array]] | None:
        """Decodes straight into the rows. Whatever is unusual or wrong is left to the parser."""
        if self._stored_keys is None:
            return None
        cuts = segments.cuts
        if cuts is not None and cuts[:, 2].sum() > _MOST_RECOUNTS * bundle.records.nbytes:
            return None
        filled = []
        for (path, model), key in zip(self._model.items(), self._stored_keys, strict=True):
            length = self._room[key_of(path)]
            documents = Encoded(bundle.records, key, model.values.dtype, length)
            rows = documents.rows(bundle.needs.values, cuts, segments.splits, length)
            if isinstance(rows, int):
                return None
            filled.append(rows)
        return filled

    def _from_batch(self, bundle: Bundle, segments: _Segments) -> list[list[Array]]:
        firsts, picks = self.distinct(numbers := self._layout.order.take(segments.places))
        numbers, records = numbers[firsts], bundle.records.take(bundle.needs.values[firsts])
        values = self._model
        if len(numbers):
            (documents,) = self.parent.read(Request(records, numbers, [len(numbers)]))
            values = _ragged_values(documents)
        filled = []
        for path in self._model:
            rows = _rows(values[path], picks, segments, self._room[key := key_of(path)])
            if isinstance(rows, int):
                if not self._splits:  # Any of the row's documents may be the one that grew.
                    rows = int(segments.splits[segments.splits.searchsorted(rows, "right") - 1])
                reason = "its length has changed since pack() measured it"
                error = ParseError(reason, record=int(picks[rows]), key=key)
                raise self.parent.blamed(error, records, numbers)
            filled.append(rows)
        return filled

    def reading(self, wanted: Features) -> View:
        raise SchemaError(
            "a view from pack() has the features that it was packed with; give specs to the"
            " Dataset before pack()"
        )

    def narrowed(self, keys: Sequence[str]) -> View:
        return self

    def version(self, key: str) -> None:
        return None


def _model_of(parent: View, log: DamageLog) -> dict[Path, RaggedArray]:
    """Each feature's values for no document."""
    empty = parent.sample(0)
    is_clear = empty is not None and all(isinstance(v, RaggedArray) for _, v in leaves(empty))
    batch = empty if is_clear else next(every_batch(parent, log, singly=True), empty)
    if not batch:
        raise ValueError("pack() needs a row to tell what the features are, and there is none")
    model = {path: ragged[:0] for path, ragged in _ragged_values(batch).items()}
    for path in model:
        for suffix in _SUFFIXES[1:]:
            if (*path[:-1], path[-1] + suffix) in model:
                reason = f"pack() makes this key for {key_of(path)!r}; leave it out of the features"
                raise SchemaError(reason, key_of(path) + suffix)
    return {path: RaggedArray(r.values.copy(), r.row_splits) for path, r in model.items()}


def _ragged_values(batch: Batch) -> dict[Path, RaggedArray]:
    found = {}
    for path, value in leaves(batch):
        ragged = value
        if isinstance(value, SparseArray) and len(value.dense_shape) == 2:
            counts = row_lengths(value)
            if np.array_equal(value.indices[:, 1], _positions(counts)):
                ragged = RaggedArray._unchecked(value.values, splits_of(counts))
        elif _is_list_of_vectors(value):
            flat = np.concatenate(list(value)) if len(value) else np.empty(0, np.int64)
            ragged = RaggedArray._unchecked(flat, splits_of(row_lengths(value)))
        if not isinstance(ragged, RaggedArray) or getattr(ragged.values, "ndim", 0) != 1:
            raise SchemaError(
                f"pack() needs every feature to be 1-d and ragged, but this one is"
                f" {described(value)}; read it with RaggedFeature, or leave it out of the features",
                key_of(path),
            )
        found[path] = ragged
    return found


def _is_list_of_vectors(value: Any) -> bool:
    is_list = isinstance(value, list) or (type(value) is np.ndarray and value.dtype == object)
    return is_list and all(isinstance(row, np.ndarray) and row.ndim == 1 for row in value)


def _positions(counts: Array) -> Array:
    splits = splits_of(counts)
    return np.asarray(np.arange(splits[-1]) - splits[:-1].repeat(counts))


def _room_of(length: Any, paths: Sequence[Path], split: bool) -> dict[str, int]:
    keys = list(map(key_of, paths))
    if not isinstance(length, Mapping):
        return dict.fromkeys(keys, checked_int(length, "length", 1, 2**31 - 1))
    if set(length) != set(keys):
        raise ValueError(f"length must have the keys {keys} of the features, found {list(length)}")
    room = {key: checked_int(length[key], f"length[{key!r}]", 1, 2**31 - 1) for key in keys}
    if split and len(set(room.values())) > 1:
        raise ValueError("a length for each key needs split=False, since a cut is the same in all")
    return room


def _rows(ragged: RaggedArray, picks: Array, segments: _Segments, length: int) -> list[Array] | int:
    values, bounds = ragged.values, ragged.row_splits.astype(np.int64, copy=False)
    documents = Decoded(np.arange(len(values)) if values.dtype.hasobject else values, bounds)
    filled = documents.rows(picks, segments.cuts, segments.splits, length)
    if isinstance(filled, int) or not values.dtype.hasobject:
        return filled
    places, ids, positions = filled
    rows = _filled(places.shape, None, values)
    rows[ids > 0] = values[places[ids > 0]]
    return [rows, ids, positions]
