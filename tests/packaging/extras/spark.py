import os
import sys

from recordio.integrations.spark import register

# isort: split
from pyspark.sql import SparkSession

os.environ["PYSPARK_PYTHON"] = sys.executable
settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
    register(spark)
    spark.range(3).write.format("recordio").mode("append").save("data")
    assert [row.id for row in spark.read.format("recordio").load("data").collect()] == [0, 1, 2]
