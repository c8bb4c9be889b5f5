"""What a target is told that a dataset or a job is called."""

from msgspec import Struct


class SentName(Struct, frozen=True, gc=False, omit_defaults=True):
    namespace: str
    name: str
    """With the namespace, as the payload spells it."""
    urn: str | None = None
    """The backend's own key for it, which may be all that the payload has."""

    def __str__(self) -> str:
        return self.urn or f"{self.namespace}  {self.name}"
