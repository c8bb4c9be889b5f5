"""Posting events to the ingest port, as a patient producer would."""

import io
import ssl
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import aiohttp
import msgspec

from gateway.cli.errors import Failure
from gateway.cli.requests import MAY_PASS, NotNow, Patience, exchange
from gateway.cli.text import one_line, shorten
from gateway.events.model import TARGETS_HEADER

_ROUTE = "/api/v1/lineage"
_BATCH = "/batch"
_MOST_BATCH_EVENTS = 512
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10)
_ABOUT_THE_EVENT = frozenset({400, 403, 409, 413, 415, 422})
# aiohttp wants a body above this size as a stream.
_LARGE_BODY = 2**20


class _Refused(Exception):
    """The request was not taken, but another may be."""


class _NoBatchRoute(Exception):
    pass


class _IngestError(msgspec.Struct):
    error: str


class _FailedEvent(msgspec.Struct):
    index: int
    reason: str = ""
    status: int = 400


class _BatchAnswer(msgspec.Struct):
    failed_events: list[_FailedEvent] = []


@dataclass
class IngestClient:
    session: aiohttp.ClientSession
    url: str
    headers: dict[str, str]
    tls: ssl.SSLContext | bool
    retry_seconds: float | None
    waits_for_room: bool = False
    """Whether to wait as long as the gateway asks for it, unless `retry_seconds` is set."""
    batch_events: int = 1
    """How many events the next request should have at most.

    It starts low and halves after a wait, since one large batch would overdraw a key's rate limit
    for minutes, at the cost of the producers that share the key.
    """
    _most_events: int = _MOST_BATCH_EVENTS

    def __post_init__(self) -> None:
        self._patience = Patience(
            self.url, "Trying again", longest_pause=2, seconds=self.retry_seconds
        )

    async def post(self, bodies: Sequence[bytes]) -> AsyncIterator[str | None]:
        """Yield for each event in turn None once it is accepted, or else why it was refused.

        Raises `Failure` if no more can be accepted.
        """
        if len(bodies) == 1:
            try:
                await self._post_patiently(self.url, bodies[0])
            except _Refused as refusal:
                yield str(refusal)
            else:
                yield None
            return
        if (refusals := await self._post_batch(bodies)) is not None:
            for index in range(len(bodies)):
                yield refusals.get(index)
            return
        for half in (bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]):
            async for refused in self.post(half):
                yield refused

    async def _post_batch(self, bodies: Sequence[bytes]) -> dict[int, str] | None:
        """Return the refusals by index, or None if the events must go in smaller requests."""
        if len(bodies) > self._most_events or not self.url.endswith(_ROUTE):
            return None
        try:
            answer = await self._post_patiently(self.url + _BATCH, b"[%b]" % b",".join(bodies))
            failed = msgspec.json.decode(answer or b"{}", type=_BatchAnswer).failed_events
        except _NoBatchRoute:
            self._most_events = self.batch_events = 1
            return None
        except _Refused as refusal:
            if "max_batch_events" in str(refusal):
                self._most_events = len(bodies) // 2
            self.batch_events = len(bodies) // 2
            return None
        except msgspec.DecodeError as error:
            raise Failure(f"{self.url}{_BATCH} did not answer as a gateway does") from error
        return {each.index: one_line(f"{each.status}: {each.reason}") for each in failed}

    async def _post_patiently(self, url: str, body: bytes) -> bytes:
        answer, had_to_wait = await self._patience.repeat(self._attempt, url, body)
        wanted = self.batch_events // 2 if had_to_wait else self.batch_events * 2
        self.batch_events = max(1, min(wanted, self._most_events))
        return answer

    async def _attempt(self, url: str, body: bytes) -> bytes:
        status, answer = await self._exchange(url, body)
        self._patience.was_reached = True
        if status // 100 == 2:
            return answer
        said = f"{status}: {_reason_in(answer)}".removesuffix(": ")
        if status in _ABOUT_THE_EVENT:
            # No other event would fare better.
            raise Failure(said) if TARGETS_HEADER in said else _Refused(said)
        if status in MAY_PASS:
            # With these two the gateway asks to wait, as for a full buffer or a rate limit.
            waits = status in (429, 503) and self.waits_for_room and self.retry_seconds is None
            raise NotNow(said, uses_patience=not waits)
        if status in (404, 405) and url != self.url:
            raise _NoBatchRoute
        advice = "; give the key with --api-key" if status == 401 else ""
        raise Failure(f"{self.url} answered {said}{advice}")

    async def _exchange(self, url: str, body: bytes) -> tuple[int, bytes]:
        data = io.BytesIO(body) if len(body) > _LARGE_BODY else body
        details = {"data": data, "headers": self.headers, "ssl": self.tls, "timeout": _TIMEOUT}
        try:
            return await exchange(self.session, "POST", url, self.url, **details)
        except NotNow as error:
            cause = error.__cause__
            if self._patience.was_reached or isinstance(cause, aiohttp.ClientConnectorError):
                raise
            wish = "a client certificate (--cert-file)" if self.url.startswith("https") else "https"
            raise NotNow(f"{error} (does it want {wish}?)") from cause


def _reason_in(answer: bytes) -> str:
    try:
        return one_line(msgspec.json.decode(answer, type=_IngestError).error)
    except (msgspec.DecodeError, UnicodeError):
        return one_line(shorten(answer.decode(errors="replace").strip(), 200))


def event_url(base: str) -> str:
    return base if base.endswith("/lineage") else base + _ROUTE
