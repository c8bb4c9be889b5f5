"""The table that OpenMetadata looks for when it is given a dataset."""

from gateway.events.facets import facet, objects, text
from gateway.events.identifiers import Identifier, identifier_of
from gateway.events.model import Dataset


def table_of(dataset: Dataset) -> Identifier:
    """Return the schema and table, since any table that ends in them may be the match."""
    links = objects((facet(dataset, "symlinks") or {}).get("identifiers"))
    for each in (*links, dataset):
        if parts := _parts(text(each, "name").strip()):
            return "", ".".join(parts[-2:]).lower()
    return identifier_of(dataset)


def _parts(name: str) -> list[str]:
    """Split a dotted name, a Glue name or a warehouse path. Any other has no parts."""
    if "/" not in name:
        parts = name.split(".")
        return parts if len(parts) > 1 and all(parts) else []
    segments = [each for each in name.split("/") if each]
    if len(segments) == 3 and name.startswith("table/"):
        return segments
    for at in reversed(range(len(segments) - 1)):
        if segments[at].endswith(".db") and segments[at] != ".db":
            return [segments[at].removesuffix(".db"), segments[at + 1]]
    return segments if "." not in name and len(segments) in (2, 3) else []
