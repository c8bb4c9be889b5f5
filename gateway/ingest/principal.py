"""Who sent a request, and what they may report on."""

from msgspec import Struct

from gateway.events.globs import glob_matcher


class Principal(Struct, frozen=True, gc=False):
    key_name: str
    """From the config, never from a request, since it is a metric label."""
    job_namespaces: tuple[str, ...] = ("*",)
    subject: str = ""
    """Tells apart the holders of JWTs, who share one key name."""

    def may_report(self, job_namespace: str | None) -> bool:
        """None stands for an event about a dataset, which belongs to no job namespace."""
        if "*" in self.job_namespaces:
            return True
        return job_namespace is not None and glob_matcher(self.job_namespaces)(job_namespace)
