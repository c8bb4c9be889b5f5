"""What is in Kafka today must stay readable."""

from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from gateway.buffer.kafka import records
from gateway.buffer.kafka.checkpoint import Checkpoint
from gateway.buffer.kafka.event_record import EventRecord, encode_event, event_in
from gateway.buffer.kafka.records import NewerFormat, decode_fact, key_of
from gateway.events.model import Summary
from gateway.events.packing import unpack
from gateway.events.verdicts import Damaged
from tests.buffer.support import record

SUMMARY = {
    "kind": "run",
    "job": "press",
    "namespace": "orchard",
    "run_id": "r",
    "event_type": "START",
    "event_time": "t",
}
FACTS = {
    "layout": {"type": "Layout", "partitions": 2},
    "purged/hub/1-3": {"type": "Purged", "target": "hub", "event": [1, 3], "at": 1.5},
    "pause/hub": {"type": "Pause", "target": "hub"},
    "parked/hub": {"type": "Parked", "target": "hub", "commits": {0: [4, "{}"]}},
    "enrolment/hub": {
        "type": "Enrolment",
        "target": "hub",
        "starts": [1, 2],
        "absences": [[[3, 4], [5, 6]]],
        "removed_at": [7, 8],
    },
    "rewind/t/hub/1": {
        "type": "Rewind",
        "target": "hub",
        "partition": 1,
        "token": "t",
        "jobs": {"press": 3},
        "end": 9,
        "added": 2,
        "revived": [{"offset": 1, "job": "press", "body": 5, "body_key": "k"}],
    },
    "letter/5": {
        "type": "Letter",
        "target": "hub",
        "event": [1, 3],
        "body": 5,
        "body_key": "k",
        "size": 10,
        "summary": SUMMARY,
        "status": 422,
        "reason": "rejected",
        "detail": "no",
        "at": 1.5,
    },
}


def stored(document, version=1):
    return b"\xffLGW" + bytes([version]) + msgspec.msgpack.encode(document)


def decode_event(value):
    return event_in(SimpleNamespace(offset=0, timestamp=0, key=b"job", value=value))


def test_an_event_of_format_1():
    value = stored([99, 1.5, "spark", 7, "token", *SUMMARY.values(), b"packed"])
    event = decode_event(value)
    assert (event.deadline, event.accepted_at, event.key_name) == (99, 1.5, "spark")
    assert (event.size, event.replay, event.packed) == (7, "token", b"packed")
    assert event.summary == Summary(**SUMMARY)
    fields = msgspec.msgpack.decode(value[5:])
    assert msgspec.msgpack.decode(encode_event(event)[5:])[: len(fields)] == fields


def test_an_event_stored_without_a_footprint_gets_it_from_its_body():
    sent = record()
    fields = msgspec.msgpack.decode(encode_event(EventRecord.of(sent, 1.5, 99))[5:])
    for value in (stored(fields[:12]), encode_event(EventRecord.of(sent, 1.5, 99))):
        assert decode_event(value).head(0, 0).footprint == sent.footprint


def test_only_an_event_for_some_targets_is_closed_to_a_reader_of_format_1():
    assert encode_event(EventRecord.of(record(), 0, 0))[4] == 1
    value = encode_event(EventRecord.of(replace(record(), targets=("a",)), 0, 0))
    assert (value[4], decode_event(value).targets) == (2, ("a",))


def test_no_flipped_bit_alters_an_event_or_hides_it():
    value = encode_event(EventRecord.of(record(), 1.5, 99))
    whole = decode_event(value)
    for bit in range(8 * len(value)):
        flipped = bytearray(value)
        flipped[bit // 8] ^= 1 << bit % 8
        event = decode_event(bytes(flipped))
        if event != whole:
            assert (event.job, event.deadline > 99) == ("job", True), bit
            with pytest.raises(Damaged):
                unpack(event.packed)


@pytest.mark.parametrize("key", FACTS)
def test_the_facts_of_format_1(key):
    fact = decode_fact(stored(FACTS[key]))
    assert key_of(fact) == key
    assert records.encode(fact) == stored(FACTS[key])


def test_a_checkpoint_of_format_1():
    metadata = '{"lineage_gateway":1,"frontier":9,"owed":{"77":4},"pending":2,"delivered":7}'
    assert Checkpoint.read((4, metadata)).commit() == (4, metadata)


@pytest.mark.parametrize("metadata", ["", "by hand", "[]", '{"frontier": 1}'])
def test_other_metadata_leaves_the_offset_to_speak(metadata):
    assert Checkpoint.read((4, metadata)) == Checkpoint.at(4)


@pytest.mark.parametrize("decode", [decode_event, decode_fact])
@pytest.mark.parametrize("value", [None, b"", b"\xffLGW", b"{}", stored([], 0)])
def test_foreign_values_are_nothing(decode, value):
    assert decode(value) is None


def test_a_fact_of_an_unknown_kind_is_nothing():
    assert decode_fact(stored("text")) is decode_fact(stored({"type": "Later"})) is None


@pytest.mark.parametrize(
    "read",
    [
        lambda: decode_event(stored([], 3)),
        lambda: decode_fact(stored({}, 2)),
        lambda: Checkpoint.read((0, '{"lineage_gateway": 2, "frontier": "elsewhere"}')),
    ],
)
def test_a_newer_format_is_refused(read):
    with pytest.raises(NewerFormat, match=r"format (2 .* 1|3 .* 2): upgrade"):
        read()
