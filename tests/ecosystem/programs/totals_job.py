"""A Spark job that is the same in production and in development, but for one column's name.

Run by spark-submit with a directory and that name. Its settings say where its catalogs are.
"""

import sys

from pyspark.sql import SparkSession

_, column = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()

spark.sql(f"CREATE TABLE marts.mart.totals (id INT, {column} INT) USING iceberg")
spark.sql(f"INSERT INTO marts.mart.totals SELECT id, {column} FROM shop.public.orders")

spark.stop()
