"""What a type that takes events by POST builds on: its settings, its adapter and its URL."""

from collections.abc import Mapping
from types import MappingProxyType

from gateway.config.sections.clients import Remote
from gateway.config.sections.target import BaseTarget
from gateway.targets.base import Verdict
from gateway.targets.plain import PlainAdapter

_BAD_EVENT = frozenset({400, 409, 413, 422})
_UNAVAILABLE = frozenset({401, 404, 405, 406, 408, 415, 429, 502, 503, 504})


class HttpTarget(BaseTarget, Remote):
    """A target that takes events by POST."""

    def auth_type(self) -> str | None:
        return self.auth.type if self.auth else None


class HttpAdapter(PlainAdapter):
    """Tells the sender what an answer means, with the meanings that most backends share."""

    headers: Mapping[str, str] = MappingProxyType({})
    """What the backend needs besides Content-Type and credentials."""

    def classify(self, status: int, body: bytes) -> Verdict:
        if 200 <= status < 300:
            return Verdict.DELIVERED
        if status in _BAD_EVENT:
            return Verdict.BAD_EVENT
        if status in _UNAVAILABLE or 300 <= status < 400:
            return Verdict.UNAVAILABLE
        return Verdict.UNCLEAR


def endpoint_url(base: str, endpoint: str) -> str:
    """Add the endpoint's path, or as much of it as the base does not end with already.

    DataHub's own example ends the base with /openapi/openlineage/, so part of the path counts, but
    not one segment alone: /api is as likely to be a proxy's prefix.
    """
    path, _, own_query = endpoint.partition("?")
    segments = [segment for segment in path.split("/") if segment]
    if not segments:
        return base
    root, _, query = base.partition("?")
    root = without_path(root, path)
    query = "&".join(filter(None, (query, own_query if own_query not in query else "")))
    return f"{root}/{path.lstrip('/')}" + (f"?{query}" if query else "")


def without_path(base: str, path: str) -> str:
    """Return the base without the path, or the first two or more of its segments, at its end."""
    root, mark, query = base.partition("?")
    scheme, _, rest = root.partition("://")
    host, *present = rest.rstrip("/").split("/")
    wanted = path.strip("/").split("/")
    for length in range(len(wanted), min(2, len(wanted)) - 1, -1):
        if present[-length:] == wanted[:length]:
            del present[-length:]
            break
    return f"{scheme}://{'/'.join([host, *present])}{mark}{query}"
