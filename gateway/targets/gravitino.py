"""Gravitino's lineage endpoint."""

import re
from collections import Counter
from typing import Any

from gateway.config.rewrite import Rewrite
from gateway.config.targets import GravitinoTarget
from gateway.events.facets import facet, facets_of, text
from gateway.events.identifiers import Dataset, datasets, rename_datasets, rename_jobs
from gateway.events.model import Event
from gateway.targets.mending import FacetRules, mend_envelope
from gateway.targets.names import not_blank
from gateway.targets.openlineage import PlainAdapter
from gateway.targets.reasons import Edit
from gateway.targets.spec import EVENT_SCHEMA, FACET_SCHEMA, count, ensure_facet, require_run
from gateway.targets.urls import endpoint_url

# The resource produces only the first, and a filter in newer servers insists on the second.
_ACCEPT = "application/json, application/vnd.gravitino.v1+json"
_FACETS = FacetRules(parses_all=True)
# A slash rules out paths that happen to have two dots.
_OBJECT_NAME = re.compile(r"[^./]+\.[^./]+\.[^./]+")
_TYPING_FACETS = frozenset({"datasetType", "fileset-location"})
_DATASET_TYPES = frozenset({"TABLE", "VIEW", "FILE", "FILESET", "MODEL", "MODEL_VERSION", "TOPIC"})


class GravitinoAdapter(PlainAdapter):
    def __init__(self, target: GravitinoTarget, rewrite: Rewrite | None) -> None:
        super().__init__(target, endpoint_url(target.url, "/api/lineage"))
        self.headers = {"Accept": _ACCEPT}
        self._metalake = rewrite.metalake if rewrite else None
        self._omits = target.unresolved_datasets == "omit"

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        require_run(event, "Gravitino")
        mend_envelope(event, edits)
        if not event.get("schemaURL"):
            event["schemaURL"] = EVENT_SCHEMA + "RunEvent"
            edits[Edit.SCHEMA_URL_SET] += 1
        count(edits, Edit.JOB_NAME_ADAPTED, rename_jobs(event, self._job))
        if self._omits:
            _omit_unresolved(event, edits)
        own = datasets(event)
        for dataset in own:
            if not _TYPING_FACETS.isdisjoint(facets_of(dataset)):
                self._set_type(dataset, edits)
        _FACETS.apply(event, own, edits)
        if not all(each["namespace"].strip() and each["name"].strip() for each in own):
            changes = rename_datasets(
                event, lambda space, name: (not_blank(space), not_blank(name))
            )
            count(edits, Edit.DATASET_NAME_ADAPTED, changes.renamed)
        return super().adapt(event, edits)

    def _job(self, namespace: str, name: str) -> tuple[str, str]:
        return self._metalake or not_blank(namespace), not_blank(name)

    def _set_type(self, dataset: Dataset, edits: Counter[str]) -> None:
        """Gravitino checks a dataset as a table, unless its datasetType facet says otherwise."""
        declared = facet(dataset, "datasetType")
        if declared is not None and text(declared, "datasetType").upper() in _DATASET_TYPES:
            return
        if (location := facet(dataset, "fileset-location")) is not None:
            declared = ensure_facet(
                dataset, "datasetType", text(location, "_producer"), FACET_SCHEMA
            )
            declared["datasetType"] = "Fileset"
            edits[Edit.DATASET_TYPE_SET] += 1
        elif self._omits and "datasetType" in (dataset.get("facets") or ()):
            del dataset["facets"]["datasetType"]
            edits[Edit.FACET_DISCARDED] += 1


def _omit_unresolved(event: Event, edits: Counter[str]) -> None:
    metalake = event["job"]["namespace"]

    def keep_objects(namespace: str, name: str) -> tuple[str, str] | None:
        return (namespace, name) if namespace == metalake and _OBJECT_NAME.fullmatch(name) else None

    count(edits, Edit.UNRESOLVED_OMITTED, rename_datasets(event, keep_objects).removed)
