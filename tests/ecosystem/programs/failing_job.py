"""A Spark job that writes a directory, and then fails in the middle of appending to it.

Run by spark-submit with a directory for files and a JDBC URL. It knows nothing of lineage.
"""

import sys

from pyspark.sql import SparkSession

directory, jdbc_url = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()

pears = spark.read.jdbc(jdbc_url, "public.pears")
pears.write.parquet(f"{directory}/graded")
try:
    pears.where("raise_error(variety) IS NULL").write.mode("append").parquet(f"{directory}/graded")
except Exception as error:
    print(f"The append failed: {type(error).__name__}")
else:
    sys.exit("The append was meant to fail")

spark.stop()
