"""Marquez, and Ilum's lineage service."""

import re
from collections import Counter
from functools import partial
from typing import Any, Literal

from msgspec import Raw

from gateway.config.sections.rewrite import Rewrite
from gateway.events.codec import decode, encode
from gateway.events.identifiers import Identifier
from gateway.events.model import ENDS, SIDES, Event, datasets, kind_of
from gateway.events.names import SentName
from gateway.events.summaries import is_summary
from gateway.targets.base import CatalogTarget, ReadBack, TargetType, Verdict
from gateway.targets.conform.mending import (
    EVENT_NAMES,
    EVENT_SCHEMA,
    mend_top_level,
    with_tags,
)
from gateway.targets.conform.transformations import with_transformations_summarized
from gateway.targets.http.adapter import HttpAdapter, HttpTarget, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender
from gateway.targets.marquez.catalog_reader import MarquezReader
from gateway.targets.marquez.expected_graph import expect
from gateway.targets.marquez.facets import FACETS
from gateway.targets.marquez.names import (
    MarquezNames,
    full_name,
    has_grandparent,
    with_full_parent_name,
)
from gateway.targets.reasons import Edit

_UNPARSABLE = re.compile(rb'"code"\s*:\s*400\b')
# An escaped backslash is matched too, so that the text \\u0000 is not taken for a NUL.
_NUL_OR_BACKSLASH = re.compile(rb"\\(?:\\|u0000)")
_NUL = rb"\u0000"
_SYMBOL_FOR_NUL = "\N{SYMBOL FOR NULL}".encode()


class MarquezTarget(CatalogTarget, HttpTarget):
    ties_reads = "yes"
    needs_listed_columns = True
    can_be_read = True

    type: Literal["marquez"]
    """Marquez, or Ilum's lineage service, at /api/v1/lineage."""
    carry_datasets: bool = True
    """Fill an event's empty side from its run's other events, so that the job keeps its edges."""
    carry_parent: bool = True
    """Give a run's later events the parent that its START had, so that it stays one job."""

    @property
    def holds_streaming_runs(self) -> bool:
        return self.carry_datasets

    @property
    def nests_jobs(self) -> bool:
        return self.carry_parent

    def redraws_job(self, event: Event) -> bool:
        """An end sets all of the job's edges, and any event ends those of a side that it lacks."""
        is_end = event.get("eventType") in ENDS
        return self.carry_datasets and (is_end or not all(map(event.get, SIDES)))


class MarquezAdapter(HttpAdapter):
    def __init__(self, target: MarquezTarget, rewrite: Rewrite | None) -> None:
        super().__init__(target, endpoint_url(target.url, "/api/v1/lineage"))
        self._names = MarquezNames(are_rewritten=rewrite is not None)

    def sent_datasets(self, event: Event) -> list[SentName | None]:
        return [SentName(*self._names.datasets[_storable(each)]) for each in datasets(event)]

    def sent_job(self, event: Event) -> SentName:
        return SentName(*self._names.jobs[_storable(event["job"])])

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        event = with_tags(event, self._tags, edits)
        event = mend_top_level(event, edits)
        event = _with_kind(event, edits)
        event = FACETS.apply(with_transformations_summarized(event, edits), edits)
        # Searching the encoded event is far quicker than walking it, and most are encoded once.
        body = encode(event)
        if b"\\" in body and _NUL in body and (mended := _without_nul(body)) != body:
            edits[Edit.NUL_REPLACED] += 1
            event = self._names.apply(FACETS.apply(decode(mended), edits), edits)
        elif has_grandparent(event) or is_summary(event) or not self._names.are_legal(event, body):
            event = self._names.apply(event, edits)
        else:
            return [Raw(body)]
        return [_as_job_event(event) if is_summary(event) else with_full_parent_name(event, edits)]

    def classify(self, status: int, body: bytes) -> Verdict:
        if status == 500 and _UNPARSABLE.search(body):
            return Verdict.BAD_EVENT
        return super().classify(status, body)


def _as_job_event(summary: Event) -> Event:
    """Marquez reads no parent in a JobEvent, so the job needs the name that its runs gave it."""
    event = {key: each for key, each in summary.items() if key not in ("run", "eventType")}
    job = {**summary["job"], "name": full_name(summary)}
    return event | {"job": job, "schemaURL": EVENT_SCHEMA + "JobEvent"}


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


def _read_back(target: MarquezTarget, adapter: MarquezAdapter) -> ReadBack:
    reader = partial(MarquezReader, target, adapter)
    return ReadBack(partial(expect, target.holds_streaming_runs), reader)


TYPE = TargetType(MarquezTarget, MarquezAdapter, HttpSender, probe_http, _read_back)
