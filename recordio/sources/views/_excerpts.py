"""Reads only a row's own part of a long document.

One pass checks each record, and notes where each segment's values lie and their checksum. Those
bytes are later read alone, and framed as a short Example: an excerpt. If they fail the check, or
were not noted, the whole record is read, which also names any damage.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np

from recordio._runtime._platform import usable_cores
from recordio._runtime._progress import ProgressBar
from recordio._runtime._threads import ordered_map
from recordio.example._arrays import RaggedArray
from recordio.example._batch_rows import Path, key_of
from recordio.example._decoding import FEW_THREADS
from recordio.example._dtypes import Array
from recordio.example._parser import Parser
from recordio.example._specs import RaggedFeature, RawFeature, VarLenFeature
from recordio.example.wire._block import Block
from recordio.sources.views._bundle import Bundle, Held
from recordio.sources.views._concat import Concat
from recordio.sources.views._kept import keep, kept
from recordio.sources.views._layout import Layout
from recordio.sources.views._numbering import row_spans
from recordio.sources.views._ragged import positions_in
from recordio.sources.views._selection import Selection
from recordio.sources.views._stored import Stored
from recordio.sources.views._stretches import Stretches
from recordio.sources.views._view import RUN_BYTES, View

_FORMAT = "stretches 1"
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_WIDE = np.dtype(np.int32), np.dtype(np.int64)
# A document of so few values costs no more to read than a part of it does.
_SHORT = 256
# The share of all values that whole reads may go over again, before excerpts are worth their pass.
_MOST_REREAD = 0.5
_DOCUMENTS_AT_ONCE = 1 << 15


class StoredKey(NamedTuple):
    """How a feature lies in an Example.

    Attributes:
        width: The bytes of a value, or 0 for varints.
        is_direct: Whether its values can be decoded straight into packed rows.
    """

    name: bytes
    kind: int
    width: int
    is_direct: bool


def stored_keys(view: View, model: Mapping[Path, RaggedArray]) -> list[StoredKey] | None:
    """None unless the records are Examples, and each value is made of one stored number."""
    parser = getattr(view.plain and view.plain.decode, "__self__", None)
    if not isinstance(parser, Parser) or parser.features.sequence_features:
        return None
    keys = []
    for path, ragged in model.items():
        spec, dtype = parser.features[key_of(path)], ragged.values.dtype
        name = (spec._value_key or key_of(path)).encode()
        if type(spec) is RawFeature:
            is_as_stored = spec.dtype == dtype and dtype.kind != "b"
            keys.append(StoredKey(name, _BYTES_LIST, dtype.itemsize, is_as_stored))
        elif type(spec) not in (RaggedFeature, VarLenFeature) or dtype.hasobject:
            return None
        elif dtype.kind in "iub":
            keys.append(StoredKey(name, _INT64_LIST, 0, spec._lookup is None and dtype in _WIDE))
        else:
            keys.append(StoredKey(name, _FLOAT_LIST, 4, dtype == "<f4"))
    return keys


def has_long_documents(bounds: Array, length: int) -> bool:
    again = 0.0
    for at in range(0, len(bounds), _DOCUMENTS_AT_ONCE):
        some = bounds[at : at + _DOCUMENTS_AT_ONCE + 1]
        long = np.flatnonzero((sizes := np.diff(some)) > _SHORT)
        cuts = (some[long + 1] - 1) // length - some[long] // length
        again += (sizes[long].astype(float) * cuts).sum()
    return bool(again > _MOST_REREAD * bounds[-1])


class Excerpts:
    """Those of one layout. `version` must change with it and with the files.

    Attributes:
        whole_share: Of the documents, those that a row has to read whole after all.
    """

    def __init__(
        self, parent: View, keys: list[StoredKey], layout: Layout, length: int, version: str | None
    ) -> None:
        self._parent, self._keys, self._length = parent, keys, length
        self._order, self._bounds, _ = layout
        # A table of `Stretches`, with positions in files. A segment is at its row plus its place.
        self._table = np.empty((0, len(keys), 2), np.int64)
        self.whole_share = float(parent.is_positional)  # A stream reads each record once.
        if parent.is_positional and any(m.payload_at is not None for m in _members(parent)):
            table = self._table = self._noted(version and f"{_FORMAT} {keys} {version}")
            places = np.arange(0, len(self._order), len(self._order) // _DOCUMENTS_AT_ONCE + 1)
            self.whole_share = np.mean(table[self._bounds[places] // length + places, 0, 1] == 0)

    def _noted(self, name: str | None) -> Array:
        count = len(self._order)
        shape = int(self._bounds[-1]) // self._length + count, len(self._keys), 2
        if (words := kept(name, math.prod(shape))) is not None:
            return words.reshape(shape)
        table, in_file_order = np.zeros(shape, np.int64), self._order.argsort()
        step = 4 * RUN_BYTES // (self._parent.mean_size() + 64) + 1
        runs = (in_file_order[at : at + step] for at in range(0, count, step))
        threads = min(usable_cores(), FEW_THREADS, count // step)
        self._parent.prepare(True)
        with ProgressBar("Dividing", count) as bar:
            for sound in ordered_map(functools.partial(self._note, table), runs, threads):
                bar.advance(sound)
                count -= sound
        self._parent.confirm()
        if not count:  # Damage may pass.
            keep(name, table.ravel())
        return table

    def _note(self, table: Array, run: Array) -> int:
        """Fills in the segments of the documents at these places. Counts the sound documents."""
        length, sound = self._length, len(run)
        for member, picks, numbers in _stored_rows(self._parent, self._order[run]):
            if member.payload_at is None:
                continue
            loaded, faults = member.load(numbers)
            sound -= len(faults)
            starts, ends = self._bounds[run[picks]], self._bounds[run[picks] + 1]
            counts = (ends - 1) // length - starts // length + 1
            counts[[row for row, _ in faults]] = 0
            records = cast(Block, loaded).take(np.arange(len(picks)).repeat(counts))
            places, starts, ends = (each.repeat(counts) for each in (run[picks], starts, ends))
            rows = starts // length + positions_in(counts)
            low, high = np.maximum(starts, rows * length), np.minimum(ends, (rows + 1) * length)
            cuts = np.stack([low - starts, high - low, ends - starts], axis=1)
            found = Stretches(self._keys).find(records, places, cuts)
            found[..., 0] += records.extents()[:, :1] + member.payload_at
            table[rows + places] = found
        return sound

    def read(self, rows: Array) -> tuple[Bundle, Array]:
        """These rows, and the places of those among them that must not be used."""
        places, splits, _ = row_spans(self._bounds, rows, self._length)
        table = self._table.take(places + rows.repeat(splits[1:] - splits[:-1]), axis=0)
        members = list(_stored_rows(self._parent, self._order[places]))
        if len(members) == 1:
            member, needs, numbers = members[0]
            records, is_missed = self._read_in(member, numbers, table)
        else:
            blocks, misses = zip(
                *(self._read_in(m, n, table[p]) for m, p, n in members), strict=True
            )
            needs = np.empty_like(places)
            needs[np.concatenate([picks for _, picks, _ in members])] = np.arange(len(places))
            records, is_missed = Block.join(blocks), np.concatenate(misses)[needs]
        if len(missed := np.flatnonzero(is_missed)):
            missed = np.unique(splits.searchsorted(missed, "right") - 1)
        return Bundle(records, RaggedArray._unchecked(needs, splits)), missed

    def _read_in(self, member: Stored, numbers: Array, table: Array) -> tuple[Block, Array]:
        files, parts = member.open_files, member.starts[1:].searchsorted(numbers, "right")
        found = Stretches(self._keys).read(files, parts, table)
        files.watch(parts[:, None])
        return found

    @property
    def are_noted(self) -> bool:
        return bool(len(self._table))

    def cut_from(self, runs: Iterable[Held], row: int) -> Iterator[Bundle]:
        """The rows from `row` on, which have whole records, with excerpts in their place."""
        stretches = Stretches(self._keys)
        for run in cast(Iterable[Bundle], runs):
            rows = np.arange(row, row := row + len(run))
            places, splits, cuts = row_spans(self._bounds, rows, self._length)
            records = run.unshared()
            table = stretches.find(records, places, cast(Array, cuts))
            if table[:, 0, 1].all():
                needs = RaggedArray._unchecked(np.arange(len(places)), splits)
                yield Bundle(stretches.copy(records, table), needs)
            else:
                yield run


def _stored_rows(view: View, numbers: Array) -> Iterator[tuple[Stored, Array, Array]]:
    """The files that have some of these rows, the rows' places here, and their numbers there."""
    if isinstance(view, Selection):
        yield from _stored_rows(view.parent, view.rows(numbers))
    elif isinstance(view, Concat):
        for at, places in view.apart(numbers):
            inner = _stored_rows(view.parents[at], numbers[places] - view.firsts[at])
            yield from ((member, places[picks], own) for member, picks, own in inner)
    else:
        yield cast(Stored, view), np.arange(len(numbers)), numbers


def _members(view: View) -> list[Stored]:
    return [view] if isinstance(view, Stored) else [m for p in view.parents for m in _members(p)]
