"""How a delivery stage says that an event goes no further."""


class Skip(Exception):
    """This target is not meant to get the event.

    `reason` becomes a metric label, so it comes from an enum and never from the event.
    `detail` tells an operator which rule applied.
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


class Unfit(Exception):
    """The event cannot be made into something this target takes; it becomes a dead letter."""


class Damaged(Exception):
    """The stored event is not what was accepted; it becomes a dead letter."""


def why_dead(error: Exception) -> tuple[str, str]:
    """Return the reason and detail of the dead letter for an event whose preparation failed."""
    if isinstance(error, Unfit):
        return "unfit", str(error)
    if isinstance(error, Damaged):
        return "damaged", f"the event was damaged in the buffer ({error})"
    return "transform_failed", f"{type(error).__name__}: {error}"
