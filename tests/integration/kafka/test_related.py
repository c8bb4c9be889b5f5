"""Related events at the buffer's own interface: hand-overs, repairs, retention and floods."""

import msgspec
import pytest
from msgspec.structs import replace
from structlog.testing import capture_logs

from gateway.buffer.admin import DeadLetterQuery, EventQuery, NeedsForce
from gateway.buffer.kafka.checkpoint import MOST_JOBS
from gateway.buffer.kafka.event_record import EventRecord
from gateway.buffer.opening import open_buffer
from gateway.targets.registry import make_adapter
from gateway.transform.pipeline import Pipeline
from tests.buffer.contract import letters
from tests.buffer.support import (
    DEAD,
    DELIVERED,
    backlog_becomes,
    config_for,
    consume,
    number,
    record,
    take,
)
from tests.integration.kafka.support import Cable, deliver, expire, group_has, total
from tests.order.random_pipelines import table
from tests.support.waiting import until


@pytest.fixture
def settings(broker):
    return broker.buffer(partitions=1, write_timeout_seconds=30)


@pytest.fixture
def ordered(replica, settings):
    """Like `replica`, with the ordering that delivery would give target a."""

    async def start(**changes):
        buffer = await replica(**changes)
        pipeline = Pipeline(config_for(settings).targets["a"], None, make_adapter)
        buffer.queue("a").order_by(pipeline.order, lambda _: None)
        return buffer

    return start


def using(job, n, name):
    return record(job, n, inputs=[table(name)], outputs=[])


async def in_turn(queue, count):
    """Finish that many entries, and return their numbers in the order handed out."""
    seen = []
    await consume(queue, count, lambda _, n: seen.append(n) or DELIVERED)
    return seen


async def test_a_flood_is_passed_and_drained_within_the_budget(ordered):
    buffer = await ordered(read_ahead_bytes=50_000)
    queue = buffer.queue("a")
    await buffer.append([using("flood", n, "t") for n in range(2000)])
    stuck = await take(queue)
    await buffer.append([using("related", 2000, "t"), using("unrelated", 2001, "u")])
    assert await in_turn(queue, 1) == [2001]
    queue.release(stuck)
    bodies, seen = queue._leased.partitions[0].bodies, []
    await consume(queue, 2001, lambda _, n: seen.append((n, bodies.bytes)) or DELIVERED)
    assert [n for n, _ in seen] == list(range(2001))
    assert max(held for _, held in seen) < 55_000


async def test_events_stored_without_footprints_are_ordered_by_their_bodies(
    ordered, stranger, settings
):
    queue = (await ordered()).queue("a")
    for each in (using("x", 0, "t"), using("y", 1, "t"), using("z", 2, "u")):
        fields = msgspec.structs.astuple(EventRecord.of(each, 0, 2**60))[:12]
        await stranger.send_and_wait(
            settings["topic"], b"\xffLGW\1" + msgspec.msgpack.encode(fields)
        )
    first = await take(queue)
    assert await in_turn(queue, 1) == [2]
    queue.release(first)
    assert await in_turn(queue, 2) == [0, 1]


async def test_a_hand_over_repeats_nothing_however_many_jobs_wait(ordered, replica):
    buffer, jobs = await ordered(), [f"job-{n}" for n in range(3 * MOST_JOBS)]
    await buffer.append([using(job, n, job) for n in range(2) for job in jobs])
    await backlog_becomes(buffer, pending=2 * len(jobs))
    before = await consume(buffer.queue("a"), len(jobs) + 100)
    await backlog_becomes(await replica([]), pending=len(jobs) - 100)
    later = await consume(buffer.queue("a"), 20)
    await buffer.close()

    buffer = await ordered()
    after = await consume(buffer.queue("a"), len(jobs) - 120)
    for job in jobs:
        assert [n for seen in (before, later, after) for n in seen.get(job, ())] == [0, 1]
    await backlog_becomes(buffer, pending=0)


async def test_the_last_delivered_event_moves_with_the_partition(ordered):
    first = await ordered()
    await first.append([using(job, n, "t") for n, job in enumerate("xyz")])
    await consume(first.queue("a"), 2)
    lent = await first.queue("a").last_delivered()
    await first.close()
    assert lent.withdrawn
    assert await first.queue("a").last_delivered() is None
    queue = (await ordered()).queue("a")
    assert await number(queue, await until(queue.last_delivered)) == 1


async def test_a_stray_request_is_followed_by_its_relatives_again(ordered, broker):
    async with Cable(broker.address) as cable:
        cut_off = await ordered(bootstrap_servers=[cable.address], session_timeout_seconds=3)
        await cut_off.append([using("x", 0, "t"), using("y", 1, "t"), using("z", 2, "u")])
        under_way = await take(cut_off.queue("a"))
        cable.hold()
        other = await ordered()
        assert sorted(await in_turn(other.queue("a"), 3)) == [0, 1, 2]

        cut_off.queue("a").finish(under_way, DELIVERED)
        cable.release()
        repaired = await deliver([cut_off.queue("a"), other.queue("a")], total(2))
        assert list(repaired.items()) == [("x", [0]), ("y", [1])]
        await backlog_becomes(other, pending=0)
        await cut_off.close()


async def test_the_owner_adds_the_relatives_that_a_replica_without_the_target_cannot(
    ordered, replica
):
    owner = await ordered()
    await owner.append([using("x", 0, "t"), using("y", 1, "t"), using("z", 2, "u")])
    await consume(owner.queue("a"), 3)
    elsewhere = await replica([])
    await backlog_becomes(elsewhere, pending=0)
    await elsewhere.admin.replay("a", EventQuery(job="x"), False)
    assert await in_turn(owner.queue("a"), 2) == [0, 1]
    await backlog_becomes(owner, pending=0)


async def test_an_expired_letter_takes_along_related_letters_and_events(ordered, admin, settings):
    buffer = await ordered()
    names = {"x": "t", "y": "t", "other": "u", "z": "t", "last": "u"}
    await buffer.append([using(job, n, name) for n, (job, name) in enumerate(names.items())])
    await consume(buffer.queue("a"), 5, lambda _, n: DEAD if n < 3 else DELIVERED)
    [chosen] = [each for each in await letters(buffer, 3) if each.summary.job == "x"]
    await expire(admin, settings, 0, before=3)
    query = DeadLetterQuery(ids=(chosen.id,))
    with pytest.raises(NeedsForce):
        await buffer.admin.replay_dead_letters(query, False, dry_run=True)
    assert (await buffer.admin.replay_dead_letters(query, True, dry_run=True)).queued == 3
    await backlog_becomes(buffer, pending=0, dead_letters=3)
    assert (await buffer.admin.replay_dead_letters(query, True)).queued == 3
    assert await in_turn(buffer.queue("a"), 3) == [0, 1, 3]
    await backlog_becomes(buffer, pending=0, dead_letters=1, dropped=0)


async def test_a_purged_letter_stays_purged_until_its_event_is_replayed(ordered, admin, settings):
    buffer = await ordered()
    queue = buffer.queue("a")
    await buffer.append([record(number=n) for n in range(3)])
    await consume(queue, 3, lambda _, n: DEAD if n < 2 else DELIVERED)
    second, _ = await letters(buffer, 2)

    async def state():
        return (await buffer.admin.event(second.event_id))[0].targets["a"].state

    await buffer.admin.purge_dead_letters(DeadLetterQuery(ids=(second.id,)))
    assert (await buffer.admin.replay_dead_letters(DeadLetterQuery(), False)).queued == 2
    assert await in_turn(queue, 2) == [0, 2]
    assert await state() == "purged"
    await buffer.admin.replay("a", EventQuery(job="job"), False)
    await consume(queue, 3, lambda _, n: DELIVERED if n else DEAD)
    await letters(buffer, 1)
    await backlog_becomes(buffer, pending=0)
    assert await state() == "done"

    await buffer.admin.purge_dead_letters(DeadLetterQuery())
    await expire(admin, settings, 0, before=3)
    await buffer._targets.tidy()
    assert not buffer._state.targets["a"].purged


async def test_an_event_for_other_targets_is_not_pending_at_a_paused_one(ordered, admin, settings):
    buffer = await ordered()
    await buffer.admin.set_paused("a", True)
    await buffer.append([record(), replace(record(number=1), targets=("b",)), record(number=2)])
    await group_has(admin, settings, 1)
    await backlog_becomes(buffer, pending=2)
    assert len([body async for body in buffer.admin.export("a", False)]) == 2
    await buffer.admin.set_paused("a", False)
    assert await in_turn(buffer.queue("a"), 2) == [0, 2]


async def test_start_up_warns_by_the_partitions_that_the_topic_has(broker):
    async def warnings(buffer, order):
        with capture_logs() as logs:
            await (await open_buffer(config_for(buffer, {"a": {"order": order}}))).close()
        return [each["concern"] for each in logs if "in order" in each.get("concern", "")]

    several, one = broker.buffer(partitions=2), broker.buffer(partitions=1)
    assert await warnings(several, "job") == await warnings(one, "related") == []
    assert await warnings(one | {"partitions": 2}, "related") == []
    [warning] = await warnings(several | {"partitions": 1}, "related")
    assert "has 2 partitions: only each job's own events reach a in order" in warning
