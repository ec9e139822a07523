"""Documents joined into rows of one length."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from recordio._runtime._arguments import checked_int
from recordio._runtime._digest import hex_digest
from recordio._runtime._lazy import lazy
from recordio.errors import ParseError, SchemaError
from recordio.example._arrays import RaggedArray, _filled
from recordio.example._batch import Batch
from recordio.example._batch_rows import Path, key_of
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example._parser import Seeds
from recordio.sources.views._bundle import Bundle, Held
from recordio.sources.views._excerpts import Excerpts, has_long_documents, stored_keys
from recordio.sources.views._filling import Decoded, Encoded
from recordio.sources.views._layout import Layout, Segments, fitted, joined
from recordio.sources.views._lengths import measured
from recordio.sources.views._merging import batch_of
from recordio.sources.views._numbering import row_spans, shuffle
from recordio.sources.views._ragged import SUFFIXES, like, model_of, ragged_values
from recordio.sources.views._regrouped import Regrouped
from recordio.sources.views._stretches import whole_records
from recordio.sources.views._view import Fetched, Request, View
from recordio.storage._damage import DamageLog

# Each segment counts all its document's values. Past so many for each byte that was read, the rows
# share long documents, which are better parsed once.
_MOST_RECOUNTS = 4


def packed(parent: View, length: Any, split: Any, seed: Any, log: DamageLog) -> Packed:
    if not isinstance(split, (bool, np.bool_)):
        raise TypeError(f"split must be True or False, found {split!r}")
    if seed is not None:
        seed = checked_int(seed, "seed", 0, 2**64 - 1)
        parent.refuse_if_compressed("pack() shuffles the documents", "pass seed=None")
    return Packed(parent, length, bool(split), seed, log)


class Packed(Regrouped):
    has_fixed_rows = True
    narrows = False

    def __init__(
        self, parent: View, length: Any, split: bool, seed: int | None, log: DamageLog
    ) -> None:
        super().__init__(parent, "", "pack")
        self.parts, self._splits, self._is_shuffled = 1, split, seed is not None
        self._model = model_of(parent, log)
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
        self._keys = stored_keys(parent, self._model)
        self._excerpts: Excerpts | None = None
        if split and self._keys and has_long_documents(self._layout.bounds, self._length):
            version = parent.version(next(iter(sizes)))
            version = version and f"{self.arguments} {version}"
            self._excerpts = Excerpts(parent, self._keys, self._layout, self._length, version)

    def _stream(self, order: Array, sizes: Mapping[str, Array]) -> Layout:
        (first, expected), *others = sizes.items()
        for key, found in others:
            if (differs := found != expected).any():
                at = int(differs.argmax())
                reason = (
                    f"it has {found[at]} values and {first!r} has {expected[at]}, so they cannot"
                    " be cut at the same places; pass split=False, or leave one out of the features"
                )
                raise ParseError(reason, *self.parent.origin(at)[:2], key)
        return joined(order, expected)

    def _fitted(self, order: Array, sizes: Mapping[str, Array]) -> Layout:
        for key, found in sizes.items():
            if (is_long := found > self._room[key]).any():
                at = int(is_long.argmax())
                reason = (
                    f"it has {found[at]} values, and a row has room for {self._room[key]}; pass"
                    f" split=True, or first select(lengths({key!r}) <= {self._room[key]})"
                )
                raise ParseError(reason, *self.parent.origin(at)[:2], key)
        return fitted(order, list(sizes.values()), np.array([self._room[key] for key in sizes]))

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
        # A row reads one document more than its share, unless it reads excerpts.
        more = self._excerpts.whole_share if self._excerpts else 1
        return int(self.parent.mean_size() * (len(self._layout.order) / (self.count() or 1) + more))

    @lazy
    def row_bytes(self) -> int:
        """Less than it takes, since a task must be large enough to be worth its Python."""
        return 4 * sum(self._room.values())

    @lazy
    def _is_direct(self) -> bool:
        return self._keys is not None and all(key.is_direct for key in self._keys)

    @lazy
    def runs_python(self) -> bool:
        return self.parent.runs_python and not self._is_direct

    def _segments(self, numbers: Array) -> Segments:
        length = self._length if self._splits else 0
        return Segments(*row_spans(self._layout.bounds, numbers, length))

    def needs(self, numbers: Array) -> RaggedArray:
        places, splits, _ = self._segments(numbers)
        return RaggedArray._unchecked(self._layout.order.take(places), splits)

    def lowest_needed(self, number: int) -> int:
        if (groups := self._layout.groups) is not None:
            number = groups[groups.searchsorted(number, "right") - 1]
        return int(self.needs(np.array([number])).values[0])

    def load(self, numbers: Array) -> Fetched:
        if not (self._excerpts and self._excerpts.are_noted and len(numbers)):
            return super().load(numbers)
        bundle, missed = self._excerpts.read(numbers)
        if not len(missed):
            return bundle, ()
        whole, faults = super().load(numbers[missed])
        picks = np.arange(len(numbers))
        picks[missed] = len(numbers) + np.arange(len(missed))
        damage = [(int(missed[row]), fault) for row, fault in faults]
        return Bundle.join([bundle, whole]).take(picks), damage

    def runs(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        if self._is_shuffled:
            return self.fetched_runs(start, stop)
        runs = super().runs(part, start, stop, salvage)
        return self._excerpts.cut_from(runs, start) if self._excerpts else runs

    def origin(self, number: int) -> tuple[str, int, int]:
        return self.parent.origin(int(self.needs(np.array([number])).values[0]))

    def decode(self, request: Request) -> list[Batch]:
        if self.runs_users_code and len(request.sizes) > 1:  # It sees one batch at a time.
            bounds = request.bounds()
            return [self.decode(request.part(np.arange(a, b), [b - a]))[0] for a, b in bounds]
        bundle = cast(Bundle, request.rows)
        whole = whole_records(bundle.records, bundle.needs.values) if self._excerpts else None
        filled = None if whole is None or len(whole) else self._from_records(bundle, None)
        if filled is None:
            segments = self._segments(request.numbers)
            if whole is not None and (cuts := segments.cuts) is not None:
                # An excerpt has nothing before or after its segment.
                around, cuts[:, 0], cuts[:, 2] = cuts[whole], 0, cuts[:, 1]
                cuts[whole] = around
            filled = self._from_records(bundle, segments.cuts)
            filled = filled or self._from_batch(bundle, segments, request.seeds)
        arrays = {
            (*path[:-1], path[-1] + suffix): array
            for path, three in zip(self._model, filled, strict=True)
            for suffix, array in zip(SUFFIXES, three, strict=True)
        }
        return [
            batch_of({path: array[start:stop] for path, array in arrays.items()})
            for start, stop in request.bounds()
        ]

    def _from_records(self, bundle: Bundle, cuts: Array | None) -> list[list[Array]] | None:
        """Decodes straight into the rows. Whatever is unusual or wrong is left to the parser."""
        if not (self._keys and self._is_direct):
            return None
        if cuts is not None and cuts[:, 2].sum() > _MOST_RECOUNTS * bundle.records.nbytes:
            return None
        filled = []
        for (path, model), key in zip(self._model.items(), self._keys, strict=True):
            length = self._room[key_of(path)]
            documents = Encoded(bundle.records, key, model.values.dtype, length)
            rows = documents.rows(bundle.needs.values, cuts, bundle.needs.row_splits, length)
            if isinstance(rows, int):
                return None
            filled.append(rows)
        return filled

    def _from_batch(self, bundle: Bundle, segments: Segments, seeds: Seeds) -> list[list[Array]]:
        numbers = self._layout.order.take(segments.places)
        firsts, picks = self.distinct(bundle.needs.values if self._excerpts else numbers)
        numbers, records = numbers[firsts], bundle.records.take(bundle.needs.values[firsts])
        values = self._model
        if len(numbers):
            own = seeds and (lambda: seeds().repeat(np.diff(segments.splits))[firsts])
            (documents,) = self.parent.read(Request(records, numbers, [len(numbers)], own))
            values = ragged_values(documents)
        filled = []
        for path in self._model:
            ragged = like(self._model[path], values[path], key := key_of(path))
            rows = _rows(ragged, picks, segments, self._room[key])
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

    def version(self, key: str) -> None:
        return None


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


def _rows(ragged: RaggedArray, picks: Array, segments: Segments, length: int) -> list[Array] | int:
    values, bounds = ragged.values, ragged.row_splits.astype(np.int64, copy=False)
    documents = Decoded(np.arange(len(values)) if values.dtype.hasobject else values, bounds)
    filled = documents.rows(picks, segments.cuts, segments.splits, length)
    if isinstance(filled, int) or not values.dtype.hasobject:
        return filled
    places, ids, positions = filled
    rows = _filled(places.shape, None, values)
    rows[ids > 0] = values[places[ids > 0]]
    return [rows, ids, positions]
