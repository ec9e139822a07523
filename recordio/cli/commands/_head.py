"""`recordio head`."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio.cli._inputs import Inputs, open_inputs, warn_of_gap
from recordio.cli._reading import judged
from recordio.cli._status import UsageError
from recordio.cli._targets import check_target, is_stdout, local_paths, output_path, write_file
from recordio.cli.output._json_values import json_line, to_json
from recordio.cli.output._progress import Progress
from recordio.cli.output._readable import readable
from recordio.cli.output._terminal import counted, is_terminal, note, padded, say, width_of
from recordio.containers._scan import blocks
from recordio.errors import ParseError
from recordio.storage.publish import as_private_as

_WIDEST_KEY = 48
_PIPED_WIDTH = 120


class Shown(NamedTuple):
    path: str
    number: int
    values: dict[str, Any]


def head(paths: Sequence[str], count: int, as_json: bool, html: str | None, force: bool) -> None:
    if as_json and html is not None:
        raise UsageError("choose either --json or --html")
    inputs = open_inputs(paths, warn_of_gap)
    records = _first_records(inputs, count)
    if html is not None:
        _write_page(inputs, records, output_path(html), force)
    elif as_json:
        for record in records:
            print(json_line(to_json(record.values)))
    else:
        _print_all(records, count)


def _first_records(inputs: Inputs, count: int) -> Iterator[Shown]:
    """Read no further than needed, so that a pipe need not end and later damage is no fault."""
    for file in inputs.files if count else ():
        path = inputs.locations[file].name
        is_usual = not inputs.upkeep.allows_any_payload
        for block in blocks(inputs.source.stream(file, False)):
            # Empty payloads tell nothing, so the other records decide for them.
            telling = np.flatnonzero(block.extents()[:, 1]).tolist()
            if telling:
                is_usual, _ = judged(inputs, iter([block.select(telling)]))
            for row in range(min(count, len(block))):
                _, number, offset = block.origin(row)
                try:
                    record = block.cut(row, row + 1)
                    values = inputs.upkeep.values(record) if is_usual else {"record": record[0]}
                except ParseError as error:
                    error.path, error.record, error.offset = path, number, offset
                    raise
                yield Shown(path, number, values)
            if (count := count - len(block)) <= 0:
                return


def _print_all(records: Iterator[Shown], count: int) -> None:
    width = shutil.get_terminal_size().columns if is_terminal(sys.stdout) else _PIPED_WIDTH
    is_first = True
    for path, number, values in records:
        if not is_first:
            say()
        is_first = False
        say((f"record {number}", "bold"), (f" of {path}", "dim"))
        key_width = min(max(map(width_of, values), default=0), _WIDEST_KEY)
        for key, value in values.items():
            text = readable(value, max(width - key_width - 5, 40))
            say("  ", (padded(key, key_width), "cyan"), "  ", text)
    if is_first and count:
        note("There are no records.")


def _write_page(inputs: Inputs, records: Iterator[Shown], target: str, force: bool) -> None:
    from recordio.cli.commands._html import page

    check_target(target, inputs.locations, force)
    more = f" and {counted(len(inputs.files) - 1, 'more file')}" if inputs.files[1:] else ""
    with as_private_as(local_paths(inputs.locations)), Progress("Drawing") as progress:
        parts = page(inputs.locations[0].name + more, progress.counting(records, lambda _: 1))
        write_file(target, (part.encode() for part in parts))
    if not is_stdout(target):
        note(f"Wrote {counted(progress.records, 'record')} to {target}")
