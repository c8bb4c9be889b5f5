"""The record key that OpenLineage's clients give an event, which keeps a pipeline in one partition.

Only the few fields that it is made of are decoded.
"""

from msgspec import Raw, Struct, ValidationError, json

_ABSENT = Raw(b"null")


class _Name(Struct):
    namespace: str
    name: str


class _Root(Struct):
    job: _Name


class _Parent(Struct):
    job: Raw = _ABSENT
    root: Raw = _ABSENT


class _Facets(Struct):
    parent: Raw = _ABSENT


class _Run(Struct):
    facets: _Facets | None = None


class _Job(_Name):
    facets: _Facets | None = None


class _Event(Struct):
    run: _Run | None = None
    job: _Job | None = None
    dataset: Raw = _ABSENT


def key_of(body: bytes) -> bytes:
    event = json.decode(body, type=_Event)
    if event.job is None:
        kind, name = "dataset", json.decode(event.dataset, type=_Name)
    elif event.run is None:
        kind, name = "job", event.job
    else:
        kind, name = "run", _top_job(event.run.facets) or _top_job(event.job.facets) or event.job
    return f"{kind}:{name.namespace}/{name.name}".encode()


def _top_job(facets: _Facets | None) -> _Name | None:
    """Anything may stand in a facet; what names no job is passed over."""
    try:
        parent = json.decode(facets.parent if facets else _ABSENT, type=_Parent)
    except ValidationError:
        return None
    for raw, kind in ((parent.root, _Root), (parent.job, _Name)):
        try:
            found = json.decode(raw, type=kind)
        except ValidationError:
            continue
        job = found.job if isinstance(found, _Root) else found
        if isinstance(job, _Name) and job.namespace and job.name:
            return job
    return None
