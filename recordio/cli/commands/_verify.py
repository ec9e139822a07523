"""`recordio verify`."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from recordio.cli._inputs import Inputs, open_inputs
from recordio.cli._reading import examine, loss_text, malformed
from recordio.cli._status import FAULT, Exit
from recordio.cli.commands._image_check import BadImage, ImageCheck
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


def verify(paths: Sequence[str], frames_only: bool, with_images: bool, as_json: bool) -> None:
    gaps: list[RecordIOError] = []
    inputs = open_inputs(paths, gaps.append, gaps.append)
    faults: list[Damage] = []

    def report(found: list[Damage]) -> None:
        faults.extend(found)
        for fault in () if as_json else found:
            say((loss_text(fault), "red"))

    report([_as_fault(gap) for gap in gaps])
    records = images = 0
    image_check = ImageCheck(inputs) if with_images else None
    with Progress("Verifying", inputs.total_bytes()) as progress:
        check = functools.partial(_check_file, inputs, progress, frames_only, image_check)
        for intact, decoded, found in inputs.each_file(check):
            records, images = records + intact, images + decoded
            report(found)
    if with_images and not (images or faults):
        warn_user("found no PNG, JPEG, BMP, GIF or WebP image to decode")
    if as_json:
        totals = {"files": len(inputs.files), "records": records}
        totals |= {"images": images} if with_images else {}
        print(json_line({**totals, "faults": [_fault_json(fault) for fault in faults]}, 2))
    else:
        _conclude(inputs, records, images, faults)
    if faults:
        raise Exit(FAULT)


def _as_fault(error: RecordIOError) -> Damage:
    if isinstance(error, OSError):
        error = CorruptRecordError(str(error.strerror), error.filename)
    return Damage(
        error if isinstance(error, CorruptRecordError) else CorruptRecordError(str(error)), None
    )


def _check_file(
    inputs: Inputs, progress: Progress, frames_only: bool, image_check: ImageCheck | None, file: int
) -> tuple[int, int, list[Damage]]:
    """The number of intact records, that of the images that decode, and the faults."""

    def check(block: Block, is_usual: bool) -> tuple[int, int, list[Damage]]:
        checks = is_usual and not (frames_only and inputs.upkeep.allows_any_payload)
        found = dict(malformed(inputs, block)) if checks else {}
        decoded, bad_images = image_check.check(block, found) if image_check else (0, {})
        found |= bad_images
        return len(block) - len(found), decoded, [found[row] for row in sorted(found)]

    records, images, faults = 0, 0, list[Damage]()
    for intact, decoded, found in scan(examine(inputs, file, check, progress), faults.append):
        records, images = records + intact, images + decoded
        faults += found
    location = inputs.locations[file]
    if not (records or faults):
        warn_user(f"{location.name!r} holds no record")
    if not faults and isinstance(location, LocalFile):
        errors = [*inputs.upkeep.index_faults(file), *_own_index_faults(inputs, file, location)]
        faults = [Damage(error, None) for error in errors]
    return records, images, faults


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
    if isinstance(error, ParseError) and error.key is not None:
        place["key"] = error.key
    return {**place, "size": fault.size, "reason": error.reason}


def _conclude(inputs: Inputs, records: int, images: int, faults: list[Damage]) -> None:
    upkeep = inputs.upkeep
    files = counted(len(inputs.files), f"{inputs.format.title} file")
    if not faults:
        decoded = f" with {counted(images, 'image')}" if images else ""
        say(("OK", "bold green"), f": {counted(records, 'record')}{decoded} in {files}")
        if not upkeep.has_checksums:
            note("The format has no checksums, so a changed byte inside a value may not show.")
        return
    say(
        ("FAILED", "bold red"),
        f": {counted(len(faults), 'fault')} and {counted(records, 'intact record')} in {files}",
    )
    # `repair` decodes no image, so it would keep those records.
    others = [each for each in faults if not isinstance(each.error, BadImage)]
    if len(others) < len(faults):
        note('A loader with an ImageFeature and on_corrupt="skip" leaves out the bad images.')
    if upkeep.allows_any_payload and any(isinstance(each.error, ParseError) for each in others):
        note("`recordio repair --drop-malformed SRC DST` copies the intact records.")
    elif records and any(each.error.offset is not None for each in others):
        note("`recordio repair SRC DST` copies the intact records.")
