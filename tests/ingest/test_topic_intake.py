"""A topic's record is passed over only for a fault of its own, and then never silently."""

import errno
from multiprocessing.context import SpawnProcess

import pytest
from aiokafka import ConsumerRecord
from structlog.testing import capture_logs

from gateway.buffer.protocol import Full, Unavailable
from gateway.ingest.kafka.intake import TopicIntake
from gateway.ingest.kafka.report import ReceiverReport
from gateway.ingest.kafka.status import ReceiverStatus
from gateway.ingest.records import EventCleaner, Principal
from gateway.workers import LARGE_EVENT_BYTES
from tests.ingest.faults import BREAKS, KILLS, faulty_clean, faulty_environment
from tests.ingest.helpers import SECRET, as_bytes, holding

SMALL, LARGE = 0, LARGE_EVENT_BYTES + 1
MANY_TRIES = 7


class Partition:
    """Gives records to an intake as a group's member does, on a clock that the test moves."""

    def __init__(self, port):
        self.port = port
        self.report = ReceiverReport("spark", ReceiverStatus(type="kafka", url="", group=""))
        self.intake = TopicIntake(Principal("spark", ("orch*",)), port.receiver, port, self.report)
        self.positions = {0: 0}
        self.now = 0

    def poll(self, *jobs, size=SMALL):
        bodies = (as_bytes(holding(SECRET, job=job)).ljust(size) for job in jobs)
        self.intake.hold(
            [
                ConsumerRecord("events", 0, offset, 0, 0, None, body, None, 0, len(body), ())
                for offset, body in enumerate(bodies, self.positions[0])
            ]
        )

    async def problem(self, seconds_later=60):
        """Try to store, and return what blocks that."""
        self.now += seconds_later
        try:
            await self.intake.store(self.positions)
        except Unavailable as error:
            return str(error)
        return None

    @property
    def stored(self):
        return [event["job"]["name"] for event in self.port.events]


@pytest.fixture
def open_partition(port, monkeypatch, tmp_path):
    monkeypatch.setattr(EventCleaner, "clean", faulty_clean)
    monkeypatch.setenv("PYTHONPATH", faulty_environment(tmp_path)["PYTHONPATH"])

    async def start(**config):
        topic = {"type": "kafka", "bootstrap_servers": ["127.0.0.1:9"], "topic": "events"}
        made = Partition(await port(receivers={"spark": topic}, **config))
        monkeypatch.setattr("gateway.ingest.kafka.intake.monotonic", lambda: made.now)
        return made

    return start


@pytest.fixture
async def partition(open_partition):
    return await open_partition()


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("size", "validation"), [(SMALL, "repair"), (SMALL, "strict"), (LARGE, "repair")]
)
async def test_records_that_break_the_code_are_passed_over_without_a_pause_and_each_is_named(
    open_partition, size, validation
):
    partition = await open_partition(ingest={"validation": validation})
    partition.poll("before", BREAKS, BREAKS, "after", size=size)
    with capture_logs() as logs:
        assert await partition.problem() is None
    assert (partition.stored, partition.positions) == (["before", "after"], {0: 4})
    assert partition.report.status.refused == 2
    assert partition.port.metric("events_refused_total", reason="internal_error") == 2
    places = [f"events partition 0 offset {offset}" for offset in (1, 2)]
    notes = partition.port.receiver.refusals()[::-1]
    assert [note.sender for note in notes] == places
    assert [line["record"] for line in logs if line["event"] == "passed over a record"] == places
    assert "KeyError" in notes[0].detail
    assert SECRET not in str([logs, notes])


async def test_a_record_that_kills_the_process_holds_back_no_earlier_one_and_is_given_up(partition):
    partition.poll("before", KILLS, "after", size=LARGE)
    assert "events partition 0 offset 1" in await partition.problem()
    assert (partition.stored, partition.positions) == (["before"], {0: 1})
    for _ in range(3):
        partition.poll(KILLS, "after", size=LARGE)  # as after a rebalance
        assert await partition.problem()
    assert await partition.problem() is None
    assert (partition.stored, partition.positions) == (["before", "after"], {0: 3})
    [note] = partition.port.receiver.refusals()
    assert (note.reason, note.sender) == ("internal_error", "events partition 0 offset 1")
    assert "died" in note.detail


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EMFILE, "Too many open files")])
async def test_a_shortage_that_hits_one_record_gets_time_to_pass(partition, monkeypatch, error):
    def clean(cleaner, body):
        if b"hungry" in body:
            raise error
        return faulty_clean(cleaner, body)

    partition.poll("before", "hungry")
    with monkeypatch.context() as patch:
        patch.setattr(EventCleaner, "clean", clean)
        for _ in range(20):
            assert await partition.problem(seconds_later=0.5)
    assert partition.stored == ["before"]
    assert await partition.problem() is None
    assert (partition.stored, partition.report.status.refused) == (["before", "hungry"], 0)


@pytest.mark.parametrize(
    ("owner", "method", "error", "size"),
    [
        (EventCleaner, "clean", MemoryError(), SMALL),
        (EventCleaner, "clean", KeyError(), SMALL),
        (SpawnProcess, "start", OSError(errno.EAGAIN, "Resource temporarily unavailable"), LARGE),
    ],
)
async def test_a_failure_that_any_event_meets_skips_nothing_however_long_it_lasts(
    partition, monkeypatch, owner, method, error, size
):
    partition.poll("good", size=size)
    with monkeypatch.context() as patch, capture_logs() as logs:
        patch.setattr(owner, method, raising(error))
        for _ in range(MANY_TRIES):
            assert type(error).__name__ in await partition.problem()
    assert (partition.positions, len(logs)) == ({0: 0}, 1)
    assert await partition.problem() is None
    assert (partition.stored, partition.report.status.refused) == (["good"], 0)


async def test_a_process_that_dies_as_it_starts_is_not_the_fault_of_the_record(partition, tmp_path):
    (start_up := tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif '--multiprocessing-fork' in sys.orig_argv: os._exit(1)"
    )
    partition.poll("good", size=LARGE)
    for _ in range(MANY_TRIES):
        assert "died" in await partition.problem()
    start_up.unlink()
    assert await partition.problem() is None
    assert (partition.stored, partition.report.status.refused) == (["good"], 0)


@pytest.mark.parametrize("error", [Full("no room"), Unavailable("away"), KeyError(SECRET)])
async def test_a_record_that_the_buffer_fails_on_is_kept_and_holds_back_no_earlier_one(
    partition, error
):
    partition.port.fault = lambda records: any(r.summary.job == "kept" for r in records) and error
    partition.poll("before", BREAKS, "kept", "after")
    for _ in range(MANY_TRIES):
        assert SECRET not in await partition.problem()
    assert (partition.stored, partition.positions) == (["before"], {0: 2})
    partition.port.fault = lambda records: None
    assert await partition.problem() is None
    assert (partition.stored, partition.report.status.refused) == (["before", "kept", "after"], 1)
