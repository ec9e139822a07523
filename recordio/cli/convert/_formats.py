"""Tells the source's format from its content, and the target's from its name."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from recordio.cli._status import UsageError
from recordio.cli._suffixes import (
    COMPRESSIONS,
    CSV_SUFFIXES,
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    suffixes_of,
)
from recordio.cli.convert._csv import CsvSource, CsvWriter, TsvWriter
from recordio.cli.convert._jsonl import JsonSource, JsonWriter
from recordio.cli.convert._records import RecordSource
from recordio.cli.convert._source import Source
from recordio.cli.convert._text import inner_head, marked_encoding
from recordio.containers._batch_writer import BatchWriter
from recordio.errors import CorruptRecordError
from recordio.sources._formats import formats
from recordio.storage._foreign import PLAIN_TEXT, foreign_kind
from recordio.storage._inflate import GZIP_MAGIC, looks_like_zlib
from recordio.storage._location import Location

_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def _kind_of(location: Location, encoding: str | None) -> str | None:
    """Records, Parquet, JSON Lines or CSV. None for an empty file, which could be any."""
    head, suffix = inner_head(location), suffixes_of(location.name)[0]
    encoding, foreign = marked_encoding(head) or encoding, foreign_kind(head)
    is_named = suffix in JSON_SUFFIXES + CSV_SUFFIXES
    if head[:4] in (b"PAR1", b"PARE") and _CONTROLS.search(head):
        if head != location.head:
            raise CorruptRecordError(
                "it is a Parquet file inside a gzip file; unpack it first", location.name
            )
        return "Parquet"
    # Text may start like a compressed stream, and a TFRecord's length may look like UTF-16.
    is_packed = head.startswith(GZIP_MAGIC) or looks_like_zlib(head)
    if not (is_packed and is_named) and any(format.recognises(head) for format in formats()):
        return "records"
    if foreign and foreign[0] != PLAIN_TEXT and not (is_named and is_packed):
        remedy = f"; {foreign[1]}" if foreign[1] else ""
        raise CorruptRecordError(
            f"it is {foreign[0]}, which cannot be converted{remedy}", location.name
        )
    if not head and suffix not in PARQUET_SUFFIXES and not is_named:
        return None if not location.head else "records"
    if suffix in PARQUET_SUFFIXES and (not head or _CONTROLS.search(head)):
        return "Parquet"
    claimed = any(suffix in format.batch_writer().suffixes for format in formats())
    if not (is_named or encoding) and (claimed or _CONTROLS.search(head)):
        return "records"
    text = head.decode("ascii", "ignore").replace("\0", "").lstrip()  # Serves for UTF-16 too.
    is_json = suffix in JSON_SUFFIXES or re.match(r'\{\s*["}]|\[\s*[{\[]', text)
    return "JSON Lines" if is_json else "CSV"


def source_class(locations: Sequence[Location], encoding: str | None) -> type[Source]:
    found: tuple[str, str] | None = None
    for location in locations:
        if (kind := _kind_of(location, encoding)) is None:
            continue
        found = found or (kind, location.name)
        if kind != found[0]:
            raise CorruptRecordError(
                f"expected {found[0]}, like {found[1]!r}, found {kind}; choose files with a glob",
                location.name,
            )
    if found and found[0] == "Parquet":
        from recordio.cli.convert._parquet import ParquetSource

        return ParquetSource
    sources: dict[str, type[Source]] = {"CSV": CsvSource, "JSON Lines": JsonSource}
    return sources.get(found[0] if found else "", RecordSource)


def _writer_for(suffix: str) -> type[BatchWriter] | None:
    if suffix in PARQUET_SUFFIXES:
        from recordio.cli.convert._parquet import ParquetWriter

        return ParquetWriter
    if suffix in JSON_SUFFIXES:
        return JsonWriter
    if suffix in CSV_SUFFIXES:
        return CsvWriter if suffix == ".csv" else TsvWriter
    writers = {format.name: format.batch_writer() for format in formats()}
    matches = (each for name, each in writers.items() if suffix in (f".{name}", *each.suffixes))
    return next(matches, None)


def writer_class(target: str, to: str | None, own: type[BatchWriter] | None) -> type[BatchWriter]:
    """`own` is the source's format, which a name with no suffix keeps."""
    suffix = (
        suffixes_of(os.path.basename(target))[0] if to is None else f".{to.lower().lstrip('.')}"
    )
    if writer := _writer_for(suffix) or (None if suffix else own):
        return writer
    names = [format.batch_writer().suffixes[0][1:] for format in formats()]
    choices = f"{', '.join(names)}, jsonl, csv, tsv or parquet"
    if to is not None:
        raise UsageError(f"--to takes {choices}, found {to!r}")
    raise UsageError(f"the name {target!r} does not tell the format; pass --to with {choices}")


def compression_for(target: str, asked: str | None, writer: type[BatchWriter]) -> str:
    by_name = COMPRESSIONS.get(suffixes_of(target)[1])
    chosen = "auto" if asked is None else asked.lower() or "none"
    if chosen == "auto":
        chosen = by_name or writer.compressions[0]
    if chosen not in writer.compressions:
        choices = " or ".join(map(repr, writer.compressions))
        raise UsageError(f"the compression of {writer.title} is {choices}, and not {chosen!r}")
    return chosen
