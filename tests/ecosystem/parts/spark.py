"""Real Spark with the stock OpenLineage listener."""

import os

from tests.ecosystem.parts.processes import PROGRAMS, QUICK_START, Process, installed
from tests.support.postgres import PASSWORD, USER

LOCAL = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.sql.shuffle.partitions": "1",
}
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
}


def lineage_settings(url, key):
    """All that a job is told about lineage."""
    return {
        "spark.extraListeners": "io.openlineage.spark.agent.OpenLineageSparkListener",
        "spark.openlineage.transport.type": "http",
        "spark.openlineage.transport.url": url,
        "spark.openlineage.transport.auth.type": "api_key",
        "spark.openlineage.transport.auth.apiKey": key,
        "spark.openlineage.columnLineage.datasetLineageEnabled": "true",
    }


def jdbc_login(postgres, database):
    return f"{postgres.jdbc_url(database)}?user={USER}&password={PASSWORD}"


def spark_submit(version, jars, job, settings, arguments, name="harvest"):
    """The command and the environment that run a job on the Spark in that folder."""
    scripts = installed(f"{version}/bin")
    command = [
        scripts / "spark-submit",
        "--master=local[1]",
        f"--name={name}",
        f"--driver-java-options={' '.join(QUICK_START)}",
        f"--driver-class-path={os.pathsep.join(jars)}",
        *(f"--conf={key}={value}" for key, value in {**LOCAL, **settings}.items()),
        PROGRAMS / job,
        *arguments,
    ]
    env = {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    return list(map(str, command)), env


def spark4_submit(job, settings, *arguments, name):
    """The same for Spark 4, with Delta."""
    jars = [f"{installed('spark4-jars')}/*"]
    return spark_submit("spark4", jars, job, DELTA | settings, arguments, name)


async def submit(job, directory, settings, *arguments, listener="new", classpath=()):
    """Run a job on Spark 3 to its end in `directory`, which is also its first argument."""
    jars = [f"{installed(f'jars/listener-{listener}')}/*", f"{installed('jars/spark')}/*"]
    command, env = spark_submit(
        "spark", [*jars, *classpath], job, settings, [directory, *arguments]
    )
    return await Process(command, directory, env).finish()
