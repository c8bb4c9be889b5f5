"""A topic's record is passed over only for a fault of its own."""

import json

import pytest
from aiokafka import ConsumerRecord
from prometheus_client import CollectorRegistry

from gateway.buffer.opening import open_buffer
from gateway.buffer.protocol import Unavailable
from gateway.ingest.kafka.intake import TopicIntake
from gateway.ingest.kafka.status import ReceiverReport, ReceiverStatus
from gateway.ingest.principal import Principal
from gateway.ingest.records import RecordMaker
from gateway.ingest.routes import HttpIngest
from tests.buffer.support import backlog_becomes, config_for
from tests.support.events import run_event


async def test_a_record_that_the_gateway_fails_on_is_tried_again(tmp_path, monkeypatch):
    def run_out_of_memory(*_):
        raise MemoryError

    topic = {"type": "kafka", "bootstrap_servers": ["127.0.0.1:9"], "topic": "events", "group": "g"}
    config = config_for({"type": "sqlite", "path": tmp_path}, receivers={"spark": topic})
    buffer = await open_buffer(config)
    try:
        report = ReceiverReport("spark", ReceiverStatus(type="kafka", url="", group=""))
        ingest = HttpIngest(config, buffer, CollectorRegistry())
        intake = TopicIntake(Principal("spark", ("*",)), ingest, buffer, report)
        body, positions = json.dumps(run_event()).encode(), {0: 7}
        intake.hold([ConsumerRecord("events", 0, 7, 0, 0, None, body, None, 0, len(body), ())])
        with monkeypatch.context() as patch:
            patch.setattr(RecordMaker, "make", run_out_of_memory)
            with pytest.raises(Unavailable):
                await intake.store(positions)
        assert positions == {0: 7}
        await intake.store(positions)
        assert (positions, report.status.refused) == ({0: 8}, 0)
        await backlog_becomes(buffer, pending=1)
    finally:
        await buffer.close()
