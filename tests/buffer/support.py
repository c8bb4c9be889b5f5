"""Driving a buffer the way ingest and delivery do."""

import asyncio
import hashlib
import json
from collections import defaultdict

from gateway.buffer.factory import open_buffer, plan_of
from gateway.buffer.protocol import Outcome, Record
from gateway.config.root import Config
from gateway.events.footprint import footprint_of
from gateway.events.model import summarize
from gateway.events.packing import pack, unpack
from gateway.events.relations import run_key
from tests.support.events import number_of, run_event
from tests.support.waiting import until

DELIVERED = Outcome("delivered")
DEAD = Outcome("dead", "rejected", "no such field", 422)


def config_for(buffer, targets=("a",), **sections):
    """`targets` is names, or a dict of names and settings."""
    settings = targets if isinstance(targets, dict) else {name: {} for name in targets}
    nowhere = {"type": "openlineage", "url": "http://127.0.0.1:9"}
    targets = {name: {**nowhere, **own} for name, own in settings.items()}
    return Config.model_validate({"buffer": buffer, "targets": targets, **sections})


def plan_for(buffer, targets=("a",), **sections):
    return plan_of(config_for(buffer, targets, **sections))


async def open_delivering(config):
    """Open the buffer with its queues, which on PostgreSQL takes the lease."""
    buffer = await open_buffer(config)
    if config.buffer.type == "postgres":
        await begin_delivering(buffer)
    return buffer


async def begin_delivering(buffer):
    async def learn_nothing(_):
        return {}

    assert await buffer.ask_for_lease()
    await buffer.lead(learn_nothing)


def record(job="job", number=0, replay=None, **overrides):
    return record_of(run_event(job, number, **overrides), replay)


def record_of(event, replay=None):
    body = json.dumps(event).encode()
    digest = hashlib.sha256(body + (replay or "").encode()).digest()[:16]
    return Record(
        summarize(event), pack(body), len(body), "spark", digest, replay, footprint_of(event)
    )


def run_of(record):
    summary = record.summary
    return run_key(summary.run_id, summary.namespace, summary.job)


async def take(queue):
    return await until(queue.take, what="an entry")


async def number(queue, entry):
    return number_of(json.loads(unpack(await queue.load(entry))))


async def consume(queue, count, outcome=lambda job, number: DELIVERED):
    """Finish that many entries, and return their numbers by job."""
    seen = defaultdict(list)
    awake = asyncio.Event()
    queue.watch(awake.set)
    for _ in range(count):
        # Waits only for the queue's own signal, so that a lost wake-up fails the test.
        while (entry := queue.take()) is None:
            awake.clear()
            await asyncio.wait_for(awake.wait(), 60)
        seen[entry.job].append(await number(queue, entry))
        queue.finish(entry, outcome(entry.job, seen[entry.job][-1]))
    return dict(seen)


async def backlog_becomes(buffer, target="a", **expected):
    async def matches():
        backlog = (await buffer.admin.status()).targets[target]
        return all(getattr(backlog, name) == value for name, value in expected.items())

    await until(matches, what=f"{target} to have {expected}")
