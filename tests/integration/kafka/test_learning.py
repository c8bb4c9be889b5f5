"""What one replica learns about a path, the others know."""

from tests.discovery.support import path, writing
from tests.integration.kafka.support import group_has
from tests.support.waiting import until

JOBS = 12


async def test_replicas_share_claims_at_once_and_across_restarts(gateway, backend, broker, admin):
    target, buffer = await backend(), broker.buffer(partitions=4, session_timeout_seconds=9)
    config = {
        "buffer": buffer,
        "rewrite": {"metalake": "lake"},
        "targets": {"a": target.target(identifiers="gravitino")},
    }
    first, second = await gateway(**config), await gateway(**config)
    await group_has(admin, buffer, 2, "a")

    async def names_from(prefix):
        def arrived():
            return {
                each["job"]["name"]: each["outputs"][0]["name"]
                for each in target.events
                if each["job"]["name"].startswith(prefix)
            }

        await until(lambda: len(arrived()) == JOBS)
        return [arrived()[f"{prefix}-{n}"] for n in range(JOBS)]

    tables = [f"spark_catalog.db.t{n}" for n in range(JOBS)]
    for n in range(JOBS):
        await first.accept(writing(path(f"t{n}", f"db.t{n}")))
        await second.accept(writing(path(f"t{n}"), job=f"soon-{n}"))
    assert await names_from("soon") == tables

    await second.accept(writing(path("t0", "db.t0", "DROP"), number=1))
    await first.stop()
    await second.stop()
    third = await gateway(**config)
    await third.accept(*(writing(path(f"t{n}"), job=f"later-{n}") for n in range(JOBS)))
    assert await names_from("later") == ["s3://lake/t0", *tables[1:]]
