"""Commits the held partitions' checkpoints, which frees the events that waited for that."""

import asyncio
from typing import Any, cast

from aiokafka import TopicPartition, errors
from msgspec.structs import replace

from gateway.buffer.kafka.checkpoint import Commit
from gateway.buffer.kafka.leased_partitions import LeasedPartitions
from gateway.buffer.kafka.long_checkpoints import CheckpointShortener
from gateway.buffer.kafka.run_state_store import RunStateStore
from gateway.buffer.kafka.state import WRITE_SECONDS
from gateway.buffer.protocol import Unavailable
from gateway.clients.kafka.brokers import CLIENT_ERRORS, is_misconfiguration


class Committer:
    def __init__(
        self,
        consumer: Any,
        topic: str,
        leased: LeasedPartitions,
        shortener: CheckpointShortener,
        store: RunStateStore,
    ) -> None:
        self._consumer = consumer
        self._topic = topic
        self._leased = leased
        self._shortener = shortener
        self._store = store
        self._latest: asyncio.Task[Exception | None] | None = None

    async def commit(self, seconds: float) -> bool:
        """Commit the checkpoints as they are once the commit before is out of the way."""
        while self._latest and not self._latest.done():
            _, waiting = await asyncio.wait([self._latest], timeout=seconds)
            if waiting:
                return False
        # It is left to run if it takes long, since the library logs noise when one is cancelled.
        commit = self._latest = asyncio.create_task(self._send())
        await asyncio.wait([commit], timeout=seconds)
        if not commit.done():
            return False
        error = commit.result()
        if error and (
            is_misconfiguration(error) or isinstance(error, errors.OffsetMetadataTooLargeError)
        ):
            raise error
        return error is None

    def close(self) -> None:
        if self._latest:
            self._latest.cancel()

    async def _send(self) -> Exception | None:
        held = self._leased.partitions
        made = [(each, each.checkpoint(), each.covered()) for each in held.values()]
        commits: dict[TopicPartition, Commit] = {}
        try:
            tenures = await self._store.save() if made else {}
            for partition, whole, _ in made:
                short = await self._shortener.shorten(partition.number, whole, WRITE_SECONDS)
                short = replace(short, states=tenures.get(partition.number))
                commits[TopicPartition(self._topic, partition.number)] = short.commit()
            # The consumer would commit them in its new generation, over another owner's progress.
            if self._leased.partitions is not held:
                raise errors.CommitFailedError
            if commits:
                await self._consumer.commit(commits)
        except (*CLIENT_ERRORS, Unavailable) as error:
            return cast("Exception", error)
        for partition, _, covered in made:
            partition.committed(covered)
        self._leased.wake()
        return None
