"""The series that are read off the gateway's state at each scrape."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gateway import __version__
from gateway.buffer.admin import BufferStatus
from gateway.delivery.health import Health, State
from gateway.discovery.refresh import Discovery
from gateway.locations.learner import Learner
from gateway.service.routing import Routing
from gateway.verify.model import DifferenceKind

_PREFIX = "lineage_gateway_"
_BACKLOG_GAUGES = {
    "backlog_events": ("pending", "Events that the target has yet to get."),
    "backlog_bytes": ("pending_bytes", "The buffer space that the backlog takes."),
    "oldest_pending_seconds": ("oldest_pending_seconds", "The age of the oldest pending event."),
    "dead_letters": ("dead_letters", "Dead letters that wait for an operator."),
    "dead_letter_bytes": ("dead_letter_bytes", "The buffer space that dead letters take."),
}
_INDEX_GAUGES = {
    "age_seconds": ("age_seconds", "The time since a reading of Gravitino last ran to its end."),
    "catalogs": ("catalogs", "Catalogs that discovery knows."),
    "tables": ("tables", "Tables and views that discovery knows."),
    "table_locations": ("table_locations", "Table locations that discovery knows."),
    "locations": ("fileset_locations", "Fileset locations that discovery knows."),
    "problems": ("problem_count", "Lists and objects that the last reading could not read."),
    "holding": ("holding", "1 while events wait for the first reading of Gravitino."),
}


class Gauges:
    """A collector cannot await, so its readings are taken just before each scrape."""

    def __init__(self) -> None:
        self._readings: list[Metric] = []

    def collect(self) -> list[Metric]:
        return self._readings

    def read(
        self,
        status: BufferStatus,
        writable: bool,
        health: Mapping[str, Health],
        routing: Routing | None,
    ) -> None:
        """Without `routing`, another replica delivers, and it alone reports on that."""
        build = GaugeMetricFamily(f"{_PREFIX}build_info", "Always 1.", labels=["version"])
        build.add_metric([__version__], 1)
        delivering = GaugeMetricFamily(
            f"{_PREFIX}delivering", "1 on the replica that delivers.", value=routing is not None
        )
        self._readings = [build, delivering, *_of_buffer(status, writable), *_of_backlogs(status)]
        self._readings += _of_checks(status)
        if routing:
            self._readings += (
                _of_states(status, health),
                *_of_discoveries(routing.discovery.rewrites.discoveries),
                *_of_learner(routing.learner),
            )


def _of_buffer(status: BufferStatus, writable: bool) -> Iterator[Metric]:
    salvaged_at = None if status.lost_events is None else status.salvaged_at or 0
    for name, value, meaning in (
        ("writable", writable, "1 while the buffer takes new events."),
        ("bytes", status.bytes, "The space that is in use in the buffer."),
        ("history_bytes", status.history_bytes, "The space that the history takes."),
        ("latest_bytes", status.latest_bytes, "The space that only the current graph takes."),
        ("max_bytes", status.max_bytes, "The space at which new events are refused."),
        ("unrouted_events", status.unrouted_events, "Events that wait for a first target."),
        ("lost_events", status.lost_events, "Undelivered events that damage to the file took."),
        ("salvaged_timestamp_seconds", salvaged_at, "When damage was last repaired; 0 if never."),
    ):
        if value is not None:
            yield GaugeMetricFamily(f"{_PREFIX}buffer_{name}", meaning, value=float(value))


def _of_backlogs(status: BufferStatus) -> Iterator[Metric]:
    for name, (field, meaning) in _BACKLOG_GAUGES.items():
        gauge = GaugeMetricFamily(_PREFIX + name, meaning, labels=["target"])
        for target, backlog in status.targets.items():
            gauge.add_metric([target], getattr(backlog, field))
        yield gauge
    dropped = CounterMetricFamily(
        f"{_PREFIX}events_dropped",
        "Events that were dropped for max_backlog_bytes.",
        labels=["target"],
    )
    for target, backlog in status.targets.items():
        dropped.add_metric([target], backlog.dropped)
    yield dropped


def _of_states(status: BufferStatus, health: Mapping[str, Health]) -> Metric:
    states = GaugeMetricFamily(
        f"{_PREFIX}target_state",
        "1 for the state that the target is in.",
        labels=["target", "state"],
    )
    for target, backlog in status.targets.items():
        current = health.get(target, Health()).state(backlog, status.max_bytes)
        for state in get_args(State):
            states.add_metric([target, state], state == current)
    return states


def _of_checks(status: BufferStatus) -> Iterator[Metric]:
    prefix, labels = f"{_PREFIX}verify_", ["target"]
    differences = GaugeMetricFamily(
        f"{prefix}differences", "Differences that the last check found.", labels=[*labels, "kind"]
    )
    failed = GaugeMetricFamily(
        f"{prefix}failed", "1 if the last check could not read the whole catalog.", labels=labels
    )
    at = GaugeMetricFamily(
        f"{prefix}timestamp_seconds", "When the last check ended.", labels=labels
    )
    for target, backlog in status.targets.items():
        if (result := backlog.verified) and not backlog.removed:
            failed.add_metric([target], result.problem is not None)
            at.add_metric([target], result.at)
            for kind in get_args(DifferenceKind) if result.jobs or not result.problem else ():
                differences.add_metric([target, kind], result.differences.get(kind, 0))
    yield from (differences, failed, at)


def _of_discoveries(discoveries: Sequence[Discovery]) -> Iterator[Metric]:
    failures = CounterMetricFamily(
        f"{_PREFIX}discovery_failures", "Failed readings of Gravitino.", labels=["metalake"]
    )
    by_metalake: dict[str, list[Discovery]] = {}
    for discovery in discoveries:
        by_metalake.setdefault(discovery.metalake, []).append(discovery)
    for metalake, alike in by_metalake.items():
        failures.add_metric([metalake], sum(each.failures for each in alike))
    yield failures
    summaries = {name: [each.summary() for each in alike] for name, alike in by_metalake.items()}
    for name, (field, meaning) in _INDEX_GAUGES.items():
        gauge = GaugeMetricFamily(f"{_PREFIX}discovery_{name}", meaning, labels=["metalake"])
        for metalake, indexes in summaries.items():
            if values := [v for each in indexes if (v := getattr(each, field)) is not None]:
                gauge.add_metric([metalake], max(values))
        yield gauge


def _of_learner(learner: Learner) -> Iterator[Metric]:
    file, is_failing = learner.memory.file, int(learner.problem is not None)
    rows = max(file.count - 1, 0) if file else 0  # less the mark of having read the retained events
    for kind, name, meaning, value in (
        (GaugeMetricFamily, "locations", "Paths and table names that are remembered.", rows),
        (
            CounterMetricFamily,
            "claims_forgotten",
            "Learned names that were forgotten at a limit.",
            learner.forgotten,
        ),
        (
            GaugeMetricFamily,
            "store_failing",
            "1 while newly learned names cannot be stored.",
            is_failing,
        ),
    ):
        yield kind(f"{_PREFIX}learned_{name}", meaning, value=value)
