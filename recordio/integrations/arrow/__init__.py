"""Batches and whole files as Arrow data, for pandas, Polars and DuckDB."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recordio._runtime._platform import import_extra

if not TYPE_CHECKING:
    import_extra("pyarrow", "arrow")

import pyarrow as pa

from recordio.example._arrow_types import arrow_schema
from recordio.example._decoding import Features
from recordio.example._schema import Schema
from recordio.integrations.arrow._export import record_batch
from recordio.integrations.arrow._reading import batch_blocks
from recordio.sources._decoders import decoder_of
from recordio.sources._files import open_files
from recordio.sources._tables import decode_with_nulls
from recordio.storage._damage import DamageLog
from recordio.storage._paths import Paths

__all__ = ["read_table", "to_record_batch"]


def to_record_batch(
    batch: Mapping[str, Any], features: Mapping[str, Any] | type[bytes] | None = None
) -> pa.RecordBatch:
    """Convert a batch, or any dict of columns, to a `pyarrow.RecordBatch`.

    Numbers and int32 row splits share their memory with the batch. Further axes become fixed-size
    lists, ragged rows lists, masked values nulls and nested dicts structs. `bytes` becomes
    `binary`, `str` becomes `string`, and a complex number a struct of `real` and `imag`. A
    `VarLenFeature` gives a list, and a `SparseFeature` a struct of the lists `indices` and
    `values`. Sequence features are cut to `batch.lengths`.

    A batch holds less than the files do, so some results differ from those of `read_table`. A
    missing list is empty and not null, an Example's `FixedLenSequenceFeature` keeps its padding,
    and a `VarLenFeature` loses the empty steps at a record's end. Filler rows are kept.

    Args:
        batch: Arrays with one row for each record.
        features: The specs that the batch was read by, such as `loader.features`. They choose the
            columns, and fix the types where the arrays cannot, as for a column that has no values
            in this batch. Leave it out for a TFDS batch, whose `features` are no specs.

    Raises:
        SchemaError: A column cannot be converted or has another number of rows. Offsets have 32
            bits, so with `features` it is also raised for 2 GiB of bytes or 2^31 values in lists.
    """
    if not isinstance(batch, Mapping):
        raise TypeError(f"batch must be a dict of arrays, found {type(batch).__name__}")
    if not (features is None or features is bytes or isinstance(features, Mapping)):
        raise TypeError(f"features must be specs, such as loader.features, found {features!r}")
    specs = Schema(features) if isinstance(features, Mapping) else features
    return record_batch(batch, None if specs is None else arrow_schema(specs))


def read_table(
    paths: Paths,
    features: Features = None,
    *,
    compression: str | None = "auto",
    on_corrupt: str = "raise",
) -> pa.Table:
    """Read files of any format into one `pyarrow.Table` in memory, in file order.

    The types are those of `to_record_batch`, and every column is nullable. A feature that a record
    lacks is a null, unless its spec has a default. An empty list stays one if the spec's length
    varies. With a fixed shape it is a null, or an error if the spec has a default. The table has a
    chunk for about every 4 MiB of records, so a column may be of any size.

    Args:
        paths: As for `Loader`.
        features: As for `Loader`. What has to be inferred is inferred from all the records.
        compression: "auto" to detect it from each file's content, None, "gzip" or "zlib".
        on_corrupt: "raise", or "skip" to warn and leave out damaged records.

    Raises:
        CorruptRecordError: A file is damaged.
        ParseError: A record is malformed or does not fit `features`.
        SchemaError: `features` is invalid, or none can be inferred.
    """
    log = DamageLog(on_corrupt)
    source = open_files(paths, compression, log.skips)
    decoder = decoder_of(source, features, log.skips, max_bytes=None)
    schema = arrow_schema(decoder.features)
    batches = [
        record_batch(decode_with_nulls(source, decoder, block, log.report), schema)
        for block in batch_blocks(source.scan(log.report, log.skips), len(schema))
    ]
    return pa.Table.from_batches(batches, schema)
