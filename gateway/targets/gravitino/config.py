from typing import Literal

from gateway.config.sections.rewrite import Rewrite
from gateway.targets.catalogs import CatalogTarget
from gateway.targets.http.config import HttpTarget


class GravitinoTarget(CatalogTarget, HttpTarget):
    type: Literal["gravitino"]
    """Apache Gravitino's lineage endpoint, /api/lineage."""
    unresolved_datasets: Literal["keep", "omit"] = "keep"
    """omit leaves out the datasets that are not known to be a Gravitino object. A server with
    authorization on refuses a whole event for one of them."""
    keep_job_namespace: bool = True
    """Name each job namespace/name, since the rewrite's metalake takes its namespace's place."""

    @property
    def omits_unresolved(self) -> bool:
        return self.unresolved_datasets == "omit"

    def key_needing_rewrite(self) -> str | None:
        is_asked_for = self.keep_job_namespace and "keep_job_namespace" in self.model_fields_set
        return "keep_job_namespace" if is_asked_for else None

    def names_in_words(self, rewrite: Rewrite | None) -> str:
        jobs = "as namespace/name" if self.keep_job_namespace else "without their namespaces"
        return super().names_in_words(rewrite) + (f"; jobs {jobs}" if rewrite else "")
