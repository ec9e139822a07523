"""`recordio inspect`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from recordio.cli._inputs import Inputs, open_inputs
from recordio.cli._reading import examine, loss_text, malformed
from recordio.cli._status import FAULT, Exit, message_of
from recordio.cli.commands._facts import Description, Facts, describe_examples, describe_fields
from recordio.cli.commands._report import Report, print_report, report_json
from recordio.cli.output._json_values import json_line
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import counted, note
from recordio.containers._scan import scan
from recordio.errors import ParseError, RecordIOError
from recordio.example.infer._survey import KEY_LIMITS
from recordio.example.wire._block import Block
from recordio.sources._decoders import decoder_of
from recordio.sources._sift import without
from recordio.storage._damage import Damage

_LISTED_LOSSES = 5


def inspect(paths: Sequence[str], sample: int | None, as_json: bool) -> None:
    gaps: list[RecordIOError] = []
    inputs = open_inputs(paths, gaps.append, gaps.append)
    facts, damage, compressions = Facts(), [], set()
    is_sampled = False
    describe = _describer(inputs)
    with Progress("Inspecting", None if sample else inputs.total_bytes()) as progress:
        shares = _shares(sample, len(inputs.files))
        results = inputs.each_file(functools.partial(_inspect_file, inputs, progress, shares))
        for share, (found, losses, compression) in zip(shares, results, strict=True):
            facts.merge(found)
            damage += losses
            compressions |= {compression} if compression else set()
            is_sampled |= found.records == share
    if damage and not facts.records:
        raise damage[0].error
    report = Report(
        paths=paths,
        inputs=inputs,
        compressions=sorted(compressions) or ["none"],
        records=facts.records,
        is_sampled=is_sampled,
        record_sizes=facts.sizes if inputs.upkeep.allows_any_payload else None,
        damaged_ranges=len(damage),
        description=describe(facts),
    )
    if as_json:
        print(json_line(report_json(report), 2))
    else:
        print_report(report)
    for gap in gaps:
        note(f"error: {message_of(gap)}")
    _report_faults(report, facts, damage)
    if gaps:
        raise Exit(FAULT)


def _shares(sample: int | None, files: int) -> list[int | None]:
    """Deal the records of a sample evenly over the files, starting with the first."""
    if sample is None:
        return [None] * files
    bounds = [-(-sample * file // files) for file in range(files + 1)]
    return [bounds[file + 1] - bounds[file] for file in range(files)]


def _inspect_file(
    inputs: Inputs, progress: Progress, shares: list[int | None], file: int
) -> tuple[Facts, list[Damage], str | None]:
    total, damage = Facts(), list[Damage]()
    if shares[file] == 0:
        return total, [], None
    compression = inputs.upkeep.compression(file)
    columns = inputs.upkeep.columns()

    def work(block: Block, is_usual: bool) -> tuple[Facts, list[Damage]]:
        try:
            return Facts.of(block, columns, is_usual), []
        except ParseError:
            faults = dict(malformed(inputs, block))
            return Facts.of(without(block, faults), columns, is_usual), [*faults.values()]

    for facts, faults in scan(examine(inputs, file, work, progress, shares[file]), damage.append):
        total.merge(facts)
        damage += faults
    return total, damage, compression if total.records or not inputs.files[1:] else None


def _describer(inputs: Inputs) -> Callable[[Facts], Description]:
    """Call it before the pass, which uses up a pipe."""
    upkeep = inputs.upkeep
    if (columns := upkeep.columns()) is None:
        return describe_examples
    usual = decoder_of(inputs.source, None).features
    return lambda facts: describe_fields(facts, upkeep.payload, columns.features, usual)


def _report_faults(report: Report, facts: Facts, damage: list[Damage]) -> None:
    if facts.survey.too_many_keys:
        note(f"warning: keys are left out, since there are more than {KEY_LIMITS}")
    for loss in damage[:_LISTED_LOSSES]:
        note(f"error: {loss_text(loss)}")
    if more := damage[_LISTED_LOSSES:]:
        note(f"error: {counted(len(more), 'more damaged range')}; see `recordio verify`")
    if strangers := report.description.strangers:
        note(
            f"error: found no valid {report.description.payload} in {strangers:,} of the records,"
            " so the schema does not read those"
        )
    if damage or strangers:
        raise Exit(FAULT)
