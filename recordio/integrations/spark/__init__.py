"""The `recordio` data source for Spark 4. It reads every format, and writes TFRecord."""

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

    **Options.** Their names ignore letter case, and an unknown one is an error. A size is a number
    of bytes, or has a suffix as in `64k`, `128m` or `1g`.

    - `compression` or `codec`: `gzip`, `zlib`, `none`, or the class name of Hadoop's `GzipCodec` or
      `DefaultCodec`. By default reading detects it, and writing does not compress.
    - `level`: the level of compression for writing, from 0 to 9.
    - `recordType`: `Example` refuses feature lists, and `SequenceExample` allows them, as the
      default does. `ByteArray` gives or takes whole payloads in one binary column, which is named
      `byteArray` unless you give a schema.
    - `sequenceFeatures`: the flat array columns, with commas between them, that are feature lists
      with one value in each step. Reading needs it only if the first 1 MiB does not show them.
    - `on_corrupt`: `raise` fails the job, and `skip` leaves damaged records out.
    - `splitSize`: the bytes that one task reads. The default is 1/200 of the data, but from 32 to
      128 MiB, and `0` gives each file one task. A job may have 4,194,304 tasks, and the driver
      keeps about 1 KB for each.
    - `sampleSize`: how much the driver reads to infer a schema. The default is 64 MiB, and `0`
      reads everything.

    **Types.** Reading with a schema gives the types that you ask for, and a value that does not fit
    fails the job.

    - Integers and booleans are stored as int64, and inferred as `long`. The `id` of a .rec may be
      too large for that; read it as `decimal(20,0)` then.
    - `float` and `double` are stored as float32. A `double` that would overflow, or one from 2^24
      to 2^53 that would be rounded, fails the job. Cast it to `long` or `float` first.
    - `binary` and `string` are stored as bytes, and inferred as `binary`.
    - An array is a list, and is inferred as a single value if no sampled record has more. A null
      inside an array fails the job.
    - An array of arrays is a feature list. If the context has the same key `x`, the list is read as
      the column `x_list`.
    - A struct's fields are stored under the keys `outer/inner`. A null struct comes back as a
      struct of nulls, and an array of structs as one array for each field.
    - A null leaves the key out. An absent key is a null, or an error in a `NOT NULL` column.

    **Files.** A relative path starts from the folder in which the driver's JVM started, and
    Hadoop's default file system plays no part. The partitions, in order, hold the rows in file
    order. An error in a later split of a file gives the byte but no record number, and a file that
    changes after planning fails the job.

    A write makes files named `part-00000-JOB.tfrecord`. The mode `overwrite` replaces the folder's
    record files and their indexes, and may read the same folder. It keeps a README, a licence and
    hidden files, and refuses a folder that holds anything else. A file for a URL is first written
    to the executor's temporary folder.

    Args:
        spark: The session. recordio must be installed on its driver and on every executor.
    """
    spark.dataSource.register(_RecordSource)
