"""A Spark cluster of real executor processes on this machine, for benchmarks and tests."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from pyspark import SparkContext
from pyspark.sql import SparkSession

from recordio.integrations.spark import register


@contextlib.contextmanager
def local_cluster(
    folder: Path, executors: int, megabytes: int, settings: dict[str, str]
) -> Iterator[SparkSession]:
    """A session that works in `folder`, listens on loopback only, and leaves no JVM behind."""
    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": sys.executable,
    }
    builder = SparkSession.builder.master(f"local-cluster[{executors},1,{megabytes}]").config(
        map={
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.executor.memory": f"{megabytes}m",
            # Otherwise the first executor to start might get all the work.
            "spark.cores.max": str(executors),
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "200s",
            "spark.log.level": "ERROR",
            **settings,
        }
    )
    previous = os.getcwd()
    with mock.patch.dict(os.environ, environment):
        os.chdir(folder)
        try:
            spark = builder.getOrCreate()
        finally:
            os.chdir(previous)
        gateway = SparkContext._gateway
        try:
            register(spark)
            yield spark
        finally:
            spark.stop()
            gateway.shutdown()
            gateway.proc.stdin.close()  # The JVM takes that as the sign to exit.
            gateway.proc.wait(60)
            SparkContext._gateway = SparkContext._jvm = None
