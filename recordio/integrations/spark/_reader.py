"""Plans a read on the driver, and turns each share of the files into Arrow batches."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import NullType, StructType

from recordio.containers._scan import OnDamage, ignore_damage
from recordio.errors import ParseError, SchemaError, SkippedDataWarning
from recordio.example._decoding import Decoder, example_decoder
from recordio.example._schema import Schema
from recordio.example.infer._infer import SAMPLE_REMEDY, decoder_of_any_lengths
from recordio.example.parse._wariness import Wariness
from recordio.example.wire._block import Block
from recordio.integrations.arrow._export import record_batch
from recordio.integrations.arrow._reading import batch_blocks
from recordio.integrations.spark._columns import fields_for, specs_for
from recordio.integrations.spark._options import ReadOptions
from recordio.integrations.spark._types import (
    check_record_type,
    check_types,
    payload_column,
)
from recordio.sources._decoders import decoder_of
from recordio.sources._files import Files
from recordio.sources._formats import find_files
from recordio.sources._shares import plan_shares
from recordio.sources._sift import faulty_rows
from recordio.sources._tables import decode_with_nulls
from recordio.sources._take import Take
from recordio.storage._damage import Damage, warn_user

_SAMPLE_REMEDY = (
    "the schema was inferred from a sample of the records, so give a schema, or the option"
    " sampleSize=0, which reads them all"
)
_REMEDIES = Wariness(
    for_feature_list=(
        "make the column an array of arrays, or an array that sequenceFeatures names, and do not"
        " give recordType=Example"
    ),
    for_context=(
        "make the column a flat array or a single value, and leave it out of sequenceFeatures"
    ),
    for_other_message="recordType=ByteArray reads the payloads as they are",
)


def inferred(options: ReadOptions) -> Decoder:
    """The decoder for everything that the files hold."""
    files = _files_of(options)
    if options.record_type == "ByteArray":
        return decoder_of(files, bytes)
    decoder = decoder_of(files, None, options.skips, options.sample_size)
    assert isinstance(decoder.features, Schema)
    if not decoder.features:
        raise SchemaError("no schema can be inferred, since the files hold no record; give one")
    check_record_type(decoder.features, options.record_type)
    for key in options.sequences:
        if key not in decoder.features.sequence_features:
            reason = "sequenceFeatures names it, but the sample shows no such feature list"
            raise SchemaError(f"{reason}; {_SAMPLE_REMEDY}", key)
    # Spark's arrays have no fixed length, so the sample need not be right about one.
    return decoder_of_any_lengths(decoder.features) if files.container.holds_examples else decoder


def _files_of(options: ReadOptions) -> Files:
    files = Files(find_files(options.paths), options.compression)
    if options.sequences and not files.container.holds_examples:
        raise ValueError("only TFRecord files have feature lists, so leave out sequenceFeatures")
    return files


class Reader(DataSourceReader):  # type: ignore[misc]
    """Goes to every task. Only a task's partition names its files."""

    def __init__(self, options: ReadOptions, schema: StructType, decoder: Decoder | None) -> None:
        files = _files_of(options)
        self._skips = options.skips
        self._payloads = payload_column(schema) if options.record_type == "ByteArray" else None
        stored = [field.name for field in schema if field.dataType != NullType()]
        if self._payloads is not None:
            decoder = decoder_of(files, bytes)
        elif decoder is None and files.container.holds_examples:
            specs = specs_for(files, schema, options)
            decoder = example_decoder(specs, _REMEDIES)
        elif decoder is None:
            check_types(schema, decimals=True)
            stored = fields_for(files, schema)
            decoder = decoder_of(files, stored or None)
        self._decoder = decoder
        self._schema = to_arrow_schema(schema)
        known = set(stored)
        self._stored = pa.schema([field for field in self._schema if field.name in known])
        for field in self._schema:
            if field.name not in known and not field.nullable:
                reason = "the files have no such field, but the schema says NOT NULL"
                raise SchemaError(reason, field.name)
        self._shares = plan_shares(files, options.skips, options.split_size)
        # Types that do not suit the fields show even with no row, and so before any task starts.
        self._convert(self._shares[0], Block.of([]), self._report)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_shares": []}

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(share) for share in self._shares]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        source: Take = partition.value
        try:
            for block in batch_blocks(source.scan(self._report, self._skips), len(self._schema)):
                try:
                    batch = self._convert(source, block, self._report)
                except SchemaError as error:
                    raise self._placed(error, source, block) from None
                yield batch
        except ParseError as error:
            error.reason = error.reason.replace(SAMPLE_REMEDY, _SAMPLE_REMEDY)
            raise

    def _report(self, damage: Damage) -> None:
        if not self._skips:
            raise damage.error
        warn_user(str(damage.as_skipped()), SkippedDataWarning)

    def _placed(self, error: SchemaError, source: Take, block: Block) -> Exception:
        """Find the first record that does not convert, since Arrow names no row."""
        found = faulty_rows(
            block, lambda part, _: self._convert(source, part, ignore_damage), SchemaError
        )
        row, error = next(found, (0, error))
        return source.place(ParseError(error.reason, record=row, key=error.key), block).error

    def _convert(self, source: Take, block: Block, on_damage: OnDamage) -> pa.RecordBatch:
        batch = decode_with_nulls(source, self._decoder, block, on_damage)
        if self._payloads is not None:
            batch[self._payloads] = batch.pop("record")
        stored = record_batch(batch, self._stored)
        rows = stored.num_rows if self._stored.names else len(next(iter(batch.values())))
        columns = dict(zip(self._stored.names, stored.columns, strict=True))
        arrays = [
            columns[field.name] if field.name in columns else pa.nulls(rows, field.type)
            for field in self._schema
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=self._schema)
