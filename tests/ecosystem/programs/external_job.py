"""A Spark 4 job that registers files of several formats in a Hive metastore.

Run by spark-submit with a directory for files.
"""

import sys

from pyspark.sql import SparkSession

(directory,) = sys.argv[1:]
spark = SparkSession.builder.enableHiveSupport().getOrCreate()

spark.sql("CREATE DATABASE cellar")
for kind in ("csv", "json", "delta", "parquet"):
    spark.sql(f"CREATE TABLE cellar.{kind} (kilos INT) USING {kind} LOCATION '{directory}/{kind}'")
spark.sql("CREATE TABLE cellar.managed (kilos INT) USING csv")

spark.sql(f"CREATE TABLE cellar.moved (kilos INT) USING csv LOCATION '{directory}/before'")
spark.sql(f"ALTER TABLE cellar.moved SET LOCATION '{directory}/moved'")

spark.stop()
