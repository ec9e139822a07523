"""Several data sets in fixed shares. The loader's `_blend.py` has their order."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from recordio._runtime._arguments import whole_number
from recordio._runtime._lazy import lazy
from recordio.containers._scan import Loaded
from recordio.example._decoding import Features
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block
from recordio.sources._batching import Batcher
from recordio.sources._dataset import Dataset, view_of
from recordio.sources._feed import Feed
from recordio.sources._source import Source
from recordio.sources._task import Outcome, Task
from recordio.sources.views._concat import Concat
from recordio.storage._damage import Damage, DamageLog

MOST_PARTS = 2**31
"""A share is a fraction with at most this denominator, so that 0.6 of 1 is exactly 6 of 10."""


class Mix:
    """Data sets that take turns in fixed shares, for a `Loader` in place of its paths.

    A mix is one endless sequence, and an epoch is its next `rows` rows. At any point, each of up to
    four sources is within one row of its share, and half a row more for each doubling of their
    number. The turns repeat, so a rank with very small batches may always get the same sources,
    while a step as a whole has the right shares. `batch.source` numbers each row's source.

    A source gives all its rows before it repeats one. With `shuffle=True`, each such round has a
    new order, from the seed and the source's name. `last_batch="drop"` passes over the rows that it
    drops, and `"roll_over"` loses none.

    A gzip or zlib source streams through a `shuffle_buffer` of its own. Every rank and `DataLoader`
    worker inflates all of it, and each epoch opens it again. So for many ranks or short epochs,
    decompress it with `recordio convert`.

    Args:
        sources: For each name, a `Dataset` and its weight, which counts rows. A weight of 0 pauses
            a source, and any other must be at least a billionth of the sum.
        rows: The rows in an epoch. By default as many as the sources have together.

    Raises:
        ValueError: A weight is negative, all are 0, or a source is empty.
        SchemaError: The sources' batches disagree in keys, dtypes or shapes.
    """

    def __init__(
        self, sources: Mapping[str, tuple[Dataset, float]], rows: int | None = None
    ) -> None:
        if not isinstance(sources, Mapping):
            raise TypeError(
                f"Mix takes a dict of name: (Dataset, weight), found {type(sources).__name__}"
            )
        if not sources:
            raise ValueError("a Mix needs at least one source, found none")
        shares = _shares({name: _weight(name, pair) for name, pair in sources.items()})
        rows = None if rows is None else whole_number(rows, "rows", 1, 2**62)
        views = [view_of(dataset) for dataset, _ in sources.values()]
        for name, view in zip(sources, views, strict=True):
            if not view.count():
                raise ValueError(f"the source {name!r} has no rows")
        joined = Concat(views, [f"the source {name!r}" for name in sources])
        self._mixed = Mixed(joined, shares, rows or joined.count())
        self._skips = any(dataset._log.skips for dataset, _ in sources.values())

    @property
    def names(self) -> list[str]:
        """The sources, as `batch.source` numbers them."""
        return list(self._mixed.shares)

    def __len__(self) -> int:
        """The rows in an epoch."""
        return self._mixed.count()

    def __repr__(self) -> str:
        shares = ", ".join(f"{name} {float(s):.1%}" for name, s in self._mixed.shares.items())
        return f"<recordio.Mix of {shares}; {len(self):,} rows in an epoch>"

    def _feed_for(self, features: Features, log: DamageLog) -> Feed:
        log.skips |= self._skips
        mixed = self._mixed
        if features is None:
            return mixed
        return Mixed(mixed.joined.reading(features), mixed.shares, mixed.count())


def _weight(name: Any, pair: Any) -> Fraction:
    if not isinstance(name, str):
        raise TypeError(f"a source's name must be a str, found {name!r}")
    if not (isinstance(pair, (tuple, list)) and len(pair) == 2 and isinstance(pair[0], Dataset)):
        raise TypeError(f"the source {name!r} must be (Dataset, weight), found {pair!r:.80}")
    if isinstance(weight := pair[1], bool) or not isinstance(weight, numbers.Real):
        raise TypeError(f"the weight of {name!r} must be a number, found {weight!r}")
    if not 0 <= float(weight) < math.inf:
        raise ValueError(f"the weight of {name!r} must be finite and not negative, found {weight}")
    return Fraction(float(weight))


def _shares(weights: dict[str, Fraction]) -> dict[str, Fraction]:
    if not (total := sum(weights.values())):
        raise ValueError("at least one weight must be above 0")
    for name, weight in weights.items():
        if 0 < weight / total < 1e-9:
            raise ValueError(f"the weight of {name!r} must be 0, or at least a billionth of all")
    return {name: (each / total).limit_denominator(MOST_PARTS) for name, each in weights.items()}


class Drawn(NamedTuple):
    """A task's rows, apart by source.

    Attributes:
        pieces: A source's number with positions in it, or with rows that its stream gave.
        order: For each row, its place among those of all pieces.
        numbers: For each row, its number among those of all sources.
    """

    pieces: Sequence[tuple[int, Array | Block]]
    order: Array
    numbers: Array


class Mixed(Feed, Source):
    """It counts an epoch's rows, while `joined` numbers those of its sources."""

    is_mix = True

    def __init__(self, joined: Concat, shares: dict[str, Fraction], rows: int) -> None:
        self.joined, self.shares, self._rows = joined, shares, rows

    @property
    def source(self) -> Mixed:  # type: ignore[override]
        return self

    @property
    def features(self) -> Any:
        return self.joined.features

    @property
    def is_remote(self) -> bool:
        return self.joined.is_remote

    @property
    def runs_python(self) -> bool:
        return self.joined.runs_python

    @property
    def useful_threads(self) -> int:
        return self.joined.useful_threads

    @property
    def row_bytes(self) -> int:
        return self.joined.row_bytes

    @property
    def task_factor(self) -> int:
        return self.joined.task_factor

    def current(self, asks_stores: bool = True) -> Mixed:
        return self

    def prepare(self, by_number: bool) -> None:
        for member in self.joined.parents:
            member.prepare(member.is_positional)

    def make_batches(self, task: Task, batch_size: int, skips: bool) -> Outcome:
        joined = self.joined
        outcome = Batcher(self._load, joined.decoder, joined, batch_size, skips).run(task)
        if outcome.batches:
            numbers = np.concatenate([batch._index for batch in outcome.batches])
            sources, start = joined.members_of(numbers), 0
            numbers -= joined.firsts[sources]
            for batch in outcome.batches:
                rows = slice(start, start := start + len(batch._index))
                batch._source, batch._index = sources[rows], numbers[rows]
        return outcome

    def _load(self, drawn: Any) -> Loaded:
        blocks: list[Any] = []
        damage: list[tuple[int, Damage]] = []
        for source, rows in drawn.pieces:
            if isinstance(rows, np.ndarray):
                rows, faults = self.joined.parents[source].load(rows)
                for row, fault in faults:
                    place = sum(map(len, blocks)) + row
                    damage.append((int(np.flatnonzero(drawn.order == place)[0]), fault))
            blocks.append(rows)
        damage.sort(key=lambda each: each[0])
        return self.joined.join(blocks).take(drawn.order).labelled(drawn.numbers), damage

    @property
    def is_positional(self) -> bool:
        return self.joined.is_positional

    def count(self) -> int:
        return self._rows

    @lazy
    def fingerprints(self) -> dict[str, str]:
        members = zip(self.shares, self.joined.parents, strict=True)
        return {name: member.fingerprint() for name, member in members}

    def fingerprint(self) -> str:
        """A state describes each source by itself."""
        return "mix"

    def mean_size(self) -> int:
        members = zip(self.shares.values(), self.joined.parents, strict=True)
        return int(sum(share * member.mean_size() for share, member in members))

    def known_damage(self) -> list[Damage]:
        return self.joined.known_damage()

    def confirm(self) -> None:
        self.joined.confirm()

    def close(self) -> None:
        self.joined.close()
