"""Marquez, and Ilum's lineage service."""

import re
from collections import Counter
from typing import Any, Literal

from msgspec import Raw

from gateway.config.sections.rewrite import Rewrite
from gateway.events.codec import decode, encode
from gateway.events.datasets import rename_datasets
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.jobs import rename_jobs
from gateway.events.model import Event, datasets, kind_of
from gateway.events.names import Memo, SentName
from gateway.targets.base import CatalogTarget, TargetType, Verdict
from gateway.targets.conform.mending import (
    EVENT_NAMES,
    EVENT_SCHEMA,
    count,
    mend_top_level,
    with_tags,
)
from gateway.targets.http.adapter import HttpAdapter, HttpTarget, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender
from gateway.targets.marquez.facets import (
    FACETS,
    NAMESPACE_CHARACTERS,
    NAMESPACE_LENGTH,
    legal_dataset_name,
    legal_job_name,
    legal_namespace,
)
from gateway.targets.reasons import Edit

_UNPARSABLE = re.compile(rb'"code"\s*:\s*400\b')
# An escaped backslash is matched too, so that the text \\u0000 is not taken for a NUL.
_NUL_OR_BACKSLASH = re.compile(rb"\\(?:\\|u0000)")
_ILLEGAL_NAMESPACE = re.compile(
    f'"namespace":"(?![{NAMESPACE_CHARACTERS}]{{1,{NAMESPACE_LENGTH}}}+")'.encode()
)
_NUL = rb"\u0000"
_SYMBOL_FOR_NUL = "\N{SYMBOL FOR NULL}".encode()

_dataset_names: Memo[Identifier, Identifier] = Memo(
    lambda old: (legal_namespace(old[0]), legal_dataset_name(old[1]))
)
_job_names: Memo[Identifier, Identifier] = Memo(
    lambda old: (legal_namespace(old[0]), legal_job_name(old[1]))
)


class MarquezTarget(CatalogTarget, HttpTarget):
    ties_reads = "yes"

    type: Literal["marquez"]
    """Marquez, or Ilum's lineage service, at /api/v1/lineage."""
    carry_datasets: bool = True
    """Fill an event's empty side from its run's other events, so that the job keeps its edges."""
    carry_parent: bool = True
    """Give a run's later events the parent that its START had, so that it stays one job."""

    @property
    def holds_streaming_runs(self) -> bool:
        return self.carry_datasets


class MarquezAdapter(HttpAdapter):
    def __init__(self, target: MarquezTarget, rewrite: Rewrite | None) -> None:
        super().__init__(target, endpoint_url(target.url, "/api/v1/lineage"))

    def sent_datasets(self, event: Event) -> list[SentName | None]:
        return [SentName(*_dataset_names[_storable(each)]) for each in datasets(event)]

    def sent_job(self, event: Event) -> SentName:
        return SentName(*_job_names[_storable(event["job"])])

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        event = with_tags(event, self._tags, edits)
        event = mend_top_level(event, edits)
        event = _with_kind(event, edits)
        event = FACETS.apply(event, edits)
        # Searching the encoded event is far quicker than walking it, and it is encoded only once.
        body = encode(event)
        if b"\\" in body and _NUL in body and (mended := _without_nul(body)) != body:
            edits[Edit.NUL_REPLACED] += 1
            event = FACETS.apply(decode(mended), edits)
        elif not _ILLEGAL_NAMESPACE.search(body) and _names_are_legal(event):
            return [Raw(body)]
        event, changes = rename_datasets(event, lambda *old: _dataset_names[old])
        count(edits, Edit.DATASET_NAME_ADAPTED, changes.renamed or changes.references)
        event, renamed = rename_jobs(event, lambda *old: _job_names[old])
        count(edits, Edit.JOB_NAME_ADAPTED, renamed)
        return [event]

    def classify(self, status: int, body: bytes) -> Verdict:
        if status == 500 and _UNPARSABLE.search(body):
            return Verdict.BAD_EVENT
        return super().classify(status, body)


def _names_are_legal(event: Event) -> bool:
    if "job" in event and _job_names[job := identifier_of(event["job"])] != job:
        return False
    return all(_dataset_names[each] == each for each in map(identifier_of, datasets(event)))


def _storable(named: dict[str, Any]) -> Identifier:
    symbol = _SYMBOL_FOR_NUL.decode()
    return named["namespace"].replace("\0", symbol), named["name"].replace("\0", symbol)


def _without_nul(body: bytes) -> bytes:
    """Postgres stores no NUL, and strict validation lets one through."""
    return _NUL_OR_BACKSLASH.sub(lambda it: _SYMBOL_FOR_NUL if it[0] == _NUL else it[0], body)


def _with_kind(event: Event, edits: Counter[str]) -> Event:
    """Marquez tells the kind from the end of schemaURL alone, and assumes a RunEvent."""
    kind = kind_of(event)
    _, slash, last = (event.get("schemaURL") or "").rpartition("/")
    assumed = last if slash and last in ("JobEvent", "DatasetEvent") else "RunEvent"
    if assumed != EVENT_NAMES[kind]:
        event = {**event, "schemaURL": EVENT_SCHEMA + EVENT_NAMES[kind]}
        edits[Edit.SCHEMA_URL_SET] += 1
    # Run facets are stored beside their event's type, in a column that cannot be null.
    if kind == "run" and not event.get("eventType") and event["run"].get("facets") is not None:
        event = {**event, "eventType": "OTHER"}
        edits[Edit.EVENT_TYPE_SET] += 1
    return event


TYPE = TargetType(MarquezTarget, MarquezAdapter, HttpSender, probe_http)
