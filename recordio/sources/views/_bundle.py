"""Rows that are not one record each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from recordio.example._arrays import RaggedArray
from recordio.example._batch_rows import splits_of
from recordio.example._dtypes import Array
from recordio.example.wire._block import Block


class Bundle:
    """Rows that each need some records, which they may share. It stands in for a `Block`.

    Attributes:
        needs: For each row, the places of its records in `records`.
    """

    def __init__(self, records: Block, needs: RaggedArray, labels: Array | None = None) -> None:
        self.records, self.needs = records, needs
        self.labels = np.zeros(len(needs), np.int64) if labels is None else labels

    @staticmethod
    def join(parts: Sequence[Held]) -> Bundle:
        bundles = [part.compact() if isinstance(part, Bundle) else _of(part) for part in parts]
        bundles = bundles or [_of(Block.of(()))]
        firsts = splits_of(np.array([len(each.records) for each in bundles]))
        needs = RaggedArray._unchecked(
            np.concatenate([b.needs.values + at for b, at in zip(bundles, firsts, strict=False)]),
            splits_of(np.concatenate([each.needs.row_lengths() for each in bundles])),
        )
        labels = np.concatenate([each.labels for each in bundles])
        return Bundle(Block.join([each.records for each in bundles]), needs, labels)

    def compact(self) -> Bundle:
        """Without the records that no row needs."""
        used, places = np.unique(self.needs.values, return_inverse=True)
        needs = RaggedArray._unchecked(places, self.needs.row_splits)
        return Bundle(self.records.take(used), needs, self.labels)

    def unshared(self) -> Block:
        """The records of one row after another."""
        return self.records.take(self.needs.values)

    def take(self, rows: Array) -> Bundle:
        return Bundle(self.records, self.needs._take(rows), self.labels[rows])

    def select(self, rows: Iterable[int]) -> Bundle:
        return self.take(np.fromiter(rows, np.int64))

    def cut(self, start: int, stop: int) -> Bundle:
        return Bundle(self.records, self.needs[start:stop], self.labels[start:stop])

    def labelled(self, labels: Array) -> Bundle:
        return Bundle(self.records, self.needs, labels)

    def load(self) -> tuple[Any, tuple[()]]:
        return self, ()

    @property
    def nbytes(self) -> int:
        return self.compact().records.nbytes

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        compact = self.compact()
        return Bundle, (compact.records, compact.needs, compact.labels)


Held: TypeAlias = Block | Bundle
"""Rows that have been read, and not decoded."""


def one_each(places: Array) -> RaggedArray:
    return RaggedArray._unchecked(places, np.arange(len(places) + 1))


def labels_of(rows: Held) -> Array:
    labels: Array = rows.labels if isinstance(rows, Bundle) else rows.origins()[0]
    return labels


def _of(block: Block) -> Bundle:
    return Bundle(block, one_each(np.arange(len(block))), labels_of(block))
