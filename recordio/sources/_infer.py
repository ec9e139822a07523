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
    """Find the specs that `Loader(paths)` would use, as a `Schema` whose `repr` is code to paste.

    MindRecord and .rec files declare their fields. Examples are sampled from the first records of
    files all over the list, and the same files always give the same schema. Each key gets the dtype
    that is stored, and this spec:

    - `FixedLenFeature` if every record has the same number of values.
    - `OptionalFeature` if it is sometimes absent or has no kind, or if it has either one value or
      an empty list.
    - `RaggedFeature` for any other numbers of values.
    - For a feature list, `FixedLenSequenceFeature` if all steps have the same size, and otherwise
      `RaggedFeature`. If the context has the same key, the list is a `RaggedFeature` that is named
      `<key>_list`.

    A `Loader` samples a pipe only until two seconds after its first record, and then delivers those
    records too. So give it specs if the records of a slow pipe differ.

    Args:
        paths: As for `Loader`. A pipe is used up.
        max_bytes: How much to look at, counted after inflating. None reads everything.
        compression: "auto" to detect it from each file's content, None, "gzip" or "zlib".
        on_corrupt: "raise" for damage in the sample, or "skip" to warn and go on.

    Raises:
        CorruptRecordError: A file is damaged, or of no known format.
        ParseError: A payload is no Example, or a key holds values of two kinds.
        SchemaError: The records have no keys, over 65,536 different ones, or over 16 MiB of text in
            their keys. With too many keys, or one of two kinds, a `Loader` can still read a list of
            chosen keys.
    """
    limit = None if max_bytes is None else checked_int(max_bytes, "max_bytes", 1)
    log, chosen = DamageLog(on_corrupt), compression_named(compression)
    schema = decoder_of(
        Files(find_files(paths), chosen), None, log.skips, limit, log.report
    ).features
    assert isinstance(schema, Schema)
    return schema
