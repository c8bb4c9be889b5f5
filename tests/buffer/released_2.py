"""What the buffers in tests/data/buffer-2-* hold, and what must come out of them.

Release a6b05aa wrote them as a running process, and was killed. They are never made again. It
accepted `EVENTS` in their order, `FOR_PAUSED` for that target alone, with these targets:

- catalog carries datasets and holds runs back that have none, which is why `HELD` is held.
  `REFUSED` is a dead letter, and `PURGED` was one. It took all else but its `BACKLOG`.
- mirror took everything. A replay of everything is under way, and has got past `STARTS`.
- paused has had nothing. It gets Gravitino's names: `TEACHING` says which table lies at the path
  of `AT_TABLE`, and discovery found the fileset of `IN_FILESET`.
- gone was down, and was removed from the config after `STARTS`.
"""

import gzip
import hashlib
import io
import json
import sqlite3
import tarfile
import time
from contextlib import closing

from aiokafka.partitioner import murmur2

from tests.buffer.released import DATA, TABLES, _event, by_job
from tests.discovery.support import path, writing, written
from tests.support.events import number_of
from tests.support.waiting import until

STARTS = [_event(job, n, "START") for n, job in enumerate(TABLES)]
REFUSED, AFTER_REFUSED = _event("äpfel", 10, "START"), _event("äpfel", 11)
PURGED = _event("purged", 12)
HELD = _event("quiet", 13, "START") | {"inputs": [], "outputs": []}
TEACHING = writing(path("sales/orders", "sales.orders"), number=14, job="teacher")
AT_TABLE = writing(path("sales/orders"), number=15, job="pupil")
IN_FILESET = writing(path("landing/today"), number=16, job="lander")
FOR_PAUSED = _event("imported", 17)
RUNNING = [_event(job, n, "RUNNING") for n, job in enumerate(TABLES, 100)]
EMPTY = [event | {"inputs": [], "outputs": []} for event in RUNNING]
# They share their tables, and the first of twelve partitions. So they wait for one another, and
# that partition's checkpoint lists more jobs than the 120 that fit in a commit.
_NAMES = (f"crowd_{n}" for n in range(5000))
_IN_ONE_PARTITION = [job for job in _NAMES if (murmur2(job.encode()) & 0x7FFFFFFF) % 12 == 0]
CROWD = [
    _event(job, n) | {side: _event("crowd", 0)[side] for side in ("inputs", "outputs")}
    for n, job in enumerate(_IN_ONE_PARTITION[:130], 200)
]
OVERTAKING = [_event(job, n) for n, job in enumerate(_IN_ONE_PARTITION[130:133], 400)]
COMPLETES = [_event(job, n) for n, job in enumerate(TABLES, 500)]

EVENTS = [
    *STARTS,
    *(REFUSED, AFTER_REFUSED, PURGED, HELD, TEACHING, AT_TABLE, IN_FILESET, FOR_PAUSED),
    *EMPTY,
    *CROWD,
    *OVERTAKING,
    *COMPLETES,
]
BACKLOG = [*RUNNING, *CROWD, *COMPLETES]
"""As catalog gets it: the stored state of each run fills the events that came without datasets."""
REPLAYED = [event for event in EVENTS[len(STARTS) :] if event is not FOR_PAUSED]


def targets_at(catalog, mirror, paused):
    return {
        "catalog": catalog.target(
            identifiers="original", carry_datasets=True, skip_runs="without_datasets"
        ),
        "mirror": mirror.target(identifiers="original"),
        "paused": paused.target(identifiers="gravitino"),
    }


def unpack_sqlite(directory, gravitino_url):
    """The index's file is named after the server that was asked, so it gets this one's name."""
    content = gzip.decompress((DATA / "buffer-2-sqlite.tar.gz").read_bytes())
    directory.mkdir(exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for member in archive:
            (directory / member.name).write_bytes(archive.extractfile(member).read())
    [index] = directory.glob("filesets-*.json")
    digest = hashlib.sha256(f"{gravitino_url} lake".encode()).hexdigest()[:16]
    index.rename(directory / f"filesets-{digest}.json")
    # The state of a run expires, and the file grows older.
    with closing(sqlite3.connect(directory / "buffer.db")) as db, db:
        db.execute("UPDATE run_states SET at = ?", (time.time(),))


async def check_drains(gateway, backend, buffer, gravitino_url=None):
    """Run a gateway on the buffer. No Gravitino answers, so the index can only be the stored."""
    catalog, mirror, paused = [await backend() for _ in range(3)]
    discover = {"discover": {"url": gravitino_url}} if gravitino_url else {}
    process = await gateway(
        buffer=buffer,
        rewrite={"metalake": "lake", **discover},
        targets=targets_at(catalog, mirror, paused),
    )

    async def command(*arguments):
        done = await process.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def received(target, name, count):
        await until(lambda: len(target.events) >= count, what=f"the events for {name}")
        await process.drained(name)
        events, target.events = target.events, []
        return events

    async def receives(target, name, events):
        got = await received(target, name, len(events))
        assert by_job(got) == by_job(events)
        for related in (CROWD, [*STARTS, *COMPLETES]):
            assert [each for each in got if each in related] == [e for e in events if e in related]

    await receives(catalog, "catalog", BACKLOG)
    await receives(mirror, "mirror", REPLAYED)
    assert all("Lineage-Gateway-Replay" in headers for headers in mirror.requests)
    assert not any("Lineage-Gateway-Replay" in headers for headers in catalog.requests)

    [letter] = map(json.loads, (await command("dead-letters", "list", "--json")).splitlines())
    assert (letter["target"], letter["status"], letter["job"]) == ("catalog", 422, "äpfel")
    assert "no such field" in letter["detail"]
    await command("dead-letters", "replay", letter["id"])
    await receives(catalog, "catalog", [REFUSED, AFTER_REFUSED])
    purged = json.loads(await command("trace", "--job", "purged", "--json"))
    assert purged["targets"]["catalog"]["state"] == "purged"

    left = (await command("export", "--target", "gone")).splitlines()
    assert list(map(json.loads, left)) == STARTS

    assert paused.events == []
    await command("resume", "paused")
    named = {number_of(each): each for each in await received(paused, "paused", len(EVENTS))}
    assert sorted(named) == list(map(number_of, EVENTS))
    assert written([named[number_of(AT_TABLE)]]) == ["spark_catalog.sales.orders"]
    if gravitino_url:
        assert written([named[number_of(IN_FILESET)]]) == ["files.raw.landing"]

    await process.accept(end := _event("quiet", 600))
    await receives(mirror, "mirror", [end])
    assert list(map(number_of, await received(catalog, "catalog", 2))) == [number_of(HELD), 600]
    return process
