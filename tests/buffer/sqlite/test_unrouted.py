"""Events that were accepted while there was no target."""

import json
import os
import time
from contextlib import closing, suppress

from gateway.buffer.engine import targets
from gateway.buffer.engine.events import event_row
from gateway.buffer.protocol import Full
from gateway.buffer.sqlite.file import connect_writer
from gateway.buffer.sqlite.formats import empty_buffer
from gateway.buffer.sqlite.salvage import rebuild
from tests.buffer.contract import OpensBuffers
from tests.buffer.support import backlog_becomes, consume, plan_for, record
from tests.discovery.support import path, writing, written
from tests.support.waiting import until


async def unrouted_count(buffer):
    return (await buffer.admin.status()).unrouted_events


class TestUnrouted(OpensBuffers):
    async def test_they_neither_expire_nor_give_way(self, reopen):
        buffer = await reopen([], buffer={"max_bytes": 2**20, "retention_hours": 1e-9})
        accepted = 0
        with suppress(Full):
            while accepted < 200:
                await buffer.append([record(number=accepted, noise=os.urandom(16384).hex())])
                accepted += 1
        assert 0 < accepted < 200
        store = buffer._store
        await store.writer.call(store.retention.tidy)
        assert await unrouted_count(buffer) == accepted
        buffer = await reopen()
        assert await consume(buffer.queue("a"), accepted) == {"job": list(range(accepted))}
        assert await unrouted_count(buffer) == 0

    async def test_a_hand_over_that_was_cut_short_is_completed(self, reopen, settings, monkeypatch):
        monkeypatch.setattr(targets, "_EVENTS_PER_STEP", 10)
        buffer = await reopen([])
        await buffer.append([record(number=n) for n in range(45)])
        with closing(connect_writer(settings["path"])) as db:
            assert targets.hand_over_some(db, ["a", "b"])
        buffer = await reopen(["a", "b"])
        for name in "ab":
            await backlog_becomes(buffer, name, pending=45, removed=False)
            assert await consume(buffer.queue(name), 45) == {"job": list(range(45))}

    async def test_those_that_an_earlier_release_kept_as_history_go_too(self, reopen, settings):
        settings["path"].mkdir()
        # As format 2 had them: the first went to a target, which was removed before the others.
        with closing(empty_buffer(2, settings["path"] / "buffer.db")) as db:
            db.execute("INSERT INTO targets (name, removed) VALUES ('old', 1)")
            for n in range(3):
                row = n + 1, time.time(), *event_row(record(number=n), deduplicating=True)[:-1]
                db.execute(f"INSERT INTO new_events VALUES ({','.join('?' * len(row))})", row)
            db.execute("INSERT INTO outcomes VALUES (1, 1, 'delivered', 0, '', '', NULL)")
        buffer = await reopen()
        await backlog_becomes(buffer, pending=2)
        assert await consume(buffer.queue("a"), 2) == {"job": [1, 2]}

    async def test_a_rebuilt_file_still_keeps_them(self, reopen, settings):
        buffer = await reopen([])
        await buffer.append([record(number=0)])
        buffer = await reopen([], buffer={"path": settings["path"].with_name("other")})
        rebuild.salvage(settings["path"], [])
        buffer = await reopen([])
        assert await unrouted_count(buffer) == 1
        await buffer.configure(plan_for(settings))
        assert await consume(buffer.queue("a"), 1) == {"job": [0]}


async def test_the_commands_show_them_and_a_reload_sends_them_named(gateway, backend):
    running, target = await gateway(targets={}), await backend()
    await running.accept(writing(path("t", "db.a")), writing(path("t"), number=1))
    assert any("first that is added" in each.get("warning", "") for each in running.logs())
    assert await running.metric("buffer_unrouted_events") == 2
    assert "2 events kept for the first target" in (await running.run("status")).stdout
    status = json.loads((await running.run("status", "--json")).stdout)
    assert (status["targets"], status["buffer"]["unrouted_events"]) == ({}, 2)
    assert "there is no target" in (await running.run("trace", "--job", "writer")).stdout
    assert len((await running.run("export")).stdout.splitlines()) == 2

    first = {"a": target.target(identifiers="gravitino")}
    running.write_config(rewrite={"metalake": "lake"}, targets=first)
    await until(lambda: len(target.events) == 2)
    assert written(target.events) == ["spark_catalog.db.a"] * 2
    assert await running.metric("buffer_unrouted_events") == 0
