"""Datasets that a producer names in a way that only the rest of its event explains."""

import re

from gateway.events.facets import facet, objects, text
from gateway.events.identifiers import identifier_of, references_in_dataset
from gateway.events.model import Event, datasets
from gateway.events.paths import is_store_uri, is_within, normal_uri, path_uri, without_credentials

MOUNTS_FACET = "environment-properties"

_HOST_AND_PORT = re.compile(r"[\w.-]+:\d+")
_MOST_MOUNTS = 1000


def is_from_trino(event: Event) -> bool:
    return "trino-openlineage" in text(event, "producer")


def with_trino_scheme(namespace: str) -> str:
    """For some statements, Trino's listener reports its coordinator without the scheme."""
    return f"trino://{namespace}" if _HOST_AND_PORT.fullmatch(namespace) else namespace


def mounts_of(event: Event) -> dict[str, str]:
    """Return the URI of the storage at each of Databricks' mount points, the deepest first."""
    if not (found := facet(event.get("run"), MOUNTS_FACET)):
        return {}
    properties = found.get(MOUNTS_FACET)
    listed = objects(properties.get("mountPoints")) if type(properties) is dict else []
    mounts = {
        f"dbfs:/{point}": normal_uri(without_credentials(source)) or source
        for each in listed[:_MOST_MOUNTS]
        if (point := text(each, "mountPoint").strip("/"))
        and is_store_uri(source := text(each, "source"))
    }
    return dict(sorted(mounts.items(), reverse=True))


def mounts_in_use(event: Event) -> dict[str, str]:
    """Return those of `mounts_of` that a dataset or a reference lies in."""
    if not (mounts := mounts_of(event)):
        return {}
    own = datasets(event)
    named = {*map(identifier_of, own)}.union(*map(references_in_dataset, own))
    used = {mount_point(mounts, path_uri(*each) or "") for each in named}
    return {point: source for point, source in mounts.items() if point in used}


def mount_point(mounts: dict[str, str], uri: str) -> str | None:
    if not uri.startswith("dbfs:"):
        return None
    return next((each for each in mounts if is_within(uri, each)), None)


def mounts_facet(mounts: dict[str, str]) -> dict[str, object]:
    """Return the least facet from which `mounts_of` reads these."""
    listed = [{"mountPoint": at.removeprefix("dbfs:"), "source": to} for at, to in mounts.items()]
    return {MOUNTS_FACET: {"mountPoints": listed}}
