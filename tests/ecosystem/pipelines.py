"""Real producers. Each runs in a directory, on the database `orchard`, and posts to a URL."""

import os
import shlex
import shutil

from tests.ecosystem.delivering import KEY
from tests.ecosystem.parts.processes import PROGRAMS, Process, installed
from tests.ecosystem.parts.spark import (
    ICEBERG,
    JDBC,
    catalog_settings,
    jdbc_login,
    lineage_settings,
    spark4_submit,
    submit,
    with_extension,
)
from tests.support.postgres import PASSWORD, USER


async def spark_job(directory, postgres, url, listener="new"):
    """It has the extension but not the connector, which must change nothing."""
    login = jdbc_login(postgres, "orchard")
    catalogs = {
        "ice": ICEBERG,
        "ice.type": "hadoop",
        "ice.warehouse": directory / "ice",
        "shop": JDBC,
        "shop.url": login,
    }
    settings = catalog_settings(catalogs) | lineage_settings(url, KEY) | with_extension()
    await submit("spark_job.py", directory, settings, login, listener=listener)


async def failing_job(directory, postgres, url):
    await submit(
        "failing_job.py", directory, lineage_settings(url, KEY), jdbc_login(postgres, "orchard")
    )


async def totals_job(directory, postgres, url, database, column):
    """Its catalog `marts` is the warehouse `ice` in the directory, and `shop` is the database."""
    postgres.sql(
        database, f"CREATE TABLE orders (id int, {column} int); INSERT INTO orders VALUES (1, 30)"
    )
    catalogs = {
        "marts": ICEBERG,
        "marts.type": "hadoop",
        "marts.warehouse": (directory / "ice").as_uri(),
        "shop": JDBC,
        "shop.url": jdbc_login(postgres, database),
    }
    settings = catalog_settings(catalogs) | lineage_settings(url, KEY)
    settings["spark.openlineage.appName"] = f"totals_of_{database}"
    await submit("totals_job.py", directory, settings, column)


async def dbt_build(directory, postgres, url, *options):
    scripts = installed("dbt/bin")
    env = {
        "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
        "ORCHARD_PORT": str(postgres.port),
        "OPENLINEAGE_URL": url,
        "OPENLINEAGE_API_KEY": KEY,
        "DO_NOT_TRACK": "1",
    }
    shutil.copytree(PROGRAMS / "dbt", directory)
    await Process([scripts / "dbt-ol", *options, "build"], directory, env).finish()


async def delta_pipeline(directory, postgres, url):
    """programs/dags/cider.py, which submits programs/delta_job.py."""
    airflow = installed("airflow/bin") / "airflow"
    postgres.sql(
        "orchard",
        """CREATE TABLE "GrowerNotes" AS SELECT variety, true AS ripe FROM pears;
        CREATE TABLE picked (LIKE pears);
        CREATE SCHEMA shop CREATE TABLE stock (variety text, bottles numeric)""",
    )
    # The listener reports no table of an Iceberg catalog of type `jdbc`.
    catalogs = {"vats": ICEBERG, "vats.type": "hadoop", "vats.warehouse": directory / "vats"}
    settings = catalog_settings(catalogs) | lineage_settings(url, KEY)
    login = jdbc_login(postgres, "orchard")
    command, env = spark4_submit("delta_job.py", settings, directory, login, name="press")
    env |= {
        "SPARK_COMMAND": shlex.join(command),
        "SPARK_DIRECTORY": str(directory),
        "AIRFLOW_HOME": str(directory / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(PROGRAMS / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_ORCHARD": f"postgres://{USER}:{PASSWORD}@127.0.0.1:{postgres.port}/orchard",
        # On a busy machine the default of 10 seconds would lose events.
        "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "120",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "120",
        # `dags test` runs all tasks in one process, where each would report its forerunners' SQL.
        "AIRFLOW__LINEAGE__MAX_EXTRAS_PER_COLLECTOR": "0",
        "OPENLINEAGE_URL": url,
        "OPENLINEAGE_API_KEY": KEY,
        "DO_NOT_TRACK": "1",
    }
    for arguments in (["db", "migrate"], ["dags", "test", "cider"]):
        await Process([airflow, *arguments], directory, env).finish()


async def streaming_job(directory, postgres, url):
    settings = lineage_settings(url, KEY)
    command, env = spark4_submit("streaming_job.py", settings, directory, name="weigh")
    await Process(command, directory, env).finish()
