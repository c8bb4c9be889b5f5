"""Posting events to the ingest port, as a patient producer would."""

import io
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import msgspec
import tenacity

from gateway.cli import output
from gateway.cli.client import describe
from gateway.cli.errors import BadConfig, Failure
from gateway.cli.retrying import MAY_PASS, patience_seconds
from gateway.cli.text import one_line, shorten
from gateway.events.model import TARGETS_HEADER

_ROUTE = "/api/v1/lineage"
_BATCH = "/batch"
_MOST_BATCH_EVENTS = 512
_TIMEOUT = aiohttp.ClientTimeout(total=120, sock_connect=10)
_ABOUT_THE_EVENT = frozenset({400, 403, 409, 413, 415, 422})
_END_OF_CERTIFICATE = "-----END CERTIFICATE-----"
# aiohttp wants a body above this size as a stream.
_LARGE_BODY = 2**20


class _Refused(Exception):
    """The request was not taken, but another may be."""


class _NoBatchRoute(Exception):
    pass


class _NotNow(Exception):
    def __init__(self, text: str, *, is_held_back: bool = False) -> None:
        super().__init__(text)
        self.is_held_back = is_held_back
        """Whether it is the gateway that asks to wait, as for a full buffer or a rate limit."""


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
    _was_reached: bool = False
    _failing_since: float | None = None
    _last_told: str = ""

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
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_NotNow),
            wait=tenacity.wait_exponential(multiplier=0.25, max=2),
            stop=self._is_out_of_patience,
            before_sleep=self._tell_once,
            reraise=True,
        )
        self._failing_since = None
        try:
            answer: bytes = await retrying(self._attempt, url, body)
        except _NotNow as error:
            raise Failure(f"gave up on {self.url}: {error}") from error
        had_to_wait = retrying.statistics["attempt_number"] > 1
        wanted = self.batch_events // 2 if had_to_wait else self.batch_events * 2
        self.batch_events = max(1, min(wanted, self._most_events))
        return answer

    def _is_out_of_patience(self, state: tenacity.RetryCallState) -> bool:
        usual = patience_seconds(self._was_reached)
        limit = usual if self.retry_seconds is None else self.retry_seconds
        error = state.outcome.exception() if state.outcome else None
        is_held_back = isinstance(error, _NotNow) and error.is_held_back
        if is_held_back and self.waits_for_room and self.retry_seconds is None:
            self._failing_since = time.monotonic()
        return time.monotonic() - (self._failing_since or state.start_time) >= limit

    def _tell_once(self, state: tenacity.RetryCallState) -> None:
        if state.outcome and (cause := str(state.outcome.exception())) != self._last_told:
            self._last_told = cause
            output.note(f"Trying again after: {cause}")

    async def _attempt(self, url: str, body: bytes) -> bytes:
        status, answer = await self._exchange(url, body)
        self._was_reached = True
        if status // 100 == 2:
            return answer
        said = f"{status}: {_reason_in(answer)}".removesuffix(": ")
        if status in _ABOUT_THE_EVENT:
            # No other event would fare better.
            raise Failure(said) if TARGETS_HEADER in said else _Refused(said)
        if status in MAY_PASS:
            raise _NotNow(said, is_held_back=status in (429, 503))
        if status in (404, 405) and url != self.url:
            raise _NoBatchRoute
        advice = "; give the key with --api-key" if status == 401 else ""
        raise Failure(f"{self.url} answered {said}{advice}")

    async def _exchange(self, url: str, body: bytes) -> tuple[int, bytes]:
        try:
            async with self.session.post(
                url,
                data=io.BytesIO(body) if len(body) > _LARGE_BODY else body,
                headers=self.headers,
                ssl=self.tls,
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as response:
                return response.status, await response.read()
        except aiohttp.ClientSSLError as error:
            raise Failure(f"TLS with {self.url} failed: {describe(error)}") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            hung_up = not (self._was_reached or isinstance(error, aiohttp.ClientConnectorError))
            wish = "a client certificate (--cert-file)" if self.url.startswith("https") else "https"
            advice = f" (does it want {wish}?)" if hung_up else ""
            raise _NotNow(describe(error) + advice) from error


def _reason_in(answer: bytes) -> str:
    try:
        return one_line(msgspec.json.decode(answer, type=_IngestError).error)
    except (msgspec.DecodeError, UnicodeError):
        return one_line(shorten(answer.decode(errors="replace").strip(), 200))


def event_url(base: str) -> str:
    return base if base.endswith("/lineage") else base + _ROUTE


def client_tls(
    *, ca_file: Path | None, pinned: Path | None, cert_file: Path | None, key_file: Path | None
) -> ssl.SSLContext:
    """Trust `ca_file`, or else only the listener's own certificate, or else the system's CAs."""
    try:
        if pinned and not ca_file:
            # It names the gateway as producers see it, not as 127.0.0.1.
            text = pinned.read_text("ascii", "ignore")
            own = text.partition(_END_OF_CERTIFICATE)[0] + _END_OF_CERTIFICATE
            context = ssl.create_default_context(cadata=own)
            context.check_hostname = False
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        else:
            context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        files = ", ".join(str(file) for file in (ca_file or pinned, cert_file, key_file) if file)
        raise BadConfig(f"cannot use {files} for TLS; are they PEM? ({error})") from error
    return context
