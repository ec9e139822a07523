"""`recordio repair`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator

from recordio.cli._inputs import Inputs, locate, warn_of_gap
from recordio.cli._reading import judged, loss_text, malformed
from recordio.cli._status import FAULT, Exit, UsageError
from recordio.cli._suffixes import (
    COMPRESSIONS,
    CSV_SUFFIXES,
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    suffixes_of,
)
from recordio.cli._targets import check_target, is_stdout, local_paths, output_path
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import counted, note, say
from recordio.containers._scan import blocks
from recordio.example.wire._block import Block
from recordio.sources._formats import formats
from recordio.sources._sift import without
from recordio.storage._damage import Damage
from recordio.storage.publish import as_private_as
from recordio.storage.remote._url import public_name


def repair(source: str, destination: str, force: bool, drop_malformed: bool) -> None:
    inputs = Inputs(locate([source], warn_of_gap))
    target, destination = output_path(destination), public_name(destination)
    _refuse_misleading_name(inputs, destination)
    _check_targets(inputs, target, force)
    report: Callable[[str], None] = note if is_stdout(target) else say
    private = as_private_as(local_paths(inputs.locations))
    with private, Progress("Repairing", inputs.total_bytes()) as progress:
        salvage = _Salvage(inputs, progress, report, drop_malformed)
        blocks = salvage.blocks()
        first = list(itertools.islice(blocks, 1))
        if not first and salvage.losses:
            note(f"error: found no intact record, so {destination!r} was not written")
            raise Exit(FAULT)
        inputs.upkeep.copy(itertools.chain(first, blocks), target)
    origin = f" from {len(inputs.files)} files" if inputs.files[1:] else ""
    outcome = "found no damage"
    if salvage.losses:
        outcome = f"left out {counted(salvage.losses, 'damaged range')}"
    report(f"Copied {counted(salvage.records, 'record')}{origin} to {destination}, and {outcome}.")
    if salvage.malformed:
        note(
            f"warning: that includes {counted(salvage.malformed, 'record')} with a sound frame but"
            f" no valid {inputs.upkeep.payload}; --drop-malformed leaves those out"
        )
    if salvage.doubts:
        note(
            f"error: at {counted(salvage.doubts, 'damaged range')} the bytes do not prove what was"
            f" a record; compare {destination!r} with what you expect, and keep the source"
        )
        raise Exit(FAULT)


def _refuse_misleading_name(inputs: Inputs, name: str) -> None:
    writer = inputs.format.batch_writer()
    suffix, outer = suffixes_of(name)
    known = [each for format in formats() for each in format.batch_writer().suffixes]
    known += [*JSON_SUFFIXES, *CSV_SUFFIXES, *PARQUET_SUFFIXES]
    # Some data sets do call their TFRecord files .rec, and a copy may be named like them.
    is_like_source = suffix[1:] in os.path.basename(inputs.locations[0].name).lower().split(".")[1:]
    if suffix in known and suffix not in writer.suffixes and not is_like_source:
        raise UsageError(
            f"the copy would be {writer.title}, but {name!r} is named like another format; end the"
            f" name in {writer.suffixes[0]}, and `recordio convert` that file afterwards"
        )
    if outer and COMPRESSIONS[outer] not in writer.compressions:
        raise UsageError(
            f"{writer.title} cannot be compressed, so {name!r} must not end in {outer}"
        )


def _check_targets(inputs: Inputs, target: str, force: bool) -> None:
    sides = inputs.side_files()
    for path in (target, *inputs.upkeep.side_files(target)):
        check_target(path, [*inputs.locations, *sides], force)
        if any(os.path.realpath(path) == os.path.realpath(side.name) for side in sides):
            raise UsageError(f"{path!r} would pass for the source's index; choose another name")


class _Salvage:
    """Reports each loss as it is found."""

    def __init__(
        self, inputs: Inputs, progress: Progress, report: Callable[[str], None], strict: bool
    ) -> None:
        self._inputs = inputs
        self._progress = progress
        self._report = report
        self._drops_malformed = strict or not inputs.upkeep.allows_any_payload
        self.records = self.losses = self.malformed = self.doubts = 0

    def blocks(self) -> Iterator[Block]:
        inputs = self._inputs
        for file in inputs.files:
            is_usual, items = judged(inputs, inputs.upkeep.stored(file, bold=True))
            for item in blocks(items, self._lose):
                self._progress.advance(len(item), item.nbytes + inputs.format.overhead * len(item))
                if block := self._sifted(item) if is_usual else item:
                    self.records += len(block)
                    yield block

    def _sifted(self, block: Block) -> Block:
        faults = dict(malformed(self._inputs, block))
        if not self._drops_malformed:
            self.malformed += len(faults)
            return block
        for damage in faults.values():
            self._lose(damage)
        return without(block, faults)

    def _lose(self, damage: Damage) -> None:
        self.losses += 1
        self.doubts += damage.is_doubtful
        self._report(loss_text(damage))
