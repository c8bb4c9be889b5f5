"""Apache Gravitino."""

from gateway.config.sections.clients import BearerAuth
from gateway.targets.base import Finding, TargetType
from gateway.targets.gravitino.adapter import GravitinoAdapter
from gateway.targets.gravitino.config import GravitinoTarget
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender


async def _probe(target: GravitinoTarget, adapter: GravitinoAdapter) -> Finding:
    if not isinstance(target.auth, BearerAuth):
        return await probe_http(target, adapter)
    advice = "the token was refused; outside OAuth mode Gravitino takes only auth type basic"
    return await probe_http(target, adapter, when_refused=advice)


TYPE = TargetType(GravitinoTarget, GravitinoAdapter, HttpSender, _probe)
