"""What every buffer must do.

A subclass supplies the fixture `settings`: the config's `buffer` section, naming fresh storage.
"""

import asyncio
import json
import time
from datetime import datetime

import pytest
from msgspec.structs import replace

from gateway.buffer.admin import (
    Conflict,
    DeadLetterQuery,
    EventQuery,
    FootprintFilter,
    NotFound,
    footprint_id,
)
from gateway.buffer.factory import open_inspector
from gateway.buffer.protocol import Outcome
from tests.buffer.support import (
    DEAD,
    DELIVERED,
    backlog_becomes,
    config_for,
    consume,
    number,
    open_delivering,
    plan_for,
    record,
    run_of,
    take,
)
from tests.support.events import number_of
from tests.support.waiting import until


async def letters(buffer, count, **query):
    async def listed():
        found = await buffer.admin.dead_letters(DeadLetterQuery(**query), 100)
        return len(found) == count and [found]

    return (await until(listed, what=f"{count} dead letters"))[0]


class OpensBuffers:
    @pytest.fixture
    async def reopen(self, settings):
        """`await reopen(...)` closes the buffer if it is open, and opens it on the same storage."""
        opened = []

        async def reopen(targets=("a",), buffer=None, **sections):
            if opened:
                await opened.pop().close()
            config = config_for({**settings, **(buffer or {})}, targets, **sections)
            opened.append(await open_delivering(config))
            return opened[0]

        yield reopen
        if opened:
            await opened.pop().close()


class BufferContract(OpensBuffers):
    async def test_each_target_gets_every_job_in_order(self, reopen):
        buffer = await reopen(["a", "b"])
        for n in range(20):
            await asyncio.gather(*(buffer.append([record(job, n)]) for job in "xyz"))
        for target in "ab":
            assert await consume(buffer.queue(target), 60) == {j: list(range(20)) for j in "xyz"}
            await backlog_becomes(buffer, target, pending=0)

    async def test_an_entry_describes_its_record(self, reopen):
        buffer = await reopen()
        sent = record("jöb ✓", replay="token")
        await buffer.append([sent])
        entry = await take(buffer.queue("a"))
        assert (entry.job, entry.run_id) == ("jöb ✓", sent.summary.run_id)
        assert (entry.key_name, entry.size, entry.replay) == ("spark", sent.size, "token")
        assert abs(entry.accepted_at - time.time()) < 120
        assert await buffer.queue("a").load(entry) == sent.packed
        buffer.queue("a").release(entry)

    async def test_a_job_has_one_entry_out_while_others_pass(self, reopen):
        buffer = await reopen()
        queue = buffer.queue("a")
        await buffer.append([record("stuck", 0), record("stuck", 1)])
        first = await take(queue)
        await buffer.append([record(f"other-{n}") for n in range(30)])
        assert "stuck" not in await consume(queue, 30)
        assert queue.take() is None
        queue.release(first)
        assert await consume(queue, 2) == {"stuck": [0, 1]}

    async def test_only_a_pending_event_can_be_given_up_wherever_it_is(self, reopen):
        buffer = await reopen()
        queue = buffer.queue("a")
        receipts = await buffer.append([record(number=n) for n in range(5)])
        await consume(queue, 1)
        out = await take(queue)
        assert queue.behind([out]) == [{"job": 3}]
        for each in (receipts[3], receipts[1]):
            queue.give_up(await queue.pending(each.id), DEAD)
        for event_id in (receipts[0].id, receipts[1].id, "no such id"):
            with pytest.raises(Conflict, match="is not pending at a"):
                await queue.pending(event_id)
        assert queue.withdrawn == [out]
        queue.release(out)
        assert await consume(queue, 2) == {"job": [2, 4]}
        await backlog_becomes(buffer, pending=0, dead_letters=2)

    async def test_the_latest_dead_letters_are_counted_across_a_restart(self, reopen):
        buffer = await reopen()
        outcomes = [DEAD, DELIVERED, DEAD, Outcome("skipped", "throttled"), DEAD, DEAD, DELIVERED]
        await buffer.append([record(number=n) for n in range(7)])
        await consume(buffer.queue("a"), 5, lambda _, n: outcomes[n])
        await backlog_becomes(buffer, dead_in_a_row=2)
        buffer = await reopen()
        for expected in (3, 0):
            await consume(buffer.queue("a"), 1, lambda _, n: outcomes[n])
            await backlog_becomes(buffer, dead_in_a_row=expected)

    async def test_what_is_unfinished_comes_back_after_a_restart(self, reopen):
        buffer = await reopen()
        await buffer.append([record(number=n) for n in range(6)])
        await consume(buffer.queue("a"), 3)
        buffer.queue("a").release(await take(buffer.queue("a")))
        buffer = await reopen()
        assert await consume(buffer.queue("a"), 3) == {"job": [3, 4, 5]}
        await backlog_becomes(buffer, pending=0)

    async def test_a_duplicate_is_stored_once_but_a_replay_is_not_one(self, reopen):
        buffer = await reopen()
        copies = await asyncio.gather(*(buffer.append([record()]) for _ in range(6)))
        assert len({receipt.id for [receipt] in copies}) == 1
        assert sum(receipt.duplicate for [receipt] in copies) == 5
        await buffer.append([record(replay="token"), record(number=1), record(number=1)])
        assert await consume(buffer.queue("a"), 3) == {"job": [0, 0, 1]}
        await backlog_becomes(buffer, pending=0)

    async def test_the_duplicate_check_can_be_turned_off(self, reopen):
        buffer = await reopen(ingest={"deduplicate_seconds": 0})
        await buffer.append([record(), record()])
        assert await consume(buffer.queue("a"), 2) == {"job": [0, 0]}

    async def test_a_target_added_later_starts_from_now(self, reopen, settings):
        buffer = await reopen()
        await buffer.append([record(number=0)])
        await buffer.configure(plan_for(settings, ["a", "b"]))
        await buffer.append([record(number=1)])
        assert await consume(buffer.queue("b"), 1) == {"job": [1]}
        assert await consume(buffer.queue("a"), 2) == {"job": [0, 1]}

    async def test_what_came_with_no_target_goes_to_the_first_ones(self, reopen, settings):
        buffer = await reopen([])
        await buffer.append([record(number=0)])
        buffer = await reopen([])
        await buffer.append([record(number=1)])
        assert (await buffer.admin.status()).targets == {}
        await buffer.configure(plan_for(settings, ["a", "b"]))
        await buffer.configure(plan_for(settings, ["a", "b", "c"]))
        await buffer.append([record(number=2)])
        for name in "ab":
            assert await consume(buffer.queue(name), 3) == {"job": [0, 1, 2]}
        assert await consume(buffer.queue("c"), 1) == {"job": [2]}

    async def test_what_came_after_the_last_target_left_goes_to_the_next(self, reopen, settings):
        buffer = await reopen(["a", "b"])
        await buffer.append([record(number=0)])
        await buffer.configure(plan_for(settings, []))
        await buffer.append([record(number=1)])
        buffer = await reopen(["b", "c"])
        await buffer.append([record(number=2)])
        assert await consume(buffer.queue("b"), 3) == {"job": [0, 1, 2]}
        assert await consume(buffer.queue("c"), 2) == {"job": [1, 2]}

    async def test_a_removed_target_keeps_its_backlog(self, reopen):
        buffer = await reopen(["a", "b"])
        await buffer.append([record(number=n) for n in range(3)])
        buffer = await reopen(["a"])
        await backlog_becomes(buffer, "b", removed=True, pending=3)
        buffer = await reopen(["a", "b"])
        assert await consume(buffer.queue("b"), 3) == {"job": [0, 1, 2]}

    async def test_only_a_removed_target_can_be_forgotten(self, reopen):
        buffer = await reopen(["a", "b"])
        await buffer.append([record(number=n) for n in range(3)])
        buffer = await reopen(["a"])
        with pytest.raises(Conflict):
            await buffer.admin.forget_target("a")
        with pytest.raises(NotFound):
            await buffer.admin.forget_target("c")
        assert await buffer.admin.forget_target("b") == 3
        assert list((await buffer.admin.status()).targets) == ["a"]

    async def test_a_pause_survives_a_restart(self, reopen):
        buffer = await reopen(["a", "b"])
        await buffer.admin.set_paused("a", True)
        buffer = await reopen(["a", "b"])
        await buffer.append([record()])
        await consume(buffer.queue("b"), 1)
        await backlog_becomes(buffer, paused=True, pending=1)
        assert buffer.queue("a").halted
        assert buffer.queue("a").take() is None
        await buffer.admin.set_paused("a", False)
        assert await consume(buffer.queue("a"), 1) == {"job": [0]}

    async def test_run_state_is_kept_with_the_outcome(self, reopen):
        buffer = await reopen(["a", "b"])
        await buffer.append([record()])
        run_id = run_of(record())
        assert await buffer.queue("a").run_state(run_id) is None
        await consume(buffer.queue("a"), 1, lambda *_: Outcome("delivered", run_state=b"state"))
        assert await buffer.queue("a").run_state(run_id) == b"state"
        assert await buffer.queue("b").run_state(run_id) is None

    async def test_states_under_other_keys_are_kept_with_the_outcome(self, reopen):
        buffer = await reopen(["a", "b"])
        await buffer.append([record()])
        outcome = Outcome("skipped", other_states=(("job:1", b"state"),))
        await consume(buffer.queue("a"), 1, lambda *_: outcome)
        assert await buffer.queue("a").run_state("job:1") == b"state"
        assert await buffer.queue("b").run_state("job:1") is None

    async def test_the_latest_states_are_there_for_the_next_event_after_a_restart(self, reopen):
        buffer = await reopen(["a", "b"])
        await buffer.append([record(number=n) for n in range(3)])

        def outcome(_, number):
            state = b"state %d" % number
            return Outcome("skipped", run_state=state, other_states=(("job:1", state),))

        await consume(buffer.queue("a"), 2, outcome)
        buffer = await reopen(["a", "b"])
        for target, expected in (("a", b"state 1"), ("b", None)):
            queue = buffer.queue(target)
            entry = await take(queue)
            assert await queue.run_state(entry.run) == await queue.run_state("job:1") == expected
            queue.release(entry)

    async def test_a_dead_letter_keeps_the_event_and_the_answer(self, reopen):
        buffer = await reopen()
        await buffer.append([record(number=7)])
        await consume(buffer.queue("a"), 1, lambda *_: DEAD)
        await letters(buffer, 1)
        buffer = await reopen()
        [letter] = await letters(buffer, 1)
        assert (letter.target, letter.status, letter.reason) == ("a", 422, "rejected")
        assert (letter.detail, letter.summary.job) == ("no such field", "job")
        stored, body = await buffer.admin.event(letter.event_id)
        assert number_of(json.loads(body)) == 7
        assert stored.targets["a"].state == "dead"
        await backlog_becomes(buffer, pending=0, dead_letters=1)

    async def test_dead_letters_are_chosen_paged_and_purged(self, reopen):
        buffer = await reopen(["a", "b"])
        await buffer.append([record(job) for job in "xyz"])
        await consume(buffer.queue("a"), 3, lambda *_: DEAD)
        await consume(buffer.queue("b"), 3, lambda *_: Outcome("dead", "poison", "", 500))
        everything = await letters(buffer, 6)
        page = await buffer.admin.dead_letters(DeadLetterQuery(), 2, everything[1].id)
        assert page == everything[2:4]
        for reason in ("rejected", "422", "such field"):
            assert {letter.target for letter in await letters(buffer, 3, reason=reason)} == {"a"}
        await letters(buffer, 0, since=time.time() + 60)
        [one, *_] = await letters(buffer, 3, target="a")
        assert await buffer.admin.purge_dead_letters(DeadLetterQuery(ids=(one.id,))) == 1
        assert await buffer.admin.purge_dead_letters(DeadLetterQuery(target="b")) == 3
        await letters(buffer, 2)

    async def test_a_reason_matches_in_any_letter_case(self, reopen):
        buffer = await reopen()
        details = {"x": "No Such Field", "y": "Ungültige Größe", "z": "ΟΔΟΣΤΡΩΜΑ"}
        await buffer.append([record(job) for job in details])
        await consume(buffer.queue("a"), 3, lambda job, _: Outcome("dead", "poison", details[job]))
        await letters(buffer, 3)
        expected = {"no such": "x", "UNGÜLTIG": "y", "grösse": "y", "οδος": "z", "Poison": "xyz"}
        for reason, jobs in (expected | {"": "xyz", "None": "", "%": ""}).items():
            found = await buffer.admin.dead_letters(DeadLetterQuery(reason=reason), 10)
            assert sorted(letter.summary.job for letter in found) == list(jobs), reason

    async def test_a_search_matches_in_any_letter_case(self, reopen):
        buffer = await reopen()
        await buffer.append([record(job) for job in ("Straße", "MASSE", "ΟΔΟΣΤΡΩΜΑ")])
        for text, job in {"STRASSE": "Straße", "maße": "MASSE", "οδος": "ΟΔΟΣΤΡΩΜΑ"}.items():
            found = await buffer.admin.search(EventQuery(text=text), 10)
            assert [event.summary.job for event in found] == [job], text

    async def test_a_dead_letter_is_replayed_with_the_rest_of_its_run(self, reopen):
        buffer = await reopen()
        queue = buffer.queue("a")
        await buffer.append([record(job, n) for n in range(4) for job in "xy"])
        await consume(queue, 8, lambda job, n: DEAD if (job, n) == ("x", 1) else DELIVERED)
        [letter] = await letters(buffer, 1)
        replayed = await buffer.admin.replay_dead_letters(DeadLetterQuery(ids=(letter.id,)), False)
        assert (replayed.chosen, replayed.jobs) == (1, 1)
        await buffer.append([record("x", 4)])
        assert await consume(queue, 4) == {"x": [1, 2, 3, 4]}
        await letters(buffer, 0)
        await backlog_becomes(buffer, pending=0)

    async def test_a_replay_backfills_a_new_target_and_survives_a_restart(self, reopen):
        buffer = await reopen()
        await buffer.append([record(job, n) for n in range(3) for job in "xy"])
        await consume(buffer.queue("a"), 6)
        buffer = await reopen(["a", "b"])
        await buffer.admin.replay("b", EventQuery(since=0, job="x"), False)
        buffer = await reopen(["a", "b"])
        entry = await take(buffer.queue("b"))
        assert entry.replay
        buffer.queue("b").release(entry)
        assert await consume(buffer.queue("b"), 3) == {"x": [0, 1, 2]}

    async def test_an_event_on_its_way_during_a_replay_comes_again_after_it(self, reopen):
        buffer = await reopen()
        queue = buffer.queue("a")
        await buffer.append([record(number=n) for n in range(3)])
        await consume(queue, 2)
        on_its_way = await take(queue)
        replay = asyncio.create_task(buffer.admin.replay("a", EventQuery(since=0), False))
        await until(lambda: on_its_way.withdrawn)
        assert queue.take() is None
        queue.finish(on_its_way, DELIVERED)
        await replay
        again = []
        for _ in range(3):
            entry = await take(queue)
            again.append((await number(queue, entry), bool(entry.replay)))
            queue.finish(entry, DELIVERED)
        assert again == [(0, True), (1, True), (2, True)]

    async def test_search_finds_a_run_a_job_or_part_of_a_name(self, reopen):
        buffer = await reopen()
        await buffer.append([record(job, n) for n in range(2) for job in ("Äpfel.press", "pears")])
        run_id = record("pears").summary.run_id

        async def jobs(**query):
            found = await buffer.admin.search(EventQuery(**query), 10)
            return [event.summary.job for event in found]

        assert await jobs(run_id=run_id) == await jobs(text=run_id[:8]) == ["pears"] * 2
        assert await jobs(job="Äpfel.press") == await jobs(text="äPFEL") == ["Äpfel.press"] * 2
        assert await jobs(text="%") == await jobs(job="pear") == []
        newer, older = await buffer.admin.search(EventQuery(job="pears"), 10)
        assert newer.summary.event_time > older.summary.event_time
        assert newer.targets["a"].state == "pending"
        with pytest.raises(NotFound):
            await buffer.admin.event("no such id")

    async def test_first_uses_keep_their_order_and_time_across_pages(self, reopen, monkeypatch):
        monkeypatch.setattr("gateway.buffer.engine.footprints._HEADS_PER_SORT", 2)
        buffer, uses = await reopen(), ["y spark", "y spark", "x dbt", "y spark", "y dbt", "x dbt"]
        for second, (job, key) in enumerate(map(str.split, uses)):
            await buffer.append([replace(record(job, second), key_name=key)])
        await consume(buffer.queue("a"), len(uses))
        times = [each.accepted_at for each in await buffer.admin.search(EventQuery(), 9)][::-1]
        x, y = (footprint_id(record(job).footprint) for job in "xy")
        expected = [(y, "spark", times[0]), (x, "dbt", times[2]), (y, "dbt", times[4])]
        assert await buffer.admin.first_uses() == expected

    async def test_retained_events_are_counted_found_and_exported_by_footprint(self, reopen):
        buffer = await reopen()
        wide = [{"namespace": "s3://barn", "name": f"{n:0100}"} for n in range(3000)]
        abroad = replace(record("x", 3), summary=replace(record("x", 3).summary, namespace="far"))
        records = [record("x", 0, event_type="START"), record("x", 1), record("y", 2, inputs=wide)]
        await buffer.append([*records, abroad])
        await consume(buffer.queue("a"), 4)
        assert {
            (each.content, group.event_type): group.events
            async for page in buffer.admin.footprints()
            for each in page
            for group in each.groups
        } == {
            (records[0].footprint, "START"): 1,
            (records[0].footprint, "COMPLETE"): 2,
            (records[2].footprint, "COMPLETE"): 1,
        }

        async def seconds(among, limit=9, **query):
            found = await buffer.admin.search_among(EventQuery(**query), among, limit)
            return [datetime.fromisoformat(each.summary.event_time).second for each in found]

        x, _, y = (FootprintFilter(frozenset([footprint_id(each.footprint)])) for each in records)
        assert (await seconds(x), await seconds(x, 2), await seconds(y)) == ([3, 1, 0], [3, 1], [2])
        assert await seconds(x, job_namespace="far") == [3]
        assert await seconds(FootprintFilter(run_ids=frozenset([records[2].summary.run_id]))) == [2]
        exported = [number_of(json.loads(body)) async for body in buffer.admin.export_all()]
        assert sorted(exported) == [0, 1, 2, 3]

    async def test_pending_events_can_be_exported_without_a_gateway(self, settings):
        config = config_for(settings, ["a", "b"])
        buffer = await open_delivering(config)
        await buffer.append([record(number=n) for n in range(4)])
        await consume(buffer.queue("a"), 3)
        await consume(buffer.queue("b"), 1)
        await buffer.close()
        inspector = await open_inspector(config)
        try:
            for target, expected in ((None, [1, 2, 3]), ("a", [3])):
                bodies = [body async for body in inspector.export(target, False)]
                assert [number_of(json.loads(body)) for body in bodies] == expected
            assert (await inspector.status()).targets["b"].pending == 3
        finally:
            await inspector.close()
