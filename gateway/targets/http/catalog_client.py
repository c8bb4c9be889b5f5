"""Requests that read a catalog back, one at a time and at a limited rate."""

import asyncio
from time import monotonic
from typing import Any
from urllib.parse import quote, urlencode

from tenacity import AsyncRetrying, retry_if_result, stop_after_attempt, wait_exponential
from yarl import URL

from gateway.clients.failures import NoAnswer
from gateway.clients.transport import Reply
from gateway.events.codec import decode, encode
from gateway.targets.base import CannotRead, PartUnreadable
from gateway.targets.http.adapter import HttpAdapter, HttpTarget
from gateway.targets.http.sender import describe, is_web_page, open_client

REQUESTS_PER_SECOND = 100
_LARGEST_ANSWER_BYTES = 32 * 1024 * 1024
_BUSY = (429, 502, 503, 504)
_ATTEMPTS = 4


def segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


class CatalogClient:
    def __init__(self, target: HttpTarget, adapter: HttpAdapter, endpoint: str) -> None:
        """Routes begin where `endpoint` does in the adapter's URL."""
        self._client = open_client(target, adapter)
        url = URL(adapter.url)
        self._base = str(url.with_query(None)).removesuffix(endpoint)
        self._query = [each for each in url.query.items() if each[0] != "action"]
        self._next_at = 0.0

    async def ask(self, method: str, route: str, body: Any = None, /, **query: Any) -> Any:
        """Return the answer's JSON, or None if the catalog says that it has no such thing."""
        parameters = urlencode([*self._query, *query.items()], doseq=True, quote_via=quote)
        url = URL(f"{self._base}{route}?{parameters}".removesuffix("?"), encoded=True)
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda reply: reply.status in _BUSY),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_exponential(0.25),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        reply: Reply = await retrying(self._request, method, url, body)
        return self._read(reply, f"{method} {route}")

    async def close(self) -> None:
        await self._client.close()

    async def _request(self, method: str, url: URL, body: Any) -> Reply:
        await asyncio.sleep(self._next_at - monotonic())  # which may end a millisecond early
        self._next_at = max(self._next_at, monotonic()) + 1 / REQUESTS_PER_SECOND
        try:
            return await self._client.request(
                method,
                url,
                body=None if body is None else encode(body),
                max_bytes=_LARGEST_ANSWER_BYTES,
            )
        except NoAnswer as error:
            raise CannotRead(error.detail) from error

    def _read(self, reply: Reply, request: str) -> Any:
        if 200 <= reply.status < 300:
            if is_web_page(reply):
                raise CannotRead(f"{request} is answered with a web page; check url and auth")
            if not reply.complete:
                raise PartUnreadable(f"the answer to {request} is cut off, or too large")
            try:
                return decode(reply.body or b"{}")
            except ValueError as error:
                raise CannotRead(f"the answer to {request} is no JSON") from error
        # A proxy's 404, or that for an unknown route, must not pass for a missing job.
        if reply.status == 404 and reply.body.startswith(b"{") and b"not found" in reply.body:
            return None
        said = "a web page" if is_web_page(reply) else describe(reply, self._client)
        failure = PartUnreadable if reply.status in (400, 500) else CannotRead
        raise failure(f"{request} is answered with {reply.status}: {said}".removesuffix(": "))
