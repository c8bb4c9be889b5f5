"""Mends a decoded event in place where there is one right way to, and refuses it elsewhere.

Afterwards `run`, `job`, `dataset` and each map of facets is absent or a dict, `inputs` and
`outputs` are absent or lists of dicts, namespaces and names are strings, and each facet is a dict
with `_producer` and `_schemaURL`. What else a facet holds is never a reason to refuse.
Any spelling of a time that names one instant becomes RFC 3339.
"""

import re
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from enum import StrEnum
from typing import Any, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

import msgspec

from gateway.events.codec import encode
from gateway.events.identifiers import derived_run_id
from gateway.events.model import Event, kind_of
from gateway.ingest.refusal import Reason, Refusal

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

# What Java's parsers take too: at most nine decimals, and offsets under 18 hours.
_RFC_3339 = re.compile(
    r"\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-](?:0\d|1[0-7]):[0-5]\d)",
    re.ASCII,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun),? )?"
_MONTH_NAME = f"(?P<month>{'|'.join(_MONTHS)})"
_CLOCK = r"(?P<hour>\d\d):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
# Abbreviations such as CST and IST each stand for several zones, so none is taken.
_ZONE = (
    r"(?: ?(?P<utc>z|utc?|gmt))?"
    r"(?: ?(?P<sign>[+-])(?P<hours>[01]?\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?)?"
    r"(?: ?(?P<region>\[[\w/+:-]+\]|[a-z]+/[\w/+-]+)| utc)?"
)
_SPELLINGS = [
    re.compile(spelling, re.ASCII | re.IGNORECASE)
    for spelling in (
        rf"(?P<year>\d{{4}})[-/.]?(?P<month>\d\d)[-/.]?(?P<day>\d\d)[T _]{_CLOCK}{_ZONE}",
        rf"{_WEEKDAY}(?P<day>\d\d?) {_MONTH_NAME} (?P<year>\d{{4}}) {_CLOCK}{_ZONE}",
        rf"{_WEEKDAY}{_MONTH_NAME} +(?P<day>\d\d?) {_CLOCK}{_ZONE} (?P<year>\d{{4}})",
    )
]
# From 2001 to 2286, the number of digits tells seconds from milli-, micro- and nanoseconds.
_EPOCH = re.compile(r"([1-9]\d{9})((?:\d{3}){0,3})(?:\.(\d+))?", re.ASCII)
_LONGEST_TIME = 100


class Repair(StrEnum):
    """The labels under which repairs are counted."""

    CONTENT_TYPE = "content_type"
    ENCODING = "encoding"
    NON_FINITE_NUMBER = "non_finite_number"
    NUL = "nul"
    LONE_SURROGATE = "lone_surrogate"
    DUPLICATE_KEY = "duplicate_key"
    TIME_ZONE = "time_zone"
    TIME_FORMAT = "time_format"
    RUN_ID = "run_id"
    EVENT_TYPE = "event_type"
    PRODUCER = "producer"
    SCHEMA_URL = "schema_url"
    FACET_FIELDS = "facet_fields"
    FACET_NOT_OBJECT = "facet_not_object"
    NULL = "null"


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


class Respelled(NamedTuple):
    text: str
    repair: Repair


def is_rfc3339(value: Any) -> bool:
    if not (isinstance(value, str) and _RFC_3339.fullmatch(value)):
        return False
    try:
        datetime.fromisoformat(value)
    except ValueError:
        return False
    return True


def respell(value: Any, assumed: tzinfo) -> Respelled | None:
    """Return None for what names no instant, or could name several."""
    if isinstance(value, int | float | msgspec.Raw):
        value = encode(value).decode()
    if not isinstance(value, str) or len(value) > _LONGEST_TIME:
        return None
    text = value.strip()
    if epoch := _EPOCH.fullmatch(text):
        moment = datetime.fromtimestamp(int(epoch[1]), UTC)
        return Respelled(_format(moment, epoch[2] + (epoch[3] or "")), Repair.TIME_FORMAT)
    for spelling in _SPELLINGS:
        if parts := spelling.fullmatch(text):
            try:
                return _assemble(parts, assumed)
            except (ValueError, LookupError, OverflowError, OSError):
                return None
    return None


def _assemble(parts: re.Match[str], assumed: tzinfo) -> Respelled:
    month = parts["month"].lower()
    second, fraction = int(parts["second"] or 0), parts["fraction"] or ""
    if second == 60:
        # Java has no leap seconds.
        second, fraction = 59, "999"
    zone = _named_zone(parts)
    moment = datetime(
        int(parts["year"]),
        int(month) if month.isdigit() else _MONTHS.index(month) + 1,
        int(parts["day"]),
        int(parts["hour"]),
        int(parts["minute"]),
        second,
        tzinfo=zone or assumed,
    )
    repair = Repair.TIME_FORMAT if zone else Repair.TIME_ZONE
    return Respelled(_format(moment, fraction), repair)


def _named_zone(parts: re.Match[str]) -> tzinfo | None:
    if parts["sign"]:
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
        return timezone(-offset if parts["sign"] == "-" else offset)
    if parts["utc"]:
        return UTC
    return ZoneInfo(parts["region"].strip("[]")) if parts["region"] else None


def _format(moment: datetime, fraction: str) -> str:
    offset = abs(moment.utcoffset() or timedelta())
    # A zone's early history has offsets with seconds, which RFC 3339 cannot write.
    if offset.seconds % 60 or offset >= timedelta(hours=18):
        moment = moment.astimezone(UTC)
    text = moment.isoformat()
    decimals = f".{fraction[:9]}" if fraction else ""
    return text[:19] + decimals + text[19:].replace("+00:00", "Z")
