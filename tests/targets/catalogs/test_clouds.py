"""What DataZone and Google share, and Google's limits."""

import json

import pytest

from gateway.events.verdicts import Unfit
from gateway.targets.base import Verdict
from tests.standins import datazone, google
from tests.support.events import corpus, facet, run_event
from tests.support.waiting import until
from tests.targets.adapting import LAKE, dataset, dataset_event, deliver, job_event, with_facet

LIMITS = {"datazone": 300_000, "google": 5_000_000}


async def test_the_process_keeps_a_request_id_through_a_crash_and_changes_it_for_a_replay(
    gateway, cloud
):
    cloud.fault = lambda _: 503
    running = await gateway(targets={"it": cloud.target()}, rewrite=LAKE)
    event = run_event()
    await running.accept(event)
    await until(lambda: len(cloud.request_ids) > 1)
    await running.kill()
    cloud.fault = None
    await running.start()
    await running.drained()
    assert len(set(cloud.request_ids)) == 1
    assert cloud.events == [event]

    for times in (2, 3):
        done = await running.run(
            "replay", "--target", "it", "--run", event["run"]["runId"], "--wait"
        )
        assert done.returncode == 0, done.stderr
        assert (len(set(cloud.request_ids)), cloud.events) == (times, [event] * times)

    shown = await running.run("check", "--probe")
    assert shown.returncode == 0, shown.stdout + shown.stderr
    written = [each.read_bytes() for each in running.directory.rglob("data/**/*") if each.is_file()]
    assert written
    everything = b"".join([*written, running.log_file.read_bytes(), shown.stdout.encode()])
    for secret in (datazone.SECRET, "PRIVATE KEY", *getattr(cloud, "tokens", ())):
        assert secret.encode() not in everything


async def test_only_run_events_are_sent(cloud):
    counted = await deliver(cloud, job_event(), dataset_event(dataset("s3://b", "k")), run_event())
    assert (counted["unsupported_kind"], len(cloud.events)) == (2, 1)


async def test_real_producers_events_are_taken(cloud):
    counted = await deliver(cloud, *(events := corpus()))
    assert len(cloud.request_ids) == len(events) - counted["unsupported_kind"] > 0


async def test_a_large_event_sheds_facets_but_never_lineage(cloud):
    limit = LIMITS[cloud.type]
    counted = await deliver(cloud, with_facet("run", "plan", {"text": "x" * limit}))
    assert counted["facet_shed"] == 1
    assert cloud.events == [run_event()]
    wide = with_facet("facets", "schema", {"fields": [{"name": "x" * limit}]})
    with pytest.raises(Unfit, match=f"max_event_bytes is {limit}"):
        await deliver(cloud, wide)


async def test_an_event_of_just_the_limit_is_sent_whole(cloud):
    event = run_event()
    event["run"]["facets"]["plan"] = plan = facet(text="")
    plan["text"] = "x" * (LIMITS[cloud.type] - len(json.dumps(event, separators=(",", ":"))))
    await deliver(cloud, event)
    assert cloud.events == [event]


async def test_googles_limits_on_links_and_names(backend):
    server = await backend(google.Google)
    tables = [dataset("bigquery", f"p.d.t{number}") for number in range(143)]
    longest = dataset("gs://b", "k" * 3993)
    await deliver(server, run_event(inputs=tables[:100] * 2, outputs=[*tables[:9], longest]))
    with pytest.raises(Unfit, match="1001 links, and Google takes 1000"):
        await deliver(server, run_event(inputs=tables, outputs=tables[:7]))
    with pytest.raises(Unfit, match="4001 characters, and Google takes 4000"):
        await deliver(server, run_event(inputs=[dataset("gs://b", "k" * 3994)]))
    assert len(server.request_ids) == 1


@pytest.mark.parametrize(
    ("service", "status", "kind", "verdict"),
    [
        (datazone, 400, "Validation", Verdict.BAD_EVENT),
        (datazone, 400, "ExpiredToken", Verdict.UNAVAILABLE),
        (datazone, 402, "ServiceQuotaExceeded", Verdict.UNAVAILABLE),
        (datazone, 403, "Other", Verdict.UNAVAILABLE),
        (datazone, 404, "ResourceNotFound", Verdict.UNAVAILABLE),
        (datazone, 409, "Conflict", Verdict.UNCLEAR),
        (datazone, 429, "Throttling", Verdict.UNAVAILABLE),
        (google, 400, "INVALID_ARGUMENT", Verdict.BAD_EVENT),
        (google, 400, "FAILED_PRECONDITION", Verdict.UNCLEAR),
        (google, 403, "PERMISSION_DENIED", Verdict.UNAVAILABLE),
        (google, 409, "ABORTED", Verdict.UNCLEAR),
        (google, 429, "RESOURCE_EXHAUSTED", Verdict.UNAVAILABLE),
    ],
)
async def test_only_an_invalid_event_is_blamed(
    backend, aws_keys, sending, service, status, kind, verdict
):
    server = await backend(google.Google if service is google else datazone.DataZone)
    server.fault = lambda _: service.error(status, kind, "the reason")
    answer = await sending(server)()
    assert (answer.verdict, answer.status) == (verdict, status)
    assert "the reason" in answer.detail
