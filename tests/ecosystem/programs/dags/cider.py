"""An Airflow DAG of two SQL tasks with a Spark application between them."""

import os

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

MACROS = "macros.OpenLineageProviderPlugin"
PARENT = {
    "parentJobNamespace": f"{MACROS}.lineage_job_namespace()",
    "parentJobName": f"{MACROS}.lineage_job_name(task_instance)",
    "parentRunId": f"{MACROS}.lineage_run_id(task_instance)",
    "rootParentJobNamespace": f"{MACROS}.lineage_job_namespace()",
    "rootParentJobName": f"{MACROS}.lineage_root_job_name(task_instance)",
    "rootParentRunId": f"{MACROS}.lineage_root_run_id(task_instance)",
}

with DAG("cider"):
    stage = SQLExecuteQueryOperator(
        task_id="stage",
        conn_id="orchard",
        sql="""INSERT INTO picked SELECT pears.variety, pears.kilos
        FROM pears JOIN "GrowerNotes" notes ON notes.variety = pears.variety WHERE notes.ripe""",
    )
    options = [f"--conf=spark.openlineage.{key}={{{{ {macro} }}}}" for key, macro in PARENT.items()]
    program, arguments = os.environ["SPARK_COMMAND"].split(" ", 1)
    press = BashOperator(
        task_id="press",
        bash_command=" ".join([program, *options, arguments]),
        cwd=os.environ["SPARK_DIRECTORY"],
    )
    report = SQLExecuteQueryOperator(
        task_id="report",
        conn_id="orchard",
        sql="INSERT INTO shop.stock SELECT variety, sum(bottles) FROM bottles GROUP BY variety",
    )
    stage >> press >> report
