"""Decodes columns of which several have one key. A scan fills only one column for each key."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

from recordio.example._dtypes import Array
from recordio.example.parse._column_plan import ColumnPlan, Result
from recordio.example.parse._decoder import BlockDecoder
from recordio.example.parse._finish import each_batch
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block


def block_decoder(
    columns: Sequence[ColumnPlan],
    results: Sequence[Result],
    single: bool,
    wariness: Wariness | None,
) -> BlockDecoder | _Passes:
    earlier: collections.Counter[tuple[str, bool]] = collections.Counter()
    passes: dict[int, list[int]] = {}
    for at, plan in enumerate(columns):
        passes.setdefault(earlier[plan.key, plan.in_lists], []).append(at)
        earlier[plan.key, plan.in_lists] += 1
    if len(passes) == 1:
        return BlockDecoder(columns, results, single, wariness)
    if wariness is not None:  # A later pass may read only one of a pair.
        twins = {key for key, in_lists in earlier if (key, not in_lists) in earlier}
        wariness = wariness._replace(twins=wariness.twins | twins)
    decoders = [
        BlockDecoder(
            [columns[at] for at in places],
            [Result(at, own) for own, at in enumerate(places)],
            *(single, wariness),
        )
        for places in passes.values()
    ]
    return _Passes(decoders, results)


class _Passes:
    def __init__(self, decoders: list[BlockDecoder], results: Sequence[Result]) -> None:
        self._decoders, self._results = decoders, results

    def decode(
        self,
        block: Block,
        sizes: Sequence[int],
        mapping: type[Any],
        strict: bool = False,
        seeds: Array | None = None,
    ) -> list[Any]:
        assert not strict  # That is for inferred schemas, which read each key once.

        def finish(passes: Sequence[dict[int, Any]], first: int, rows: int) -> Any:
            found = {at: part for columns in passes for at, part in columns.items()}
            parts = [found[at] for at in range(len(found))]
            parts.append(None if seeds is None else seeds[first : first + rows])
            batch = mapping()
            for key, column, finish in self._results:
                batch[key] = finish(parts) if finish else parts[column]
            return batch

        gathered = [decoder.decode(block, sizes, dict) for decoder in self._decoders]
        return each_batch(finish, zip(*gathered, strict=True), sizes)
