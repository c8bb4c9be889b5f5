"""DataHub, through its OpenLineage endpoint or its ingestion API. Both name the same URNs."""

from functools import partial

from gateway.config.sections.rewrite import Rewrite
from gateway.targets.base import Finding, ReadBack, TargetType
from gateway.targets.datahub.catalog_reader import DataHubReader
from gateway.targets.datahub.config import DataHubTarget
from gateway.targets.datahub.endpoint import EndpointAdapter
from gateway.targets.datahub.expected_graph import expect
from gateway.targets.datahub.ingest import IngestAdapter
from gateway.targets.datahub.releases import judge_release
from gateway.targets.datahub.sender import IngestSender
from gateway.targets.http.adapter import HttpAdapter
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender


def _adapter(target: DataHubTarget, rewrite: Rewrite | None) -> HttpAdapter:
    return (IngestAdapter if target.api == "ingest" else EndpointAdapter)(target, rewrite)


def _sender(target: DataHubTarget, adapter: HttpAdapter) -> HttpSender:
    return (IngestSender if target.api == "ingest" else HttpSender)(target, adapter)


async def _probe(target: DataHubTarget, adapter: HttpAdapter) -> Finding:
    if not isinstance(adapter, IngestAdapter):
        return await probe_http(target, adapter, is_parse_error=lambda reply: not reply.body)
    reached = await probe_http(target, adapter)
    return await judge_release(target, adapter, reached) if reached.ok else reached


def _read_back(target: DataHubTarget, adapter: HttpAdapter) -> ReadBack:
    return ReadBack(partial(expect, target), partial(DataHubReader, target, adapter))


TYPE = TargetType(DataHubTarget, _adapter, _sender, _probe, _read_back)
