"""`recordio count`."""

from __future__ import annotations

from collections.abc import Sequence

from recordio.cli._inputs import Inputs, locate
from recordio.cli._progress import Progress
from recordio.cli._terminal import say
from recordio.storage._damage import Damage


def count(paths: Sequence[str]) -> None:
    inputs = Inputs(locate(paths))
    total = 0
    with Progress("Counting", inputs.total_bytes()) as progress:
        for file in range(len(inputs.locations)):
            for item in inputs.format.stream(file, False, False):
                if isinstance(item, Damage):
                    raise item.error
                total += len(item)
                progress.advance(len(item), item.nbytes)
    say(str(total))
