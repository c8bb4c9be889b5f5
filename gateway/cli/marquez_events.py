"""Reading the run events that a Marquez has stored, oldest first.

Marquez sorts by time alone, so `offset` can skip events that share one. Each page is asked for by
time instead, and the events of a full page's last instant are left for the next.
"""

import ssl
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

import aiohttp
import msgspec

from gateway.cli.documents import InputEvent
from gateway.cli.errors import Failure
from gateway.cli.requests import MAY_PASS, NotNow, Patience, exchange
from gateway.cli.text import one_line, shorten
from gateway.events.codec import decode, encode
from gateway.events.model import SIDES, Event

EARLIEST = datetime(1900, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)
"""Left out, `before` would be the year 2030."""
TICK = timedelta(microseconds=1)

_ROUTE = "/api/v1/events/lineage"
# Marquez counts all later events for each page, which makes small pages slow.
_PAGE_EVENTS = 1000
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=600)
_STAGES = {"START": 0, "COMPLETE": 2, "FAIL": 2, "ABORT": 2}
_MODELLED_FACETS = frozenset(
    {"nominalTime", "parent", "documentation", "sourceCodeLocation", "sql", "jobType"}
    | {"schema", "dataSource", "lifecycleStateChange", "columnLineage", "symlinks"}
)


@dataclass(frozen=True)
class ListedEvent(InputEvent):
    at: datetime
    run_id: str
    stage: int


class _Listing(msgspec.Struct, rename="camel"):
    events: list[msgspec.Raw]
    total_count: int | None = None


@dataclass
class MarquezEvents:
    session: aiohttp.ClientSession
    url: str
    key: str | None
    tls: ssl.SSLContext | bool
    total: int | None = None
    """At most this many events will be listed, as of the first page."""

    def __post_init__(self) -> None:
        self._patience = Patience(f"Marquez at {self.url}", "Asking Marquez again", longest_pause=5)

    async def pages(self, since: datetime, before: datetime) -> AsyncIterator[list[ListedEvent]]:
        """Yield at least one page, which may be empty."""
        limit = _PAGE_EVENTS
        while True:
            listed = await self._list(since, before, limit)
            events = sorted((each for each in listed if each.at >= since), key=lambda e: e.at)
            if len(listed) < limit:
                yield _in_order_of_runs(events)
                return
            # Postgres rounds nanoseconds, where Python cuts them off.
            whole_before = events[-1].at - TICK if events else since
            if page := [each for each in events if each.at < whole_before]:
                yield _in_order_of_runs(page)
                since, limit = whole_before, _PAGE_EVENTS
            else:
                limit *= 2

    async def _list(self, since: datetime, before: datetime, limit: int) -> list[ListedEvent]:
        query = {"after": since.isoformat(), "before": before.isoformat()}
        query |= {"sortDirection": "asc", "limit": str(limit)}
        try:
            answer, _ = await self._patience.repeat(self._get, query)
            listing = msgspec.json.decode(answer, type=_Listing)
            events = [_listed(decode(bytes(each))) for each in listing.events]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Failure(
                f"{self.url}{_ROUTE} did not answer with Marquez's list of events; "
                "is that the port of its API (5000)?"
            ) from error
        if not self._patience.was_reached:
            self._patience.was_reached, self.total = True, listing.total_count
        return events

    async def _get(self, query: dict[str, str]) -> bytes:
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        details = {"params": query, "headers": headers, "ssl": self.tls, "timeout": _TIMEOUT}
        status, answer = await exchange(self.session, "GET", self.url + _ROUTE, self.url, **details)
        if status == 200:
            return answer
        text = answer.decode(errors="replace").strip()
        text = text.replace(self.key, "***") if self.key else text
        said = one_line(f"{status}: {shorten(text, 200)}").removesuffix(": ")
        if status in MAY_PASS:
            raise NotNow(said)
        advice = "; give its key with --marquez-key" if status in (401, 403) else ""
        raise Failure(f"{self.url}{_ROUTE} answered {said}{advice}")


def marquez_base(url: str) -> str:
    """Also takes the URL that producers post to."""
    return url.removesuffix("/lineage").removesuffix("/events").removesuffix("/api/v1")


def _listed(event: Event) -> ListedEvent:
    _drop_added_nulls(event)
    at, run_id = datetime.fromisoformat(event["eventTime"]), event["run"]["runId"]
    kind = str(event.get("eventType", "event"))
    place = f"{kind} of run {run_id} ({event['job']['name']}) at {event['eventTime']}"
    at = at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC)
    return ListedEvent(place, encode(event), at, run_id, _STAGES.get(kind.upper(), 1))


def _in_order_of_runs(events: list[ListedEvent]) -> list[ListedEvent]:
    """Within one instant, keep Marquez's order but let no run end before it starts."""
    ordered = []
    for _, group in groupby(events, lambda each: each.at):
        tied = list(group)
        by_run: dict[str, deque[ListedEvent]] = defaultdict(deque)
        for each in sorted(tied, key=lambda each: each.stage):
            by_run[each.run_id].append(each)
        ordered += [by_run[each.run_id].popleft() for each in tied]
    return ordered


def _drop_added_nulls(event: Event) -> None:
    """Marquez lists as null what its classes have and the event had not. Other facets it keeps."""
    datasets = [each for side in SIDES for each in event.get(side) or () if each]
    for owner in (event, event["run"], event["job"], *datasets):
        _drop_nulls(owner, deep=False)
        facets = owner.get("facets", {})
        _drop_nulls(facets, deep=False)
        for name in _MODELLED_FACETS & facets.keys():
            _drop_nulls(facets[name], deep=True)


def _drop_nulls(value: Any, *, deep: bool) -> None:
    if isinstance(value, dict):
        for key in [key for key, each in value.items() if each is None]:
            del value[key]
        value = list(value.values())
    if deep and isinstance(value, list):
        for each in value:
            _drop_nulls(each, deep=True)
