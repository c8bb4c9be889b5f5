from typing import Literal

from gateway.targets.http.config import HttpTarget


class MarquezTarget(HttpTarget):
    type: Literal["marquez"]
    """Marquez, or Ilum's lineage service, at /api/v1/lineage."""
