"""The file: who may open it, which formats, and what survives in it."""

import sqlite3
from contextlib import closing

import pytest

from gateway.buffer.admin import EventQuery
from gateway.buffer.engine import replays
from gateway.buffer.factory import open_buffer, open_inspector
from gateway.buffer.order.replay_plan import ReplayPlan
from gateway.buffer.protocol import CannotOpen, Outcome
from gateway.buffer.sqlite.database import SqliteDatabase
from gateway.events.relations import JobOrder
from tests.buffer.contract import OpensBuffers
from tests.buffer.support import DEAD, DELIVERED, config_for, consume, record


async def closed_buffer(settings, records=()):
    buffer = await open_buffer(config_for(settings))
    if records:
        await buffer.append(records)
        await consume(buffer.queue("a"), len(records))
    await buffer.close()
    return closing(sqlite3.connect(settings["path"] / "buffer.db", isolation_level=None))


@pytest.mark.parametrize("opener", [open_buffer, open_inspector])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 4", "format 4, written by a newer gateway"),
        ("PRAGMA application_id = 7", "is not a Lineage Gateway buffer"),
    ],
)
async def test_a_file_that_is_not_ours_to_read_is_refused(settings, opener, damage, message):
    with await closed_buffer(settings) as db:
        db.execute(damage)
    with pytest.raises(CannotOpen, match=message):
        await opener(config_for(settings))


async def test_a_file_that_is_no_database_is_refused_and_left_alone(settings):
    settings["path"].mkdir()
    file = settings["path"] / "buffer.db"
    file.write_text("precious " * 100)
    with pytest.raises(CannotOpen, match="not a database"):
        await open_buffer(config_for(settings))
    assert file.read_text() == "precious " * 100


async def test_inspecting_creates_nothing(settings):
    with pytest.raises(CannotOpen, match="there is no buffer in"):
        await open_inspector(config_for(settings))
    assert not settings["path"].exists()


class TestFile(OpensBuffers):
    async def test_a_second_gateway_is_locked_out(self, reopen, settings):
        await reopen()
        with pytest.raises(CannotOpen, match="locked by another gateway"):
            await open_buffer(config_for(settings))

    async def test_a_replay_that_was_cut_short_is_completed_first(self, reopen, settings):
        with await closed_buffer(settings, [record(number=n) for n in range(1200)]) as db:
            plan = ReplayPlan("a", JobOrder(), None)
            plan.whole.extend(range(1, 1201))
            replays.store_plan(SqliteDatabase(db), 1, plan, False, "")
            assert replays.advance(SqliteDatabase(db), 1)
            assert db.execute("SELECT count(*) FROM pending").fetchone() == (500,)
        buffer = await reopen()
        await buffer.append([record(number=1200)])
        assert await consume(buffer.queue("a"), 1201) == {"job": list(range(1201))}

    async def test_history_says_what_became_of_each_event(self, reopen):
        buffer = await reopen()
        receipts = await buffer.append([record(number=n) for n in range(5)])
        outcomes = [DELIVERED, Outcome("skipped", "filter", "not a prod job"), DEAD]
        await consume(buffer.queue("a"), 3, lambda _, n: outcomes[n])
        buffer = await reopen()
        events = await buffer.admin.search(EventQuery(run_id=record().summary.run_id), 10)
        delivered, skipped, dead, head, behind = (event.targets["a"] for event in events[::-1])
        assert delivered.state == "delivered"
        assert delivered.at >= events[-1].accepted_at
        assert (skipped.state, skipped.detail) == ("skipped", "not a prod job")
        assert (dead.state, dead.status, dead.dead_letter) == ("dead", 422, "1")
        assert (head.state, head.behind) == ("pending", None)
        assert (behind.state, behind.behind) == ("pending", receipts[3].id)
