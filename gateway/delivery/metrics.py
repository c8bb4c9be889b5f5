"""Delivery's counters. Every series exists from the moment its target does.

They are plain numbers that are read at each scrape: only the event loop counts, and the locks in
prometheus_client's own counters would be taken some twenty times for each event.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from gateway.targets.base import BACKEND_REASONS
from gateway.transform.pipeline import EDIT_REASONS, SKIP_REASONS

_PREFIX = "lineage_gateway_"
_BUCKETS = (0.005, 0.025, 0.1, 0.5, 2, 10, 60, 300, 1800, 7200, 86400, float("inf"))
_DEAD_REASONS = "rejected", "poison", "skipped", "unfit", "transform_failed", "damaged"
_BY_REASON = {
    "events_skipped": ("skipped", "Events that a rule left out."),
    "events_retried": ("retried", "Attempts that will be made again."),
    "events_dead": ("dead", "Events that became dead letters."),
    "edits": ("edits", "Changes made to events for the target."),
}


class TargetMetrics:
    def __init__(self) -> None:
        self.delivered = self.delivered_in_part = 0
        self.skipped = dict.fromkeys(SKIP_REASONS, 0)
        self.retried = dict.fromkeys(("unwell", "unclear"), 0)
        self.dead = dict.fromkeys((*_DEAD_REASONS, *BACKEND_REASONS), 0)
        self.edits = dict.fromkeys(EDIT_REASONS, 0)
        self.buckets = [0] * len(_BUCKETS)
        self.seconds = 0.0

    def observe(self, seconds: float) -> None:
        self.buckets[bisect_left(_BUCKETS, seconds)] += 1
        self.seconds += seconds


class DeliveryMetrics:
    def __init__(self) -> None:
        self._targets: dict[str, TargetMetrics] = {}

    def of(self, target: str) -> TargetMetrics:
        return self._targets.setdefault(target, TargetMetrics())

    def collect(self) -> Iterator[Metric]:
        delivered = CounterMetricFamily(
            f"{_PREFIX}events_delivered", "Events that the target took.", labels=["target"]
        )
        in_part = CounterMetricFamily(
            f"{_PREFIX}events_delivered_in_part",
            "Delivered events of which the target stored only some.",
            labels=["target"],
        )
        seconds = HistogramMetricFamily(
            f"{_PREFIX}delivery_seconds",
            "Time from acceptance to delivery, without replays.",
            labels=["target"],
        )
        for target, metrics in self._targets.items():
            delivered.add_metric([target], metrics.delivered)
            in_part.add_metric([target], metrics.delivered_in_part)
            buckets = zip(map(floatToGoString, _BUCKETS), accumulate(metrics.buckets), strict=True)
            seconds.add_metric([target], list(buckets), metrics.seconds)
        yield from (delivered, in_part, seconds)
        for name, (attribute, meaning) in _BY_REASON.items():
            family = CounterMetricFamily(_PREFIX + name, meaning, labels=["target", "reason"])
            for target, metrics in self._targets.items():
                for reason, count in getattr(metrics, attribute).items():
                    family.add_metric([target, reason], count)
            yield family
