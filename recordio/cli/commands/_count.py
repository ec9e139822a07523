"""`recordio count`."""

from __future__ import annotations

from collections.abc import Sequence

from recordio.cli._inputs import open_inputs
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import say


def count(paths: Sequence[str]) -> None:
    inputs = open_inputs(paths)
    inputs.format.trusts_listing = inputs.format.lists_records
    with Progress("Counting", inputs.total_bytes()) as progress:
        total = sum(inputs.each_file(lambda file: sum(map(len, inputs.scan(file, progress)))))
    say(str(total))
