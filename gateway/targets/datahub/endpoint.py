"""`api: openlineage`: edits each event until DataHub's own converter does what the target says."""

from collections import Counter
from typing import Any

from gateway.config.sections.rewrite import Rewrite
from gateway.events.facets import facet, facets_of, map_datasets, without_facet
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.jobs import rename_jobs
from gateway.events.model import Dataset, Event
from gateway.events.names import Memo, SentName
from gateway.targets.conform.mending import count, mend_top_level, require_run
from gateway.targets.datahub.columns import (
    with_connectors_columns,
    with_escaped_columns,
    without_repeated_columns,
)
from gateway.targets.datahub.config import DataHubTarget
from gateway.targets.datahub.datasets import DatasetNames
from gateway.targets.datahub.endpoint_limits import within_size_limits, without_harmful_schemas
from gateway.targets.datahub.facets import ENDPOINT_FACETS
from gateway.targets.datahub.orchestrator import orchestrator_of, with_orchestrator
from gateway.targets.datahub.urns import job_urn, legal_job
from gateway.targets.http.adapter import HttpAdapter, endpoint_url
from gateway.targets.reasons import Edit

PATH = "/openapi/openlineage/api/v1/lineage"


class EndpointAdapter(HttpAdapter):
    def __init__(self, target: DataHubTarget, rewrite: Rewrite | None) -> None:
        super().__init__(target, endpoint_url(target.url, PATH))
        self._orchestrator = target.orchestrator
        self._cluster = target.cluster
        self._server_cluster = target.server_cluster
        self._folds_columns = target.dataset_urns == "connectors"
        self._datasets = DatasetNames(target, rewrite)
        self._jobs: Memo[tuple[str, str, str], Identifier] = Memo(lambda key: legal_job(*key))
        self._unwanted: dict[str, Edit] = {}
        if not target.include_schema_metadata:
            self._unwanted["schema"] = Edit.SCHEMA_REMOVED
        if not target.capture_column_level_lineage:
            self._unwanted["columnLineage"] = Edit.COLUMN_LINEAGE_REMOVED

    def name_of(self, dataset: Dataset) -> Identifier:
        return self._datasets.name_of(dataset)

    def sent_datasets(self, event: Event) -> list[SentName | None]:
        event = ENDPOINT_FACETS.apply(event, Counter())
        return [SentName(*sent, urn) for sent, _, urn in self._datasets.own_names(event)]

    def sent_job(self, event: Event) -> SentName:
        orchestrator = self._orchestrator or orchestrator_of(event)
        namespace, name = identifier_of(event["job"])
        sent = self._jobs[orchestrator, self._cluster or namespace, name]
        return SentName(*sent, job_urn(orchestrator, self._server_cluster or sent[0], sent[1]))

    def adapt(self, event: Event, edits: Counter[str]) -> list[Any]:
        require_run(event, "DataHub's OpenLineage endpoint")
        event = mend_top_level(event, edits)
        if event.get("eventType") in (None, "OTHER"):
            event = {**event, "eventType": "RUNNING"}
            edits[Edit.EVENT_TYPE_SET] += 1
        if self._unwanted:
            event = map_datasets(event, lambda dataset: self._without_unwanted(dataset, edits))
        event = ENDPOINT_FACETS.apply(event, edits)
        event = self._name_job(event, edits)
        event = self._datasets.rename_misread(event, edits)

        def mend_columns(dataset: Dataset) -> Dataset:
            if self._folds_columns:
                dataset = with_connectors_columns(dataset, edits)
            return without_repeated_columns(with_escaped_columns(dataset, edits), edits)

        event = within_size_limits(map_datasets(event, mend_columns), edits)
        return [without_harmful_schemas(event, edits)]

    def _without_unwanted(self, dataset: Dataset, edits: Counter[str]) -> Dataset:
        for name, edit in self._unwanted.items():
            if name in facets_of(dataset):
                dataset = without_facet(dataset, name)
                edits[edit] += 1
        return dataset

    def _name_job(self, event: Event, edits: Counter[str]) -> Event:
        orchestrator = self._orchestrator or orchestrator_of(event)
        configured = self._orchestrator is not None
        event = with_orchestrator(event, orchestrator, edits, configured=configured)

        def rename(namespace: str, name: str) -> Identifier:
            return self._jobs[orchestrator, self._cluster or namespace, name]

        # DataHub reads no other reference to a job, so those need only follow these two.
        for holder in (event, facet(event["run"], "parent")):
            if holder and rename(*(old := identifier_of(holder["job"]))) != old:
                event, renamed = rename_jobs(event, rename)
                count(edits, Edit.JOB_NAME_ADAPTED, renamed)
                break
        return event
