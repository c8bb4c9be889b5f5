"""Keeps a receiver's state up to date, in the log and in the metrics."""

import math
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import get_args

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gateway.ingest.kafka.status import ReceiverState, ReceiverStatus, order_warning

log = structlog.get_logger()

_PREFIX = "lineage_gateway_receiver_"


class ReceiverReport:
    """Keeps one receiver's status, and logs its changes."""

    def __init__(self, name: str, status: ReceiverStatus) -> None:
        self.status = status
        self._log = log.bind(receiver=name)
        self._is_blocked = False
        self._partitions = 0
        self._last_failure: tuple[str, type[Exception]] | None = None

    def found(self, partitions: int) -> None:
        if partitions != self._partitions and (warning := order_warning(partitions)):
            self._log.warning("events may be accepted out of order", problem=warning)
        self._partitions = partitions

    def reading(self, partitions: list[int], lag: int) -> None:
        self.status.partitions, self.status.lag = partitions, lag
        if not self._is_blocked:
            self._change("ok", None)

    def joining(self) -> None:
        if self.status.state == "ok":
            self.status.state, self.status.partitions = "connecting", []

    def blocked(self, problem: str) -> None:
        self._is_blocked = True
        self._change("blocked", problem)

    def unblocked(self) -> None:
        """The next `reading` makes it ok: Kafka may have gone meanwhile."""
        self._is_blocked = False

    def failed(self, problem: str) -> None:
        self.status.partitions, self.status.lag = [], None
        self._change("retrying", problem)

    def stored(self) -> None:
        self.status.last_event_at = time.time()

    def failed_on(self, place: str, error: Exception) -> None:
        """Log it once, however often the record is tried."""
        if (place, type(error)) != self._last_failure:
            self._last_failure = place, type(error)
            # An exception's text may quote the record, so only its type and stack are logged.
            stack = "".join(traceback.format_tb(error.__traceback__))
            name = type(error).__name__
            self._log.error("failed on a record", record=place, error=name, stack=stack)

    def passed_over(self, place: str) -> None:
        """The log of refusals leaves out repeats, but each of these records must be found again."""
        self._log.error("passed over a record", record=place)

    def lost(self, partition: int, first: int, following: int) -> None:
        self.status.lost += following - first
        self._log.error(
            "Kafka deleted records before they were read",
            partition=partition,
            first_offset=first,
            records=following - first,
        )

    def _change(self, state: ReceiverState, problem: str | None) -> None:
        if state != self.status.state:
            if problem:
                self._log.warning("receiver is not reading", state=state, problem=problem)
            else:
                self._log.info("receiver is reading")
        self.status.state, self.status.problem = state, problem


class ReceiverMetrics:
    def __init__(self, statuses: Callable[[], Mapping[str, ReceiverStatus]]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterator[Metric]:
        by = ["receiver"]
        states = GaugeMetricFamily(
            f"{_PREFIX}state", "1 for the state that the receiver is in.", labels=[*by, "state"]
        )
        lag = GaugeMetricFamily(
            f"{_PREFIX}lag_records", "Records that have yet to be stored.", labels=by
        )
        refused = CounterMetricFamily(
            f"{_PREFIX}records_refused", "Records that were passed over.", labels=by
        )
        lost = CounterMetricFamily(
            f"{_PREFIX}records_lost", "Records that Kafka deleted unread.", labels=by
        )
        for name, status in self._statuses().items():
            for state in get_args(ReceiverState):
                states.add_metric([name, state], state == status.state)
            lag.add_metric([name], math.nan if status.lag is None else status.lag)
            refused.add_metric([name], status.refused)
            lost.add_metric([name], status.lost)
        yield from (states, lag, refused, lost)
