"""The routes that producers post to. 200 is sent only once the buffer has synced the event."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import structlog
from aiohttp import hdrs, web
from prometheus_client import CollectorRegistry

from gateway.buffer.protocol import Buffer, Full, Receipt, Record, TooLarge, Unavailable
from gateway.config.ingest import ANONYMOUS, JWT, Auth, require_auth_off_loopback
from gateway.config.root import Config
from gateway.ingest.answers import answer, batch_answer, refusal_answer
from gateway.ingest.auth import Authenticator
from gateway.ingest.bodies import harvest_body
from gateway.ingest.budget import Budget, Claim
from gateway.ingest.headers import BATCH_PATH, read_envelope, says_json
from gateway.ingest.large import LargeBodies
from gateway.ingest.ledger import Ledger
from gateway.ingest.reasons import Repair
from gateway.ingest.records import Harvest, RecordMaker, Settings
from gateway.ingest.refusal import Reason, Refusal, RefusalNote
from gateway.ingest.senders import Sender

EVENT_PATHS = ("/api/v1/lineage", "/api/lineage", "/openapi/openlineage/api/v1/lineage", "/")

log = structlog.get_logger()


class Receiver:
    _maker: RecordMaker

    def __init__(
        self,
        config: Config,
        buffer: Buffer,
        registry: CollectorRegistry,
        right_of_way: AbstractContextManager[None],
    ) -> None:
        """`right_of_way` is held by each request while it waits for the buffer."""
        self._buffer = buffer
        self._right_of_way = right_of_way
        self._listener = config.server
        self._budget = Budget(config.server.in_flight_limit)
        self._ledger = Ledger(registry, self._budget)
        self._large = LargeBodies()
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
        maker = RecordMaker(Settings(config.server, config.ingest, config.redact))

        def switch() -> None:
            self._ledger.add_keys(_key_names(config.auth))
            self._authenticator = authenticator
            self._maker = maker
            self._budget.limit = config.server.in_flight_limit

        return switch

    @property
    def has_large_bodies(self) -> bool:
        return self._budget.held_by_large > 0

    def refusals(self) -> list[RefusalNote]:
        """The last refusals, newest first."""
        return self._ledger.refusals()

    async def close(self) -> None:
        self._large.close()
        await self._authenticator.close()

    async def _receive(self, request: web.Request) -> web.Response:
        began = time.monotonic()
        sender = None
        try:
            sender = await self._authenticator.identify(request.headers.get(hdrs.AUTHORIZATION))
            with Claim(self._budget) as claim:
                response = await self._accept(request, sender, claim)
        except Exception as error:
            refusal = _as_refusal(error)
            # The frames hold the body, in a cycle that only a much later collection would free.
            traceback.clear_frames(error.__traceback__)
            error.__traceback__ = None
            self._ledger.refused(refusal, sender.key_name if sender else None)
            return refusal_answer(request, refusal)
        self._ledger.acknowledgement_seconds.observe(time.monotonic() - began)
        return response

    async def _accept(self, request: web.Request, sender: Sender, claim: Claim) -> web.Response:
        maker = self._maker
        envelope = read_envelope(request, sender)
        is_labelled = says_json(request)
        if maker.intake.strict and not is_labelled:
            raise Refusal(Reason.UNSUPPORTED_MEDIA, "Content-Type must be application/json")
        harvest = await harvest_body(request, envelope, maker, claim, self._large)
        if not is_labelled:
            harvest.repairs[Repair.CONTENT_TYPE] += 1
        if envelope.is_batch:
            return await self._store_batch(harvest, sender)
        [record] = harvest.results
        assert isinstance(record, Record)
        receipts = await self._append([record])
        self._ledger.stored(sender.key_name, receipts, harvest.repairs, harvest.redactions)
        return answer({"id": receipts[0].id})

    async def _store_batch(self, harvest: Harvest, sender: Sender) -> web.Response:
        records = {n: each for n, each in enumerate(harvest.results) if isinstance(each, Record)}
        failures = {n: each for n, each in enumerate(harvest.results) if isinstance(each, Refusal)}
        try:
            receipts = await self._append(list(records.values()))
        except TooLarge:
            receipts = []
            for index, record in records.items():
                try:
                    receipts += await self._append([record])
                except TooLarge as error:
                    failures[index] = _as_refusal(error)
        self._ledger.stored(sender.key_name, receipts, harvest.repairs, harvest.redactions)
        for refusal in failures.values():
            self._ledger.refused(refusal, sender.key_name)
        return batch_answer(len(harvest.results), failures)

    async def _append(self, records: Sequence[Record]) -> list[Receipt]:
        with self._right_of_way:
            return await self._buffer.append(records) if records else []

    async def _misroute(self, request: web.Request) -> web.Response:
        path = self._maker.intake.scrub(request.path)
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
            self._ledger.refused(refusal, None)
        return refusal_answer(request, refusal)


async def _decide_later(request: web.Request) -> None:
    """aiohttp would answer `Expect: 100-continue` before the sender and the size are checked."""


def _key_names(auth: Auth) -> list[str]:
    names = [key.name for key in auth.api_keys]
    if auth.allow_anonymous or auth.is_unset:
        names.append(ANONYMOUS)
    return [*names, JWT] if auth.jwt else names


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, TooLarge):
        return Refusal(Reason.TOO_LARGE, str(error))
    if isinstance(error, Unavailable):
        reason = Reason.BUFFER_FULL if isinstance(error, Full) else Reason.BUFFER_UNAVAILABLE
        return Refusal(reason, str(error))
    # An exception's text may quote the event, so only its type and place are logged.
    log.error(
        "failed on a request",
        error=type(error).__name__,
        stack="".join(traceback.format_tb(error.__traceback__)),
    )
    return Refusal(Reason.INTERNAL_ERROR, "the gateway failed on this request; see its log")
