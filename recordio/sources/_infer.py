"""The schema of files that the user has no specs for."""

from __future__ import annotations

from recordio._runtime._arguments import checked_int
from recordio.example._schema import Schema
from recordio.sources._decoders import SAMPLE_BYTES, decoder_of
from recordio.sources._files import Files
from recordio.sources._formats import find_files
from recordio.storage._compression import compression_named
from recordio.storage._damage import DamageLog
from recordio.storage._paths import Paths


def infer_schema(
    paths: Paths,
    max_bytes: int | None = SAMPLE_BYTES,
    *,
    compression: str | None = "auto",
    on_corrupt: str = "raise",
) -> Schema:
    """Find the specs that `Loader(paths)` would use. Their `repr` is code to paste.

    A TFRecord's schema is inferred from the first records of files all over the list. The same
    files always give the same schema. The other formats tell their own.

    Args:
        paths: A file, glob, folder or binary file object, or a list of them. A pipe is used up.
        max_bytes: How much to look at, counted after inflating. None reads everything.
        compression: "auto" to detect it from each file's content, None, "gzip" or "zlib".
        on_corrupt: "raise" for damage in the sample, or "skip" to warn and go on.

    Raises:
        CorruptRecordError: A file is damaged, or of no known format.
        ParseError: A payload is no Example, or a key changes its kind.
        SchemaError: The records have no keys, or too many.
    """
    limit = None if max_bytes is None else checked_int(max_bytes, "max_bytes", 1)
    log, chosen = DamageLog(on_corrupt), compression_named(compression)
    schema = decoder_of(
        Files(find_files(paths), chosen), None, log.skips, limit, log.report
    ).features
    assert isinstance(schema, Schema)
    return schema
