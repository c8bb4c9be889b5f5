"""Mends a decoded event in place where there is one right way to, and refuses it elsewhere.

Afterwards `run`, `job`, `dataset` and each map of facets is absent or a dict, `inputs` and
`outputs` are absent or lists of dicts, namespaces and names are strings, and each facet is a dict
with `_producer` and `_schemaURL`. What else a facet holds is never a reason to refuse.
"""

import re
import uuid
from collections import Counter
from datetime import tzinfo
from typing import Any
from urllib.parse import quote

from gateway.events.model import Event, kind_of
from gateway.events.run_ids import derived_run_id
from gateway.ingest.reasons import Repair
from gateway.ingest.refusal import Reason, Refusal
from gateway.ingest.times import is_rfc3339, respell

SPEC = "https://openlineage.io/spec/2-0-2/OpenLineage.json"
DEFINITIONS = {"run": "RunEvent", "job": "JobEvent", "dataset": "DatasetEvent"}
UNKNOWN_PRODUCER = "urn:lineage-gateway:unknown-producer"

_EVENT_TYPES = ("START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER")
_FACET_MAPS = ("facets", "inputFacets", "outputFacets")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_RESPELLED_UUID = re.compile(r"(?:urn:uuid:|\{)?((?:[0-9a-f]{4}-?){8})\}?")
_NOT_IN_URI = re.compile(r'[\x00-\x20"<>\\^`{|}\x7f]')
_SHORT_URI = 256
_MOST_MENDED_FACETS = 100_000
_MOST_GOOD_URIS = 1024
_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", bool: "a boolean"}

_good_uris: set[str] = set()


def repair(event: Event, zone: tzinfo, repairs: Counter[str]) -> None:
    _Repairer(event, zone, repairs).run()


def wrong_type(field: str, expected: type, value: Any) -> Refusal:
    if value is None:
        return _invalid(f"{field} is missing; it must be {_JSON_TYPES[expected]}")
    found = _JSON_TYPES.get(type(value), "a number")
    return _invalid(f"{field} must be {_JSON_TYPES[expected]}, not {found}")


def require_owner(event: Event) -> None:
    if event.get("job") is None and (event.get("run") is not None or event.get("dataset") is None):
        raise _invalid("job is missing: an event needs a job, or a dataset and no run")


def _invalid(detail: str) -> Refusal:
    return Refusal(Reason.INVALID_EVENT, detail)


def _member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


class _Repairer:
    def __init__(self, event: Event, zone: tzinfo, repairs: Counter[str]) -> None:
        self._event = event
        self._zone = zone
        self._repairs = repairs

    def run(self) -> None:
        event = self._event
        for key in ("run", "job", "dataset", "eventType"):
            if key in event and event[key] is None:
                del event[key]
                self._repairs[Repair.NULL] += 1
        require_owner(event)
        kind = kind_of(event)
        self._uri("producer", UNKNOWN_PRODUCER, Repair.PRODUCER)
        self._uri("schemaURL", f"{SPEC}#/$defs/{DEFINITIONS[kind]}", Repair.SCHEMA_URL)
        for key in ("job", "dataset"):
            if key in event:
                self._named(event[key], key)
        owner = "dataset" if kind == "dataset" else "job"
        if not event[owner]["name"].strip():
            raise _invalid(f"{owner}.name is empty")
        if kind == "run":
            self._run(event["run"])
        self._datasets("inputs")
        self._datasets("outputs")
        self._event_time()
        if "eventType" in event and event["eventType"] not in _EVENT_TYPES:
            self._event_type(is_run=kind == "run")

    def _uri(self, key: str, default: str, reason: Repair) -> None:
        value = self._event.get(key)
        if value is not None and not isinstance(value, str):
            raise wrong_type(key, str, value)
        if not _is_uri(value):
            self._event[key] = _as_uri(value) or default
            self._repairs[reason] += 1

    def _event_time(self) -> None:
        if self._time(self._event, "eventTime"):
            return
        problem = "is missing" if self._event.get("eventTime") is None else "names no one instant"
        raise _invalid(f"eventTime {problem}; write it like 2026-03-04T05:06:07Z")

    def _time(self, holder: dict[str, Any], key: str) -> bool:
        value = holder.get(key)
        if is_rfc3339(value):
            return True
        if respelled := respell(value, self._zone):
            holder[key] = respelled.text
            self._repairs[respelled.repair] += 1
        return respelled is not None

    def _event_type(self, *, is_run: bool) -> None:
        value = self._event["eventType"]
        if not isinstance(value, str):
            raise wrong_type("eventType", str, value)
        if (upper := value.strip().upper()) in _EVENT_TYPES:
            self._event["eventType"] = upper
            self._repairs[Repair.EVENT_TYPE] += 1
        elif is_run:
            raise _invalid(f"eventType must be one of {', '.join(_EVENT_TYPES)}")

    def _run(self, run: Any) -> None:
        if not isinstance(run, dict):
            raise wrong_type("run", dict, run)
        if not isinstance(run.get("runId"), str):
            raise wrong_type("run.runId", str, run.get("runId"))
        if not run["runId"].strip():
            raise _invalid("run.runId is empty")
        self._run_id(self._event)
        if "facets" in run:
            if not _are_known_good(run["facets"]):
                self._facets(run, "facets", "run")
            self._run_facets(run["facets"])

    def _run_facets(self, facets: dict[str, Any]) -> None:
        for name in ("parent", "parentRun"):
            if parent := facets.get(name):
                self._run_id(parent)
                if "root" in parent:
                    self._run_id(parent["root"])
        if dependencies := facets.get("jobDependencies"):
            for side in (dependencies.get("upstream"), dependencies.get("downstream")):
                for dependency in side if isinstance(side, list) else ():
                    self._run_id(dependency)
        if nominal := facets.get("nominalTime"):
            self._time(nominal, "nominalStartTime")
            self._time(nominal, "nominalEndTime")

    def _run_id(self, holder: Any) -> None:
        """Mend the id of `holder`'s run. Schedulers give one id to the runs of several jobs."""
        run_id = _member(_member(holder, "run"), "runId")
        if not isinstance(run_id, str) or _UUID.fullmatch(run_id) or not run_id.strip():
            return
        if respelled := _RESPELLED_UUID.fullmatch(run_id.strip().lower()):
            mended = str(uuid.UUID(respelled[1]))
        else:
            job = holder.get("job")
            mended = derived_run_id(_member(job, "namespace"), _member(job, "name"), run_id)
        holder["run"]["runId"] = mended
        self._repairs[Repair.RUN_ID] += 1

    def _datasets(self, side: str) -> None:
        datasets = self._event.get(side, [])
        if datasets is None:
            self._event[side] = []
            self._repairs[Repair.NULL] += 1
            return
        if not isinstance(datasets, list):
            raise wrong_type(side, list, datasets)
        for index, dataset in enumerate(datasets):
            if dataset is not None:
                self._named(dataset, f"{side}[{index}]")
        if nulls := datasets.count(None):
            self._event[side] = [dataset for dataset in datasets if dataset is not None]
            self._repairs[Repair.NULL] += nulls

    def _named(self, named: Any, path: str) -> None:
        if not isinstance(named, dict):
            raise wrong_type(path, dict, named)
        for key in ("namespace", "name"):
            if not isinstance(named.get(key), str):
                raise wrong_type(f"{path}.{key}", str, named.get(key))
        for key in _FACET_MAPS:
            if key in named and not _are_known_good(named[key]):
                self._facets(named, key, path)

    def _facets(self, holder: dict[str, Any], key: str, path: str) -> None:
        facets = holder[key]
        if facets is None:
            holder[key] = {}
            self._repairs[Repair.NULL] += 1
            return
        if not isinstance(facets, dict):
            raise wrong_type(f"{path}.{key}", dict, facets)
        for name, facet in list(facets.items()):
            if facet is None:
                del facets[name]
                self._repairs[Repair.NULL] += 1
            elif not isinstance(facet, dict):
                facets[name] = {**self._base_facet(), "value": facet}
                self._repairs[Repair.FACET_NOT_OBJECT] += 1
            elif not (_is_uri(facet.get("_producer")) and _is_uri(facet.get("_schemaURL"))):
                for field, default in self._base_facet().items():
                    facet[field] = _as_uri(facet.get(field)) or default
                self._repairs[Repair.FACET_FIELDS] += 1

    def _base_facet(self) -> dict[str, str]:
        """Copied into many tiny facets, or with a huge producer, this would multiply the event."""
        mended = self._repairs[Repair.FACET_FIELDS] + self._repairs[Repair.FACET_NOT_OBJECT]
        if mended >= _MOST_MENDED_FACETS:
            raise Refusal(
                Reason.TOO_LARGE,
                f"more than {_MOST_MENDED_FACETS} facets lack _producer or _schemaURL",
            )
        producer = self._event["producer"]
        return {
            "_producer": producer if len(producer) <= _SHORT_URI else UNKNOWN_PRODUCER,
            "_schemaURL": f"{SPEC}#/$defs/BaseFacet",
        }


def _are_known_good(facets: Any) -> bool:
    """The fast path: producers repeat the same few URIs in every facet of every event."""
    try:
        for facet in facets.values():
            if facet["_producer"] not in _good_uris or facet["_schemaURL"] not in _good_uris:
                return False
    except (AttributeError, KeyError, TypeError):
        return False
    return True


def _is_uri(value: Any) -> bool:
    """As far as Java backends care: they take a relative reference, but not a space."""
    if not isinstance(value, str):
        return False
    if value in _good_uris:
        return True
    if not value or _NOT_IN_URI.search(value):
        return False
    if len(_good_uris) >= _MOST_GOOD_URIS:
        _good_uris.clear()
    if len(value) <= _SHORT_URI:
        _good_uris.add(value)
    return True


def _as_uri(value: Any) -> str:
    text = value.strip() if isinstance(value, str) else ""
    return _NOT_IN_URI.sub(lambda found: quote(found[0]), text)
