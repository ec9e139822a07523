"""The order of a conversion: check the command line, read everything, and only then write."""

from __future__ import annotations

import codecs
import contextlib
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence

from recordio.cli._inputs import locate
from recordio.cli._status import UsageError
from recordio.cli._targets import is_stdout, local_paths
from recordio.cli.convert._csv import CsvSource
from recordio.cli.convert._formats import source_class
from recordio.cli.convert._images import ImageSource, is_image_folder
from recordio.cli.convert._jsonl import JsonSource
from recordio.cli.convert._keys import own_keys, with_keys
from recordio.cli.convert._plan import Plan, renames
from recordio.cli.convert._profile import Profile, described, with_text
from recordio.cli.convert._records import RecordSource
from recordio.cli.convert._shuffle import shuffled
from recordio.cli.convert._source import Notes, Options, Revised, Source, source_changed
from recordio.cli.convert._target import Target
from recordio.cli.convert._text import stored_chunks
from recordio.cli.output._progress import Progress
from recordio.cli.output._terminal import counted, note, say
from recordio.containers._batch_writer import ExampleWriter, PayloadWriter
from recordio.example.encode._table import PAYLOAD_KEY, Outline, Table
from recordio.example.wire._block import Block
from recordio.sources._formats import LISTING
from recordio.sources._tables import joined
from recordio.storage._location import Location, Pipe, SeekableObject
from recordio.storage.publish import as_private_as

_LISTED_COLUMNS = 12


def convert(sources: Sequence[str], destination: str, options: Options) -> None:
    options, notes = _checked(options), Notes()
    is_images = not sources[1:] and is_image_folder(sources[0])
    locations = [] if is_images else locate(sources, listing=LISTING._replace(reads_tables=True))
    kind = None if is_images else source_class(locations, options.encoding)
    if is_images or any(each.head for each in locations):  # An empty input could be CSV.
        _refuse_idle_options(options, kind)
    records = RecordSource(locations, options, notes) if kind is RecordSource else None
    own = records.inputs.format.batch_writer() if records else None
    target = Target(destination, options, own)
    target.prepare([*locations, *(records.inputs.side_files() if records else ())])
    in_folders = records.partitions.keys if records else []
    is_changed = options.keep or {*options.drop} - {*in_folders} or options.rename or options.text
    is_alike = target.writer is own or all(
        each and issubclass(each, ExampleWriter) for each in (own, target.writer)
    )
    copies = is_alike and issubclass(target.writer, PayloadWriter) and not is_changed
    outlines: dict[str, Outline] = {}
    with contextlib.ExitStack() as stack:
        stack.enter_context(as_private_as(sources if is_images else local_paths(locations)))
        source: Source
        if kind is None:
            source = ImageSource(sources[0], options, notes)
            source.refuse_inside(target.path)
        elif records and copies and not options.shards and not in_folders:  # One pass is enough.
            source = records
        else:
            again = [_readable_again(each, target, stack) for each in locations]
            source = kind(again, options, notes)
        if copies and isinstance(source, RecordSource) and source.suits_a_copy():
            count = _copy(source, target)
            source.report_hidden(count)
        else:
            count, outlines = _rewrite(source, target)
            if isinstance(source, RecordSource):
                source.report_hidden(count)
                source.report_keys()
    notes.show()
    _report(target, count, outlines)


def _checked(options: Options) -> Options:
    renames(options.rename)
    if options.seed is not None and not options.shuffle:
        raise UsageError("--seed needs --shuffle")
    if options.decimal not in (None, ".", ","):
        raise UsageError(f"--decimal takes '.' or ',', found {options.decimal!r}")
    delimiter = "\t" if options.delimiter in ("tab", "\\t") else options.delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise UsageError(f"--delimiter takes one character or 'tab', found {delimiter!r}")
    if options.encoding is not None:
        try:
            codecs.getincrementaldecoder(options.encoding)
            "".encode(options.encoding)
        except (LookupError, ValueError):
            raise UsageError(f"--encoding: {options.encoding!r} is no known encoding") from None
    return options._replace(delimiter=delimiter)


def _refuse_idle_options(options: Options, kind: type[Source] | None) -> None:
    """These look as if they also shaped the output, so they are not passed over in silence."""
    for_csv = {
        "--delimiter": options.delimiter,
        "--decimal": options.decimal,
        "--header-line": options.header_line,
        "--footer-rows": options.footer_rows,
        "--quotes" if options.quotes else "--no-quotes": options.quotes,
    }
    for name, value in for_csv.items():
        if value is not None and kind is not CsvSource:
            raise UsageError(f"{name} is for reading CSV, which the source is not")
    if options.class_level is not None and kind is not None:
        raise UsageError("--class-level is for a folder of images, which the source is not")
    if options.encoding is not None and kind not in (CsvSource, JsonSource):
        raise UsageError("--encoding is for reading text, which the source is not")


def _readable_again(location: Location, target: Target, stack: contextlib.ExitStack) -> Location:
    if not isinstance(location, Pipe):
        return location
    file = stack.enter_context(tempfile.TemporaryFile(dir=target.scratch_folder))  # noqa: SIM115
    file.writelines(stored_chunks(location))
    file.flush()
    return SeekableObject(file, location.name, 0)


def _copy(source: RecordSource, target: Target) -> int:
    total = None
    if source.options.shards:
        with Progress("Counting", source.inputs.total_bytes()) as progress:
            for block in source.blocks():
                progress.advance(len(block), block.nbytes)
        total = progress.records
    blocks = source.blocks()
    if target.has_side_files and (keys := own_keys(source.inputs)):
        tables = with_keys(joined(blocks), keys)
        if source.options.shuffle:
            tables = _shuffled(tables, source, target)
        return target.write(tables, total, {}, keyed=True)
    source.report_keys()
    if source.options.shuffle:
        blocks = map(_payloads, _shuffled(map(Table.of_payloads, joined(blocks)), source, target))
    return target.write(blocks, total, {})


def _rewrite(source: Source, target: Target) -> tuple[int, dict[str, Outline]]:
    profile = None
    while profile is None:
        source.notes.clear()
        with contextlib.suppress(Revised):
            profile = Profile(source)
    plan = Plan(source, profile, target.writer)
    tables = with_text(source.tables(), source.options.text)
    tables = (plan.apply(table) for table in tables if table.records)
    if source.options.shuffle:
        tables = _shuffled(tables, source, target)
    try:
        if plan.gives_payloads:
            return target.write(map(_payloads, tables), profile.records, {}), {}
        kept = {key: each for key, each in plan.outlines.items() if key not in plan.vanished}
        return target.write(tables, profile.records, plan.outlines), kept
    except Revised:
        raise source_changed() from None


def _shuffled(tables: Iterable[Table], source: Source, target: Target) -> Iterator[Table]:
    def watched() -> Generator[Table, None, None]:
        with Progress("Shuffling") as progress:
            yield from progress.counting(tables, lambda table: table.records)

    with contextlib.closing(watched()) as each:
        yield from shuffled(each, source.options.seed or 0, target.scratch_folder)


def _payloads(table: Table) -> Block:
    column = table.columns[PAYLOAD_KEY]
    return Block.of(map(str.encode, column.values) if column.dtype is str else column.values)


def _report(target: Target, count: int, outlines: dict[str, Outline]) -> None:
    report = note if is_stdout(target.path) else say
    report(f"Wrote {counted(count, 'record')} to {target.description}.")
    if columns := [f"{key} {described(each)}" for key, each in outlines.items()]:
        more = len(columns[_LISTED_COLUMNS:])
        report(
            f"Columns: {', '.join(columns[:_LISTED_COLUMNS])}{f', and {more:,} more' * bool(more)}"
        )
