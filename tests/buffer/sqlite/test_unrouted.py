"""Events that were accepted while there was no target."""

import json
import os
import sqlite3
from contextlib import closing, suppress

from gateway.buffer.protocol import Full
from gateway.buffer.sqlite import salvage, unrouted
from tests.buffer.contract import OpensBuffers
from tests.buffer.support import backlog_becomes, config_for, consume, record
from tests.discovery.support import path, writing, written
from tests.support.waiting import until


async def unrouted_count(buffer):
    return (await buffer.admin.status()).unrouted_events


def connect(settings):
    return closing(sqlite3.connect(settings["path"] / "buffer.db", isolation_level=None))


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
        await store.writer.call(store.space.tidy)
        assert await unrouted_count(buffer) == accepted
        buffer = await reopen()
        assert await consume(buffer.queue("a"), accepted) == {"job": list(range(accepted))}
        assert await unrouted_count(buffer) == 0

    async def test_a_hand_over_that_was_cut_short_is_completed(self, reopen, settings, monkeypatch):
        monkeypatch.setattr(unrouted, "_EVENTS_PER_STEP", 10)
        buffer = await reopen([])
        await buffer.append([record(number=n) for n in range(45)])
        with connect(settings) as db:
            assert unrouted.hand_over_some(db, ["a", "b"])
        buffer = await reopen(["a", "b"])
        for name in "ab":
            await backlog_becomes(buffer, name, pending=45, removed=False)
            assert await consume(buffer.queue(name), 45) == {"job": list(range(45))}

    async def test_those_that_an_earlier_release_kept_as_history_go_too(self, reopen, settings):
        buffer = await reopen(["old"])
        await buffer.append([record(number=0)])
        await consume(buffer.queue("old"), 1)
        await backlog_becomes(buffer, "old", delivered=1)
        with connect(settings) as db:  # all that such a release did for a config without targets
            db.execute("UPDATE targets SET removed = 1")
        await buffer.append([record(number=1), record(number=2)])
        buffer = await reopen()
        await backlog_becomes(buffer, pending=2)
        assert await consume(buffer.queue("a"), 2) == {"job": [1, 2]}

    async def test_a_rebuilt_file_still_keeps_them(self, reopen, settings):
        buffer = await reopen([])
        await buffer.append([record(number=0)])
        buffer = await reopen([], buffer={"path": settings["path"].with_name("other")})
        salvage.salvage(settings["path"], [])
        buffer = await reopen([])
        assert await unrouted_count(buffer) == 1
        await buffer.configure(config_for(settings))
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

    targets = {"a": target.target(identifiers="gravitino")}
    running.write_config(rewrite={"metalake": "lake"}, targets=targets)
    await until(lambda: len(target.events) == 2)
    assert written(target.events) == ["spark_catalog.db.a"] * 2
    assert await running.metric("buffer_unrouted_events") == 0
