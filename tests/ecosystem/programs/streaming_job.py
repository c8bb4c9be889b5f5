"""A Structured Streaming job that copies files into a Delta table, one in each micro-batch.

Run by spark-submit with a directory for files. It knows nothing of lineage.
"""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

MICRO_BATCHES = 5

directory = Path(sys.argv[1])
(directory / "scales").mkdir()
for number in range(MICRO_BATCHES):
    (directory / f"scales/{number}.json").write_text(json.dumps({"variety": "Bosc", "kilos": 30}))

spark = SparkSession.builder.getOrCreate()
weighed = spark.readStream.schema("variety STRING, kilos INT").option("maxFilesPerTrigger", 1)
query = (
    weighed.json(str(directory / "scales"))
    .writeStream.format("delta")
    .option("checkpointLocation", str(directory / "checkpoint"))
    .trigger(availableNow=True)
    .start(str(directory / "weights"))
)
query.awaitTermination()
spark.stop()
