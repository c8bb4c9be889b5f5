"""`status`."""

from collections.abc import Mapping, Sequence

import click
from msgspec import structs

from gateway.admin.status import RefusedRequest, ReplicaStatus, ReportedState, Status, TargetStatus
from gateway.buffer.admin import BufferUsage, Verified
from gateway.cli import output
from gateway.cli.gateways import Endpoint, Gateways, on_gateways
from gateway.cli.options import json_option
from gateway.cli.output import show_index
from gateway.cli.text import about_renamed, counted, first_of, shorten, size, span, stamp
from gateway.datasets.model import JobsWithoutOutputs
from gateway.delivery.health import FailingEvent
from gateway.ingest.kafka.status import ReceiverState, ReceiverStatus

# From the least to the most in need of attention.
_STYLES: dict[ReportedState, str] = {
    "ok": "green",
    "unknown": "dim",
    "removed": "dim",
    "paused": "yellow",
    "waiting": "yellow",
    "retrying": "red",
    "failing": "red",
    "stopped": "red",
}

_RECEIVER_STYLES: dict[ReceiverState, str] = {
    "ok": "green",
    "connecting": "yellow",
    "blocked": "red",
    "retrying": "red",
}
_SUMMED = ("pending", "pending_bytes", "delivered", "dead_letters", "dead_letter_bytes", "dropped")
_REFUSALS_SHOWN = 10
_JOBS_SHOWN = 10


@click.command()
@json_option
@on_gateways(reads_only=True)
async def status(gateways: Gateways, as_json: bool) -> None:
    """Show each target's backlog, the replicas, receivers' lag, and the latest refusals.

    A target is ok, waiting (for discovery to read Gravitino), retrying (its events wait until
    it is well again), failing (its latest events are all dead letters, or these fill the buffer),
    paused, or removed (from the config; its backlog is kept). It is stopped while no gateway
    delivers. If none answers, this reads the buffer, and a target that a replica elsewhere
    delivers to is then unknown.

    It also lists the Spark jobs that write but name no output, whose lineage no target can show.

    \b
    Examples:
      lineage-gateway status --config gateway.yaml
      lineage-gateway status --url http://gateway:5081
      lineage-gateway status --json | jq .targets.catalog.pending
    """
    reports = await gateways.each(Endpoint.status)
    if not as_json:
        for index, (replica, report) in enumerate(reports):
            if index:
                output.say()
            if replica.labelled:
                output.say((replica.name, "bold underline"))
            _show(report)
    elif gateways.labelled:
        known = {replica.buffer: report for replica, report in reports}
        replicas = {r.name: known[r.buffer] for r in gateways.replicas if r.buffer in known}
        output.json_line(output.fields_of({"targets": _totals(reports), "replicas": replicas}))
    else:
        output.json_line(output.fields_of(reports[0][1]))


def _totals(reports: Sequence[tuple[Endpoint, Status]]) -> dict[str, TargetStatus]:
    """Give each target its worst state anywhere, and its counts over the distinct buffers."""
    # While none of them delivers, replicas cannot tell that they share a buffer, but name the same.
    buffers = {
        (report.delivery_problem and tuple(report.replicas)) or replica.buffer: report
        for replica, report in reports
    }.values()
    totals = {}
    for name in dict.fromkeys(name for report in buffers for name in report.targets):
        distinct = [report.targets[name] for report in buffers if name in report.targets]
        worst = max(distinct, key=lambda target: list(_STYLES).index(target.state))
        totals[name] = structs.replace(
            worst,
            oldest_pending_seconds=max(target.oldest_pending_seconds for target in distinct),
            **{count: sum(getattr(target, count) for target in distinct) for count in _SUMMED},
        )
    return totals


def _show(report: Status) -> None:
    numbers = ("Pending", "Oldest", "Delivered", "Dead letters")
    rows = [_row(name, target) for name, target in report.targets.items()]
    output.table(("Target", "Type", "State", *numbers), rows, right=numbers)
    output.say()
    for name, target in report.targets.items():
        for remark in _remarks(name, target):
            output.say((f"{name}:", "bold"), remark)
    if waiting := report.buffer.unrouted_events:
        output.say(
            ("No targets:", "bold yellow"),
            f"{counted(waiting, 'event')} kept for the first target that is added",
        )
    if report.receivers:
        _show_receivers(report.receivers)
    if report.replicas:
        _show_replicas(report.replicas)
    if report.delivery_problem:
        output.say(("No replica delivers:", "bold red"), report.delivery_problem)
    output.say(("Buffer:", "bold"), _describe_space(report.buffer))
    if report.buffer.problem:
        output.say(("Buffer problem:", "bold red"), report.buffer.problem)
    if at := report.buffer.salvaged_at:
        lost = counted(report.buffer.lost_events or 0, "undelivered event")
        output.say(
            ("Buffer damage:", "bold red"),
            f"the file was damaged, and was rebuilt at {stamp(at)}; {lost} lost so far. "
            "`dead-letters list --reason damaged` names them",
        )
    for index in report.discovery:
        show_index(index)
    if report.config_problem and all(r.problem != report.config_problem for r in report.replicas):
        output.say(("The config file is not fully in force:", "bold red"))
        for line in report.config_problem.splitlines():
            output.say(f"  {line}")
    if report.jobs_without_outputs is None:
        output.say(("Jobs that write but name no output:", "bold"), "not known yet")
    for jobs in report.jobs_without_outputs or ():
        output.say()
        _show_without_outputs(jobs)
    if report.refusals:
        output.say()
        _show_refusals(report.refusals)


def _show_replicas(replicas: Sequence[ReplicaStatus]) -> None:
    rows = [
        (each.name, each.version, ("delivers", "green") if each.delivers else "stands by")
        for each in replicas
    ]
    output.table(("Replica", "Version", "Role"), rows)
    output.say()
    for each in replicas:
        for line in (each.problem or "").splitlines():
            output.say((f"{each.name}:", "bold red"), line)


def _show_receivers(receivers: Mapping[str, ReceiverStatus]) -> None:
    numbers = ("Lag", "Refused")
    rows = [
        (
            name,
            each.url,
            (each.state, _RECEIVER_STYLES[each.state]),
            "unknown" if each.lag is None else f"{each.lag:,}",
            f"{each.refused:,}",
            stamp(each.last_event_at) if each.last_event_at else "-",
        )
        for name, each in receivers.items()
    ]
    output.table(("Receiver", "Topic", "State", *numbers, "Last event"), rows, right=numbers)
    output.say()
    for name, each in receivers.items():
        if each.problem:
            output.say((f"{name}:", "bold"), shorten(each.problem, 300))
        if each.lost:
            output.say((f"{name}:", "bold"), f"Kafka deleted {counted(each.lost, 'record')} unread")


def _show_without_outputs(jobs: JobsWithoutOutputs) -> None:
    what = "writes but names" if jobs.count == 1 else "write but name"
    output.say((f"{counted(jobs.count, 'job')} {what} no output:", "bold yellow"), jobs.cure)
    rows = [
        (each.namespace, each.job, stamp(each.ended_at), each.run_id)
        for each in jobs.latest_runs[:_JOBS_SHOWN]
    ]
    output.table(("Namespace", "Job", "Last run ended", "Run"), rows)
    if more := jobs.count - len(rows):
        output.say((f"and {more:,} more; --json lists {len(jobs.latest_runs):,}", "dim"))


def _show_refusals(refusals: Sequence[RefusedRequest]) -> None:
    """One row for each kind, so that a producer that keeps trying does not hide the others."""
    kinds: dict[tuple[str, str, str], list[RefusedRequest]] = {}
    for each in refusals:
        kinds.setdefault((each.key_name or "-", str(each.status), each.detail), []).append(each)
    rows = [
        (
            stamp(max(each.at for each in alike)),
            f"{sum(each.count for each in alike):,}",
            key,
            first_of([each.sender for each in alike]),
            first_of([each.job for each in alike]),
            status,
            detail,
        )
        for (key, status, detail), alike in kinds.items()
    ]
    headers = ("Last refused at", "Times", "Key", "Sender", "Job", "Status", "Why")
    output.table(headers, rows[:_REFUSALS_SHOWN], right=["Times"])


def _row(name: str, target: TargetStatus) -> list[output.Cell]:
    return [
        name,
        target.type or "-",
        (target.state, _STYLES[target.state]),
        f"{target.pending:,}",
        span(target.oldest_pending_seconds) if target.pending else "-",
        f"{target.delivered:,}",
        (f"{target.dead_letters:,}", "red" if target.dead_letters else ""),
    ]


def _remarks(name: str, target: TargetStatus) -> list[str]:
    remarks = [target.problem] if target.problem else []
    if target.last_error and target.last_error_at and (target.pending or target.state != "ok"):
        error = shorten(target.last_error, 300)
        remarks.append(f"last error, at {stamp(target.last_error_at)}: {error}")
    if target.retry_at:
        remarks.append(
            f"it has asked for no request until {stamp(target.retry_at)} (Retry-After); "
            f"`resume {name}` ends the wait"
        )
    if target.waiting:
        remarks.append(shorten(target.waiting, 1000))
    if target.suspects:
        remarks.append(f"{counted(target.suspects, 'event')} failing, not yet judged to be bad")
    remarks += (_describe_failing(name, event) for event in target.failing_events)
    if target.dead_letters:
        remarks.append(f"`dead-letters list --target {name}` tells why events were not taken")
    if target.dropped:
        remarks.append(f"{counted(target.dropped, 'event')} dropped undelivered")
    if target.verified:
        remarks.append(_describe_check(name, target.verified))
    if target.has_renamed:
        remarks.append(about_renamed(name))
    if target.state == "paused":
        remarks.append(f"`resume {name}` sends its backlog")
    if target.state == "removed":
        space = size(target.pending_bytes + target.dead_letter_bytes)
        remarks.append(f"not in the config, and takes {space}; `forget-target {name}` frees that")
    return remarks


def _describe_check(target: str, result: Verified) -> str:
    found = f"no difference in {counted(result.jobs, 'job')}"
    if count := sum(result.differences.values()):
        found = f"{counted(count, 'difference')}; `verify --target {target}` lists them"
    elif result.problem:
        found = f"it could not be read: {shorten(result.problem, 300)}"
    return f"last checked at {stamp(result.at)}: {found}"


def _describe_failing(target: str, event: FailingEvent) -> str:
    behind = "nothing waits behind it"
    if event.events_behind:
        jobs = ", ".join(shorten(job, 100) for job in event.some_jobs_behind)
        more = " and more" if event.jobs_behind > len(event.some_jobs_behind) else ""
        behind = (
            f"it holds up {counted(event.events_behind, 'event')} "
            f"of {counted(event.jobs_behind, 'job')} ({jobs}{more})"
        )
    return (
        f"event {event.id} of job {shorten(event.job, 100)} fails ({shorten(event.error, 200)}); "
        f"{behind}; `skip {event.id} --target {target}` makes it a dead letter"
    )


def _describe_space(space: BufferUsage) -> str:
    parts = [space.type]
    if space.bytes is not None:
        parts.append(
            size(space.bytes) + (f" of {size(space.max_bytes)}" if space.max_bytes else "")
        )
    if space.history_bytes:
        parts.append(f"{size(space.history_bytes)} of it history, which is deleted as needed")
    if space.latest_bytes:
        parts.append(f"{size(space.latest_bytes)} the current graph beyond retention_hours")
    return ", ".join(parts)
