"""Several gateways on one PostgreSQL buffer, and all that can befall them."""

import asyncio
import itertools
import random
import signal
from contextlib import suppress

import aiohttp

from tests.support.waiting import until

TIMEOUT_SECONDS = 4
"""For a target, so that the lease lasts six seconds."""


class Replicas:
    """Stands for a load balancer, which sends each event to any replica that is up."""

    def __init__(self, all_of_them, seed=0):
        self.all = all_of_them
        self.up = list(all_of_them)
        self._chance = random.Random(seed)

    @classmethod
    async def start(cls, gateway, count, seed=0, **config):
        replicas = cls(await asyncio.gather(*(gateway(**config) for _ in range(count))), seed)
        await replicas.leader()
        return replicas

    async def leader(self):
        async def the_only_one():
            leaders = [each for each in self.up if await each.metric("delivering")]
            return len(leaders) == 1 and leaders[0]

        return await until(the_only_one, what="one replica to deliver")

    async def follower(self):
        leader = await self.leader()
        return next(each for each in self.up if each is not leader)

    async def post(self, event, key=None):
        return await self._chance.choice(self.up).post(event, key)

    async def accept(self, *events):
        """As a producer does: one after another, and each again until it gets 200."""

        async def is_accepted(event):
            with suppress(aiohttp.ClientError):
                return (await self.post(event)).status == 200

        for event in events:
            await until(lambda: is_accepted(event), what="an event to be accepted")  # noqa: B023

    async def drained(self, seconds=170):
        await self.until_none("backlog_events", seconds)

    async def until_none(self, gauge, seconds=60):
        async def is_zero():
            # No series while the database is away, nor until the next heartbeat.
            with suppress(AssertionError):
                return await self.up[0].metric(gauge) == 0

        await until(is_zero, seconds, what=f"{gauge} to be 0")


async def through_every_mishap(replicas, postgres, backend, events):
    """Send the events a sixth at a time. Each mishap strikes while the target has a request."""
    parts = [events[len(events) * n // 6 : len(events) * (n + 1) // 6] for n in range(6)]

    async def strike(mishap, part):
        """The part's first request waits until a backlog has formed behind it."""
        go, struck = asyncio.Event(), []

        async def hold_and_strike(_):
            await go.wait()
            if not struck:
                struck.append(mishap())

        await replicas.drained()
        backend.fault = hold_and_strike
        await replicas.accept(*part)
        go.set()
        # The target may be sent nothing of this part.
        await asyncio.wait(
            tasks := [asyncio.create_task(e) for e in (until(lambda: struck), replicas.drained())],
            return_when=asyncio.FIRST_COMPLETED,
        )
        for task in tasks:
            task.cancel()
        backend.fault = None
        if not struck:
            mishap()

    leader = await replicas.leader()
    await strike(lambda: (replicas.up.remove(leader), leader.process.kill()), parts[0])
    await replicas.accept(*parts[1])
    await until(lambda: leader.process.poll() is not None)
    replicas.up.append(await leader.start())

    leader = await replicas.leader()

    def freeze():
        replicas.up.remove(leader)
        leader.process.send_signal(signal.SIGSTOP)

    await strike(freeze, parts[2])
    try:
        await replicas.accept(*parts[3])
        await replicas.leader()
        await replicas.drained()
    finally:
        leader.process.send_signal(signal.SIGCONT)
    replicas.up.append(leader)

    await strike(postgres.halt, parts[4])
    await asyncio.to_thread(postgres.resume)

    statuses, failed = itertools.cycle([500, 503]), []
    backend.fault = lambda document: failed.append(document) or next(statuses)
    await replicas.accept(*parts[5])
    await until(lambda: len(failed) >= 4, what="the outage to be felt")
    backend.fault = None
    await replicas.drained()
    await replicas.leader()  # exactly one, also after the thaw and the crash
    await replicas.until_none("dead_letters")
