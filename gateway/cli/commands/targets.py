"""`skip`, `pause`, `resume` and `forget-target`."""

import click

from gateway.admin.status import TargetStatus
from gateway.cli import output
from gateway.cli.errors import Failure
from gateway.cli.gateways import Endpoint, Gateways, on_gateways
from gateway.cli.options import json_option, search_text, yes_option
from gateway.cli.text import counted


@click.command()
@click.argument("event_id", type=search_text, metavar="ID")
@click.option("--target", "-t", required=True, metavar="NAME", help="The target to skip it at.")
@json_option
@on_gateways(reads_only=False)
async def skip(gateways: Gateways, event_id: str, target: str, as_json: bool) -> None:
    """Make a dead letter of an event that holds others up.

    `status` names such an event and its ID. What waits behind it is then sent, and
    `dead-letters replay` can send the event itself later.

    \b
    Example:
      lineage-gateway skip 812 --target catalog
    """
    gateways.require_one_buffer("events")

    async def give_up(replica: Endpoint) -> None:
        await replica.require_target(target)
        letter = (await replica.client.skip(target, event_id)).dead_letter
        if as_json:
            output.json_line({"target": target, "event_id": event_id, "dead_letter": letter})
        else:
            output.say(f"Skipped event {event_id} at {target}. It is now dead letter {letter}.")

    await gateways.each(give_up)


@click.command()
@click.argument("target")
@json_option
@on_gateways(reads_only=False)
async def pause(gateways: Gateways, target: str, as_json: bool) -> None:
    """Stop delivering to a target, as for maintenance.

    Its events are still accepted, and wait in the buffer until `resume`, across restarts too.

    \b
    Example:
      lineage-gateway pause catalog
    """
    await _set_paused(gateways, target, True, as_json)


@click.command()
@click.argument("target")
@json_option
@on_gateways(reads_only=False)
async def resume(gateways: Gateways, target: str, as_json: bool) -> None:
    """Deliver to a paused target again, or end its wait.

    It also ends any wait after a failure, such as one that the target asked for with Retry-After.

    \b
    Example:
      lineage-gateway resume catalog
    """
    await _set_paused(gateways, target, False, as_json)


async def _set_paused(gateways: Gateways, target: str, paused: bool, as_json: bool) -> None:
    async def switch(replica: Endpoint) -> None:
        await replica.require_target(target)
        await replica.client.set_paused(target, paused)
        if as_json:
            output.json_line({"target": target, "paused": paused, **replica.label})
        else:
            output.say(f"{replica.prefix}{'Paused' if paused else 'Resumed'} {target}.")

    await gateways.each(switch)


@click.command("forget-target")
@click.argument("target")
@yes_option
@json_option
@on_gateways(reads_only=False)
async def forget_target(gateways: Gateways, target: str, yes: bool, as_json: bool) -> None:
    """Delete the backlog of a target that left the config.

    Its pending events and dead letters are gone for good; `export --target` saves them first.

    \b
    Example:
      lineage-gateway forget-target old-marquez
    """

    async def holdings(replica: Endpoint) -> TargetStatus:
        held = await replica.require_target(target)
        if not held.removed:
            raise Failure(f"{target} is still in the config; remove it there first")
        return held

    async def forget(replica: Endpoint) -> None:
        with output.progress(f"Forgetting {target}"):
            count = await replica.client.forget_target(target)
        if as_json:
            output.json_line({"target": target, "deleted": count, **replica.label})
        else:
            output.say(f"{replica.prefix}Forgot {target} and its {counted(count, 'event')}.")

    found = await gateways.each(holdings)
    if found and not yes:
        pending = counted(sum(held.pending for _, held in found), "pending event")
        dead = counted(sum(held.dead_letters for _, held in found), "dead letter")
        output.confirm(f"Delete {target}'s {pending} and {dead} for good?")
    await gateways.each(forget, [replica for replica, _ in found])
