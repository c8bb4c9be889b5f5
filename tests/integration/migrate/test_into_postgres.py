import asyncio

import psycopg
import pytest

from tests.migrate.contract import MigrationContract, data, lines, numbers
from tests.migrate.support import from_buffers, migrate
from tests.support.events import run_event
from tests.support.ports import free_port
from tests.support.waiting import until


class TestIntoPostgres(MigrationContract):
    def events_stored(self, buffer):
        with psycopg.connect(buffer["url"], options="-c lock_timeout=100") as db:
            try:
                return db.execute(f"SELECT count(*) FROM {buffer['schema']}.events").fetchone()[0]
            except (psycopg.errors.UndefinedTable, psycopg.errors.LockNotAvailable):
                return 0

    async def check_serves_nothing(self, new):
        await new.start()
        [status] = await lines(new, "status")
        assert "`migrate` has not finished" in status["delivery_problem"]
        assert await new.metric("delivering") == 0
        await new.stop()


@pytest.mark.parametrize("awaits", [True, False])
async def test_what_replicas_accept_meanwhile_follows_the_old_events(
    gateway, backend, buffer, awaits
):
    """A replica that does not await the migration gives way to it, if it has had no event."""
    target, old = await backend(), await gateway()
    for start in range(0, 1000, 250):
        batch = [run_event(f"job_{n % 7}", n) for n in range(start, start + 250)]
        assert (await old.post(batch, path="/api/v1/lineage/batch")).status == 200
    await old.stop()
    config = {"buffer": buffer | {"await_migration": awaits}, "targets": {"a": target.target()}}
    replicas, accepted = [await gateway(**config) for _ in range(2)], []

    async def accept():
        accepted.append(run_event("job_0", 1000 + len(accepted)))
        await replicas[len(accepted) % 2].accept(accepted[-1])

    async def delivers():
        return sum([await each.metric("delivering") for each in replicas])

    await (accept() if awaits else until(delivers))
    migration = asyncio.create_task(migrate(replicas[0], *from_buffers(data(old))))
    while awaits and not migration.done() and len(accepted) < 500:
        await accept()
        await asyncio.wait([migration], timeout=0.02)
    assert "Migrated 1,000 events." in (await migration).stdout
    await replicas[0].accept(run_event("job_0", 0), *accepted[:1])  # producers' retries
    await accept()
    await until(lambda: len(target.events) >= 1000 + len(accepted))
    await replicas[0].drained()
    assert numbers(target) == list(range(1000 + len(accepted)))


async def test_a_database_that_is_away_is_named(gateway, buffer):
    old = await gateway()
    await old.stop()
    url = f"postgresql://gateway:FAKE-password@127.0.0.1:{(port := free_port())}/lineage"
    new = await gateway(start=False, buffer=buffer | {"url": url})
    done = await migrate(new, *from_buffers(data(old)), exits=1)
    assert f"127.0.0.1:{port}/lineage" in done.stderr
    assert "FAKE-password" not in done.stderr
