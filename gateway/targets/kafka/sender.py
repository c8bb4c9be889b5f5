"""Writing to the topic, where delivered means that every replica in sync has the record."""

import asyncio

from aiokafka import errors
from msgspec import Raw, Struct, ValidationError, json

from gateway.clients.failures import NoAnswer
from gateway.clients.kafka.brokers import CLIENT_ERRORS, Brokers, check_writing, partitions_of
from gateway.clients.kafka.producer import BATCH_BYTES, IdempotentProducer, NoProducer
from gateway.events.model import REPLAY_HEADER
from gateway.targets.base import Answer, Finding, Verdict
from gateway.targets.kafka import KafkaTarget

_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
# A broker hangs up on a request of more than 100 MiB, which would look like an outage.
_LARGEST_RECORD = 96 * 1024**2
_STOP_SECONDS = 1
_ALONE = 1
"""As the size of batches, it gives each record one of its own."""

_ABSENT = Raw(b"null")


class KafkaSender:
    def __init__(self, target: KafkaTarget) -> None:
        self._target = target
        self._brokers = Brokers(target)
        self._producer = IdempotentProducer(self._brokers, [target.topic], _STOP_SECONDS)
        self._connecting: asyncio.Task[str | None] | None = None
        self._batch_bytes = BATCH_BYTES
        self._is_closed = False

    async def send(self, body: bytes, job: str, replay: str | None) -> Answer:
        key = key_of(body)
        message = (self._target.topic, None, key, body)
        if len(body) + len(key) > _LARGEST_RECORD:
            return self._too_large(body)
        headers = [(REPLAY_HEADER, replay.encode())] if replay else None
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._target.timeout_seconds
        while not (problem := await self._connect()):
            is_alone = self._batch_bytes == _ALONE or len(body) >= BATCH_BYTES
            try:
                await self._producer.send([message], self._target.timeout_seconds, headers)
            except _TOO_LARGE:
                if is_alone:
                    return self._too_large(body)
                # The limit is on a batch, so the others in it may be why. This topic's is small.
                self._batch_bytes = _ALONE
            except (NoProducer, errors.OutOfOrderSequenceNumber, errors.ProducerClosed) as error:
                # Another record's failure ended the producer.
                if clock() > deadline:
                    return Answer(Verdict.UNAVAILABLE, detail=self._brokers.explain(error))
            except CLIENT_ERRORS as error:
                return Answer(Verdict.UNAVAILABLE, detail=self._brokers.explain(error))
            else:
                return Answer(Verdict.DELIVERED)
        return Answer(Verdict.UNAVAILABLE, detail=problem)

    async def close(self) -> None:
        self._is_closed = True
        if self._connecting:
            self._connecting.cancel()
            await asyncio.wait([self._connecting])
        await self._producer.close()

    async def _connect(self) -> str | None:
        """Return why there is no producer. Sends that find none share one try at making it."""
        if not self._is_closed and self._producer.failure:
            if self._connecting is None or self._connecting.done():
                self._connecting = asyncio.create_task(self._start_producer())
            await asyncio.wait([connecting := self._connecting])
            if not self._is_closed:
                return connecting.result()
        return "the sender is closed" if self._is_closed else None

    async def _start_producer(self) -> str | None:
        # The old producer must not write a record behind those that the new one writes after it.
        await self._producer.close()
        try:
            await partitions_of(self._brokers, self._target.topic)
            await self._producer.ensure(self._batch_bytes)
        except NoAnswer as failure:
            return failure.detail
        except CLIENT_ERRORS as error:
            return self._brokers.explain(error)
        return None

    def _too_large(self, body: bytes) -> Answer:
        detail = (
            f"the event has {len(body):,} bytes, more than topic {self._target.topic} takes: "
            "raise its max.message.bytes or drop facets, and replay"
        )
        return Answer(Verdict.BAD_EVENT, detail=detail, reason="unfit")


async def probe(target: KafkaTarget) -> Finding:
    brokers = Brokers(target)
    try:
        partitions = await partitions_of(brokers, target.topic)
        await check_writing(brokers, target.topic)
    except NoAnswer as failure:
        return Finding.failed(failure.stage, failure.detail)
    return Finding.passed(f"the topic may be written; partitions: {len(partitions)}")


class _Name(Struct):
    namespace: str
    name: str


class _Root(Struct):
    job: _Name


class _Parent(Struct):
    job: Raw = _ABSENT
    root: Raw = _ABSENT


class _Facets(Struct):
    parent: Raw = _ABSENT


class _Run(Struct):
    facets: _Facets | None = None


class _Job(_Name):
    facets: _Facets | None = None


class _Event(Struct):
    run: _Run | None = None
    job: _Job | None = None
    dataset: Raw = _ABSENT


def key_of(body: bytes) -> bytes:
    """Return the key that OpenLineage's clients give, which keeps a pipeline in one partition.

    Only the few fields that it is made of are decoded.
    """
    event = json.decode(body, type=_Event)
    if event.job is None:
        kind, name = "dataset", json.decode(event.dataset, type=_Name)
    elif event.run is None:
        kind, name = "job", event.job
    else:
        kind, name = "run", _top_job(event.run.facets) or _top_job(event.job.facets) or event.job
    return f"{kind}:{name.namespace}/{name.name}".encode()


def _top_job(facets: _Facets | None) -> _Name | None:
    """Anything may stand in a facet; what names no job is passed over."""
    try:
        parent = json.decode(facets.parent if facets else _ABSENT, type=_Parent)
    except ValidationError:
        return None
    for raw, kind in ((parent.root, _Root), (parent.job, _Name)):
        try:
            found = json.decode(raw, type=kind)
        except ValidationError:
            continue
        job = found.job if isinstance(found, _Root) else found
        if isinstance(job, _Name) and job.namespace and job.name:
            return job
    return None
