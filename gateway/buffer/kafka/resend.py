"""Works out all that must be sent, from a checkpoint or a rewind that names only some of it."""

from collections.abc import Mapping

from gateway.buffer.kafka.checkpoint import fingerprint
from gateway.buffer.order.lane import END
from gateway.buffer.order.replay_plan import ReplayPlan
from gateway.events.relations import EventHead


class ResendSearch:
    """Is shown the log up to the frontier, and adds every event that is related to an earlier one
    that will be sent. So the newest come last, whoever named the first ones and however long ago.

    Until it is through, only what it began with is safe to resume from.
    """

    def __init__(
        self,
        by_name: dict[str, int],
        by_fingerprint: Mapping[int, int],
        pending: int,
        position: int,
        plan: ReplayPlan,
    ) -> None:
        self.by_name = by_name
        self.by_fingerprint = by_fingerprint
        """Both hold each job's first offset to send."""
        self.pending = pending
        """How many events those were said to make."""
        self.position = position
        self.named = 0
        """How many of them were found."""
        self.unscheduled = 0
        self._plan = plan

    @property
    def firsts(self) -> dict[str, int]:
        return self._plan.firsts

    def is_named(self, job: str, offset: int) -> bool:
        if offset >= self.by_name.get(job, END):
            return True
        return bool(self.by_fingerprint) and offset >= self.by_fingerprint.get(
            fingerprint(job), END
        )

    def takes(self, head: EventHead, is_named: bool) -> bool:
        if is_named:
            self._plan.choose(head.job, head.position)
        self._plan.add(head)
        return head.job in self._plan.firsts
