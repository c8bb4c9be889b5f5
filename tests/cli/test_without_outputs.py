"""Jobs that write but name no output, in `status` and the gauge of the real process."""

import sqlite3
import uuid
from contextlib import closing

import pytest

from gateway.config.loading import load
from gateway.events.model import TARGETS_HEADER
from tests.support.events import corpus, facet, more_events, recorded, run_event
from tests.support.waiting import until

STOCK = recorded("recordings/connector-stock")
STREAM = recorded("recordings/stream-no-output")
THROUGH_THE_CONNECTOR = {
    "etl.append_data.hive_sales_stg_stock",
    "etl.append_data_exec_v1.pg_public_report",
    "etl.create_table_as_select.mart_big_stock",
    "etl.overwrite_by_expression.sales_stg_stock",
    "etl.replace_data.mart_big_stock",
}
APPEND = "press.append_data.ice_cellar_juice"


def run(job, steps, streaming=False):
    """`steps` are event types, with a + after each that names an output."""
    run_id, events = str(uuid.uuid4()), []
    kind = facet(processingType="STREAMING" if streaming else "BATCH", integration="SPARK")
    for number, step in enumerate(steps.split()):
        event = run_event(job, number, step.rstrip("+"), run={"runId": run_id})
        event["job"]["facets"] = {"jobType": kind}
        events.append(event if step.endswith("+") else event | {"outputs": []})
    return events


@pytest.fixture
def listed(cli):
    """`await listed(gateway)` gives the jobs by what they write, once all its events count.

    The list is kept for a while, so this sends a run of its own and waits for that to be on it.
    """

    async def ask(running):
        marker = f"marker{uuid.uuid4().hex}.append_data"

        async def groups():
            [status] = (await cli(running, "status", "--json")).lines
            found = status["jobs_without_outputs"] or ()
            jobs = {e["job"]: group["writes"] for group in found for e in group["latest_runs"]}
            return marker in jobs and jobs

        await running.accept(*run(marker, "COMPLETE"))
        jobs = await until(groups)
        return {job: writes for job, writes in jobs.items() if not job.startswith("marker")}

    return ask


@pytest.fixture
async def running(gateway, backend):
    return await gateway(targets={"t": (await backend()).target()})


async def test_the_recordings_are_listed_whatever_the_targets_do(cli, gateway, backend):
    sink, down = await backend(), await backend()
    down.fault = lambda _: 503
    targets = {"few": sink.target(skip_runs="without_outputs"), "down": down.target()}
    running = await gateway(targets=targets, server={"shutdown_seconds": 0})
    await running.accept(*STOCK, *STREAM)

    async def is_counted():
        counts = [
            await running.metric("jobs_without_outputs", writes=e) for e in ("table", "stream")
        ]
        return counts == [5, 1]

    await until(is_counted)
    await running.drained("few")
    for change in (running.kill, running.start, running.stop):
        text = (await cli(running, "status")).stdout
        tables, streams = text.split("5 jobs write but name no output")[1].split("1 job writes")
        assert "lineage-gateway-spark.jar" in tables
        assert "docs/spark.md" in tables
        assert {line.split()[1] for line in tables.splitlines()[2:-1]} == THROUGH_THE_CONNECTOR
        assert "no output for that streaming sink" in streams
        assert "nightly.write_to_data_source_v2" in streams
        assert STREAM[-1]["run"]["runId"] in streams
        await change()


async def test_the_jar_leaves_nothing_to_list(running, listed):
    await running.accept(*recorded("recordings/connector-with-jar"))
    assert await listed(running) == {}


async def test_real_producers_raise_no_false_alarm(running, listed):
    answers = [(await running.post(each)).status for each in corpus() + more_events()]
    assert answers.count(200) > 300
    assert await listed(running) == {}


async def test_a_job_is_judged_by_the_whole_of_its_last_completed_run(running, listed):
    for steps, is_listed in [
        ("START RUNNING", False),
        ("START RUNNING FAIL COMPLETE", False),
        ("START+ RUNNING COMPLETE", False),
        ("START COMPLETE", True),
        ("START FAIL COMPLETE", True),
        ("START COMPLETE+", False),
        ("COMPLETE", True),
        ("START COMPLETE RUNNING+", False),
    ]:
        await running.accept(*run(APPEND, steps))
        assert (APPEND in await listed(running)) == is_listed, steps


async def test_reads_and_steps_of_a_plan_are_not_listed(running, listed):
    """The names and the order of events are those of Spark 3.5 and 4.0."""
    batch, worked = "START COMPLETE", "START RUNNING COMPLETE"
    quiet = [
        *("collect_limit", "adaptive_spark_plan", "deserialize_to_object", "command_result"),
        *("create_table.cellar_juice", "drop_table", "cache_table", "call"),
        *("append_data.noop-table", "execute_save_into_data_source_command"),
        "append_data.default_cache_iceberg_ice_cellar_juice",
    ]
    writing = ["write_delta.ice_cellar_juice", "execute_save_into_data_source_command.juice"]
    writing += ["execute_paimon_dynamic_partition_overwrite_command"]
    for node in quiet + writing:
        await running.accept(*run(f"press.{node}", worked))

    start, end = run("fill.atomic_create_table_as_select.cellar_juice", "START COMPLETE+")
    await running.accept(start, *run("fill.append_data.spark_catalog_cellar_juice", batch), end)
    await running.accept(*run("collects.scan_json", batch, streaming=True))
    *begun, end = run("joins.project", worked, streaming=True)
    await running.accept(*begun, *run("joins.append_data.cellar_juice", "COMPLETE+"), end)
    await running.accept(*run("files.scan_json", worked, streaming=True))

    [foreign] = run("dag.append_data", "COMPLETE")
    await running.accept(foreign | {"producer": "https://example.com/airflow"})
    [old] = run("history.append_data", "COMPLETE")
    assert (await running.post(old, headers={TARGETS_HEADER: "t"})).status == 200

    expected = {f"press.{node}": "table" for node in writing} | {"files.scan_json": "stream"}
    assert await listed(running) == expected


async def test_a_job_that_no_longer_runs_leaves_the_list(cli, gateway, backend, listed):
    down = await backend()
    down.fault = lambda _: 503
    running = await gateway(targets={"down": down.target()}, server={"shutdown_seconds": 0})
    await running.accept(*run(APPEND, "COMPLETE"))
    assert APPEND in await listed(running)
    await running.stop()
    file = running.directory / load(running.config_file).config.buffer.path / "buffer.db"
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE events SET accepted_at = accepted_at - 25 * 3600")
    await running.start()
    assert await listed(running) == {}
    assert (await cli(running, "trace", "--job", APPEND, "--json")).lines


async def test_a_long_list_is_cut_short_and_names_stay_text(cli, running):
    for number in range(104):
        await running.accept(*run(f"press.append_data.t{number}", "COMPLETE"))
    await running.accept(*run("press.append_data.[red]\x1b[2J\nok", "COMPLETE"))
    await running.stop()
    text = (await cli(running, "status")).stdout
    assert "105 jobs write but name no output" in text
    assert "press.append_data.[red]\\u001b[2J\\nok" in text
    assert "and 95 more; --json lists 100" in text
