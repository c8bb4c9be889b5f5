"""The real clients' Kafka transports write a topic, which a gateway copies to another."""

import asyncio
import json
import uuid
from collections import defaultdict

import pytest
from openlineage.client import OpenLineageClient, event_v2
from openlineage.client.facet_v2 import parent_job, parent_run
from openlineage.client.transport.kafka import KafkaConfig, KafkaTransport

from tests.ecosystem.parts.processes import PROGRAMS, Process, installed, java
from tests.integration.kafka.plain_topics import Topic
from tests.integration.kafka_broker import LIBS
from tests.support.waiting import until

KEYS = {
    b"run:airflow/cider",
    b"run:airflow/cider.press",
    "run:orchard/press_梨".encode(),
    "job:orchard/press_梨".encode(),
    b"dataset:file//juice",
}


@pytest.fixture
async def source(broker):
    return await Topic(broker).create()


@pytest.fixture
async def copy(broker, source, gateway):
    """`await copy(count)` gives the records that the target wrote for that many of the source's."""
    out = await Topic(broker).create()
    running = await gateway(receivers={"in": source.receiver()}, targets={"out": out.settings()})

    async def copied(count):
        async def all_are_read():
            return await running.metric("events_accepted_total", key="in") == count

        await until(all_are_read)
        await running.drained()
        return await out.records()

    return copied


def by_key(records):
    events = defaultdict(list)
    for record in records:
        events[record.key].append(json.loads(record.value))
    return events


async def test_the_java_client_gets_the_same_keys_and_partitions(source, copy, tmp_path):
    [kafka] = LIBS.glob("kafka-clients-*.jar")
    jars = f"{installed('jars/client')}/*:{kafka}"
    command = java(jars, PROGRAMS / "EmitToKafka.java", source.address, source.name)
    await Process(command, tmp_path / "client").finish()

    written, copied = await source.records(), await copy(8)

    assert by_key(written).keys() == KEYS
    assert by_key(copied) == by_key(written)
    assert {(r.key, r.partition) for r in copied} == {(r.key, r.partition) for r in written}


def python_events():
    when = {"eventTime": "2026-03-04T05:06:07+00:00"}
    job = event_v2.Job("orchard", "press_梨")
    above = {
        "run": parent_run.Run(str(uuid.uuid4())),
        "job": parent_run.Job("airflow", "cider.press"),
    }
    root = parent_run.Root(
        parent_run.RootRun(str(uuid.uuid4())), parent_run.RootJob("airflow", "cider")
    )
    of_job = parent_job.ParentJobFacet(job=parent_job.ParentJobFacetJob("airflow", "perry"))
    for run_facets, job_facets in (
        ({}, {}),
        ({"parent": parent_run.ParentRunFacet(**above)}, {"parent": of_job}),
        ({"parent": parent_run.ParentRunFacet(**above, root=root)}, {}),
        ({}, {"parent": of_job}),
    ):
        run = event_v2.Run(str(uuid.uuid4()), run_facets)
        owner = event_v2.Job(job.namespace, job.name, job_facets)
        for state in (event_v2.RunState.START, event_v2.RunState.COMPLETE):
            yield event_v2.RunEvent(**when, eventType=state, run=run, job=owner)
    yield event_v2.JobEvent(**when, job=job)
    yield event_v2.DatasetEvent(**when, dataset=event_v2.StaticDataset("file", "/juice"))


async def test_the_python_client_gets_the_same_keys(source, copy):
    config = KafkaConfig(config={"bootstrap.servers": source.address}, topic=source.name)
    client = OpenLineageClient(transport=KafkaTransport(config))
    for event in python_events():
        await asyncio.to_thread(client.emit, event)
    assert client.close()

    written, copied = await source.records(), await copy(10)

    assert by_key(written).keys() == KEYS | {b"run:airflow/perry"}
    assert by_key(copied) == by_key(written)
