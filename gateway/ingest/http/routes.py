"""The routes that producers post to, and their answers, all of them JSON.

200 is sent only once the buffer has synced the event.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from aiohttp import hdrs, web
from prometheus_client import CollectorRegistry

from gateway.buffer.protocol import EventSink, Receipt, Record, TooLarge, Unavailable
from gateway.config.root import Config
from gateway.config.sections.ingest import Auth, require_auth_off_loopback
from gateway.events.codec import encode
from gateway.ingest.http.auth import Authenticator, RateLimits
from gateway.ingest.http.requests import (
    BATCH_PATH,
    UnreadBodies,
    describe_sender,
    ingest_body,
    read_request_info,
    says_json,
)
from gateway.ingest.large import InFlightBytes, LargeBodies, Reservation
from gateway.ingest.metrics import IngestMetrics
from gateway.ingest.records import IngestResult, IngestSettings, Principal, RecordMaker, RequestInfo
from gateway.ingest.refusal import Reason, Refusal, RefusalNote, as_refusal
from gateway.ingest.repair import Repair

EVENT_PATHS = ("/api/v1/lineage", "/api/lineage", "/openapi/openlineage/api/v1/lineage", "/")

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    # Longer waits block a Python job, and over 5 s the Java client does not retry at all.
    503: {"Retry-After": "1"},
}


class HttpIngest:
    """`maker`, `large` and `metrics` serve the receivers of Kafka topics too."""

    maker: RecordMaker
    _targets: frozenset[str]

    def __init__(self, config: Config, buffer: EventSink, registry: CollectorRegistry) -> None:
        self._buffer = buffer
        self._listener = config.server
        self._in_flight = InFlightBytes(config.server.in_flight_limit)
        self.metrics = IngestMetrics(registry, self._in_flight)
        self.large = LargeBodies()
        self._rates = RateLimits()
        self._unread = UnreadBodies()
        self._authenticator = Authenticator(Auth())
        self.prepare(config)()

    def add_routes(self, app: web.Application) -> None:
        """Add these last: the final one answers every request that no other route takes."""
        for path in (*EVENT_PATHS, BATCH_PATH):
            app.router.add_post(path, self._receive, expect_handler=_decide_later)
        app.router.add_route("*", r"/{path:[\s\S]*}", self._misroute, expect_handler=_decide_later)

    def prepare(self, config: Config) -> Callable[[], None]:
        """Build what the config needs, and return the call that switches over to it."""
        # The address in use, which a reload cannot change, decides whether auth may be dropped.
        require_auth_off_loopback(self._listener, config.auth)
        authenticator = Authenticator(config.auth, self._authenticator)
        maker = RecordMaker(IngestSettings(config.server, config.ingest, config.redact))

        def switch() -> None:
            self.metrics.set_keys(config.key_names())
            self._rates.configure(config.auth.api_keys)
            self._authenticator = authenticator
            self.maker = maker
            self._targets = frozenset(config.targets)
            self._in_flight.limit = config.server.in_flight_limit

        return switch

    def refusals(self) -> list[RefusalNote]:
        """The last refusals, newest first."""
        return self.metrics.refusals()

    async def close(self) -> None:
        self.large.close()
        await self._authenticator.close()

    async def _receive(self, request: web.Request) -> web.Response:
        began = time.monotonic()
        principal = None
        try:
            principal = await self._authenticator.identify(request.headers)
            self._rates.take(principal.key_name, 0)  # spares reading what would be refused
            with Reservation(self._in_flight) as reservation:
                response = await self._accept(request, principal, reservation)
        except Exception as error:
            refusal = as_refusal(error)
            # Each leads to frames that hold the body and, by their callers, to this frame: a cycle
            # that only a much later collection would free.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            await self._note(request, refusal, principal.key_name if principal else None)
            return _refusal_answer(request, refusal)
        self.metrics.acknowledgement_seconds.observe(time.monotonic() - began)
        return response

    async def _accept(
        self, request: web.Request, principal: Principal, reservation: Reservation
    ) -> web.Response:
        maker = self.maker
        info = read_request_info(request, principal, self._targets)
        is_labelled = says_json(request)
        if maker.cleaner.strict and not is_labelled:
            raise Refusal(Reason.UNSUPPORTED_MEDIA, "Content-Type must be application/json")
        result = await ingest_body(request, info, maker, reservation, self.large)
        if not is_labelled:
            result.repairs[Repair.CONTENT_TYPE] += 1
        records = [each for each in result.results if isinstance(each, Record)]
        try:
            self._rates.take(principal.key_name, len(records))
            if info.is_batch:
                return await self._store_batch(request, result, info)
            receipts = await self._append(records)
        except Refusal as refusal:
            raise self._about(records, refusal) from None
        except (TooLarge, Unavailable) as error:
            self._rates.give_back(principal.key_name, len(records))
            raise self._about(records, error) from None
        self._count(info, receipts, result)
        return _answer({"id": receipts[0].id})

    async def _store_batch(
        self, request: web.Request, result: IngestResult, info: RequestInfo
    ) -> web.Response:
        records = {n: each for n, each in enumerate(result.results) if isinstance(each, Record)}
        failures = {n: each for n, each in enumerate(result.results) if isinstance(each, Refusal)}
        try:
            receipts = await self._append(list(records.values()))
        except TooLarge:
            receipts = []
            for index, record in records.items():
                try:
                    receipts += await self._append([record])
                except TooLarge as error:
                    failures[index] = self._about([record], error)
        self._count(info, receipts, result)
        sender = describe_sender(request, self.maker.cleaner.scrub) if failures else ""
        for refusal in failures.values():
            self.metrics.refused(refusal, info.principal.key_name, sender)
        return _batch_answer(len(result.results), failures)

    def _count(self, info: RequestInfo, receipts: list[Receipt], result: IngestResult) -> None:
        key_name, is_imported = info.principal.key_name, info.targets is not None
        self.metrics.stored(
            key_name, receipts, result.repairs, result.redactions, is_imported=is_imported
        )

    async def _append(self, records: Sequence[Record]) -> list[Receipt]:
        return await self._buffer.append(records) if records else []

    def _about(self, records: Sequence[Record], error: Exception) -> Refusal:
        refusal = as_refusal(error)
        job = next((each.summary.job for each in records if each.summary.kind != "dataset"), None)
        return Refusal(refusal.reason, refusal.detail, job and self.maker.cleaner.scrub(job))

    async def _note(self, request: web.Request, refusal: Refusal, key_name: str | None) -> None:
        scrub = self.maker.cleaner.scrub
        sender = describe_sender(request, scrub)
        refusal.job = refusal.job or await self._unread.job(request, scrub)
        self.metrics.refused(refusal, key_name, sender)

    async def _misroute(self, request: web.Request) -> web.Response:
        path = self.maker.cleaner.scrub(request.path)
        if request.path in (*EVENT_PATHS, BATCH_PATH):
            refusal = Refusal(
                Reason.WRONG_METHOD,
                f"{path} takes only POST; send events with POST {EVENT_PATHS[0]}, "
                "and mind that a proxy's redirect turns a POST into a GET",
            )
        else:
            refusal = Refusal(
                Reason.WRONG_URL,
                f"nothing takes {request.method[:16]} {path}; send events with POST "
                f"{EVENT_PATHS[0]}: set the client's url to just scheme://host:port, with no path",
            )
        # Browsers and health checks lose no event, so they do not crowd out real refusals.
        if request.method == hdrs.METH_POST or request.body_exists:
            await self._note(request, refusal, None)
        return _refusal_answer(request, refusal)


async def _decide_later(request: web.Request) -> None:
    """aiohttp would answer `Expect: 100-continue` before the sender and the size are checked."""


def _answer(document: Any, status: int = 200) -> web.Response:
    return web.Response(
        body=encode(document),
        status=status,
        content_type="application/json",
        headers=_HEADERS.get(status),
    )


def _refusal_answer(request: web.Request, refusal: Refusal) -> web.Response:
    response = _answer({"error": refusal.detail}, refusal.status)
    # aiohttp reads and discards the rest for a while, so a client still sending sees the answer.
    # The rest may never come, though, so the connection is not used again.
    if not request.content.is_eof():
        response.force_close()
    return response


def _batch_answer(received: int, failures: dict[int, Refusal]) -> web.Response:
    """In the form of the OpenLineage API. What a retry could cure fails the whole batch instead."""
    failed = len(failures)
    return _answer(
        {
            "status": "partial_success" if failed else "success",
            "summary": {
                "received": received,
                "successful": received - failed,
                "failed": failed,
                "retriable": 0,
                "non_retriable": failed,
            },
            "failed_events": [
                {"index": index, "reason": each.detail, "retriable": False, "status": each.status}
                for index, each in sorted(failures.items())
            ],
        }
    )
