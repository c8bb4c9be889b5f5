"""A Spark 4 job that reaches each table in more than one way: by name, by path, in another case.

Run by spark-submit with a directory for files and a JDBC URL. It knows nothing of lineage.
"""

import sys

from pyspark.sql import SparkSession

directory, jdbc_url = sys.argv[1:]
spark = SparkSession.builder.enableHiveSupport().getOrCreate()
spark.sql("CREATE DATABASE cellar")

picked = spark.read.jdbc(jdbc_url, "PUBLIC.PICKED")
picked.write.format("delta").saveAsTable("cellar.crates")

spark.read.jdbc(jdbc_url, '"GrowerNotes"').createOrReplaceTempView("notes")
spark.sql(
    """CREATE TABLE cellar.sorted USING delta AS
    SELECT crates.variety, kilos FROM cellar.crates JOIN notes USING (variety)"""
)
spark.sql(
    """MERGE INTO cellar.sorted USING cellar.crates ON sorted.variety = crates.variety
    WHEN MATCHED THEN UPDATE SET kilos = crates.kilos - 1"""
)

by_path = spark.read.format("delta").load(f"{directory}/spark-warehouse/cellar.db/sorted")
by_path.selectExpr("variety", "kilos * 0.6 AS litres").writeTo("vats.press.juice").create()

spark.table("vats.press.juice").write.parquet(f"{directory}/export/2026")

exported = spark.read.parquet(f"{directory}/export/2026")
data_files = spark.read.parquet(f"{directory}/vats/press/juice/data")
bottles = exported.union(data_files).selectExpr("variety", "litres / 1.5 AS bottles")
bottles.write.jdbc(jdbc_url, "bottles", mode="append")

spark.stop()
