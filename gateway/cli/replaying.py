"""What `replay` and `dead-letters replay` share."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import click

from gateway.admin.status import TargetStatus
from gateway.buffer.admin import Replayed
from gateway.cli import output
from gateway.cli.errors import Failure
from gateway.cli.gateways import Gateways, Replica
from gateway.cli.options import combined, json_option
from gateway.cli.text import counted, shorten

_POLL_SECONDS = 0.5

replay_options = combined(
    click.option(
        "--force",
        is_flag=True,
        help="Replay even where later related events are no longer retained, "
        "which leaves the target with an old state of their jobs and datasets.",
    ),
    click.option("--dry-run", is_flag=True, help="Only count what would be sent."),
    click.option("--wait", is_flag=True, help="Return only once the events have been sent."),
    # A replay deletes nothing and so never asks, but scripts pass --yes to whatever changes things.
    click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False),
    json_option,
)


async def run_replay(
    gateways: Gateways,
    start: Callable[[Replica], Awaitable[Replayed]],
    *,
    target: str | None,
    noun: str,
    wait: bool,
    as_json: bool,
) -> None:
    async def queue(replica: Replica) -> tuple[Replayed, float]:
        if target is not None:
            await replica.require_target(target)
        with output.progress(f"{replica.prefix}Queueing"):
            replayed = await start(replica)
        if as_json:
            output.json_line({**output.fields_of(replayed), **replica.label})
        else:
            output.say(replica.prefix + _describe(replayed, noun))
        return replayed, time.monotonic()

    started = {
        replica: result for replica, result in await gateways.each(queue) if result[0].queued
    }
    if wait and not any(replayed.dry_run for replayed, _ in started.values()):
        await gateways.each(
            lambda replica: _follow(replica, target, started[replica][1]), [*started]
        )


def _describe(replayed: Replayed, noun: str) -> str:
    if not replayed.chosen:
        return f"No {noun} matches; nothing was queued."
    later = replayed.queued - replayed.chosen
    behind = f" and {counted(later, 'later related event')} to keep the order" if later > 0 else ""
    verb = "Would queue" if replayed.dry_run else "Queued"
    in_all = f"{counted(replayed.queued, 'event')} of {counted(replayed.jobs, 'job')}"
    return f"{verb} {counted(replayed.chosen, noun)}{behind}: {in_all} in all."


async def _follow(replica: Replica, target: str | None, queued_at: float) -> None:
    behind = await _still_behind(replica, target, queued_at)
    total = sum(each.pending for each in behind.values())
    told: set[str] = set()
    with output.progress(f"{replica.prefix}Delivering", total) as advance:
        while behind:
            if all(each.paused for each in behind.values()):
                raise Failure(f"the events are queued, but {' and '.join(behind)} must be resumed")
            for name, each in behind.items():
                cause = {"retrying": each.last_error, "waiting": each.waiting}.get(each.state)
                if cause and name not in told:
                    told.add(name)
                    output.note(f"Waiting for {name}: {shorten(cause, 300)}")
            advance(max(0, total - sum(each.pending for each in behind.values())))
            await asyncio.sleep(_POLL_SECONDS)
            behind = await _still_behind(replica, target, queued_at)
    output.note(f"{replica.prefix}All were sent; any that failed are in `dead-letters list`.")


async def _still_behind(
    replica: Replica, target: str | None, queued_at: float
) -> dict[str, TargetStatus]:
    """A busy target's backlog is never empty, so only events older than the replay count."""
    elapsed = time.monotonic() - queued_at
    status = await replica.status()
    return {
        name: each
        for name, each in status.targets.items()
        if target in (None, name)
        and not each.removed
        and each.pending
        and each.oldest_pending_seconds >= elapsed
    }
