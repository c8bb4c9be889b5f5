from typing import Literal

from gateway.targets.http.config import HttpTarget


class GravitinoTarget(HttpTarget):
    type: Literal["gravitino"]
    """Apache Gravitino's lineage endpoint, /api/lineage."""
    unresolved_datasets: Literal["keep", "omit"] = "keep"
    """omit leaves out the datasets that are not known to be a Gravitino object. A server with
    authorization on refuses a whole event for one of them."""
    keep_job_namespace: bool = False
    """Name each job namespace/name, since the rewrite's metalake takes its namespace's place."""

    @property
    def omits_unresolved(self) -> bool:
        return self.unresolved_datasets == "omit"

    def key_needing_rewrite(self) -> str | None:
        return "keep_job_namespace" if self.keep_job_namespace else super().key_needing_rewrite()
