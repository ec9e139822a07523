"""The `recordio` data source for Spark 4. It reads all three formats, and writes TFRecord."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from recordio._runtime._platform import import_extra

if not TYPE_CHECKING:
    import_extra("pyspark.sql.datasource", "spark")
    import_extra("pyarrow", "spark")

from pyspark.sql.datasource import DataSource

from recordio.integrations.spark._options import read_options, write_options
from recordio.integrations.spark._reader import Reader, inferred
from recordio.integrations.spark._types import spark_schema
from recordio.integrations.spark._writer import Writer

if TYPE_CHECKING:
    from pyspark.sql import SparkSession
    from pyspark.sql.types import StructType

    from recordio.example._decoding import Decoder

__all__ = ["register"]


class _RecordSource(DataSource):  # type: ignore[misc]
    """Spark pickles this after `schema`, and sends it with every task, so it keeps no file list."""

    _inferred: tuple[Any, Decoder] | None = None

    @classmethod
    def name(cls) -> str:
        return "recordio"

    def schema(self) -> StructType:
        decoder = inferred(read_options(self.options))
        schema = spark_schema(decoder.features)
        self._inferred = schema, decoder
        return schema

    def reader(self, schema: StructType) -> Reader:
        own_schema, decoder = self._inferred or (None, None)
        return Reader(read_options(self.options), schema, decoder if schema == own_schema else None)

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        return Writer(write_options(self.options), schema, overwrite)


def register(spark: SparkSession) -> None:
    """Make `format("recordio")` known to a session, for `spark.read` and `DataFrame.write`.

    recordio must be installed on the driver and on every executor.
    """
    spark.dataSource.register(_RecordSource)
