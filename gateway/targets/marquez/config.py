from typing import Literal

from gateway.targets.catalogs import CatalogTarget
from gateway.targets.http.config import HttpTarget


class MarquezTarget(CatalogTarget, HttpTarget):
    type: Literal["marquez"]
    """Marquez, or Ilum's lineage service, at /api/v1/lineage."""
    carry_datasets: bool = True
    """Fill an event's empty side from its run's other events, so that the job keeps its edges."""
    carry_parent: bool = True
    """Give a run's later events the parent that its START had, so that it stays one job."""

    @property
    def holds_streaming_runs(self) -> bool:
        return self.carry_datasets
