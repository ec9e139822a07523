"""`recordio count`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from recordio.cli._inputs import Inputs, open_inputs
from recordio.cli._progress import Progress
from recordio.cli._terminal import say
from recordio.storage._damage import Damage


def count(paths: Sequence[str]) -> None:
    inputs = open_inputs(paths)
    with Progress("Counting", inputs.total_bytes()) as progress:
        total = sum(inputs.each_file(functools.partial(_count_file, inputs, progress)))
    say(str(total))


def _count_file(inputs: Inputs, progress: Progress, file: int) -> int:
    total = 0
    for places in inputs.format.scan(file):
        if isinstance(places, Damage):
            raise places.error
        total += len(places)
        size = int(places[:, 1::2].sum()) + inputs.format.overhead * len(places)
        progress.advance(len(places), size)
    return total
