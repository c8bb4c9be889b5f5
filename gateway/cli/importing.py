"""The command's side of keeping a target's live state last; see admin/imports_api.py."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import click

from gateway.cli import options, output
from gateway.cli.client import AdminClient
from gateway.cli.errors import Failure
from gateway.cli.settings import no_such_target
from gateway.cli.text import one_line
from gateway.cli.times import stamp
from gateway.imports.messages import ImportReport

_WAIT_SECONDS = 0.25

force_option = click.option(
    "--force",
    is_flag=True,
    help="Go on even if newer live events that the target has can no longer be sent again.",
)


def target_option(*, required: bool) -> options.Decorator:
    return click.option(
        "--target",
        "-t",
        "targets",
        type=options.search_text,
        multiple=True,
        required=required,
        metavar="NAME",
        help="Send the events as history, to this target only. Can be repeated.",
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
                "be retained, and so cannot be sent again after the history; the target could end "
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
    known = [name for name, each in (await admin.status()).targets.items() if not each.removed]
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
