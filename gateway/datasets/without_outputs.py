"""Finds the jobs that write but name no output, from the retained events as they were received."""

import time
from collections.abc import AsyncIterator

import msgspec
from msgspec import Raw, Struct

from gateway.buffer.admin import CompletedRun, EventGroup, Inspector
from gateway.datasets.index_keeper import in_turns
from gateway.datasets.model import JobsWithoutOutputs, Named, RunWithoutOutput, WriteKind
from gateway.datasets.spark_writes import SparkJob
from gateway.events.model import ordering_key

_CURES: dict[WriteKind, str] = {
    "table": "If the table is reached through the Gravitino Spark connector, add "
    "lineage-gateway-spark.jar to the job with --jars, beside listener 1.53; see docs/spark.md. "
    "Otherwise Spark's listener does not know that kind of table.",
    "stream": "Spark's listener names no output for that streaming sink. Write each batch with "
    "foreachBatch instead, whose output it names. A console or memory sink needs no cure.",
}
_LISTED_SECONDS = 24 * 3600
"""The retention cannot serve for this: a dead letter is retained for ever."""
_MOST_JUDGED = 10_000
_MOST_LISTED = 100


class _Outline(Struct):
    """The little of a footprint that is needed here, which is much quicker to decode."""

    producer: object = None
    job: Named | None = None
    streaming: bool = False
    outputs: Raw = Raw()


async def jobs_without_outputs(inspector: Inspector) -> list[JobsWithoutOutputs]:
    since = time.time() - _LISTED_SECONDS
    runs = await _last_runs(inspector, since)
    named_at = {key: 0.0 for job in runs for key in job.answered_by()}
    if runs:
        async for job, group in _spark_events(inspector, with_outputs=True):
            for key in named_at.keys() & job.answers_for():
                named_at[key] = max(named_at[key], group.last_at)
    found: dict[WriteKind | None, list[RunWithoutOutput]] = {}
    for job, run in sorted(runs.items(), key=lambda each: -each[1].ended_at):
        # An output that came since the run began is from one of its own events, or a later run's.
        if all(named_at[key] < run.began_at for key in job.answered_by()):
            listed = RunWithoutOutput(job.named.namespace, job.named.name, run.run_id, run.ended_at)
            found.setdefault(job.writes, []).append(listed)
    return [
        JobsWithoutOutputs(writes, cure, len(found[writes]), found[writes][:_MOST_LISTED])
        for writes, cure in _CURES.items()
        if writes in found
    ]


async def _last_runs(inspector: Inspector, since: float) -> dict[SparkJob, CompletedRun]:
    """Return those of the jobs that write, and that have lately had an end without outputs."""
    jobs: dict[Named, SparkJob] = {}
    async for job, group in _spark_events(inspector, with_outputs=False):
        is_recent_end = group.event_type == "COMPLETE" and group.last_at > since
        if is_recent_end and len(jobs) < _MOST_JUDGED and job.writes:
            jobs[job.named] = job
    runs = {}
    for named, job in jobs.items():
        run = await inspector.last_completed_run(named.namespace, named.name)
        if run is None or run.ended_at <= since:
            continue
        # RUNNING tells that a run had tasks. `foreachBatch` leaves those to other runs.
        if "RUNNING" in run.event_types or not job.may_be_foreach_batch:
            runs[job] = run
    return runs


async def _spark_events(
    inspector: Inspector, *, with_outputs: bool
) -> AsyncIterator[tuple[SparkJob, EventGroup]]:
    """Leave out imported events, which say nothing of today's jobs."""
    async for footprint in in_turns(inspector):
        event = msgspec.json.decode(footprint.content or b"{}", type=_Outline)
        if event.job and bool(event.outputs) == with_outputs and "spark" in str(event.producer):
            named = Named(ordering_key(event.job.namespace), ordering_key(event.job.name))
            job = SparkJob(named, event.streaming)
            for group in footprint.groups:
                if group.targets is None:
                    yield job, group
