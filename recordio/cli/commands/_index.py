"""`recordio index`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from recordio.cli._inputs import Inputs, open_inputs, warn_of_gap
from recordio.cli._status import FAULT, Exit, UsageError
from recordio.cli._targets import check_target, is_stdout, local_paths, output_path, write_file
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import counted, note, say
from recordio.containers._index import subject_of
from recordio.containers._index_cache import store_index
from recordio.errors import CorruptRecordError, ParseError
from recordio.example._dtypes import Array
from recordio.storage._listing import INDEX_SUFFIX
from recordio.storage._local_file import LocalFile
from recordio.storage.publish import as_private_as, blaming


def index(paths: Sequence[str], output: str | None, force: bool) -> None:
    inputs = open_inputs(paths, warn_of_gap)
    with as_private_as(local_paths(inputs.locations)):
        if output is None:
            _store_beside(inputs, force)
        else:
            _write_text(inputs, output_path(output), force)


def _store_beside(inputs: Inputs, force: bool) -> None:
    for location in inputs.locations:
        if not isinstance(location, LocalFile):
            raise UsageError(f"{location.name!r} is no local file, so no index can lie beside it")
    is_damaged = False
    with Progress("Indexing", inputs.total_bytes()) as progress:
        for summary, error in inputs.each_file(partial(_index_file, inputs, progress, force)):
            if error is not None:
                is_damaged = True
                note(f"error: {error}")
            say(summary)
    if is_damaged:
        raise Exit(FAULT)


def _index_file(
    inputs: Inputs, progress: Progress, force: bool, file: int
) -> tuple[str, Exception | None]:
    location, upkeep = inputs.locations[file], inputs.upkeep
    assert isinstance(location, LocalFile)
    records = 0

    def scan() -> Iterator[Array]:
        nonlocal records
        for places in inputs.scan(file, progress):
            records += len(places)
            yield places

    written = []
    try:
        if upkeep.is_slow_to_scan:
            written.append(location.name + INDEX_SUFFIX)
            with blaming(written[0]):
                store_index(written[0], subject_of(inputs.format, file, location), scan)
        else:
            for _ in scan():
                pass
        written += upkeep.rebuild_index(file, force)
    except (CorruptRecordError, ParseError) as error:
        return f"{location.name}: not indexed, since it needs repair", error
    kept = [side for side in upkeep.side_files(location.name) if side not in written]
    actions = [f"wrote {' and '.join(written)}"] if written else []
    actions += [f"kept {side}, which is sound" for side in kept]
    return f"{location.name}: {counted(records, 'record')}; {'; '.join(actions)}", None


def _write_text(inputs: Inputs, target: str, force: bool) -> None:
    chunks = inputs.upkeep.text_index(0)
    if chunks is None:
        raise UsageError(f"{inputs.format.title} files have an index of their own; leave out -o")
    if inputs.files[1:]:
        raise UsageError(f"a text index goes with one file, but {len(inputs.files)} are given")
    check_target(target, inputs.locations, force)
    with Progress("Indexing") as progress:
        write_file(target, progress.counting(chunks, lambda chunk: chunk.count(b"\n")))
    if not is_stdout(target):
        say(f"{inputs.locations[0].name}: {counted(progress.records, 'record')}; wrote {target}")
