"""The datasets' own aspects. Datasets carry their URN's platform and name."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from gateway.events.facets import facet, facets_of
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import Dataset, Event, datasets
from gateway.targets.datahub import lifecycle
from gateway.targets.datahub.aspects import documentation, schema_fields, schema_metadata
from gateway.targets.datahub.config import DataHubTarget
from gateway.targets.datahub.connectors import column_case
from gateway.targets.datahub.edges import Graph
from gateway.targets.datahub.proposals import Proposal, set_fields, upsert
from gateway.targets.datahub.sizes import SizeLimit, count_entries
from gateway.targets.datahub.tags_and_owners import tags_and_owners
from gateway.targets.datahub.urns import dataset_urn, platform_urn
from gateway.targets.reasons import Edit


def materialize(
    event: Event, graph: Graph, target: DataHubTarget, limit: SizeLimit, edits: Counter[str]
) -> Iterator[Proposal]:
    existence, env = lifecycle.existence(event), target.dataset_env
    described = _described(event)
    for identifier in dict.fromkeys(chain(described, graph.all_datasets(), existence)):
        platform, name = identifier
        urn, exists = dataset_urn(platform, name, env), existence.get(identifier)
        key = {"platform": platform_urn(platform), "name": name, "origin": env}
        yield upsert(urn, "datasetKey", key)
        yield lifecycle.status(urn, exists=exists)
        if (dataset := described.get(identifier)) is None:
            continue
        if target.include_schema_metadata and (schema := facet(dataset, "schema")):
            fold = column_case(*identifier) if target.dataset_urns == "connectors" else None
            if fields := limit.array(schema_fields(dataset, fold)):
                yield upsert(urn, "schemaMetadata", schema_metadata(platform, fields))
                if len(fields) < count_entries(schema, "fields"):
                    edits[Edit.FACET_MENDED] += 1
            elif fields is None:
                edits[Edit.SCHEMA_REMOVED] += 1
        if description := documentation(dataset):
            yield set_fields(urn, "datasetProperties", description)
        yield from tags_and_owners(urn, dataset, limit, edits)


def _described(event: Event) -> dict[Identifier, Dataset]:
    """Outputs come last, so a dataset that is read and written gets the facets it ends with."""
    found: dict[Identifier, Dataset] = {}
    dropped = {id(each) for each in lifecycle.written(event) if lifecycle.is_dropped(each)}
    for dataset in datasets(event):
        if id(dataset) in dropped:
            continue
        earlier = found.get(identifier := identifier_of(dataset))
        found[identifier] = (
            {"facets": {**facets_of(earlier), **facets_of(dataset)}} if earlier else dataset
        )
    return found
