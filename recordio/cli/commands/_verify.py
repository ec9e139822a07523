"""`recordio verify`."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from recordio.cli._inputs import Inputs, open_inputs
from recordio.cli._reading import examine, loss_text, malformed
from recordio.cli._status import FAULT, Exit
from recordio.cli.output._json_values import json_line
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import counted, note, say
from recordio.containers._index import subject_of
from recordio.containers._index_file import agrees_with, read_index
from recordio.containers._scan import scan
from recordio.errors import CorruptRecordError, ParseError, RecordIOError
from recordio.example.wire._block import Block
from recordio.storage._damage import Damage, warn_user
from recordio.storage._listing import INDEX_SUFFIX
from recordio.storage._local_file import LocalFile


def verify(paths: Sequence[str], frames_only: bool, as_json: bool) -> None:
    gaps: list[RecordIOError] = []
    inputs = open_inputs(paths, gaps.append, gaps.append)
    faults: list[Damage] = []

    def report(found: list[Damage]) -> None:
        faults.extend(found)
        for fault in () if as_json else found:
            say((loss_text(fault), "red"))

    report([_as_fault(gap) for gap in gaps])
    records = 0
    with Progress("Verifying", inputs.total_bytes()) as progress:
        check = functools.partial(_check_file, inputs, progress, frames_only)
        for intact, found in inputs.each_file(check):
            records += intact
            report(found)
    if as_json:
        listed = [_fault_json(fault) for fault in faults]
        print(json_line({"files": len(inputs.files), "records": records, "faults": listed}, 2))
    else:
        _conclude(inputs, records, faults)
    if faults:
        raise Exit(FAULT)


def _as_fault(error: RecordIOError) -> Damage:
    if isinstance(error, OSError):
        error = CorruptRecordError(str(error.strerror), error.filename)
    return Damage(
        error if isinstance(error, CorruptRecordError) else CorruptRecordError(str(error)), None
    )


def _check_file(
    inputs: Inputs, progress: Progress, frames_only: bool, file: int
) -> tuple[int, list[Damage]]:
    def check(block: Block, is_usual: bool) -> tuple[int, list[Damage]]:
        checks = is_usual and not (frames_only and inputs.upkeep.allows_any_payload)
        found = [damage for _, damage in malformed(inputs, block)] if checks else []
        return len(block) - len(found), found

    records, faults = 0, list[Damage]()
    for intact, found in scan(examine(inputs, file, check, progress), faults.append):
        records += intact
        faults += found
    location = inputs.locations[file]
    if not (records or faults):
        warn_user(f"{location.name!r} holds no record")
    if not faults and isinstance(location, LocalFile):
        errors = [*inputs.upkeep.index_faults(file), *_own_index_faults(inputs, file, location)]
        faults = [Damage(error, None) for error in errors]
    return records, faults


def _own_index_faults(
    inputs: Inputs, file: int, location: LocalFile
) -> Iterator[CorruptRecordError]:
    """A shipped index knows its data only by samples, so it can be out of date unnoticed."""
    if not os.path.isfile(path := location.name + INDEX_SUFFIX):
        return
    subject = subject_of(inputs.format, file, location)
    remedy = "`recordio index` rebuilds it"
    if (index := read_index(LocalFile(path), subject, any_time=True)) is None:
        yield CorruptRecordError(f"the index is damaged, or of other data; {remedy}", path)
        return
    if not agrees_with(index, inputs.format.locate(file)):
        yield CorruptRecordError(f"the index does not agree with the data; {remedy}", path)


def _fault_json(fault: Damage) -> dict[str, Any]:
    error = fault.error
    place = {"path": error.path, "record": error.record, "offset": error.offset}
    return {**place, "size": fault.size, "reason": error.reason}


def _conclude(inputs: Inputs, records: int, faults: list[Damage]) -> None:
    upkeep = inputs.upkeep
    files = counted(len(inputs.files), f"{inputs.format.title} file")
    if not faults:
        say(("OK", "bold green"), f": {counted(records, 'record')} in {files}")
        if not upkeep.has_checksums:
            note("The format has no checksums, so a changed byte inside a value may not show.")
        return
    say(
        ("FAILED", "bold red"),
        f": {counted(len(faults), 'fault')} and {counted(records, 'intact record')} in {files}",
    )
    if upkeep.allows_any_payload and any(isinstance(each.error, ParseError) for each in faults):
        note("`recordio repair --drop-malformed SRC DST` copies the intact records.")
    elif records and any(each.error.offset is not None for each in faults):
        note("`recordio repair SRC DST` copies the intact records.")
