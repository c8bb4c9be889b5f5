"""The responses of the ingest port, all of them JSON."""

from typing import Any

from aiohttp import web

from gateway.events.codec import encode
from gateway.ingest.refusal import Refusal

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    # Longer waits block a Python job, and over 5 s the Java client does not retry at all.
    503: {"Retry-After": "1"},
}


def answer(document: Any, status: int = 200) -> web.Response:
    return web.Response(
        body=encode(document),
        status=status,
        content_type="application/json",
        headers=_HEADERS.get(status),
    )


def refusal_answer(request: web.Request, refusal: Refusal) -> web.Response:
    response = answer({"error": refusal.detail}, refusal.status)
    # aiohttp reads and discards the rest for a while, so a client still sending sees the answer.
    # The rest may never come, though, so the connection is not used again.
    if not request.content.is_eof():
        response.force_close()
    return response


def batch_answer(received: int, failures: dict[int, Refusal]) -> web.Response:
    """In the form of the OpenLineage API. What a retry could cure fails the whole batch instead."""
    failed = len(failures)
    return answer(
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
