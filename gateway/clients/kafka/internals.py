"""All that the gateway takes from aiokafka beyond its documented interface.

- Connections and single requests. The public clients report a wrong password as "unable to
  bootstrap", as they do an outage, and create each topic that they are asked about.
- A running client's credentials, which it has no way to renew for its next connections.
- Stopping in bounded time. A client's `stop` waits for brokers that may never come back.
"""

import asyncio
import inspect
from collections.abc import Coroutine
from typing import Any

from aiokafka.conn import collect_hosts as collect_hosts
from aiokafka.conn import create_conn as create_conn
from aiokafka.protocol import admin, commit, coordination, fetch, group, metadata, offset, produce
from aiokafka.record.memory_records import MemoryRecords as MemoryRecords

DescribeGroupsRequest = admin.DescribeGroupsRequest
FetchRequest = fetch.FetchRequest
FindCoordinatorRequest = coordination.FindCoordinatorRequest
HeartbeatRequest = group.HeartbeatRequest
MetadataRequest = metadata.MetadataRequest
OffsetFetchRequest = commit.OffsetFetchRequest
OffsetRequest = offset.OffsetRequest
ProduceRequest = produce.ProduceRequest

_CREDENTIALS = (
    "security_protocol",
    "ssl_context",
    "sasl_mechanism",
    "sasl_plain_username",
    "sasl_plain_password",
)


def renew_credentials(producer_or_consumer: Any, security: dict[str, Any]) -> None:
    client = getattr(producer_or_consumer, "client", None) or producer_or_consumer._client
    for option in _CREDENTIALS:
        setattr(client, f"_{option}", security.get(option))


async def stop_producer(producer: Any, seconds: float) -> None:
    """Let the writes that are under way finish, and drop those that do not."""
    if not await _within(seconds, producer.stop()):
        await _abandon(producer.client, producer._sender, producer._message_accumulator)


async def stop_consumer(consumer: Any, seconds: float) -> None:
    """Leave the group if the brokers can be told."""
    if not await _within(seconds, consumer.stop()):
        await _abandon(consumer._client, consumer._coordinator, consumer._fetcher)


async def _abandon(client: Any, *parts: object) -> None:
    # The parts keep no list of all their tasks, so those are found by the object they run on.
    owners = {id(part) for part in (client, *parts) if part is not None}
    while tasks := [task for task in asyncio.all_tasks() if id(_owner(task)) in owners]:
        await asyncio.gather(*map(_end, tasks))
    await _within(1, client.close())


def _owner(task: asyncio.Task[Any]) -> object:
    work = task.get_coro()
    return inspect.getcoroutinelocals(work).get("self") if inspect.iscoroutine(work) else None


async def _within(seconds: float, work: Coroutine[Any, Any, None]) -> bool:
    task = asyncio.create_task(work)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        await _end(task)
    return bool(done) and not task.cancelled() and task.exception() is None


async def _end(task: asyncio.Task[Any]) -> None:
    # Several of the library's tasks swallow one cancellation and go on waiting.
    while task.cancel():
        await asyncio.wait([task], timeout=0.05)
    if not task.cancelled():
        task.exception()
