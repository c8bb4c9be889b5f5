"""Queues the finished events again that are related to an earlier one which is still pending.

Another replica, or another partition, sent them too early, and the pending event would undo them.
A Kafka checkpoint also counts on this: it lists the first pending events, and not their relatives.
Its gateway took any two events that name one table as related, so that is the rule here.
"""

import secrets
from collections import OrderedDict

from gateway.buffer.engine.database import Caller, Database
from gateway.buffer.engine.events import heads_after
from gateway.buffer.order.lane import END
from gateway.events.relations import (
    NO_RELATED_NAMES,
    TO_ALL,
    EventHead,
    Ordering,
    RelatedNames,
    Relations,
    united,
)

_MOST_RUNS = 50_000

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
        self._firsts: dict[str, int] = dict(db.rows(query, self._target))
        self._first = min(self._firsts.values(), default=END)
        self._runs: OrderedDict[str, RelatedNames] = OrderedDict()
        # Of the events taken so far.
        self._exclusive: set[int] = set()
        self._shared: set[int] = set()
        self._has_any = self._has_one_to_all = False
        query = f"SELECT max(event) {_FINISHED} AND event > ?"
        self._last = db.value(query, self._target, self._first) or -1
        self._after = -1 if ordering.carries else self._first - 1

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
        if (relations := self._relations(head)) is None:
            return False
        inputs, outputs, _ = relations.parts
        exclusive = {*relations.exclusive, *(hash(name) for name, _ in inputs | outputs)}
        if not (
            head.position >= self._firsts.get(head.job, END)
            or (self._has_any if relations.to_all else self._has_one_to_all)
            or not self._shared.isdisjoint(exclusive)
            or not self._exclusive.isdisjoint([*exclusive, *relations.shared])
        ):
            return False
        self._firsts[head.job] = min(head.position, self._firsts.get(head.job, END))
        self._exclusive.update(exclusive)
        self._shared.update(relations.shared)
        self._has_any = True
        self._has_one_to_all |= relations.to_all
        return True

    def _relations(self, head: EventHead) -> Relations | None:
        relations = self._ordering.relations(head, self._name)
        if not isinstance(relations, Relations):
            return None
        if relations.inherits is None or not head.run:
            return relations
        # It was sent with what its run had by then, and will be again with what the run has now.
        earlier = self._runs.pop(head.run, NO_RELATED_NAMES)
        self._runs[head.run] = united(earlier, relations.parts)
        if len(self._runs) > _MOST_RUNS:
            self._runs.popitem(last=False)
        if not relations.inherits or head.position < self._first:
            return relations
        query = "SELECT state FROM run_states WHERE target = ? AND run_id = ?"
        state = self._db.value(query, self._target, head.run)
        now = self._ordering.remembered(head, state) if state else NO_RELATED_NAMES
        return TO_ALL if now is None else relations.with_earlier(earlier).with_earlier(now)
