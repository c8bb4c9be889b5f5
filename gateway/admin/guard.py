"""Who may use the console and its API.

With `admin.token` set, the API needs it from everywhere. Without, only this machine is served. That
is judged by the connection, not by `admin.host`: a pod listens on every address for its metrics,
yet is reached over loopback by `kubectl exec` and `kubectl port-forward`.
"""

import hashlib
import hmac
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from gateway.admin.replies import refuse
from gateway.admin.runtime import Runtime
from gateway.config.sections.ingest import is_loopback

FORWARDED_HEADER = "Lineage-Gateway-Forwarded"

_OPEN_PATHS = frozenset({"/metrics", "/healthz", "/readyz"})
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


def guard(runtime: Runtime) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in _OPEN_PATHS and not _is_forwarded(request, runtime):
            token = runtime.config.admin.token
            refusal = _judge(request, token.get_secret_value() if token else None)
            if refusal is not None:
                return refusal
        return await handler(request)

    return check


def _is_forwarded(request: web.Request, runtime: Runtime) -> bool:
    """Another replica's guard has judged such a request."""
    offered = request.headers.get(FORWARDED_HEADER)
    return offered is not None and hmac.compare_digest(
        _digest(offered), _digest(runtime.forwarding_secret)
    )


def _judge(request: web.Request, token: str | None) -> web.Response | None:
    # The page holds no data. A browser must get it before it can ask for the token, and may
    # arrive by a link from another site.
    is_page = request.match_info.route.name in ("page", "page_file")
    is_link = is_page and request.headers.get("Sec-Fetch-Mode") == "navigate"
    if _is_cross_origin(request) and not is_link:
        return refuse(403, "cross_origin", "requests from another site's pages are refused")
    if token is None:
        return _judge_without_token(request)
    if is_page or _carries(request, token):
        return None
    refusal = refuse(401, "token_required", "this needs admin.token as a Bearer token")
    refusal.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
    return refusal


def _judge_without_token(request: web.Request) -> web.Response | None:
    if not _came_over_loopback(request):
        message = "off loopback, the console and its API are served only once admin.token is set"
        return refuse(403, "token_not_set", message)
    # A site can point its own name at 127.0.0.1; the Host header then gives it away.
    if not is_loopback(_host_name(request)):
        message = "the Host header is foreign: use localhost or 127.0.0.1, or set admin.token"
        return refuse(403, "foreign_host", message)
    return None


def _carries(request: web.Request, token: str) -> bool:
    scheme, _, offered = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(
        _digest(offered.strip()), _digest(token)
    )


def _digest(text: str) -> bytes:
    """Comparing digests hides the token's length too."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()


def _is_cross_origin(request: web.Request) -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get(hdrs.ORIGIN)
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()


def _came_over_loopback(request: web.Request) -> bool:
    if any(name in request.headers for name in _PROXY_HEADERS):
        return False
    # A service mesh relays outside traffic from a loopback address, but to the pod's own.
    ends = (request.get_extra_info("peername"), request.get_extra_info("sockname"))
    return all(end and is_loopback(end[0]) for end in ends)


def _host_name(request: web.Request) -> str:
    """The port is left out, since a forwarded one differs from ours."""
    try:
        return urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        return ""
