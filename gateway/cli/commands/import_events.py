"""`import`."""

import hashlib
import sys
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Any

import aiohttp
import click
import msgspec

from gateway.cli import options, output
from gateway.cli.client import AdminClient
from gateway.cli.documents import take_batch
from gateway.cli.errors import Failure
from gateway.cli.ingest_client import IngestClient
from gateway.cli.marquez_events import (
    EARLIEST,
    LATEST,
    TICK,
    ListedEvent,
    MarquezEvents,
    marquez_base,
)
from gateway.cli.options import asynchronous, check_period, moment
from gateway.cli.requests import client_tls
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
from gateway.cli.text import counted, stamp

_NOTE_SECONDS = 10


def _time_as_typed(value: str) -> str:
    """An age must still find the state of the same command an hour later."""
    moment(value)
    return value


@click.command("import")
@click.option(
    "--from-marquez",
    "source",
    type=options.url,
    required=True,
    metavar="URL",
    help="The API of the Marquez to read.",
)
@target_option(required=True)
@click.option(
    "--since",
    type=_time_as_typed,
    metavar="TIME",
    help="Only events from this eventTime: an age (30m, 2h, 1d) or 2026-03-04T09:30:00Z.",
)
@click.option("--until", type=_time_as_typed, metavar="TIME", help="Only those up to this time.")
@force_option
@click.option(
    "--marquez-key",
    type=options.credential,
    metavar="KEY",
    envvar="MARQUEZ_API_KEY",
    show_envvar=True,
    help="A Bearer token, for a proxy before Marquez.",
)
@click.option(
    "--marquez-ca-file",
    type=options.PEM_FILE,
    help="The authorities to trust for Marquez, for https.",
)
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to keep the position.  [default: a file under ~/.config/lineage-gateway]",
)
@click.option("--restart", is_flag=True, help="Begin anew, though an import was interrupted.")
@options.json_option
@destination_options
@asynchronous
async def import_events(
    source: str,
    targets: tuple[str, ...],
    since: str | None,
    until: str | None,
    force: bool,
    marquez_key: str | None,
    marquez_ca_file: Path | None,
    state: Path | None,
    restart: bool,
    as_json: bool,
    **where: Any,
) -> None:
    """Send the events that a Marquez has stored to a target.

    They go oldest first, through the running gateway. Newer live events of the same jobs or tables
    that the target already has are sent again after them. After an interruption, the same command
    goes on where it stopped. Marquez lists only run events.

    \b
    Examples:
      lineage-gateway import --from-marquez http://marquez:5000 --target hub
      lineage-gateway import --from-marquez http://marquez:5000 --target hub --since 90d
    """
    destination, source, counts = Destination(**where), marquez_base(source), new_counts()
    period = _period(since, until)
    tls = marquez_ca_file is None or client_tls(marquez_ca_file)
    async with aiohttp.ClientSession() as session:
        client, admin = destination.ingest(session, targets), destination.admin()
        await _refuse_circle(admin, source, targets)
        command = [source, client.url, ",".join(sorted(targets)), since or "", until or ""]
        file = PositionFile(state, command)
        if position := None if restart else file.load():
            output.note(f"Resuming from {_shown(position.since)}; --restart would begin anew.")
        position = position or ImportPosition(command=command, since=period[0], before=period[1])
        output.note("Marquez lists only run events, so its job and dataset events stay behind.")
        marquez = MarquezEvents(session, source, marquez_key, tls)
        try:
            async with importing(admin, targets, counts) as imports:
                await _Copier(client, imports, file, position, counts).copy(marquez, force)
        except Failure as failure:
            if not file.path.exists():
                raise
            resume = f"The same command resumes from {_shown(position.since)}."
            raise Failure(f"{failure.message}\n{resume}") from failure
        finally:
            summarize_counts(counts, as_json)
    file.remove()
    exit_on_faults(counts)


class ImportPosition(msgspec.Struct, kw_only=True):
    """Where an unfinished import has got to, so that the same command can go on from there."""

    command: list[str]
    """The source, the gateway, the targets and the period as it was typed."""
    since: datetime
    """All older events have been sent."""
    before: datetime
    no_live_until: dict[str, float] = {}
    """By target, a time up to which it had got no live event."""


class PositionFile:
    def __init__(self, path: Path | None, command: list[str]) -> None:
        name = hashlib.sha256(msgspec.json.encode(command)).hexdigest()[:16]
        self.path = path or Path(click.get_app_dir("lineage-gateway"), f"import-{name}.json")
        self._command = command
        self._has_failed = False

    def load(self) -> ImportPosition | None:
        advice = "give another --state, or --restart to replace it"
        try:
            position = msgspec.json.decode(self.path.read_bytes(), type=ImportPosition)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError as error:
            raise Failure(f"{self.path} is not the state of an import; {advice}") from error
        if position.command != self._command:
            raise Failure(f"{self.path} is the state of an import with other options; {advice}")
        return position

    def save(self, position: ImportPosition) -> None:
        """A read-only home, as in a container, must not stop the import."""
        draft = self.path.with_name(f"{self.path.name}.new")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(position))
            draft.replace(self.path)
        except OSError as error:
            if not self._has_failed:
                output.note(f"An interrupted import would begin anew; give --state FILE ({error}).")
            self._has_failed = True

    def remove(self) -> None:
        if self.path.exists():
            self.path.unlink()


class _Copier:
    def __init__(
        self,
        client: IngestClient,
        imports: Sequence[TargetImport],
        file: PositionFile,
        position: ImportPosition,
        counts: Counter[str],
    ) -> None:
        self._client = client
        self._imports = imports
        self._file = file
        self._position = position
        self._counts = counts
        self._noted_at = -inf
        no_live_until = position.no_live_until
        for each in imports:
            # All that has gone was then imported, by this command's earlier runs.
            if each.lost_until and each.lost_until <= no_live_until.get(each.target, -inf):
                each.lost_until = None

    async def copy(self, marquez: MarquezEvents, force: bool) -> None:
        pages = marquez.pages(self._position.since, self._position.before)
        first = await anext(pages)
        for each in self._imports if first and not force else ():
            each.require_retained(first[0].at.timestamp())
        with output.progress("Importing", marquez.total) as advance:
            async for batch in self._batches(first, pages):
                await self._wait_for_room()
                await post_batch(self._client, batch, self._counts)
                self._position.since = batch[-1].at
                self._file.save(self._position)
                advance(self._counts.total())
                self._note_progress(marquez.total)

    async def _batches(
        self, page: list[ListedEvent], later: AsyncIterator[list[ListedEvent]]
    ) -> AsyncIterator[list[ListedEvent]]:
        ready = deque(page)
        while ready:
            yield take_batch(ready, self._client.batch_events)
            ready = ready or deque(await anext(later, []))

    async def _wait_for_room(self) -> None:
        for each in self._imports:
            await each.wait_for_room()
            if each.no_live_until and each.lost_until is None:
                self._position.no_live_until[each.target] = each.no_live_until

    def _note_progress(self, total: int | None) -> None:
        """A log gets no progress bar."""
        if not sys.stderr.isatty() and time.monotonic() >= self._noted_at + _NOTE_SECONDS:
            self._noted_at = time.monotonic()
            done, of = (
                counted(self._counts.total(), "event"),
                f" of about {total:,}" if total else "",
            )
            output.note(f"{done}{of} sent, up to {_shown(self._position.since)}.")


def _period(since: str | None, until: str | None) -> tuple[datetime, datetime]:
    start, end = (None if each is None else moment(each) for each in (since, until))
    check_period(start, end)
    return (
        EARLIEST if start is None else _within_range(start),
        LATEST if end is None else _within_range(end) + TICK,
    )


def _within_range(at: float) -> datetime:
    return datetime.fromtimestamp(min(max(at, EARLIEST.timestamp()), LATEST.timestamp()), UTC)


def _shown(at: datetime) -> str:
    return stamp(at.timestamp())


async def _refuse_circle(admin: AdminClient, source: str, targets: Sequence[str]) -> None:
    for name, target in (await admin.status()).targets.items():
        if name in targets and target.url and marquez_base(target.url) == source:
            raise click.UsageError(f"the target {name} is the Marquez that would be read")
