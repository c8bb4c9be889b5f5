"""The real gateway, started from each mode's rendered config, arguments and environment."""

import asyncio
import json
from functools import partial
from itertools import cycle, islice

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from tests.buffer import released_2
from tests.integration.deploy.pod import KEY, SECRETS, MigrationPod, api_status
from tests.integration.migrate.recordings import recording, restore
from tests.standins.gravitino import Gravitino
from tests.standins.marquez import Marquez
from tests.support.events import number_of, run_event
from tests.support.waiting import until

EVENTS = [run_event(f"job_{job}", number) for number in range(10) for job in range(4)]
IN_ORDER = {f"job_{job}": list(range(10)) for job in range(4)}


def to(backend, name="marquez", **config):
    return {"targets": {name: {"url": backend.url}}, **config}


async def test_the_shared_service_takes_its_key_delivers_and_answers_commands(pod, backend):
    marquez = await backend(Marquez)
    shared = await pod("shared", config=to(marquez)).start()

    assert (await shared.post(run_event())).status == 401
    await shared.accept(run_event(), key=KEY)
    await shared.drained()

    assert marquez.numbers() == {"press_pears": [0]}
    assert await shared.passes("livenessProbe")
    for urls in ([], ["--url", shared.admin_url]):
        status = await shared.execute("lineage-gateway", "status", "--json", *urls)
        assert json.loads(status.stdout)["targets"]["marquez"]["delivered"] == 1, status.stderr
    assert await shared.stop() == 0
    assert [line for line in shared.logs() if line["event"] == "config"] == []


async def test_the_charts_token_closes_the_api_and_nothing_that_the_pod_needs(pod, backend):
    config = {"auth": {"allow_anonymous": True}, "targets": {"a": (await backend()).target()}}
    shared = await pod(None, config=config).start()

    made = "lineage-gateway-admin-token"

    async def takes_the_secrets_token():
        return await api_status(shared, shared.secrets[made]["token"]) == 200

    assert await api_status(shared, "") == 401
    assert await takes_the_secrets_token()
    assert await shared.passes("livenessProbe")
    assert await shared.metric("buffer_writable") == 1

    # `helm template` cannot see the last token, and makes another.
    shared.apply(config=config)
    await until(takes_the_secrets_token)
    assert (await shared.execute("lineage-gateway", "pause", "a")).returncode == 0

    with (shared.directory / "lineage-gateway-config/gateway.yaml").open("a") as mounted:
        mounted.write("ingest: {misspelt: 1}\n")

    async def status_names_the_mistake():
        status = await shared.execute("lineage-gateway", "status", "--url", shared.admin_url)
        return "misspelt" in status.stdout

    await until(status_names_the_mistake)


async def test_an_upgrade_and_a_rotated_secret_reach_the_running_pod(pod, backend):
    old, new = await backend(Marquez), await backend(Marquez)
    shared = await pod("shared", config=to(old)).start()

    shared.secrets["lineage-gateway-key"]["api-key"] = "the-next-key"
    shared.apply(config=to(new))

    async def takes_the_next_key():
        return (await shared.post(run_event(), "the-next-key")).status == 200

    await until(takes_the_next_key)
    await until(lambda: new.events)
    assert (await shared.post(run_event(), KEY)).status == 401


@pytest.fixture
def database_url(postgres):
    return postgres.url(postgres.create_database())


async def test_two_pods_deliver_in_order_through_a_rollout_and_keep_only_a_copy_on_disk(
    pod, backend, database_url
):
    marquez = await backend(Marquez)
    replicas = [pod("postgres", database_url=database_url, config=to(marquez)) for _ in range(4)]
    serving = [await each.start() for each in replicas[:2]]
    events = iter(EVENTS)

    async def send_ten():
        for replica, event in zip(cycle(serving), islice(events, 10)):
            await replica.accept(event, key=KEY)

    for new in replicas[2:]:
        await send_ten()
        serving.append(await new.start())
        await send_ten()
        await serving[0].drained()
        assert await serving.pop(0).stop() == 0
    await serving[0].accept(run_event("last"), key=KEY)

    await until(lambda: marquez.numbers() == IN_ORDER | {"last": [0]})
    assert sorted([await each.metric("delivering") for each in serving]) == [0, 1]
    await serving[0].drained()
    for replica in serving:
        status = await replica.execute("lineage-gateway", "status", "--json")
        assert json.loads(status.stdout)["targets"]["marquez"]["delivered"] == len(EVENTS) + 1
    [leaders_copy] = [path for each in replicas for path in each.working_directory.iterdir()]
    assert (leaders_copy / "learned.db").exists()


async def test_no_probe_restarts_a_pod_while_its_database_is_away(
    pod, backend, postgres, database_url
):
    marquez = await backend(Marquez)
    running, starting = (
        pod("postgres", database_url=database_url, config=to(marquez)) for _ in range(2)
    )
    await running.start()

    postgres.halt()
    try:
        starting.launch()
        await until(lambda: starting.passes("startupProbe"))
        for replica in (running, starting):
            assert (await replica.post(run_event(), KEY)).status == 503
            assert not await replica.passes("readinessProbe")
            assert await replica.passes("livenessProbe")
            assert await replica.metric("buffer_writable") == 0
        assert await starting.metric("delivering") == 0
    finally:
        postgres.resume()

    for number, replica in enumerate((running, starting)):
        await until(partial(replica.passes, "readinessProbe"))
        await replica.accept(run_event(number=number), key=KEY)
    await until(lambda: marquez.numbers() == {"press_pears": [0, 1]}, 90)


async def test_the_migration_job_puts_the_old_volumes_events_before_those_accepted_meanwhile(
    pod, backend, database_url
):
    marquez = await backend(Marquez)
    await marquez.stop()
    config = to(marquez, server={"shutdown_seconds": 1})
    old = [await pod("shared", config=config).start() for _ in range(2)]
    for replica, event in zip(cycle([old[0], old[0], old[1]]), EVENTS[:30]):
        await replica.accept(event, key=KEY)
    claims = {f"old-{n}": each.directory / "lineage-gateway-data" for n, each in enumerate(old)}
    values = {"database_url": database_url, "config": config, "migrate": {"claims": list(claims)}}

    new = await pod("postgres", **values).start()
    await new.accept(*EVENTS[30:], key=KEY)
    too_early = await pod("postgres", MigrationPod, **values).complete(claims)
    assert too_early.returncode
    assert "still using" in too_early.stderr
    for replica in old:
        await replica.stop()
    await marquez.start()
    assert await new.metric("delivering") == 0

    done = await pod("postgres", MigrationPod, **values).complete(claims)
    assert done.returncode == 0, done.stderr
    await until(lambda: marquez.numbers() == IN_ORDER)


async def test_the_migration_job_reads_a_released_kafka_buffer(pod, backend, database_url, broker):
    admin = AIOKafkaAdminClient(bootstrap_servers=broker.address)
    await admin.start()
    try:
        old = await restore(recording("2-kafka-1"), broker, admin)
    finally:
        await admin.close()
    del old["type"]  # the chart filled that in
    catalog = await backend()
    config = {
        "targets": {"catalog": catalog.target(), "marquez": {"url": (await backend(Marquez)).url}}
    }
    values = {"database_url": database_url, "config": config, "migrate": {"kafka": old}}
    new = await pod("postgres", **values).start()

    done = await pod("postgres", MigrationPod, **values).complete({})

    assert done.returncode == 0, done.stderr
    backlog = set(map(number_of, released_2.BACKLOG))
    await until(lambda: backlog <= set(map(number_of, catalog.events)))
    assert await new.metric("dead_letters", target="catalog") == 1


async def test_a_sidecar_can_deliver_to_a_backend_itself(pod, backend):
    gravitino = await backend(Gravitino, token=SECRETS["gravitino"]["token"])
    sidecar = pod("sidecar-direct", config=to(gravitino, "gravitino"))
    assert not await sidecar.passes("startupProbe")
    await sidecar.start()

    await sidecar.accept(run_event())

    await until(lambda: gravitino.events)
    assert gravitino.events[0]["inputs"][0]["namespace"] == "demo_metalake"
    assert await sidecar.passes("livenessProbe")


async def test_a_sidecar_that_is_stopped_right_after_the_last_event_loses_nothing(pod, backend):
    plain = await backend()
    shared = await pod("shared", config={"targets": {"marquez": plain.target()}}).start()
    sidecar = await pod("sidecar", sidecar={"forwardUrl": shared.url}).start()

    await sidecar.accept(*EVENTS)
    assert await sidecar.stop() == 0

    await shared.drained()
    assert plain.numbers() == IN_ORDER
    assert sorted(plain.events, key=json.dumps) == sorted(EVENTS, key=json.dumps)


async def test_nor_when_the_shared_gateway_is_down_then_and_returns_in_time(pod, backend):
    marquez = await backend(Marquez)
    shared = pod("shared", config=to(marquez))
    sidecar = pod("sidecar", sidecar={"forwardUrl": shared.url})
    # A wait far past the grace period, as after a long outage: only SIGTERM can end it in time.
    for key in ("INITIAL_SECONDS", "MAX_SECONDS"):
        sidecar.env[f"LINEAGE_GATEWAY_TARGETS__GATEWAY__RETRY__{key}"] = "3600"
    await sidecar.start()
    await sidecar.accept(*EVENTS)
    await until(lambda: sidecar.metric("events_retried_total"))

    stopping = asyncio.create_task(sidecar.stop())
    await until(lambda: "stopping" in sidecar.log_file.read_text())
    await shared.start()
    assert await stopping == 0

    await shared.drained()
    assert marquez.numbers() == IN_ORDER


async def test_a_sidecar_that_cannot_deliver_in_time_names_its_loss_and_fails(pod):
    unstarted = pod("shared")
    values = {"sidecar": {"forwardUrl": unstarted.url}}
    sidecar = await pod("sidecar", config={"server": {"shutdown_seconds": 1}}, **values).start()
    await sidecar.accept(*EVENTS)

    assert await sidecar.stop() == 1
    named = {line["run_id"] for line in sidecar.logs() if line["event"] == "lost"}
    assert named == {event["run"]["runId"] for event in EVENTS}


async def test_a_shared_gateway_keeps_such_events_and_succeeds(pod, backend):
    marquez = await backend(Marquez)
    await marquez.stop()
    shared = await pod("shared", config=to(marquez, server={"shutdown_seconds": 1})).start()
    await shared.accept(*EVENTS, key=KEY)

    assert await shared.stop() == 0
    assert shared.logs()[-1]["pending"] == {"marquez": len(EVENTS)}
