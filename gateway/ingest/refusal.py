"""Why a request or an event was not taken."""

import traceback
from enum import StrEnum

import structlog
from msgspec import Struct

from gateway.buffer.protocol import Full, TooLarge, Unavailable
from gateway.workers import WorkerDied

log = structlog.get_logger()


class Reason(StrEnum):
    NOT_JSON = "not_json"
    INVALID_EVENT = "invalid_event"
    TOO_DEEP = "too_deep"
    BAD_GZIP = "bad_gzip"
    BAD_REQUEST = "bad_request"
    UNAUTHENTICATED = "unauthenticated"
    FORBIDDEN = "forbidden"
    CROSS_ORIGIN = "cross_origin"
    WRONG_URL = "wrong_url"
    WRONG_METHOD = "wrong_method"
    TOO_SLOW = "too_slow"
    TOO_LARGE = "too_large"
    UNSUPPORTED_MEDIA = "unsupported_media"
    OVERLOADED = "overloaded"
    RATE_LIMITED = "rate_limited"
    BUFFER_FULL = "buffer_full"
    BUFFER_UNAVAILABLE = "buffer_unavailable"
    JWKS_UNAVAILABLE = "jwks_unavailable"
    INTERNAL_ERROR = "internal_error"


# 503 is the only status that every client retries, so it stands for all that may pass.
_STATUSES = {
    Reason.NOT_JSON: 400,
    Reason.INVALID_EVENT: 400,
    Reason.TOO_DEEP: 400,
    Reason.BAD_GZIP: 400,
    Reason.BAD_REQUEST: 400,
    Reason.UNAUTHENTICATED: 401,
    Reason.FORBIDDEN: 403,
    Reason.CROSS_ORIGIN: 403,
    Reason.WRONG_URL: 404,
    Reason.WRONG_METHOD: 405,
    Reason.TOO_SLOW: 408,
    Reason.TOO_LARGE: 413,
    Reason.UNSUPPORTED_MEDIA: 415,
    Reason.OVERLOADED: 503,
    Reason.RATE_LIMITED: 503,
    Reason.BUFFER_FULL: 503,
    Reason.BUFFER_UNAVAILABLE: 503,
    Reason.JWKS_UNAVAILABLE: 503,
    Reason.INTERNAL_ERROR: 503,
}


class Refusal(Exception):
    """`detail` is logged and shown: it names fields and limits, and quotes nothing unredacted."""

    def __init__(self, reason: Reason, detail: str, job: str | None = None) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
        self.job = job
        """The name of the event's job, fit to show, where it is known."""
        self.status = _STATUSES[reason]

    def __str__(self) -> str:
        return self.detail


class RefusalNote(Struct, frozen=True):
    at: float
    key_name: str | None
    """None when the sender is not known."""
    status: int
    reason: str
    detail: str
    sender: str | None = None
    """The peer's address and its User-Agent."""
    job: str | None = None


def too_large(limit: int, state: str = "") -> Refusal:
    return Refusal(
        Reason.TOO_LARGE, f"the body is larger than server.max_body_bytes ({limit}){state}"
    )


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, WorkerDied):
        return Refusal(Reason.OVERLOADED, f"{error}; try again")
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
