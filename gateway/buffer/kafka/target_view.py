"""What a target's partitions have in common in this replica: its ordering, and its runs' state."""

from collections.abc import Callable, Container

from gateway.buffer.kafka.records import Place
from gateway.buffer.kafka.run_states import KeptStates
from gateway.buffer.order.replay_plan import ReplayPlan
from gateway.events.relations import NO_RELATED_NAMES, EventHead, JobOrder, Ordering, RelatedNames
from gateway.events.verdicts import Skip


class TargetView:
    def __init__(self, name: str, purged: Container[Place] = ()) -> None:
        self.name = name
        self.purged = purged
        self.ordering: Ordering = JobOrder()
        self.on_skip: Callable[[str], None] = lambda _: None
        self.run_states = KeptStates()

    def skip_of(self, head: EventHead) -> Skip | None:
        relations = self.ordering.relations(head, self.name)
        return relations if isinstance(relations, Skip) else None

    def new_plan(self) -> ReplayPlan:
        return ReplayPlan({}, self.name, self.ordering, self.remembered)

    def remembered(self, head: EventHead) -> RelatedNames | None:
        state = self.run_states.get(head.run) if head.run else None
        return self.ordering.remembered(head, state) if state else NO_RELATED_NAMES
