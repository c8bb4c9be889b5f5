"""One page is lost, of each kind that the file has."""

import asyncio
import gzip
import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from gateway.buffer.admin import EventQuery, NeedsForce
from gateway.buffer.factory import open_buffer, open_inspector
from gateway.buffer.protocol import CannotOpen
from gateway.buffer.sqlite.salvage import rebuild, repair
from gateway.buffer.sqlite.salvage.damaged_file import open_damaged
from gateway.events.packing import unpack_or_empty
from tests.buffer import released
from tests.buffer.contract import OpensBuffers, letters
from tests.buffer.sqlite.damaging import (
    EVENTS,
    PAGE,
    SETTLED,
    events_on_leaf,
    fill,
    numbered,
    pages_of,
    zero,
)
from tests.buffer.support import DELIVERED, backlog_becomes, config_for, consume, record, take
from tests.support.events import number_of
from tests.support.waiting import until

PENDING = list(range(SETTLED, EVENTS))
WITH_INTERIOR = ("events", "pending", "heads", "events_by_job", "events_by_run", "seen_by_digest")
OTHERS = ("footprints", "event_groups", "outcomes", "dead_letters", "settled", "seen", "targets")
OTHERS += ("totals", "run_states", "sqlite_sequence", "sqlite_autoindex_targets_1", "sqlite_schema")
OTHERS += ("latest", "latest_jobs", "latest_totals")
HARMLESS = [
    *((tree, "internal") for tree in WITH_INTERIOR),
    *((tree, "leaf") for tree in (*WITH_INTERIOR[1:], *OTHERS)),
    ("the first page", 1),
    ("the pointer map", 2),
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return asyncio.run(fill({"type": "sqlite", "path": tmp_path_factory.mktemp("filled")}))


@pytest.fixture
def file(filled, settings):
    shutil.copytree(filled.parent, settings["path"])
    return settings["path"] / "buffer.db"


def damage(file, tree, kind):
    zero(file, kind if isinstance(kind, int) else pages_of(file, tree, kind)[0][0])


async def exported(settings):
    inspector = await open_inspector(config_for(settings))
    bodies = [body async for body in inspector.export(None, False)]
    await inspector.close()
    return [number_of(json.loads(body)) if body else None for body in bodies]


def in_each_job(numbers):
    return sorted(numbers, key=lambda n: n % 3)


async def deliver(buffer, count):
    """Return the numbers of the events that are whole, each job's in the order handed out."""
    queue, seen = buffer.queue("a"), []
    for _ in range(count):
        entry = await take(queue)
        if body := unpack_or_empty(await queue.load(entry)):
            seen.append(number_of(json.loads(body)))
        queue.finish(entry, DELIVERED)
    return in_each_job(seen)


def assert_sound(file):
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(("tree", "kind"), HARMLESS)
async def test_a_page_without_events_loses_none(file, settings, tree, kind):
    damage(file, tree, kind)
    assert await exported(settings) == PENDING
    rebuild.salvage(settings["path"], ["a"])
    assert_sound(file)
    assert await exported(settings) == PENDING
    buffer = await open_buffer(config_for(settings))
    status = await buffer.admin.status()
    [letter] = await letters(buffer, 1)
    [receipt] = await buffer.append([numbered(EVENTS)])
    await buffer.close()
    assert (status.lost_events, status.targets["a"].pending) == (0, len(PENDING))
    assert (letter.event_id, receipt.id) == ("6", str(EVENTS + 1))


@pytest.mark.parametrize("page_type", [2, 5, 10, 13])
async def test_a_page_of_noise_is_no_worse_than_one_of_zeros(file, settings, page_type):
    page, lost = events_on_leaf(file, 20)
    with file.open("r+b") as opened:
        opened.seek((page - 1) * PAGE)
        opened.write(bytes([page_type, 0, 0, 0, 200]) + random.Random(0).randbytes(PAGE - 5))
    rebuild.salvage(settings["path"], ["a"])
    assert_sound(file)
    assert await exported(settings) == [None if n in lost else n for n in PENDING]


async def test_pages_give_the_rows_that_sqlite_gives_with_the_log_of_a_crash(settings, tmp_path):
    buffer = await open_buffer(config_for(settings))
    await buffer.append([numbered(n) for n in range(60)])
    shutil.copytree(settings["path"], crashed := tmp_path / "crashed")
    await buffer.close()
    with (crashed / "buffer.db-wal").open("ab") as log:
        log.write(b"a torn frame" * 500)
    with open_damaged(crashed) as damaged:
        found = {t: [tuple(r.values()) for r in damaged.rows(t)] for t in ("events", "pending")}
    with closing(sqlite3.connect(crashed / "buffer.db")) as db:
        assert found == {t: db.execute(f"SELECT * FROM {t}").fetchall() for t in found}
    assert len(found["events"]) == 60


class TestSalvage(OpensBuffers):
    @pytest.mark.parametrize(
        ("tree", "kind"),
        [
            ("events", "internal"),
            ("pending", "leaf"),
            ("heads", "leaf"),
            ("footprints", "leaf"),
            ("events_by_run", "internal"),
            ("outcomes", "leaf"),
            ("the first page", 1),
        ],
    )
    async def test_the_buffer_finds_the_damage_and_goes_on(self, reopen, file, tree, kind):
        damage(file, tree, kind)
        buffer = await reopen(buffer={"retention_hours": 1e-6, "keep_latest_days": 0})
        await buffer.append([numbered(EVENTS)])
        assert await deliver(buffer, len(PENDING) + 1) == in_each_job([*PENDING, EVENTS])
        await self.history_expires(buffer)
        status = await buffer.admin.status()
        assert (status.lost_events, status.problem) == (0, None)
        assert status.salvaged_at

    @pytest.mark.parametrize("leaf", [1, 20, -1], ids=["history", "backlog", "last"])
    async def test_only_the_events_on_a_leaf_are_lost(self, reopen, settings, file, leaf):
        page, lost = events_on_leaf(file, leaf)
        zero(file, page)
        assert await exported(settings) == [None if n in lost else n for n in PENDING]
        buffer = await reopen(buffer={"retention_hours": 1e-6, "keep_latest_days": 0})
        await buffer.append([numbered(EVENTS)])
        kept = [n for n in (*PENDING, EVENTS) if n not in lost]
        assert await deliver(buffer, len(PENDING) + 1) == in_each_job(kept)
        await self.history_expires(buffer)
        assert (await buffer.admin.status()).lost_events == len(lost & {5, *PENDING})
        assert (file.parent / "buffer.db.damaged").exists()

    @pytest.mark.parametrize("page", [-2, -1], ids=["within the chain", "at its end"])
    async def test_an_overflow_page_loses_one_event(self, reopen, file, page):
        zero(file, pages_of(file, "events", "overflow")[page][0])
        assert await deliver(await reopen(), len(PENDING)) == in_each_job(PENDING[:-1])

    async def test_a_lost_event_that_is_sent_again_is_no_duplicate(self, reopen, file):
        page, lost = events_on_leaf(file, -1)
        zero(file, page)
        receipts = await (await reopen()).append([numbered(min(lost)), numbered(min(lost) - 1)])
        assert [receipt.duplicate for receipt in receipts] == [False, True]

    async def test_a_pending_row_without_its_event_holds_up_nothing(self, reopen, file):
        with closing(sqlite3.connect(file)) as db, db:
            db.execute("DELETE FROM events WHERE id = ?", (SETTLED + 1,))
        assert await deliver(await reopen(), len(PENDING)) == in_each_job(PENDING[1:])

    async def test_history_gives_way_where_the_disk_is_short(self, reopen, file, monkeypatch):
        zero(file, pages_of(file, "events", "internal")[0][0])
        free = file.stat().st_size + rebuild._SPARE_BYTES - 1
        monkeypatch.setattr(rebuild, "_free_bytes", lambda _: free)
        buffer = await reopen()
        assert len(await buffer.admin.search(EventQuery(), 1000)) == len(PENDING) + 1
        with pytest.raises(NeedsForce):
            await buffer.admin.replay("a", EventQuery(job="cedar"), force=False)
        assert await deliver(buffer, len(PENDING)) == in_each_job(PENDING)

    async def test_without_room_it_says_so_until_there_is_some(self, reopen, file, monkeypatch):
        page, lost = events_on_leaf(file, 20)
        zero(file, page)
        monkeypatch.setattr(repair, "_AGAIN_SECONDS", 0.05)
        with monkeypatch.context() as full:
            full.setattr(rebuild, "_free_bytes", lambda _: 0)
            buffer = await reopen()
            delivered = asyncio.create_task(deliver(buffer, len(PENDING)))
            await until(lambda: "free bytes" in (buffer.problem or ""))
            assert "export --buffer" in (await buffer.admin.status()).problem
        assert await delivered == in_each_job(set(PENDING) - lost)
        await until(lambda: buffer.problem is None)

    async def test_without_room_at_start_up_nothing_is_touched(self, settings, file, monkeypatch):
        damage(file, "totals", "leaf")
        before = file.read_bytes()
        monkeypatch.setattr(rebuild, "_free_bytes", lambda _: 0)
        with pytest.raises(CannotOpen, match=r"free bytes.*export --buffer"):
            await open_buffer(config_for(settings))
        assert file.read_bytes() == before

    async def test_a_swap_that_a_crash_cut_short_is_finished(self, reopen, file):
        file.rename(file.with_name("buffer.db.salvaged"))
        file.with_name("buffer.db-wal").write_bytes(b"the log of the damaged file")
        await backlog_becomes(await reopen(), pending=len(PENDING))

    async def test_a_damaged_file_of_format_1_is_salvaged(self, reopen, settings):
        settings["path"].mkdir()
        file = settings["path"] / "buffer.db"
        file.write_bytes(gzip.decompress((released.DATA / "buffer-format-1.db.gz").read_bytes()))
        damage(file, "pending_by_job", "leaf")
        buffer = await reopen()
        await backlog_becomes(buffer, "a", pending=2, delivered=1, paused=True, dead_letters=1)
        await backlog_becomes(buffer, "gone", pending=4, removed=True)
        await buffer.admin.set_paused("a", False)
        await buffer.append([record(number=4)])
        assert await consume(buffer.queue("a"), 3) == {"job": [2, 3, 4]}

    async def history_expires(self, buffer):
        async def only_the_dead_letter_is_left():
            return [e.id for e in await buffer.admin.search(EventQuery(), 2)] == ["6"]

        await until(only_the_dead_letter_is_left, 20)
