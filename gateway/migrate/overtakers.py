"""Queues the finished events again that are related to an earlier one which is still pending.

Another replica, or another partition, sent them too early, and the pending event would undo them.
A Kafka checkpoint also counts on this: it lists the first pending events, and not their relatives.
"""

import secrets

from gateway.buffer.engine.database import Caller, Database
from gateway.buffer.engine.events import heads_after
from gateway.buffer.order.lane import END
from gateway.buffer.order.replay_plan import ReplayPlan
from gateway.events.relations import NO_RELATED_NAMES, EventHead, Ordering, RelatedNames
from gateway.events.verdicts import Skip

# A held event counts as skipped, and its run's state forgets it when an earlier one comes.
_FINISHED = """FROM outcomes CROSS JOIN events ON id = event
    WHERE target = ? AND state IN ('delivered', 'skipped', 'done')"""


async def queue_overtakers(db: Caller, target: str, ordering: Ordering) -> int:
    """Return how many there were. Doing it again changes nothing."""
    search = await db.call(_Search, target, ordering)
    while await db.call(search.next_page):
        pass
    return search.queued


class _Search:
    """A page is a transaction, and all of them run on one connection."""

    def __init__(self, db: Database, name: str, ordering: Ordering) -> None:
        self.queued = 0
        self._db, self._name, self._ordering = db, name, ordering
        self._target = db.value("SELECT id FROM targets WHERE name = ?", name)
        self._token = secrets.token_hex(8)
        query = "SELECT job, min(event) FROM pending WHERE target = ? GROUP BY job"
        firsts = dict(db.rows(query, self._target))
        self._plan = ReplayPlan(firsts, name, ordering, self._remembered)
        query = f"SELECT max(event) {_FINISHED} AND event > ?"
        self._last = db.value(query, self._target, min(firsts.values(), default=END)) or -1
        self._after = self._plan.start - 1

    def next_page(self, db: Database) -> bool:
        if self._after >= self._last or not (heads := heads_after(db, self._after, None)):
            return False
        self._after = heads[-1].position
        events = [head.position for head in heads if self._takes(head)]
        with db.transaction():
            self.queued += db.run(
                f"""INSERT INTO pending SELECT target, event, job, stored, ? {_FINISHED}
                    AND event IN ? ON CONFLICT DO NOTHING""",
                *(self._token, self._target, events),
            )
            now_pending = "(SELECT event FROM pending WHERE target = ? AND event IN ?)"
            db.run(f"DELETE FROM settled WHERE event IN {now_pending}", self._target, events)
        return True

    def _takes(self, head: EventHead) -> bool:
        self._plan.add(head)
        is_planned = head.position >= self._plan.firsts.get(head.job, END)
        return is_planned and not isinstance(self._ordering.relations(head, self._name), Skip)

    def _remembered(self, head: EventHead) -> RelatedNames | None:
        query = "SELECT state FROM run_states WHERE target = ? AND run_id = ?"
        state = self._db.value(query, self._target, head.run)
        return self._ordering.remembered(head, state) if state else NO_RELATED_NAMES
