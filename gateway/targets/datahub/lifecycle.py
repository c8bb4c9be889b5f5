"""Whether DataHub shows an entity. Only a table's own creation undoes its deletion."""

from gateway.events.facets import facet, text, without_facet
from gateway.events.identifiers import (
    Identifier,
    identifier_of,
    previous_identifier,
    without_previous_identifier,
)
from gateway.events.model import Dataset, Event, kind_of
from gateway.targets.datahub.datasets import DatasetNames
from gateway.targets.datahub.proposals import Proposal, create, upsert

_FACET = "lifecycleStateChange"


def status(urn: str, *, exists: bool | None = None) -> Proposal:
    """Unless it is known whether the entity `exists`, one that was soft-deleted stays so."""
    if exists is None:
        return create(urn, "status", {"removed": False})
    return upsert(urn, "status", {"removed": not exists})


def is_dropped(dataset: Dataset) -> bool:
    return _change(dataset) == "DROP"


def written(event: Event) -> list[Dataset]:
    return [event["dataset"]] if kind_of(event) == "dataset" else event.get("outputs", [])


def without_partial_drops(event: Event, names: DatasetNames) -> Event:
    """Before renaming, forget each change that is not one of the whole table.

    That is a change of one partition or shard, or a drop of a table that is also written anew.
    """
    if not any(map(_change, own := written(event))):
        return event
    staying = {names.name_of(each) for each in own if not is_dropped(each)}

    def of_the_whole(each: Dataset) -> Dataset:
        if names.is_part(identifier_of(each)) or (
            is_dropped(each) and names.name_of(each) in staying
        ):
            return without_facet(each, _FACET)
        previous = previous_identifier(each)
        return without_previous_identifier(each) if previous and names.is_part(previous) else each

    own = [of_the_whole(each) if _change(each) else each for each in own]
    return event | ({"dataset": own[0]} if kind_of(event) == "dataset" else {"outputs": own})


def existence(event: Event) -> dict[Identifier, bool]:
    """Return the datasets that the event shows to have come to be, or to be gone."""
    # A run that has only begun, or has failed, changed nothing; a JobEvent tells of no run at all.
    if kind_of(event) != "dataset" and event.get("eventType") != "COMPLETE":
        return {}
    found: dict[Identifier, bool] = {}
    for dataset in written(event):
        if (change := _change(dataset)) in ("CREATE", "RENAME", "DROP"):
            found[identifier_of(dataset)] = change != "DROP"
    still_written = set(map(identifier_of, written(event)))
    for dataset in written(event):
        if _change(dataset) == "RENAME":
            previous = previous_identifier(dataset)
            if previous and previous not in still_written:
                found[previous] = False
    return found


def _change(dataset: Dataset) -> str:
    return text(facet(dataset, _FACET), "lifecycleStateChange")
