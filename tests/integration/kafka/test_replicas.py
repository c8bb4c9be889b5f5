"""Several buffers on one topic: hand-overs, lost sessions and what they share."""

import asyncio

import pytest
from aiokafka.admin import NewPartitions

from gateway.buffer.admin import Conflict, DeadLetterQuery, EventQuery
from gateway.buffer.protocol import Unavailable
from tests.buffer.contract import letters
from tests.buffer.support import (
    DEAD,
    DELIVERED,
    backlog_becomes,
    config_for,
    consume,
    record,
    take,
)
from tests.integration.kafka.support import (
    Cable,
    committed,
    deliver,
    group_has,
    jobs_in,
    total,
)
from tests.support.waiting import until

JOBS = [job for partition in range(3) for job in jobs_in(partition)]


async def test_a_partition_moves_only_once_its_entries_are_back(replica):
    first = await replica()
    await first.append([record(job, n) for n in range(2) for job in JOBS])
    out = [await take(first.queue("a")) for _ in JOBS]
    second = await replica()
    await until(lambda: all(entry.withdrawn for entry in out))
    await asyncio.sleep(1)
    assert first.queue("a").take() is second.queue("a").take() is None
    for entry in out:
        first.queue("a").finish(entry, DELIVERED)
    second.queue("a").release(await take(second.queue("a")))
    seen = await deliver([first.queue("a"), second.queue("a")], total(3))
    assert seen == {job: [1] for job in JOBS}
    await backlog_becomes(second, pending=0, delivered=6)


async def test_a_replica_that_is_cut_off_stops_before_another_starts(replica, broker):
    async with Cable(broker.address) as cable:
        cut_off = await replica(bootstrap_servers=[cable.address], session_timeout_seconds=6)
        await cut_off.append([record(job, n) for n in range(2) for job in JOBS])
        under_way = await take(cut_off.queue("a"))
        cable.hold()
        other = await replica()
        first = await take(other.queue("a"))
        assert under_way.withdrawn
        assert cut_off.queue("a").take() is None
        other.queue("a").release(first)
        assert await consume(other.queue("a"), 6) == {job: [0, 1] for job in JOBS}

        # Its request reaches the target only now, after the job's newer event.
        cut_off.queue("a").finish(under_way, DELIVERED)
        cable.release()
        queues = [cut_off.queue("a"), other.queue("a")]
        repaired = await deliver(queues, lambda seen: 1 in seen[under_way.job])
        assert repaired[under_way.job] == [0, 1]
        await cut_off.close()


async def test_a_refused_event_that_is_written_later_is_never_sent(
    replica, broker, admin, settings
):
    direct = await replica()
    await group_has(admin, settings, 1)
    async with Cable(broker.address) as cable:
        slow = await replica([], bootstrap_servers=[cable.address], write_timeout_seconds=2)
        await slow.append([record("job", 0)])
        cable.hold()
        first, copy = await asyncio.gather(
            *(slow.append([record("job", 1)]) for _ in range(2)), return_exceptions=True
        )
        assert isinstance(first, Unavailable)
        assert isinstance(copy, Unavailable)
        [_, newest] = await direct.append([record("job", 1), record("job", 2)])
        cable.release()
        partition, offset = map(int, newest.id.split("-"))

        async def passed_the_late_record():
            return (await committed(admin, settings)).get(partition) == offset + 2

        assert await consume(direct.queue("a"), 3) == {"job": [0, 1, 2]}
        await until(passed_the_late_record)
        assert direct.queue("a").take() is None
        assert len(await direct.admin.search(EventQuery(job="job"), 10)) == 3
        await slow.close()


async def test_a_member_outlasts_many_sessions_with_an_entry_out(replica, admin, settings):
    buffer = await replica(session_timeout_seconds=3)
    await buffer.append([record()])
    await take(buffer.queue("a"))

    async def members():
        [response] = await admin.describe_consumer_groups([f"{settings['topic']}.a"])
        return [member[0] for member in response.groups[0][5]]

    [before] = await members()
    await asyncio.sleep(10)
    assert await members() == [before]


async def test_replicas_that_add_a_target_at_once_miss_nothing(replica, admin, settings):
    buffers = await asyncio.gather(*(replica() for _ in range(3)))

    async def add(buffer, job):
        await buffer.configure(config_for(settings, ["a", "b"]))
        await buffer.append([record(job, n) for n in range(3)])

    await asyncio.gather(*map(add, buffers, JOBS))
    await group_has(admin, settings, 3, "b")
    seen = await deliver([buffer.queue("b") for buffer in buffers], total(9))
    assert seen == {job: [0, 1, 2] for job in JOBS}


async def test_pauses_letters_and_replays_work_from_any_replica(replica):
    owner = await replica()
    queue = owner.queue("a")
    await owner.append([record(number=n) for n in range(3)])
    await consume(queue, 3, lambda _, n: DEAD if n == 1 else DELIVERED)
    elsewhere = await replica([])
    await letters(elsewhere, 1)
    await backlog_becomes(elsewhere, pending=0, delivered=2, dead_letters=1)

    await elsewhere.admin.set_paused("a", True)
    await until(lambda: queue.paused)
    assert (await elsewhere.admin.replay_dead_letters(DeadLetterQuery(), False)).queued == 2
    await backlog_becomes(elsewhere, pending=2, dead_letters=0, paused=True)
    assert queue.take() is None
    await elsewhere.admin.set_paused("a", False)
    assert await consume(queue, 2) == {"job": [1, 2]}
    await backlog_becomes(elsewhere, pending=0)


async def test_a_target_lives_while_any_replica_has_it(replica, admin, settings):
    old = await replica(["a", "b"])
    new = await replica(["a", "b"], session_timeout_seconds=2)
    await group_has(admin, settings, 2, "b")
    await new.configure(config_for(settings, ["a"]))
    await new.append([record(number=0)])
    assert await deliver([old.queue("b")], total(1)) == {"job": [0]}
    with pytest.raises(Conflict, match="every replica"):
        await new.admin.forget_target("b")

    await old.close()
    await new.append([record(number=1)])
    await until(lambda: new._state.registrations["b"].removed_at)
    await new.append([record(number=2)])
    await backlog_becomes(new, "b", removed=True, pending=1)


async def test_a_returning_target_skips_what_came_while_it_was_removed(replica, settings):
    buffer = await replica(["a", "b"])
    for n, targets in enumerate((["a"], ["a", "b"])):
        await buffer.append([record(number=n)])
        await buffer.configure(config_for(settings, targets))
    await buffer.append([record(number=2)])
    await backlog_becomes(buffer, "b", pending=2, removed=False)
    assert await consume(buffer.queue("b"), 2) == {"job": [0, 2]}
    _, missed, _ = await buffer.admin.search(EventQuery(), 3)
    assert list(missed.targets) == ["a"]


async def test_a_replica_without_targets_removes_none(replica):
    await (await replica()).close()
    await (await replica([])).append([record()])
    assert await consume((await replica()).queue("a"), 1) == {"job": [0]}


async def test_a_stopping_replica_waits_only_for_what_it_accepted(replica):
    buffer, elsewhere = await replica(), await replica([])
    queue = buffer.queue("a")
    await buffer.append([record(number=0)])
    await elsewhere.append([record(number=1)])
    own = await take(queue)
    assert not queue.drained
    queue.finish(own, DELIVERED)
    await take(queue)
    assert queue.drained


async def test_added_partitions_move_no_job(replica, admin, settings):
    before = await replica()
    first = await before.append([record(f"job-{n}", 0) for n in range(20)])
    await before.close()
    await admin.create_partitions({settings["topic"]: NewPartitions(7)})
    after = await replica()
    second = await after.append([record(f"job-{n}", 1) for n in range(20)])
    assert [r.id.split("-")[0] for r in first] == [r.id.split("-")[0] for r in second]
    assert await consume(after.queue("a"), 40) == {f"job-{n}": [0, 1] for n in range(20)}
    await group_has(admin, settings, 1)
