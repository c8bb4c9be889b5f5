"""DataHub, through its OpenLineage endpoint or its ingestion API. Both name the same URNs."""

from gateway.config.sections.rewrite import Rewrite
from gateway.targets.base import Finding, TargetType
from gateway.targets.datahub.config import DataHubTarget
from gateway.targets.datahub.endpoint import EndpointAdapter
from gateway.targets.datahub.ingest import IngestAdapter
from gateway.targets.http.adapter import HttpAdapter
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender


def _adapter(target: DataHubTarget, rewrite: Rewrite | None) -> HttpAdapter:
    return (IngestAdapter if target.api == "ingest" else EndpointAdapter)(target, rewrite)


async def _probe(target: DataHubTarget, adapter: HttpAdapter) -> Finding:
    is_endpoint = target.api == "openlineage"
    return await probe_http(
        target, adapter, is_parse_error=lambda reply: is_endpoint and not reply.body
    )


TYPE = TargetType(DataHubTarget, _adapter, HttpSender, _probe)
