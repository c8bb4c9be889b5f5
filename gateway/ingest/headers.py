"""What a request's headers say about its body."""

import re
from collections.abc import Container

from aiohttp import hdrs, web

from gateway.config.root import TARGET_NAME
from gateway.events.model import REPLAY_HEADER, TARGETS_HEADER
from gateway.ingest.principal import Principal
from gateway.ingest.records import RequestInfo
from gateway.ingest.refusal import Reason, Refusal

BATCH_PATH = "/api/v1/lineage/batch"

_REPLAY_TOKEN = re.compile(r"[ -~]{1,256}")
_IS_GZIP = {"": False, "identity": False, "gzip": True, "x-gzip": True}


def read_request_info(
    request: web.Request, principal: Principal, configured: Container[str]
) -> RequestInfo:
    is_gzip = _IS_GZIP.get(request.headers.get(hdrs.CONTENT_ENCODING, "").strip().lower())
    if is_gzip is None:
        raise Refusal(Reason.UNSUPPORTED_MEDIA, "Content-Encoding must be gzip, or absent")
    replay = replay_token(request.headers.get(REPLAY_HEADER))
    targets = _chosen_targets(request, configured) if TARGETS_HEADER in request.headers else None
    return RequestInfo(principal, replay, request.path == BATCH_PATH, is_gzip, targets)


def _chosen_targets(request: web.Request, configured: Container[str]) -> tuple[str, ...]:
    listed = ",".join(request.headers.getall(TARGETS_HEADER))
    names = sorted({name.strip() for name in listed.split(",")})
    for name in names:
        if not re.fullmatch(TARGET_NAME, name):
            problem = "must be the names of targets, with commas between them"
            raise Refusal(Reason.BAD_REQUEST, f"{TARGETS_HEADER} {problem}")
        if name not in configured:
            raise Refusal(Reason.BAD_REQUEST, f"{TARGETS_HEADER}: there is no target '{name}'")
    return tuple(names)


def replay_token(replay: str | None) -> str | None:
    if replay is not None and not _REPLAY_TOKEN.fullmatch(replay):
        raise Refusal(
            Reason.BAD_REQUEST, f"{REPLAY_HEADER} must be 1 to 256 printable ASCII characters"
        )
    return replay


def says_json(request: web.Request) -> bool:
    media_type = request.headers.get(hdrs.CONTENT_TYPE, "").partition(";")[0]
    return media_type.strip().lower() == "application/json"
