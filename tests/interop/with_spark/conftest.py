from pathlib import Path

import pyspark
import pytest

from benchmarks.local_cluster import local_cluster

# Short tests are over before an optimising compiler or a concurrent collector pays off.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("driver")


@pytest.fixture(scope="session")
def _unzipped_pyspark(tmp_path_factory):
    """Spark starts Python several times a query, which would compile pyspark.zip each time."""
    home = tmp_path_factory.mktemp("spark-home")
    for name in ("bin", "jars"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        yield


@pytest.fixture(scope="session")
def spark(driver_folder, _unzipped_pyspark):
    settings = {
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.task.maxFailures": "2",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
    }
    with local_cluster(driver_folder, 2, 1024, settings) as session:
        yield session
