"""`trace`."""

from uuid import UUID

import click
from msgspec import structs

from gateway.admin.messages import LARGEST_PAGE
from gateway.admin.status import Status, TargetStatus
from gateway.buffer.admin import Delivery, DeliveryState, EventQuery, StoredEvent
from gateway.cli import output
from gateway.cli.errors import Failure
from gateway.cli.gateways import Endpoint, Gateways, on_gateways
from gateway.cli.options import (
    check_period,
    job_namespace_option,
    json_option,
    period_options,
    search_text,
)
from gateway.cli.text import shorten, stamp
from gateway.datasets.model import EventSelector
from gateway.events.model import ordering_key

_STYLES: dict[DeliveryState, str] = {
    "pending": "yellow",
    "delivered": "green",
    "done": "green",
    "skipped": "cyan",
    "dead": "red",
    "dropped": "red",
    "purged": "dim",
}
_FIXED_STORIES: dict[DeliveryState, str] = {
    "done": "delivered or skipped; the buffer that it was migrated from did not say which",
    "dropped": "given up undelivered, past max_backlog_bytes",
    "purged": "its dead letter was deleted",
}
_NOTHING_FOUND = (
    "no retained event matches. It never arrived, was refused (`status` lists the latest "
    "refusals), is older than the buffer's retention, or went to a gateway with another buffer. "
    "--search finds part of a job's name."
)
_NOT_A_UUID = " A run id that is no UUID must be given whole, as its producer sent it."


@click.command()
@click.argument("run_id", type=search_text, required=False)
@click.option(
    "--job", type=search_text, metavar="NAME", help="This job's events, by its name as received."
)
@job_namespace_option
@click.option(
    "--dataset",
    type=search_text,
    metavar="TEXT",
    help="Events that read or write it, by its name as received or as sent, or by part of one.",
)
@click.option(
    "--search",
    type=search_text,
    metavar="TEXT",
    help="Part of a job's name, or the start of a run id.",
)
@click.option("--target", "-t", metavar="NAME", help="Show only this target.")
@period_options("accepted")
@click.option(
    "--limit",
    type=click.IntRange(1, LARGEST_PAGE - 1),
    default=100,
    show_default=True,
    metavar="N",
    help="At most this many of the newest events from each buffer.",
)
@json_option
@on_gateways(reads_only=True)
async def trace(
    gateways: Gateways,
    run_id: str | None,
    job: str | None,
    job_namespace: str | None,
    dataset: str | None,
    search: str | None,
    target: str | None,
    since: float | None,
    until: float | None,
    limit: int,
    as_json: bool,
) -> None:
    """Show what became of a run's events at each target.

    The start of a run id is enough, and one that the gateway replaced is found as it was sent.
    Events come oldest first. At each target an event was delivered, is pending, was skipped by a
    rule, or is a dead letter.

    With the gateway stopped, this reads the buffer.

    \b
    Examples:
      lineage-gateway trace 0195f3a2-6c1e-7d42-9a57-3b8e1c0d4f66
      lineage-gateway trace --job nightly.orders --since 2h
      lineage-gateway trace --search orders --target hub
      lineage-gateway trace --dataset sales.orders
    """
    if not (run_id or search or job or job_namespace or dataset):
        raise click.UsageError("give a RUN_ID, --job, --job-namespace, --dataset or --search")
    check_period(since, until)
    whole_id = _as_uuid(run_id) if run_id else None
    if run_id and not whole_id and search:
        raise click.UsageError("with --search, RUN_ID must be a whole UUID")
    query = EventQuery(
        run_id=whole_id,
        job=None if job is None else ordering_key(job),
        job_namespace=job_namespace and ordering_key(job_namespace),
        text=search if whole_id else search or run_id,
        since=since,
        until=until,
    )

    async def look(replica: Endpoint) -> tuple[list[StoredEvent], Status]:
        if target is not None:
            await replica.require_target(target)
        with output.progress(f"{replica.prefix}Searching"):
            events = []
            if run_id and not whole_id:
                replaced = EventSelector(dataset=dataset, replaced_run_id=run_id)
                any_text = structs.replace(query, text=None)
                events = await replica.reader.search(any_text, limit + 1, replaced)
            if not events:
                selector = EventSelector(dataset=dataset)
                events = await replica.reader.search(query, limit + 1, selector)
        if len(events) > limit:
            output.note(f"{replica.prefix}These are the newest {limit}; --limit gives more.")
        return events[:limit][::-1], await replica.status()

    found = [
        (replica, event if target is None else _narrow(event, target), status)
        for replica, (events, status) in await gateways.each(look)
        for event in events
    ]
    if not found:
        raise Failure(_NOTHING_FOUND + (_NOT_A_UUID if run_id and not whole_id else ""))
    if len(gateways.buffers) > 1:
        found.sort(key=lambda each: each[1].accepted_at)
    for replica, event, status in found:
        if as_json:
            output.json_line(output.fields_of(event) | replica.label)
        else:
            _show(replica, event, status, target)


def _as_uuid(text: str) -> str | None:
    try:
        return str(UUID(text.strip().lower()))
    except ValueError:
        return None


def _narrow(event: StoredEvent, target: str) -> StoredEvent:
    kept = {name: delivery for name, delivery in event.targets.items() if name == target}
    return structs.replace(event, targets=kept)


def _show(replica: Endpoint, event: StoredEvent, status: Status, only: str | None) -> None:
    summary = event.summary
    kind = summary.event_type or f"{summary.kind} event"
    output.say(stamp(event.accepted_at), (kind, "bold"), (summary.job, "bold"))
    facts = [f"event {event.id}", f"namespace {summary.namespace}", f"key {event.key_name}"]
    facts += [f"run {summary.run_id}"] if summary.run_id else []
    facts += [f"on {replica.name}"] if replica.labelled else []
    output.say(("  " + ", ".join(facts), "dim"))
    live = [name for name, target in status.targets.items() if not target.removed]
    names = [only] if only else list(dict.fromkeys([*event.targets, *live]))
    if event.unrouted:
        output.say(("  pending", "yellow"), "there is no target; the first that is added gets it")
    width = max(map(len, names), default=0)
    for name in names:
        if delivery := event.targets.get(name):
            state = (f"{delivery.state:9}", _STYLES[delivery.state])
            story = _story(delivery, status.targets.get(name), status)
        else:
            state, story = (
                ("not sent ", "dim"),
                "the target was not in the config then; see `replay`",
            )
        output.say(f"  {name:{width}} ", state, story)
    output.say()


def _story(delivery: Delivery, target: TargetStatus | None, report: Status) -> str:
    detail = shorten(delivery.detail, 500)
    match delivery.state:
        case "delivered":
            when = f"at {stamp(delivery.at)}" if delivery.at else ""
            return ", ".join(filter(None, (when, detail)))
        case "skipped":
            return f"{delivery.reason}: {detail}"
        case "dead":
            status = f" ({delivery.status})" if delivery.status else ""
            letter = f"dead letter {delivery.dead_letter}, {delivery.reason}{status}"
            return f"{letter}: {detail}" if detail else letter
        case "pending":
            place = f"behind event {delivery.behind}" if delivery.behind else "in the queue"
            return (delivery.waits_for or place) + _holdup(target, report)
    return _FIXED_STORIES[delivery.state]


def _holdup(target: TargetStatus | None, report: Status) -> str:
    if target and target.state in ("paused", "removed"):
        return f"; the target is {target.state}"
    if target and target.state == "waiting":
        return f"; {target.waiting}"
    if target and target.retry_at:
        return f"; the target has asked for no request until {stamp(target.retry_at)}"
    if target and target.last_error and (target.state == "retrying" or target.suspects):
        return f"; the target's last error: {shorten(target.last_error, 300)}"
    if report.delivery_problem:
        return "; no replica delivers"
    return "" if report.running else "; the gateway is stopped"
