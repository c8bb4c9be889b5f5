"""The orchestrator in a flow's URN, and the edits that lead DataHub's endpoint to it."""

import re
from collections import Counter
from typing import Any
from urllib.parse import quote

from gateway.events.facets import facet, text, with_facet, with_key, without_key
from gateway.events.model import Event
from gateway.events.names import Memo
from gateway.targets.conform.mending import facet_or_empty
from gateway.targets.datahub.urns import legal_part
from gateway.targets.reasons import Edit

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


def with_orchestrator(
    event: Event, orchestrator: str, edits: Counter[str], *, configured: bool
) -> Event:
    """Make each place where some version of DataHub looks for an orchestrator yield one."""
    run, changed = _run_with_engine(event, orchestrator, configured=configured)
    # Older versions go by the producer alone for the flow; all do so for the parent.
    if _is_misread(text(event, "producer"), orchestrator, configured):
        event, changed = {**event, "producer": _producer_of(orchestrator)}, True
    parent = facet(run, "parent")
    if parent is not None and _is_misread(text(parent, "_producer"), orchestrator, configured):
        run = with_facet(run, "parent", {**parent, "_producer": _producer_of(orchestrator)})
        changed = True
    if changed:
        edits[Edit.ORCHESTRATOR_SET] += 1
    return with_key(event, "run", run)


def _is_misread(producer: str, orchestrator: str, configured: bool) -> bool:
    found = _recognized[producer]
    return found is None or (configured and found != orchestrator)


def _producer_of(orchestrator: str) -> str:
    return f"{_OPENLINEAGE}integration/{quote(orchestrator, safe='')}"


def _run_with_engine(
    event: Event, orchestrator: str, *, configured: bool
) -> tuple[dict[str, Any], bool]:
    """Return the run, and whether DataHub now reads another engine from it."""
    run, producer = event["run"], text(event, "producer")
    engine = facet_or_empty(run, "processing_engine", producer, _ENGINE_SCHEMA)
    name = engine.get("name")
    if name is not None and name.lower() == orchestrator:
        return run, False
    if orchestrator != orchestrator.lower():
        # DataHub puts an engine's name in lower case, but keeps the case of a producer's.
        if "name" in engine:
            run = with_facet(run, "processing_engine", without_key(engine, "name"))
        return run, name is not None
    if name is None and not configured and _recognized[producer]:
        return run, False
    engine = {**engine, "name": orchestrator, "version": engine.get("version", "unknown")}
    return with_facet(run, "processing_engine", engine), True
