"""The real delivery loop and schedule on a simulated clock, before a simulated target."""

import asyncio
import selectors
from collections import Counter
from types import SimpleNamespace

from gateway.buffer.order.schedule import Schedule
from gateway.buffer.protocol import Entry, Outcome
from gateway.config.sections.delivery import Delivering
from gateway.delivery.attempt import Taken, TargetDown, Unclear
from gateway.delivery.loop import TargetLoop
from gateway.delivery.metrics import TargetMetrics
from gateway.delivery.report import Report
from gateway.events.relations import (
    NO_NAMES,
    NO_RELATED_NAMES,
    UNKNOWN,
    EventHead,
    JobOrder,
    Relations,
)
from gateway.targets.base import PATIENCE, Answer, Verdict

TIMEOUT_SECONDS = 30


class SimulatedTime(asyncio.SelectorEventLoop):
    """Where it would sleep, it moves its clock on."""

    def __init__(self):
        self.now = 0.0
        super().__init__(selector := selectors.SelectSelector())
        selector.select = self._pass_time

    def time(self):
        return self.now

    def _pass_time(self, seconds):
        assert seconds is not None, "delivery has stalled"
        self.now += seconds
        return []


class Simulation:
    """Stands in for the queue and for the attempter, with default settings.

    `answer` is given the time and the job, and returns 200, 500, 503 or "hang".
    """

    pipeline = SimpleNamespace(order=JobOrder())
    halted = False

    def __init__(self, answer, latency=0.05):
        self.taken, self.dead_at, self.requests = [], {}, 0
        self._answer, self._latency = answer, latency
        self._schedule, self._entries = Schedule(lambda _: NO_RELATED_NAMES), {}
        self._clock, self._finished = asyncio.get_running_loop().time, asyncio.Event()
        self.loop = TargetLoop(self, self, Delivering(), Report("a", TargetMetrics()), None)

    def accept(self, job, table):
        position = len(self._entries) + 1
        self._entries[position] = Entry(job, position, 0, None, "", 0, None, None)
        relations = Relations.of(job, (NO_NAMES, frozenset([(table, UNKNOWN)]), NO_NAMES))
        self._schedule.add(EventHead(position, job, None, None, "", None, b""), relations)
        self._wake()

    async def drained(self):
        while self._schedule.pending:
            self._finished.clear()
            await self._finished.wait()

    async def attempt(self, _, entry, on_overdue):
        self.requests += 1
        await asyncio.sleep(self._latency / 2)
        status = self._answer(self._clock(), entry.job)
        await asyncio.sleep(self._latency / 2)
        if status == 200:
            self.taken.append(entry.position)
            return Taken(Outcome("delivered"), Counter())
        if status == 503:
            return TargetDown(Answer(Verdict.UNAVAILABLE, status))
        if status == "hang":
            await asyncio.sleep(TIMEOUT_SECONDS)
            on_overdue(entry, Answer(Verdict.UNCLEAR))
            await asyncio.sleep((PATIENCE - 1) * TIMEOUT_SECONDS)
        return Unclear(Answer(Verdict.UNCLEAR))

    def watch(self, wake):
        self._wake = wake

    def order_by(self, *_):
        pass

    @property
    def withdrawn(self):
        return list(self._schedule.withdrawn)

    def take(self):
        for position in self._schedule.missing():
            self._schedule.hold(self._entries[position])
        return self._schedule.take()

    def release(self, entry):
        self._schedule.release(entry)

    def finish(self, entry, outcome):
        assert self._schedule.finish(entry)
        self._schedule.written(entry.position)
        if outcome.state == "dead":
            self.dead_at[entry.job] = self._clock()
        self._finished.set()
