"""`replay`."""

from uuid import UUID

import click

from gateway.buffer.admin import EventQuery
from gateway.cli.gateways import Gateways, on_gateways
from gateway.cli.options import job_namespace_option, period_options, search_text
from gateway.cli.replaying import replay_options, run_replay
from gateway.cli.times import check_period
from gateway.events.model import ordering_key


@click.command()
@click.option("--target", "-t", required=True, metavar="NAME", help="The target to send to.")
@period_options("accepted")
@click.option(
    "--job",
    type=search_text,
    metavar="NAME",
    help="Only this job's events, by its name as received.",
)
@job_namespace_option
@click.option("--run", "run_id", type=click.UUID, metavar="RUN_ID", help="Only this run's events.")
@replay_options
@on_gateways(reads_only=False)
async def replay(
    gateways: Gateways,
    target: str,
    since: float | None,
    until: float | None,
    job: str | None,
    job_namespace: str | None,
    run_id: UUID | None,
    force: bool,
    dry_run: bool,
    wait: bool,
    as_json: bool,
) -> None:
    """Send retained events again, or to a target added later.

    They are prepared with today's config. After the chosen events the target gets the later ones
    that share a job, a parent or a dataset with them, directly or through others, so that it ends
    on the newest. A replay survives a restart.

    \b
    Examples:
      lineage-gateway replay --target hub --since 2h
      lineage-gateway replay --target hub --job nightly.orders --dry-run
    """
    if since is None and job is None and job_namespace is None and run_id is None:
        raise click.UsageError("say what to replay with --since, --job, --job-namespace or --run")
    check_period(since, until)
    query = EventQuery(
        since=since,
        until=until,
        job=None if job is None else ordering_key(job),
        job_namespace=job_namespace and ordering_key(job_namespace),
        run_id=None if run_id is None else str(run_id),
    )
    await run_replay(
        gateways,
        lambda replica: replica.client.replay(target, query, force, dry_run),
        target=target,
        noun="event",
        wait=wait,
        as_json=as_json,
    )
