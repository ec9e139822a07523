"""The rows of several views, one after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio._runtime._lazy import lazy
from recordio.example._batch import Batch, lengths_of
from recordio.example._batch_rows import leaves, splits_of
from recordio.example._decoding import Decoder, Features
from recordio.example._dtypes import Array
from recordio.example._schema import Schema
from recordio.sources.views._bundle import Bundle, Held
from recordio.sources.views._merging import (
    batch_of,
    check_alike,
    check_strings,
    described,
    merged,
    string_type,
)
from recordio.sources.views._stored import Stored
from recordio.sources.views._view import Fetched, Request, View


class Concat(View):
    """Its rows may be read in any order, and a batch may have those of any members.

    Attributes:
        firsts: The number of each member's first row, and then the total.

    Raises:
        SchemaError: The members' batches disagree. `names` are what that calls them.
    """

    def __init__(self, members: Sequence[View], names: Sequence[str]) -> None:
        super().__init__(members, "concat")
        self._names = names
        self.firsts = splits_of(np.array([member.count() for member in members]))
        self._first_parts = splits_of(np.array([member.parts for member in members]))
        self._check()

    def _check(self) -> None:
        if self.plain is not None:
            return
        samples = [member.sample(int(member.runs_users_code)) for member in self.parents]
        batches = [batch for batch in samples if batch is not None]
        names = [name for name, b in zip(self._names, samples, strict=True) if b is not None]
        if batches:
            check_alike(batches, names, [*lengths_of(batches[0]), *self.fills])
            if any("object" in described(value) for _, value in leaves(batches[0])):
                check_strings(list(map(_some_strings, self.parents)), self._names)

    def reading(self, wanted: Features) -> Concat:
        return Concat([member.reading(wanted) for member in self.parents], self._names)

    def members_of(self, numbers: Array) -> Array:
        members: Array = self.firsts.searchsorted(numbers, "right") - 1
        return members

    def apart(self, numbers: Array) -> list[tuple[int, Array]]:
        """Each member that has some of these rows, with their places among them."""
        members = self.members_of(numbers)
        present = np.flatnonzero(np.bincount(members))
        if len(present) <= 8:
            return [(m, np.flatnonzero(members == m)) for m in present.tolist() or [0]]
        order = np.argsort(members, kind="stable")
        places = np.split(order, members[order].searchsorted(present[1:]))
        return list(zip(present.tolist(), places, strict=True))

    @lazy
    def starts(self) -> Array:
        pairs = zip(self.parents, self.firsts, strict=False)
        return np.concatenate([*(m.starts[:-1] + first for m, first in pairs), self.firsts[-1:]])

    def shared_runs(self) -> Array | None:
        if not self.is_bundled:
            return None
        return np.concatenate(
            [
                first + (np.arange(m.count()) if (runs := m.shared_runs()) is None else runs)
                for m, first in zip(self.parents, self.firsts, strict=False)
            ]
        )

    def load(self, numbers: Array) -> Fetched:
        if not len(numbers):
            return self.join([]), ()
        blocks, damage, order, done = [], [], np.empty(len(numbers), np.int64), 0
        for member, places in self.apart(numbers):
            rows, faults = self.parents[member].load(numbers[places] - self.firsts[member])
            blocks.append(rows)
            damage += [(int(places[row]), fault) for row, fault in faults]
            order[places] = np.arange(done, done := done + len(places))
        return self.join(blocks).take(order), sorted(damage, key=lambda each: each[0])

    def runs(self, part: int, start: int, stop: int, salvage: bool) -> Iterator[Held]:
        member = int(self._first_parts.searchsorted(part, "right")) - 1
        part, first = part - int(self._first_parts[member]), int(self.firsts[member])
        for rows in self.parents[member].runs(part, start - first, stop - first, salvage):
            yield self.join([rows])

    @lazy
    def plain(self) -> Decoder | None:
        if any(member.plain is None for member in self.parents):
            return None
        first, *others = map(_first_stored, self.parents)
        return first.plain if all(map(first.decodes_as, others)) else None

    def read(self, request: Request) -> list[Batch]:
        if (
            request.sizes[1:]
            and self.has_fixed_rows
            and not (request.instead or self.runs_users_code)
        ):
            (whole,) = self.read(request._replace(sizes=[len(request.numbers)]))  # One merge.
            arrays = list(leaves(whole))
            return [batch_of({k: v[a:b] for k, v in arrays}) for a, b in request.bounds()]
        edges = splits_of(np.array(request.sizes, np.int64))
        pieces: list[list[tuple[int, Batch, Array]]] = [[] for _ in request.sizes]
        is_empty = edges[1:] == edges[:-1]
        for turn, (member, places) in enumerate(self.apart(request.numbers)):
            cuts = places.searchsorted(edges)
            sizes = np.diff(cuts)
            due = np.flatnonzero((sizes > 0) | (is_empty & (turn == 0)))
            own = request.part(places, sizes[due].tolist())
            rows, view = own.rows, self.parents[member]
            if isinstance(rows, Bundle) and not view.is_bundled:
                rows = rows.unshared()
            batches = view.read(own._replace(rows=rows, numbers=own.numbers - self.firsts[member]))
            for at, batch in zip(due.tolist(), batches, strict=True):
                pieces[at].append((member, batch, places[cuts[at] : cuts[at + 1]] - edges[at]))
        # A function has taken the place of the features, and with them of their padding.
        return [self._merged(each, pads=not request.instead) for each in pieces]

    def _merged(self, pieces: list[tuple[int, Batch, Array]], pads: bool) -> Batch:
        members, batches, places = zip(*pieces, strict=True)
        if len(batches) == 1:
            return pieces[0][1]
        padded = [*lengths_of(batches[0]), *(self.fills if pads else ())]
        if len({_outline(batch) for batch in batches}) > 1:
            check_alike(batches, [self._names[member] for member in members], padded)
        fills = {
            key: [self.parents[m].fills.get(key, self.fills.get(key)) for m in members]
            for key in padded
        }
        return merged(batches, places, fills)

    @lazy
    def fills(self) -> dict[str, Any]:
        return {key: fill for member in self.parents for key, fill in member.fills.items()}

    def origin(self, number: int) -> tuple[str, int, int]:
        member = int(self.members_of(np.array(number)))
        return self.parents[member].origin(number - int(self.firsts[member]))


def _some_strings(view: View) -> Batch | None:
    """Specs tell their type even where the first row has none."""
    if view.runs_users_code or not isinstance(schema := view.features, Schema):
        return view.sample(1)
    kinds = {key: spec.dtype for key, spec in schema.items()}
    return Batch._of({key: [kind()] for key, kind in kinds.items() if kind is str or kind is bytes})


def _first_stored(view: View) -> Stored:
    return view if isinstance(view, Stored) else _first_stored(view.parent)


def _outline(batch: Batch) -> tuple[Any, ...]:
    """Equal for batches that are alike, and quicker than a description of them."""
    outline = []
    for path, value in leaves(batch):
        flat = getattr(value, "flat_values", value)
        shape = getattr(flat, "shape", ())[1:]
        outline.append((path, type(value), getattr(flat, "dtype", None), shape, string_type(flat)))
    return tuple(outline)
