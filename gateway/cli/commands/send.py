"""`send`."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from math import inf
from pathlib import Path
from typing import Any

import aiohttp
import click
import msgspec

from gateway.cli import options, output
from gateway.cli.documents import Document, InputEvent, ReadAhead, read_documents
from gateway.cli.ingest_client import IngestClient
from gateway.cli.options import asynchronous
from gateway.cli.sending import (
    Destination,
    TargetImport,
    destination_options,
    exit_on_faults,
    force_option,
    importing,
    new_counts,
    post_batch,
    summarize_counts,
    target_option,
)


class _Timed(msgspec.Struct, rename="camel"):
    event_time: datetime


@click.command()
@options.files_argument
@target_option(required=False)
@force_option
@options.json_option
@destination_options
@asynchronous
async def send(
    files: tuple[str, ...], targets: tuple[str, ...], force: bool, as_json: bool, **where: Any
) -> None:
    """Post events from files or stdin to the gateway.

    A file holds JSON, a JSON array or JSON Lines; `-` or no file is stdin. Events go in order,
    with their text unchanged. One that is refused is reported and the rest still go, and the exit
    code is then 1.

    With --target they are imported: newer live events of the same jobs or tables that the target
    already has are sent again after them.

    \b
    Examples:
      lineage-gateway send event.json --config gateway.yaml
      lineage-gateway send --url https://gateway:5080 --api-key "$KEY" < events.jsonl
      lineage-gateway send last-year.jsonl.gz --target hub
    """
    destination = Destination(**where)
    if (force or destination.admin_url) and not targets:
        raise click.UsageError("--force and --admin-url need --target")
    counts = new_counts()
    async with aiohttp.ClientSession() as session:
        client = destination.ingest(session, targets)
        admin = destination.admin() if targets else None
        try:
            if admin is None:
                await _post_all(client, files, counts, (), ())
            else:
                async with importing(admin, targets, counts) as imports:
                    at_risk = [each for each in imports if each.lost_until and not force]
                    await _post_all(client, files, counts, imports, at_risk)
        finally:
            summarize_counts(counts, as_json)
    exit_on_faults(counts)


async def _post_all(
    client: IngestClient,
    files: Sequence[str],
    counts: Counter[str],
    imports: Sequence[TargetImport],
    at_risk: Sequence[TargetImport],
) -> None:
    if at_risk:
        await asyncio.to_thread(_check_files, at_risk, files)
    documents = ReadAhead(read_documents(files))
    with output.progress("Sending") as advance:
        while batch := await documents.take(client.batch_events):
            if at_risk:
                _require_retained(at_risk, batch)
            for each in imports:
                await each.wait_for_room()
            await post_batch(client, batch, counts)
            advance(counts.total())


def _check_files(at_risk: Sequence[TargetImport], files: Sequence[str]) -> None:
    """A pipe can be read only once, so its events are checked as they come."""
    if on_disk := [name for name in files if name != "-" and Path(name).is_file()]:
        _require_retained(at_risk, read_documents(on_disk))


def _require_retained(at_risk: Sequence[TargetImport], documents: Iterable[Document]) -> None:
    for document in documents:
        if isinstance(document, InputEvent):
            event_time = _earliest_time(document.body)
            for each in at_risk:
                each.require_retained(event_time)


def _earliest_time(body: bytes) -> float:
    """A time that ingest has yet to repair could be any."""
    try:
        moment = msgspec.json.decode(body, type=_Timed).event_time
    except (ValueError, RecursionError):
        return -inf
    return moment.timestamp() if moment.tzinfo else -inf
