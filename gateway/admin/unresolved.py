"""Keeps the count of unresolved datasets that a scrape reports."""

import asyncio
from math import nan
from time import monotonic

import structlog
from prometheus_client.core import GaugeMetricFamily, Metric

from gateway.buffer.protocol import Unavailable
from gateway.datasets.index import DatasetIndex

_PATIENCE_SECONDS = 0.1
_REST_FACTOR = 50
"""Counting rests this many times as long as it took, which bounds its share of the CPU."""

log = structlog.get_logger()


class UnresolvedGauge:
    def __init__(self, index: DatasetIndex) -> None:
        self._index = index
        self._counts: dict[str, int] = {}
        self._counting: asyncio.Task[None] | None = None
        self._due = 0.0

    def collect(self) -> list[Metric]:
        gauge = GaugeMetricFamily(
            "lineage_gateway_unresolved_datasets",
            "Distinct datasets of the retained events that have no Gravitino name.",
            labels=["target"],
        )
        for target in self._index.resolving():
            # Until the first count, 0 would make every restart look like a rise.
            gauge.add_metric([target], self._counts.get(target, nan))
        return [gauge]

    async def refresh(self) -> None:
        """A count that takes long goes on in the background, for a later scrape."""
        if self._counting is None and monotonic() >= self._due:
            self._counting = asyncio.create_task(self._count())
            await asyncio.wait([self._counting], timeout=_PATIENCE_SECONDS)

    async def close(self) -> None:
        if counting := self._counting:
            counting.cancel()
            await asyncio.wait([counting])

    async def _count(self) -> None:
        began = monotonic()
        try:
            self._counts = await self._index.count_unresolved()
        except Unavailable:
            pass  # The last counts stand, and /readyz tells why.
        except Exception:
            log.exception("could not count the unresolved datasets")
        self._due = began + (monotonic() - began) * _REST_FACTOR
        self._counting = None
