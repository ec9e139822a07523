"""One pass over a view in order, outside a loader."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from recordio._runtime._platform import usable_cores
from recordio._runtime._progress import ProgressBar
from recordio._runtime._threads import ordered_map
from recordio.errors import SchemaError
from recordio.example._batch import Batch
from recordio.example._decoding import FEW_THREADS, Features
from recordio.example._dtypes import Array
from recordio.example._spec_arguments import feature_key
from recordio.sources._task import Outcome, Rows, Task
from recordio.sources.views._view import RUN_BYTES, View
from recordio.storage._damage import DamageLog

_MOST_ROWS = 1 << 13
_MOST_SINGLE_ROWS = 256
# Where decoding may make far more of a record than its size shows.
_FEW_ROWS = 32


def every_batch(view: View, log: DamageLog, singly: bool = False) -> Iterator[Batch]:
    """Batches of any sizes, or `singly` of one row. Those that were skipped are left out."""
    step = 2 * RUN_BYTES // (max(view.mean_size(), view.row_bytes) + 64) + 1
    step = min(step, _MOST_SINGLE_ROWS if singly else _MOST_ROWS)
    if view.is_bundled:  # Neighbours share their records.
        step = max(step, _FEW_ROWS)

    def pieces() -> Iterator[tuple[int, Rows]]:
        if view.is_positional:
            for start in range(0, view.count(), step):
                yield len(numbers := np.arange(start, min(start + step, view.count()))), numbers
            return
        for part in range(view.parts):
            for run in view.stream_range(part, 0, view.count_in(part), log.skips):
                for start in range(0, len(run), step):
                    yield len(rows := run.cut(start, min(start + step, len(run)))), [rows]

    def run(piece: tuple[int, Rows]) -> Outcome:
        sizes = [1] * piece[0] if singly else [piece[0]]
        return view.make_batches(Task(range(len(sizes)), sizes, piece[1]), 0, log.skips)

    view.prepare(view.is_positional)
    threads = 1 if singly else min(usable_cores(), FEW_THREADS, view.count() // step)
    with contextlib.closing(ordered_map(run, pieces(), threads, 2 * threads)) as outcomes:
        for outcome in outcomes:
            for damage in outcome.damage:
                log.report(damage)
            yield from (batch for batch in outcome.batches if len(batch.index))
            if outcome.error is not None:
                raise outcome.error
    view.confirm()


def watched_batches(view: View, log: DamageLog, action: str) -> Iterator[Batch]:
    """`every_batch`, with a progress bar if it takes long."""
    with ProgressBar(action, view.count()) as bar:
        for batch in every_batch(view, log):
            yield batch
            bar.advance(len(batch.index))


def rows_where(
    view: View, predicate: Callable[[Batch], Any], keys: Features, log: DamageLog
) -> Array:
    """The mask of the rows that `predicate` chooses."""
    if not callable(predicate):
        raise TypeError(f"filter takes a function of a batch, found {type(predicate).__name__}")
    if keys is bytes or isinstance(keys, Mapping):
        view = view.reading(keys)
    elif keys is not None:
        if not isinstance(keys, (list, tuple)) or not keys:
            raise SchemaError(f"keys must be a list of at least one key, found {keys!r}")
        view = view.narrowed([feature_key(key) for key in keys])
    chosen = np.zeros(view.count(), bool)
    for batch in watched_batches(view, log, "Filtering"):
        numbers = batch.index
        verdicts = predicate(batch)
        mask = np.ma.filled(verdicts, False) if np.ma.isMaskedArray(verdicts) else verdicts
        if (mask := np.asarray(mask)).dtype != bool or mask.shape != numbers.shape:
            raise ValueError(
                f"the predicate must give a bool for each of the batch's {len(numbers)} rows,"
                f" found {mask.dtype} of shape {mask.shape}"
            )
        chosen[numbers] = mask
    return chosen
