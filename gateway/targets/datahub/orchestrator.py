"""The orchestrator in a flow's URN, and the edits that lead DataHub's endpoint to it."""

import re
from collections import Counter
from urllib.parse import quote

from gateway.events.facets import editable, facet, text
from gateway.events.memo import Memo
from gateway.events.model import Event
from gateway.targets.datahub.urns import legal_part
from gateway.targets.reasons import Edit
from gateway.targets.spec import ensure_facet

_OPENLINEAGE = "https://github.com/OpenLineage/OpenLineage/"
_OTHER_PROJECTS = {
    "https://github.com/apache/airflow/": "airflow",
    "https://github.com/trinodb/trino/": "trino",
}
_ENGINE_SCHEMA = (
    "https://openlineage.io/spec/facets/1-1-1/ProcessingEngineRunFacet.json"
    "#/$defs/ProcessingEngineRunFacet"
)


def _recognize(producer: str) -> str | None:
    """Return what DataHub makes of a producer, unless that is nothing or breaks a URN."""
    if producer.startswith(_OPENLINEAGE):
        _, slash, last = producer.removeprefix(_OPENLINEAGE).rpartition("/")
        return last if slash and last == legal_part(last) else None
    return next((name for url, name in _OTHER_PROJECTS.items() if producer.startswith(url)), None)


def _as_engine(name: str) -> str:
    # Escapes, too, are in lower case once DataHub has read them from an engine's name.
    return legal_part(name.lower()).lower()


def _guess(producer: str) -> str:
    """Name a producer by the last part of its URL that is no version, since versions change."""
    project = re.split(r"/(?:tree|blob|releases)/|[?#]", producer.rpartition("://")[2])[0]
    words = [word for word in re.split("[/:]", project) if re.match(r"(?![vV]?\d)\w", word)]
    return _as_engine(words[-1]) if words else "openlineage"


_recognized: Memo[str, str | None] = Memo(_recognize)
_guessed: Memo[str, str] = Memo(_guess)
_of_engine: Memo[str, str] = Memo(_as_engine)


def orchestrator_of(event: Event) -> str:
    """Follow DataHub's order, engine before producer, and guess where it would fail."""
    if (engine := text(facet(event.get("run"), "processing_engine"), "name")).strip():
        return _of_engine[engine]
    producer = text(event, "producer")
    return _recognized[producer] or _guessed[producer]


def impose(event: Event, orchestrator: str, edits: Counter[str], *, configured: bool) -> None:
    """Make each place where some version of DataHub looks for an orchestrator yield one."""
    changed = _set_engine(event, orchestrator, configured=configured)
    # Older versions go by the producer alone for the flow; all do so for the parent.
    if _misleads(text(event, "producer"), orchestrator, configured):
        event["producer"], changed = _producer_of(orchestrator), True
    parent = facet(event["run"], "parent")
    if parent is not None and _misleads(text(parent, "_producer"), orchestrator, configured):
        event["run"]["facets"]["parent"] = {**parent, "_producer": _producer_of(orchestrator)}
        changed = True
    if changed:
        edits[Edit.ORCHESTRATOR_SET] += 1


def _misleads(producer: str, orchestrator: str, configured: bool) -> bool:
    found = _recognized[producer]
    return found is None or (configured and found != orchestrator)


def _producer_of(orchestrator: str) -> str:
    return f"{_OPENLINEAGE}integration/{quote(orchestrator, safe='')}"


def _set_engine(event: Event, orchestrator: str, *, configured: bool) -> bool:
    engine = facet(event["run"], "processing_engine") or {}
    name = engine.get("name")
    if name is not None and name.lower() == orchestrator:
        return False
    if orchestrator != orchestrator.lower():
        # DataHub puts an engine's name in lower case, but keeps the case of a producer's.
        if "name" in engine:
            del editable(event["run"]["facets"], "processing_engine")["name"]
        return name is not None
    producer = text(event, "producer")
    if name is None and not configured and _recognized[producer]:
        return False
    engine = ensure_facet(event["run"], "processing_engine", producer, _ENGINE_SCHEMA)
    engine["name"] = orchestrator
    engine.setdefault("version", "unknown")
    return True
