"""`dead-letters list`, `show`, `replay` and `purge`."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import click

from gateway.buffer.admin import DeadLetter, DeadLetterQuery, Replayed
from gateway.cli import output
from gateway.cli.commands.replay import replay_options, run_replay
from gateway.cli.errors import Failure
from gateway.cli.gateways import Endpoint, Gateways, on_gateways
from gateway.cli.options import (
    check_period,
    combined,
    json_option,
    period_options,
    search_text,
    yes_option,
)
from gateway.cli.text import counted, one_line, shorten, stamp

_PAGE = 2_000
_ROWS_SHOWN = 50

_filter_options = combined(
    click.option("--target", "-t", metavar="NAME", help="Only this target's."),
    click.option(
        "--reason",
        type=search_text,
        metavar="TEXT",
        help="Only those with this reason (rejected, poison, skipped, unfit, no_edges, "
        "transform_failed, damaged), this HTTP status, or this text in the target's answer.",
    ),
    period_options("that failed"),
)
_ids_argument = click.argument("ids", type=search_text, nargs=-1, metavar="[ID]...")


def _with_query(command: Callable[..., Awaitable[None]]) -> Callable[..., Awaitable[None]]:
    """Turn the ids and filters into a `DeadLetterQuery`."""

    @functools.wraps(command)
    async def run(gateways: Gateways, ids: tuple[str, ...] = (), **rest: Any) -> None:
        filters = {name: rest.pop(name, None) for name in ("target", "reason", "since", "until")}
        check_period(filters["since"], filters["until"])
        if ids:
            gateways.require_one_buffer("dead letters")
        await command(gateways, DeadLetterQuery(ids=ids, **filters), **rest)

    return run


@click.group("dead-letters")
def dead_letters() -> None:
    """Work with events that a target would not take."""


@dead_letters.command("list")
@_filter_options
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"At most this many from each buffer.  [default: {_ROWS_SHOWN}; all with --json]",
)
@json_option
@on_gateways(reads_only=True)
@_with_query
async def list_letters(
    gateways: Gateways, query: DeadLetterQuery, limit: int | None, as_json: bool
) -> None:
    """List dead letters, newest first.

    \b
    Examples:
      lineage-gateway dead-letters list --target hub --since 1d
      lineage-gateway dead-letters list --json | jq -r .detail | sort | uniq -c
    """

    async def as_lines(replica: Endpoint) -> None:
        async for letter in _matching(replica, query, limit):
            output.json_line(output.fields_of(letter) | replica.label)

    async def as_table(replica: Endpoint) -> None:
        shown = limit or _ROWS_SHOWN
        letters = [letter async for letter in _matching(replica, query, shown + 1)]
        if not letters:
            output.say(f"{replica.prefix}No dead letters.")
            return
        if replica.labelled:
            output.say((replica.name, "bold underline"))
        output.table(("Id", "Failed at", "Target", "Job", "Why"), map(_row, letters[:shown]))
        if len(letters) > shown:
            output.note(f"These are the newest {shown}; --limit or --json gives more.")

    await gateways.each(as_lines if as_json else as_table)


@dead_letters.command()
@click.argument("ids", type=search_text, nargs=-1, required=True, metavar="ID...")
@click.option("--target", "-t", metavar="NAME", help="The target that it must belong to.")
@json_option
@on_gateways(reads_only=True)
@_with_query
async def show(gateways: Gateways, query: DeadLetterQuery, as_json: bool) -> None:
    """Show a dead letter: the target's answer and the event.

    The event is as it was stored, before any target's changes.

    \b
    Examples:
      lineage-gateway dead-letters show 17
      lineage-gateway dead-letters show 17 --json | jq .event |
        lineage-gateway preview --target hub
    """

    async def display(replica: Endpoint) -> None:
        async for letter in _matching(replica, query):
            _, body = await replica.reader.event(letter.event_id)
            if as_json:
                event = {"event": output.raw_json(body.decode()) if body else None}
                output.json_line(output.fields_of(letter) | event | replica.label)
            else:
                _describe(letter)
                if body:
                    output.pretty_json(body.decode())
                else:
                    output.say("The event was damaged in the buffer, and cannot be shown.")

    await gateways.each(display)


@dead_letters.command()
@_ids_argument
@_filter_options
@replay_options
@on_gateways(reads_only=False)
@_with_query
async def replay(
    gateways: Gateways,
    query: DeadLetterQuery,
    force: bool,
    dry_run: bool,
    wait: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Queue dead letters again, with today's config.

    With no id or filter, all of them. After them the target gets the newest events of their jobs
    and tables again, so that it ends on the newest state.

    \b
    Examples:
      lineage-gateway dead-letters replay 17 18
      lineage-gateway dead-letters replay --target hub --reason 422 --wait
    """

    async def start(replica: Endpoint, only_plans: bool) -> Replayed:
        await _require_ids(replica, query)
        return await replica.client.replay_dead_letters(query, force, only_plans)

    await run_replay(
        gateways,
        start,
        target=query.target,
        noun="dead letter",
        dry_run=dry_run,
        yes=yes,
        wait=wait,
        as_json=as_json,
    )


@dead_letters.command()
@_ids_argument
@_filter_options
@yes_option
@json_option
@on_gateways(reads_only=False)
@_with_query
async def purge(gateways: Gateways, query: DeadLetterQuery, yes: bool, as_json: bool) -> None:
    """Delete dead letters for good.

    With no id or filter, all of them. `export --dead-letters` saves their events first.

    \b
    Examples:
      lineage-gateway dead-letters purge 17
      lineage-gateway dead-letters purge --target hub --until 7d --yes
    """

    # Deleting by id spares the letters that arrive while the question waits for its answer.
    async def choose(replica: Endpoint) -> list[str]:
        with output.progress(f"{replica.prefix}Finding dead letters"):
            return [letter.id async for letter in _matching(replica, query)]

    async def delete(replica: Endpoint) -> None:
        ids, count = chosen[replica], 0
        with output.progress(f"{replica.prefix}Purging", len(ids)) as advance:
            for start in range(0, len(ids), _PAGE):
                page = DeadLetterQuery(ids=tuple(ids[start : start + _PAGE]))
                count += await replica.client.purge_dead_letters(page)
                advance(count)
        if as_json:
            output.json_line({"purged": count, **replica.label})
        else:
            output.say(f"{replica.prefix}Purged {counted(count, 'dead letter')}.")

    chosen = dict(await gateways.each(choose))
    if (total := sum(map(len, chosen.values()))) and not yes:
        output.confirm(f"Delete {counted(total, 'dead letter')} for good?")
    await gateways.each(delete, [*chosen])


async def _matching(
    replica: Endpoint, query: DeadLetterQuery, limit: int | None = None
) -> AsyncIterator[DeadLetter]:
    if query.target is not None:
        await replica.require_target(query.target)
    await _require_ids(replica, query)
    async for letter in _paged(replica, query, limit):
        yield letter


async def _paged(
    replica: Endpoint, query: DeadLetterQuery, limit: int | None
) -> AsyncIterator[DeadLetter]:
    after, count = None, 0
    while wanted := _PAGE if limit is None else min(_PAGE, limit - count):
        page = await replica.reader.dead_letters(query, wanted, after)
        for letter in page:
            yield letter
        if len(page) < wanted:
            return
        after, count = page[-1].id, count + len(page)


async def _require_ids(replica: Endpoint, query: DeadLetterQuery) -> None:
    """Do nothing, rather than part of what was asked, if an id is wrong."""
    if not query.ids:
        return
    found = {letter.id async for letter in _paged(replica, query, None)}
    if missing := [each for each in query.ids if each not in found]:
        among = "" if query == DeadLetterQuery(ids=query.ids) else " that matches the filters"
        raise Failure(one_line(f"there is no dead letter {', '.join(missing)}{among}"))


def _why(letter: DeadLetter) -> str:
    return f"{letter.reason} ({letter.status})" if letter.status else letter.reason


def _row(letter: DeadLetter) -> list[output.Cell]:
    why = f"{_why(letter)}: {shorten(letter.detail, 120)}".removesuffix(": ")
    return [letter.id, stamp(letter.at), letter.target, letter.summary.job, why]


def _describe(letter: DeadLetter) -> None:
    summary = letter.summary
    facts = {
        "Id": letter.id,
        "Target": letter.target,
        "Failed at": stamp(letter.at),
        "Reason": _why(letter),
        "Answer": letter.detail or "(empty)",
        "Job": f"{summary.job} in {summary.namespace}",
        "Run": summary.run_id or "-",
    }
    output.table(("", ""), [((name, "bold"), value) for name, value in facts.items()])
    output.say()
