"""What an HTTP backend's adapter tells the sender, with the meanings that most backends share."""

from collections.abc import Mapping
from types import MappingProxyType

from gateway.targets.base import Verdict
from gateway.targets.plain import PlainAdapter

_BAD_EVENT = frozenset({400, 409, 413, 422})
_UNAVAILABLE = frozenset({401, 404, 405, 406, 408, 415, 429, 502, 503, 504})


class HttpAdapter(PlainAdapter):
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
