"""Forgetting the states that shaping keeps, oldest first. Runs on the writer's thread.

A job's lineage is needed again at the job's next run, which may be months away. So the runs of
other jobs must not push it out: it is passed over, and has an age and a share of its own.
"""

import sqlite3
from math import inf

from gateway.buffer.sqlite.clock import RowTimes
from gateway.buffer.sqlite.database import IDS, id_list, scalar
from gateway.events.relations import JOB_LINEAGE_PREFIX

_RUN_SECONDS = 7 * 24 * 3600
_JOB_LINEAGE_SECONDS = 400 * 24 * 3600
_RECOUNT_SECONDS = 3600
_ROW_BYTES = 128  # as in the table's triggers

_ROWS = f"SELECT id, at, length(state) + {_ROW_BYTES}, run_id FROM run_states"


class StateExpiry:
    def __init__(self, states_per_step: int) -> None:
        self._per_step = states_per_step
        self._times = RowTimes("run_states", "id", "at")
        self._passed = 0
        """Up to this id there is only jobs' lineage."""
        self._passed_bytes = 0
        self._counted_at = -inf

    def step(self, db: sqlite3.Connection, now: float, most_bytes: int) -> int:
        """Return how many states it has dealt with."""
        # A state that is written again moves to the end of the table, and is still in the count.
        if abs(now - self._counted_at) > _RECOUNT_SECONDS:
            self._passed, self._passed_bytes, self._counted_at = 0, 0, now
        passed_over, unwanted = self._of_runs(db, now, most_bytes)
        unwanted += self._of_jobs(db, now, most_bytes // 2)
        if unwanted:
            db.execute(f"DELETE FROM run_states WHERE id IN {IDS}", (id_list(unwanted),))
        return passed_over + len(unwanted)

    def _of_runs(
        self, db: sqlite3.Connection, now: float, most_bytes: int
    ) -> tuple[int, list[int]]:
        excess = scalar(db, "SELECT run_state_bytes FROM totals") - most_bytes
        passed_over, unwanted = 0, []
        oldest = f"{_ROWS} WHERE id > ? ORDER BY id LIMIT {self._per_step}"
        for state, at, size, key in db.execute(oldest, (self._passed,)):
            if excess <= 0 and self._times.of(db, state, at, now) > now - _RUN_SECONDS:
                break
            if key.startswith(JOB_LINEAGE_PREFIX):
                self._passed, self._passed_bytes = state, self._passed_bytes + size
                passed_over += 1
            else:
                unwanted.append(state)
                excess -= size
        return passed_over, unwanted

    def _of_jobs(self, db: sqlite3.Connection, now: float, most_bytes: int) -> list[int]:
        unwanted = []
        oldest = f"{_ROWS} WHERE id <= ? ORDER BY id LIMIT {self._per_step}"
        for state, at, size, key in db.execute(oldest, (self._passed,)):
            if not key.startswith(JOB_LINEAGE_PREFIX):
                continue
            if self._passed_bytes <= most_bytes and at > now - _JOB_LINEAGE_SECONDS:
                break
            unwanted.append(state)
            self._passed_bytes -= size
        return unwanted
