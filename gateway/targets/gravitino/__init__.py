"""Apache Gravitino's lineage endpoint."""

from collections import Counter
from typing import Any, Literal

from gateway.config.sections.clients import BearerAuth
from gateway.config.sections.rewrite import Rewrite
from gateway.events.datasets import rename_datasets
from gateway.events.facets import facet, facets_of, map_datasets, text, with_facet, without_facet
from gateway.events.identifiers import identifier_of, is_object_name
from gateway.events.jobs import rename_jobs
from gateway.events.model import Dataset, Event, datasets
from gateway.events.names import SentName
from gateway.targets.base import CatalogTarget, Finding, TargetType
from gateway.targets.conform.mending import (
    FACET_SCHEMA,
    FacetRules,
    as_run_event,
    count,
    facet_or_empty,
)
from gateway.targets.conform.names import not_blank
from gateway.targets.http.adapter import HttpAdapter, HttpTarget, endpoint_url
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender
from gateway.targets.reasons import Edit

# The resource produces only the first, and a filter in newer servers insists on the second.
_ACCEPT = "application/json, application/vnd.gravitino.v1+json"
_FACETS = FacetRules(parses_all=True)
_DATASET_TYPES = frozenset({"TABLE", "VIEW", "FILE", "FILESET", "MODEL", "MODEL_VERSION", "TOPIC"})


class GravitinoTarget(CatalogTarget, HttpTarget):
    type: Literal["gravitino"]
    """Apache Gravitino's lineage endpoint, /api/lineage."""
    unresolved_datasets: Literal["keep", "omit"] = "keep"
    """`omit` leaves out the datasets that are not known to be a Gravitino object. A server with
    authorization on refuses a whole event for one of them."""
    keep_job_namespace: bool = True
    """Name each job namespace/name, since the rewrite's metalake takes its namespace's place."""

    @property
    def omits_unresolved(self) -> bool:
        return self.unresolved_datasets == "omit"

    def key_needing_rewrite(self) -> str | None:
        is_asked_for = self.keep_job_namespace and "keep_job_namespace" in self.model_fields_set
        return "keep_job_namespace" if is_asked_for else None

    def names_in_words(self, rewrite: Rewrite | None) -> str:
        jobs = "as namespace/name" if self.keep_job_namespace else "without their namespaces"
        return super().names_in_words(rewrite) + (f"; jobs {jobs}" if rewrite else "")


class GravitinoAdapter(HttpAdapter):
    def __init__(self, target: GravitinoTarget, rewrite: Rewrite | None) -> None:
        super().__init__(target, endpoint_url(target.url, "/api/lineage"))
        self.headers = {"Accept": _ACCEPT}
        self._metalake = rewrite.metalake if rewrite else None
        self._keeps_namespace = target.keep_job_namespace
        self._omits = target.omits_unresolved
        # A rewrite leaves out what it could not resolve, but a rename can undo its work.
        renames = target.rename.dataset_names or target.rename.dataset_namespaces
        self._checks_names = self._omits and (rewrite is None or bool(renames))

    def sent_datasets(self, event: Event) -> list[SentName | None]:
        checks = self._checks_names and "run" in event
        metalake = self.sent_job(event).namespace if checks else None
        return [
            None
            if metalake and not _is_object(metalake, namespace, name)
            else SentName(not_blank(namespace), not_blank(name))
            for namespace, name in map(identifier_of, datasets(event))
        ]

    def sent_job(self, event: Event) -> SentName:
        return SentName(*self._job(*identifier_of(event["job"])))

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        event = as_run_event(event, "Gravitino", edits)
        event, renamed = rename_jobs(event, self._job)
        count(edits, Edit.JOB_NAME_ADAPTED, renamed)
        if self._checks_names:
            event = _only_objects(event, edits)
        event = map_datasets(event, lambda dataset: self._with_type(dataset, edits))
        event = _FACETS.apply(event, edits)
        if not all(each["namespace"].strip() and each["name"].strip() for each in datasets(event)):
            event, changes = rename_datasets(
                event, lambda space, name: (not_blank(space), not_blank(name))
            )
            count(edits, Edit.DATASET_NAME_ADAPTED, changes.renamed)
        return super().adapt(event, edits)

    def _job(self, namespace: str, name: str) -> tuple[str, str]:
        if self._keeps_namespace and self._metalake not in (None, namespace):
            name = f"{namespace}/{name}"
        return self._metalake or not_blank(namespace), not_blank(name)

    def _with_type(self, dataset: Dataset, edits: Counter[str]) -> Dataset:
        """Gravitino checks a dataset as a table, unless its datasetType facet says otherwise."""
        if text(facet(dataset, "datasetType"), "datasetType").upper() in _DATASET_TYPES:
            return dataset
        if (location := facet(dataset, "fileset-location")) is not None:
            old = facet_or_empty(dataset, "datasetType", text(location, "_producer"), FACET_SCHEMA)
            edits[Edit.DATASET_TYPE_SET] += 1
            return with_facet(dataset, "datasetType", {**old, "datasetType": "Fileset"})
        if self._omits and "datasetType" in facets_of(dataset):
            edits[Edit.FACET_DISCARDED] += 1
            return without_facet(dataset, "datasetType")
        return dataset


def _is_object(metalake: str, namespace: str, name: str) -> bool:
    return namespace == metalake and is_object_name(name)


def _only_objects(event: Event, edits: Counter[str]) -> Event:
    metalake = event["job"]["namespace"]

    def keep_objects(namespace: str, name: str) -> tuple[str, str] | None:
        return (namespace, name) if _is_object(metalake, namespace, name) else None

    event, changes = rename_datasets(event, keep_objects)
    count(edits, Edit.UNRESOLVED_OMITTED, changes.removed)
    return event


async def _probe(target: GravitinoTarget, adapter: GravitinoAdapter) -> Finding:
    if not isinstance(target.auth, BearerAuth):
        return await probe_http(target, adapter)
    advice = "the token was refused; outside OAuth mode Gravitino takes only auth type basic"
    return await probe_http(target, adapter, when_refused=advice)


TYPE = TargetType(GravitinoTarget, GravitinoAdapter, HttpSender, _probe)
