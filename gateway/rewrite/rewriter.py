"""Applies the rules to a whole event. Its result is in a metalake, so doing it twice is safe."""

from collections import Counter
from collections.abc import Mapping

from gateway.config.rewrite import Rewrite
from gateway.events.facets import editable, facet
from gateway.events.identifiers import Dataset, Identifier, is_named, rename_datasets
from gateway.events.memo import Memo
from gateway.events.model import Event
from gateway.events.paths import path_uri
from gateway.rewrite.decision import Decision, Rule
from gateway.rewrite.edits import DatasetEdit, count_changes
from gateway.rewrite.evidence import NO_EVIDENCE, Evidence, evidence_of
from gateway.rewrite.references import References
from gateway.rewrite.rules import Rules, in_a_metalake

_PRODUCER = "urn:lineage-gateway"
_LOCATION_SCHEMA = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/DatasetFacet"
_TYPE_SCHEMA = (
    "https://openlineage.io/spec/facets/1-0-0/DatasetTypeDatasetFacet.json"
    "#/$defs/DatasetTypeDatasetFacet"
)
_TABLE_RULES = frozenset({Rule.TABLE_SYMLINK, Rule.CATALOG_IN_NAME})


class Rewriter:
    def __init__(self, rewrite: Rewrite, discovered: Mapping[str, str]) -> None:
        rules = Rules(rewrite, discovered)
        self._decisions: Memo[tuple[str, str, Evidence], Decision] = Memo(
            lambda key: rules.decide(*key)
        )

    def decide(self, dataset: Dataset) -> Decision:
        return self._decisions[dataset["namespace"], dataset["name"], evidence_of(dataset)]

    def rewrite(self, event: Event, edits: Counter[str]) -> None:
        references = References(self._alone)

        def rename_own(dataset: Dataset) -> Identifier:
            decision = self.decide(dataset)
            is_table = decision.rule in _TABLE_RULES
            old = dataset["namespace"], dataset["name"]
            references.note(old, decision.identifier, is_table=is_table)
            if decision.hint:
                edits[DatasetEdit.UNRESOLVED] += 1
            elif is_table:
                _name_previous_table(dataset, decision)
            elif decision.fileset_location:
                _add_facet(
                    dataset,
                    "fileset-location",
                    _LOCATION_SCHEMA,
                    location=decision.fileset_location,
                )
                _add_facet(dataset, "datasetType", _TYPE_SCHEMA, datasetType="Fileset")
            elif decision.rule is Rule.TOPIC:
                _add_facet(dataset, "datasetType", _TYPE_SCHEMA, datasetType="TOPIC")
            return decision.identifier

        def rename(namespace: str, name: str) -> Identifier | None:
            if in_a_metalake(namespace):
                return namespace, name
            return references.rename(namespace, name)

        count_changes(rename_datasets(event, rename, rename_own), DatasetEdit.REWRITTEN, edits)

    def _alone(self, namespace: str, name: str) -> Identifier:
        return self._decisions[namespace, name, NO_EVIDENCE].identifier


def _name_previous_table(dataset: Dataset, decision: Decision) -> None:
    """For a renamed table, Spark reports a guess at the old path, which ends in the old name."""
    change = facet(dataset, "lifecycleStateChange")
    if not change or not is_named(change.get("previousIdentifier")):
        return
    previous = change["previousIdentifier"]
    if in_a_metalake(previous["namespace"]):
        return
    if path_uri(previous["namespace"], previous["name"]) and (
        old_table := previous["name"].rstrip("/").rpartition("/")[2]
    ):
        previous = editable(dataset["facets"], "lifecycleStateChange")["previousIdentifier"]
        previous["namespace"], name = decision.identifier
        previous["name"] = f"{name.rpartition('.')[0]}.{old_table}"


def _add_facet(dataset: Dataset, name: str, schema: str, **fields: str) -> None:
    if type(dataset.get("facets")) is not dict:
        dataset["facets"] = {}
    dataset["facets"][name] = {"_producer": _PRODUCER, "_schemaURL": schema, **fields}
