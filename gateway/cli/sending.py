"""What `send` and `import` share: finding the gateway, posting batches, and counting.

With --target the events are imported, and the gateway sends the target's live events again so
that they come last. `importing` is the command's side of that; admin/imports_api.py is the other.
"""

import asyncio
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import aiohttp
import click

from gateway.cli import options, output
from gateway.cli.client import AdminClient, targets_in
from gateway.cli.documents import Document, InputEvent, Unreadable
from gateway.cli.errors import Failure
from gateway.cli.ingest_client import IngestClient, event_url
from gateway.cli.requests import client_tls
from gateway.cli.settings import admin_token, listener_url, load_config, no_such_target
from gateway.cli.text import counted, one_line, stamp
from gateway.events.model import REPLAY_HEADER, TARGETS_HEADER
from gateway.imports.messages import ImportReport

if TYPE_CHECKING:
    from gateway.config.root import Config

destination_options = options.combined(
    click.option(
        "--api-key",
        type=options.credential,
        metavar="KEY",
        envvar="LINEAGE_GATEWAY_API_KEY",
        show_envvar=True,
        help="An API key or a JWT for the gateway.",
    ),
    click.option("--replay", is_flag=True, help="Store events again that were sent a moment ago."),
    click.option(
        "--retry-seconds",
        type=click.FloatRange(min=0),
        metavar="N",
        help="How long to retry one request after a 503 or a failed connection.  [default: 60; "
        "3 until the gateway has first answered; with --target, a 503 without limit]",
    ),
    options.config_option,
    click.option(
        "--url",
        "urls",
        type=options.url,
        multiple=True,
        help="The ingest port's URL, instead of the config's.",
    ),
    click.option(
        "--admin-url",
        type=options.url,
        help="For --target: the same gateway's admin port, instead of the config's.",
    ),
    options.token_option("For --target: the admin token, instead of the config's."),
    click.option("--ca-file", type=options.PEM_FILE, help="The authorities to trust, for https."),
    click.option(
        "--cert-file", type=options.PEM_FILE, help="A client certificate, if the gateway wants one."
    ),
    click.option("--key-file", type=options.PEM_FILE, help="That certificate's key."),
)

_WAIT_SECONDS = 0.25

force_option = click.option(
    "--force",
    is_flag=True,
    help="Go on even if newer live events that the target has can no longer be sent again.",
)


@dataclass
class Destination:
    """The values of `destination_options`."""

    api_key: str | None
    replay: bool
    retry_seconds: float | None
    config_path: Path | None
    urls: tuple[str, ...]
    admin_url: str | None
    token: str | None
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None

    def ingest(self, session: aiohttp.ClientSession, targets: Sequence[str]) -> IngestClient:
        if len(self.urls) > 1:
            raise click.UsageError("give one --url; with more, targets would get events twice")
        if self.key_file and not self.cert_file:
            raise click.UsageError("--key-file needs --cert-file")
        url, pinned = (self.urls[0], None) if self.urls else self._listener()
        is_tls = url.startswith("https")
        if (self.ca_file or self.cert_file) and not is_tls:
            raise click.UsageError(f"--ca-file and --cert-file need https, but the URL is {url}")
        tls = not is_tls or client_tls(
            self.ca_file, pinned=pinned, cert_file=self.cert_file, key_file=self.key_file
        )
        headers = {"Content-Type": "application/json"}
        if self.api_key:
            headers["Authorization"] = f"Bearer {self.api_key}"
        if self.replay:
            headers[REPLAY_HEADER] = uuid.uuid4().hex
        if targets:
            headers[TARGETS_HEADER] = ",".join(targets)
        return IngestClient(
            session, event_url(url), headers, tls, self.retry_seconds, bool(targets)
        )

    def admin(self) -> AdminClient:
        if self.urls and not (self.admin_url or self.config_path):
            raise click.UsageError(
                "--target needs the admin port too, to put the live state last: "
                "with --url, give --admin-url or --config"
            )
        if self.admin_url and (self.token or not self.config_path):
            return AdminClient(self.admin_url, self.token)
        admin = self._config.admin
        token = self.token or admin_token(admin)
        return AdminClient(self.admin_url or listener_url(admin.host, admin.port), token)

    @cached_property
    def _config(self) -> "Config":
        return load_config(self.config_path, "To send without the config, pass --url.").config

    def _listener(self) -> tuple[str, Path | None]:
        """Return the ingest port's URL, and its certificate if it has one."""
        server = self._config.server
        url = listener_url(server.host, server.port, "https" if server.tls else "http")
        return url, server.tls.cert_file if server.tls else None


def new_counts() -> Counter[str]:
    return Counter(accepted=0, refused=0, unreadable=0)


async def post_batch(client: IngestClient, batch: Sequence[Document], counts: Counter[str]) -> None:
    """Report what is unreadable or refused, in the order of the input."""
    bodies = [each.body for each in batch if isinstance(each, InputEvent)]
    answers = client.post(bodies)
    for document in batch:
        if isinstance(document, Unreadable):
            counts["unreadable"] += 1
            output.note(f"{document.place}: {document.problem}")
            continue
        try:
            refusal = await anext(answers)
        except Failure as failure:
            resume_at = one_line(f"Stopped at {document.place}; the rest was not sent.")
            raise Failure(f"{failure.message}\n{resume_at}") from failure
        counts["refused" if refusal else "accepted"] += 1
        if refusal:
            output.note(f"{document.place}: refused with {refusal}")


def summarize_counts(counts: Counter[str], as_json: bool) -> None:
    if as_json:
        output.json_line(dict(counts))
        return
    faults = [f"{counts[kind]:,} {kind}" for kind in ("refused", "unreadable") if counts[kind]]
    output.say(", ".join([f"{counted(counts['accepted'], 'event')} accepted", *faults]) + ".")
    if counts["sent_again"]:
        output.say(f"{counted(counts['sent_again'], 'live event')} queued again after them.")


def exit_on_faults(counts: Counter[str]) -> None:
    if counts["refused"] or counts["unreadable"]:
        raise click.exceptions.Exit(1)


def target_option(*, required: bool) -> options.Decorator:
    return click.option(
        "--target",
        "-t",
        "targets",
        type=options.search_text,
        multiple=True,
        required=required,
        metavar="NAME",
        help="Import the events for this target only. Can be repeated.",
    )


class TargetImport:
    """An import that the gateway has begun."""

    def __init__(self, admin: AdminClient, target: str, first: ImportReport) -> None:
        self.target = target
        self.lost_until = first.lost_until
        self.no_live_until: float | None = None
        self._admin = admin
        self._id = first.id
        self._told: set[str] = set()

    def require_retained(self, oldest: float) -> None:
        """Takes the time of the oldest event that is to be sent."""
        if self.lost_until is not None and oldest < self.lost_until:
            raise Failure(
                f"live events that {self.target} got up to {stamp(self.lost_until)} may no longer "
                "be retained, and so cannot be sent again after the import; the target could end "
                "with an older state than it has now. Use --force to send it all the same"
            )

    async def wait_for_room(self) -> None:
        while (report := await self._admin.step_import(self._id)).waits_for:
            self._tell(f"Waiting: {report.waits_for}.")
            await asyncio.sleep(_WAIT_SECONDS)
        self.no_live_until = report.no_live_until

    async def follow(self, reports: AsyncIterator[ImportReport]) -> ImportReport:
        async for report in reports:
            if report.is_over:
                return report
            if report.waits_for:
                self._tell(f"Waiting to send live events again: {report.waits_for}.")
        raise Failure("the gateway has stopped")

    async def end(self, following: asyncio.Task[ImportReport], counts: Counter[str]) -> None:
        try:
            await self._admin.end_import(self._id)
            report = await following
        except Failure as failure:
            raise Failure(
                f"{failure.message}\nLive events were not sent again, so {self.target} may show "
                "an older state until you run this again."
            ) from failure
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)
        counts["sent_again"] += report.sent_again
        if report.problem:
            raise Failure(one_line(report.problem))

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            output.note(message)


@asynccontextmanager
async def importing(
    admin: AdminClient, targets: Sequence[str], counts: Counter[str]
) -> AsyncIterator[list[TargetImport]]:
    """On leaving, in whatever way, wait until the gateway has queued the live events again."""
    known = [name for name, each in targets_in(await admin.status()).items() if not each.removed]
    for name in targets:
        if name not in known:
            raise Failure(no_such_target(name, known))
    counts["sent_again"] = 0
    async with AsyncExitStack() as stack:
        imports = []
        for name in dict.fromkeys(targets):
            reports = admin.begin_import(name)
            imports.append(begun := TargetImport(admin, name, await anext(reports)))
            following = asyncio.create_task(begun.follow(reports))
            stack.push_async_callback(begun.end, following, counts)
        yield imports
