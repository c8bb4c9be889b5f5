"""What the buffers in tests/data/buffer-1-* hold, and what must come out of them.

Release c87caba wrote them as a running process, and was killed. They are never made again. It
accepted `EVENTS` in their order, for three targets:

- catalog carries datasets. It took all but `REFUSED`, a dead letter, and its backlog:
  `EMPTY` and `COMPLETES`, of three jobs that share tables.
- mirror took everything, and a replay of everything is under way.
- paused has had nothing.
"""

import json
from collections import defaultdict

from tests.support.events import ROOT, run_event
from tests.support.waiting import until

DATA = ROOT / "tests/data"
TABLES = {
    "extract": ("raw", "staged"),
    "clean": ("staged", "orders"),
    "report": ("orders", "summary"),
}


def _event(job, number, event_type="COMPLETE"):
    source, sink = TABLES.get(job, (f"{job}_in", f"{job}_out"))
    namespace = "postgres://db.example:5432"
    inputs, outputs = ([{"namespace": namespace, "name": f"db.public.{t}"}] for t in (source, sink))
    return run_event(job, number, event_type, inputs=inputs, outputs=outputs)


STARTS = [_event(job, n, "START") for n, job in enumerate(TABLES)]
REFUSED, AFTER_REFUSED = _event("äpfel", 10, "START"), _event("äpfel", 11)
# More jobs than SQLite rewinds in one step.
SMALL_JOBS = [_event(f"small_{n}", n) for n in range(20, 75)]
RUNNING = [_event(job, n, "RUNNING") for n, job in enumerate(TABLES, 100)]
EMPTY = [event | {"inputs": [], "outputs": []} for event in RUNNING]
# Delivered ahead of the backlog, so Kafka's checkpoints list jobs that are behind.
OVERTAKING = [_event(f"small_{n}", n) for n in range(110, 114)]
COMPLETES = [_event(job, n) for n, job in enumerate(TABLES, 120)]

EVENTS = [*STARTS, REFUSED, AFTER_REFUSED, *SMALL_JOBS, *EMPTY, *OVERTAKING, *COMPLETES]


def by_job(events):
    jobs = defaultdict(list)
    for event in events:
        jobs[event["job"]["name"]].append(event)
    return dict(jobs)


async def check_drains(gateway, backend, buffer, *, backlog, replayed):
    """Run a gateway on the buffer. `backlog` is what catalog must get, `replayed` mirror."""
    catalog, mirror, paused = [await backend() for _ in range(3)]
    targets = {
        "catalog": catalog.target(carry_datasets=True),
        "mirror": mirror.target(),
        "paused": paused.target(),
    }
    process = await gateway(buffer=buffer, targets=targets)

    async def command(*arguments):
        done = await process.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def receives(target, name, events):
        await until(lambda: len(target.events) >= len(events), what=f"the events for {name}")
        await process.drained(name)
        assert by_job(target.events) == by_job(events)
        target.events.clear()

    await receives(catalog, "catalog", backlog)
    await receives(mirror, "mirror", replayed)
    assert all("Lineage-Gateway-Replay" in headers for headers in mirror.requests)

    [letter] = map(json.loads, (await command("dead-letters", "list", "--json")).splitlines())
    assert (letter["target"], letter["status"]) == ("catalog", 422)
    assert "no such field" in letter["detail"]
    await command("dead-letters", "replay", letter["id"])
    await receives(catalog, "catalog", [REFUSED, AFTER_REFUSED])

    assert paused.events == []
    await command("resume", "paused")
    await receives(paused, "paused", EVENTS)

    await process.accept(new := _event("extract", 200))
    for name, target in {"catalog": catalog, "mirror": mirror, "paused": paused}.items():
        await receives(target, name, [new])
