"""The gauges that are counted from the retained events."""

import asyncio
from collections.abc import Callable
from functools import partial
from math import nan
from typing import get_args

from prometheus_client.core import GaugeMetricFamily, Metric

from gateway.admin.cached_answer import CachedAnswer
from gateway.datasets.index import DatasetIndex
from gateway.datasets.model import WriteKind
from gateway.datasets.without_outputs import jobs_without_outputs

_PATIENCE_SECONDS = 0.1


class RetainedGauges:
    """Each is NaN until its first count, since 0 would make every restart look like a rise."""

    def __init__(self, index: DatasetIndex, delivers: Callable[[], bool]) -> None:
        self._index = index
        self._delivers = delivers
        self._unresolved = CachedAnswer("unresolved datasets", index.count_unresolved)
        self.without_outputs = CachedAnswer(
            "jobs without outputs", partial(jobs_without_outputs, index.inspector)
        )

    def collect(self) -> list[Metric]:
        unresolved = GaugeMetricFamily(
            "lineage_gateway_unresolved_datasets",
            "Distinct datasets of the retained events that have no Gravitino name.",
            labels=["target"],
        )
        for target in self._index.resolving():
            unresolved.add_metric([target], (self._unresolved.value or {}).get(target, nan))
        jobs = GaugeMetricFamily(
            "lineage_gateway_jobs_without_outputs",
            "Spark jobs that write, but whose latest run named no output.",
            labels=["writes"],
        )
        found = self.without_outputs.value
        for writes in get_args(WriteKind) if self._delivers() else ():
            count = nan if found is None else sum(e.count for e in found if e.writes == writes)
            jobs.add_metric([writes], count)
        return [unresolved, jobs]

    async def refresh(self) -> None:
        if self._delivers():
            counts = self._unresolved, self.without_outputs
            await asyncio.gather(*(each.refresh(_PATIENCE_SECONDS) for each in counts))

    async def close(self) -> None:
        await self._unresolved.close()
        await self.without_outputs.close()
