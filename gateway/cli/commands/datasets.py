"""`datasets`."""

import sys
from collections.abc import Sequence
from itertools import islice

import click
from msgspec.structs import replace

from gateway.cli import output
from gateway.cli.dependencies import show_dependencies
from gateway.cli.gateways import Endpoint, Gateways, on_gateways
from gateway.cli.options import json_option, search_text
from gateway.cli.output import warn_of_guesses
from gateway.cli.text import counted, first_of, printable, stamp
from gateway.datasets.listing import merge_gateways
from gateway.datasets.model import (
    ConflictKind,
    DatasetPage,
    DatasetQuery,
    DependencyQuery,
    Direction,
    NameAtTarget,
    NameConflict,
    NameOwner,
    SeenDataset,
)
from gateway.datasets.suggestions import by_origin, suggested_yaml

_FEWEST_ROWS = 3
_SPELLINGS_SHOWN = 10
_LINES_PER_WRITE = 500
_CONFLICTS: dict[ConflictKind, str] = {
    "twins": "Likely one object under several names",
    "merged": "Different objects under one name",
    "split": "One dataset under several names",
}


@click.command()
@click.option("--unresolved", is_flag=True, help="Only those that a rewrite cannot resolve.")
@click.option(
    "--search", type=search_text, metavar="TEXT", help="Part of a name, as received or as sent."
)
@click.option("--target", "-t", metavar="NAME", help="Only the names at this target.")
@click.option(
    "--conflicts", is_flag=True, help="Only likely twins, and objects that end under one name."
)
@click.option(
    "--owners",
    is_flag=True,
    help="List instead the names that several stores want, and which has each. "
    "With --search, any name.",
)
@click.option("--suggest", is_flag=True, help="Print the YAML that would resolve them instead.")
@click.option("--upstream", type=search_text, metavar="NAME", help="Show what feeds this table.")
@click.option(
    "--downstream", type=search_text, metavar="NAME", help="Show what depends on this table."
)
@click.option(
    "--depth",
    type=click.IntRange(1),
    metavar="N",
    help="With --upstream or --downstream: go at most this many jobs away.",
)
@click.option(
    "--column",
    type=search_text,
    metavar="NAME",
    help="With --upstream or --downstream: follow only this column.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help="Show about this many.  [default: 100, or all with --json]",
)
@json_option
@on_gateways(reads_only=True)
async def datasets(
    gateways: Gateways,
    unresolved: bool,
    search: str | None,
    target: str | None,
    conflicts: bool,
    owners: bool,
    suggest: bool,
    upstream: str | None,
    downstream: str | None,
    depth: int | None,
    column: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List the tables, what each target calls them, and what depends on one.

    Unresolved ones come first, by server or path, and the most used before the others. With the
    gateway stopped, this reads the buffer.

    \b
    Examples:
      lineage-gateway datasets --unresolved
      lineage-gateway datasets --suggest
      lineage-gateway datasets --downstream hive.sales.orders --column amount
      lineage-gateway datasets --search orders --json | jq .writers
    """
    if name := upstream or downstream:
        if any(
            (upstream and downstream, unresolved, search, target, conflicts, owners, suggest, limit)
        ):
            raise click.UsageError(
                "--upstream or --downstream takes only --depth, --column and --json"
            )
        direction: Direction = "upstream" if upstream else "downstream"
        wanted = DependencyQuery(name=name, direction=direction, column=column, depth=depth)
        await show_dependencies(gateways, wanted, as_json)
        return
    if depth or column:
        raise click.UsageError("--depth and --column need --upstream or --downstream")
    if suggest and (as_json or conflicts or limit):
        raise click.UsageError("--suggest prints YAML; it takes no --json, --conflicts or --limit")
    if owners and (unresolved or conflicts or suggest):
        raise click.UsageError("--owners takes no --unresolved, --conflicts or --suggest")
    limit = limit or (sys.maxsize if as_json else 100)
    if owners:
        await _list_owners(gateways, DatasetQuery(search=search, target=target), limit, as_json)
        return
    query = DatasetQuery(
        most_resolved=limit,
        search=search,
        unresolved=unresolved or suggest,
        conflicts=conflicts,
        target=target,
    )
    page = await _fetch(gateways, query)
    found = page.datasets
    if query.unresolved and not page.resolves:
        output.note("No such target has a rewrite, so datasets keep the names they came with.")
        return
    if as_json:
        _print_json(found[:limit])
    elif suggest:
        _print_suggestion(found)
    elif conflicts:
        _show_conflicts(found, limit)
    else:
        _show_datasets(found, page.total, limit)
    if not found and not suggest:
        output.note("No retained event has such a dataset.")


async def _fetch(gateways: Gateways, query: DatasetQuery) -> DatasetPage:
    # What one replica has of a dataset may match only together with what another has.
    merges = len(gateways.buffers) > 1
    asked = DatasetQuery(target=query.target) if merges else query

    async def read(replica: Endpoint) -> DatasetPage:
        warn_of_guesses(await replica.reader.indexes())
        found: list[SeenDataset] = []
        with output.progress(f"{replica.prefix}Reading events") as advance:
            async for page in replica.reader.datasets(asked):
                advance(page.events)
                found += page.datasets
        if page.unreadable:
            output.note(f"{replica.prefix}Left out {counted(page.unreadable, 'damaged event')}.")
        return replace(page, datasets=found)

    pages = [page for _, page in await gateways.each(read)]
    found = [each for page in pages for each in page.datasets]
    if merges:
        found = merge_gateways(found, query)
    total = len(found) if merges else sum(page.total for page in pages)
    resolves = not pages or any(page.resolves for page in pages)
    return DatasetPage(datasets=found, total=total, resolves=resolves)


async def _list_owners(gateways: Gateways, query: DatasetQuery, limit: int, as_json: bool) -> None:
    async def read(replica: Endpoint) -> list[NameOwner]:
        warn_of_guesses(await replica.reader.indexes())
        with output.progress(f"{replica.prefix}Reading names"):
            return [each async for page in replica.reader.owners(query) for each in page]

    found = [each for _, owners in await gateways.each(read) for each in owners]
    found.sort(key=lambda each: (not each.refused, each.name, each.target))
    if as_json:
        output.json_lines([replace(e, since=stamp(e.since, "microseconds")) for e in found[:limit]])
    elif found:
        rows = [
            (
                e.name,
                e.target,
                e.owner or "(a store that sent none)",
                stamp(e.since),
                ", ".join(e.refused),
            )
            for e in found[:limit]
        ]
        output.table(("Name", "At", "Belongs to", "Since", "Refused to"), rows)
    if len(found) > limit:
        output.note(f"These are {limit:,} of {len(found):,}; --limit gives more.")
    elif not found:
        output.note("No name matches." if query.search else "No name is wanted by several stores.")


def _print_json(found: Sequence[SeenDataset]) -> None:
    for start in range(0, len(found), _LINES_PER_WRITE):
        output.json_lines(
            [
                replace(each, last_seen=stamp(each.last_seen, "microseconds"))
                for each in found[start : start + _LINES_PER_WRITE]
            ]
        )


def _print_suggestion(found: Sequence[SeenDataset]) -> None:
    for line in suggested_yaml(found):
        output.write(printable(line).encode() + b"\n")
    if others := [e for e in found if not any(at.suggestion for at in e.targets.values())]:
        needs = "`datasets --unresolved` tells what those need"
        output.note(f"No such entry resolves {counted(len(others), 'dataset')}; {needs}.")
    elif not found:
        output.note("No dataset is unresolved at a target that has a rewrite.")


def _show_datasets(found: Sequence[SeenDataset], total: int, limit: int) -> None:
    groups = by_origin(found)
    sections = [
        (f"Unresolved in {place}", "bold yellow", some, len(some)) for place, some in groups
    ]
    if resolved := [each for each in found if not each.unresolved]:
        count = total - len(found) + len(resolved)
        sections.append(("Others" if groups else "Retained", "bold", resolved, count))
    rows = max(_FEWEST_ROWS, limit // max(1, len(sections)))
    shown = 0
    for title, style, some, count in sections:
        if shown >= limit:
            break
        output.say((f"{title}: {counted(count, 'dataset')}", style))
        listed = some if total <= limit else some[:rows]
        for each in listed:
            _show_dataset(each)
        if first := some[0].unresolved:
            output.say((f"Fix for {some[0].name}:", "dim"), (first.fix or "", "yellow"))
        output.say()
        shown += len(listed)
    if shown < total:
        output.note(f"These are {shown:,} of {total:,}; --limit gives more, and --json all.")
    if groups:
        output.note("`datasets --suggest` prints the entries to add to the config.")


def _show_dataset(dataset: SeenDataset) -> None:
    """On several lines, since names are too long to stand side by side."""
    facts = [f"{counted(dataset.events, 'event')}, the last at {stamp(dataset.last_seen)}"]
    for verb, jobs in (("written", dataset.writers), ("read", dataset.readers)):
        facts += [f"{verb} by {first_of([job.name for job in jobs])}"] if jobs else []
    output.say((f"  {dataset.table}", "bold"))
    output.say((f"    {'; '.join(facts)}", "dim"))
    spellings = [f"{each.namespace}  {each.name}" for each in dataset.spellings[:_SPELLINGS_SHOWN]]
    if more := dataset.spelling_count - len(spellings):
        spellings.append(counted(more, "other name"))
    for each in spellings if spellings != [str(dataset.table)] else ():
        output.say(("    received as", "dim"), each)
    by_name: dict[output.Cell, list[str]] = {}
    for target, at in dataset.targets.items():
        by_name.setdefault(_name_cell(at), []).append(target)
    for name, targets in by_name.items():
        output.say((f"    at {', '.join(targets)}:", "dim"), name)


def _name_cell(at: NameAtTarget) -> output.Cell:
    if at.sent is None:
        return f"(not sent: {at.rule})", "cyan"
    style = "green" if at.resolved else "yellow" if at.fix else ""
    return " and ".join(map(str, at.all_sent[:_SPELLINGS_SHOWN])), style


def _show_conflicts(found: Sequence[SeenDataset], limit: int) -> None:
    conflicts: dict[NameConflict, list[SeenDataset]] = {}
    for each in found:
        for conflict in each.conflicts:
            conflicts.setdefault(conflict, []).append(each)
    for conflict, members in islice(conflicts.items(), limit):
        where = f" at {', '.join(conflict.targets)}" if conflict.targets else ""
        output.say((f"{_CONFLICTS[conflict.kind]}{where}", "bold yellow"))
        for each in members[:_SPELLINGS_SHOWN]:
            _show_dataset(each)
        if len(members) > _SPELLINGS_SHOWN:
            output.say(f"and {len(members) - _SPELLINGS_SHOWN:,} more")
        output.say()
    if len(conflicts) > limit:
        output.note(f"These are {limit:,} of {len(conflicts):,} conflicts; --limit gives more.")
