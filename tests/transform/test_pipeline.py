"""The pipeline as a whole, by itself and in the real process."""

import json
import pickle
from decimal import Decimal

from gateway.transform.pipeline import EDIT_REASONS, SKIP_REASONS
from gateway.workers import LARGE_EVENT_BYTES
from tests.standins.gravitino_filesets import FilesetApi
from tests.support.events import corpus, facet, number_of, run_event, sample
from tests.support.waiting import until
from tests.transform.rewrite.support import LAKE, Feed, dataset, names, pipeline_for, table

SHAPED = {
    "carry_datasets": True,
    "drop_after_terminal": True,
    "trim_partitions": True,
    "throttle": {"running_seconds": 60},
    "facets": {"drop": ["spark_*"]},
    "datasets": {"exclude": ["*temp"]},
    "rename": {"job_names": [{"pattern": "(.*)", "replacement": r"eu.\1"}]},
    "max_event_bytes": 100_000,
}


def test_an_unedited_event_stays_equal_to_the_last_digit():
    odd = '"unknown": {"ключ": [12345678901234567890123, 0.12345678901234567890123, 1e999, null]}'
    body = f"{json.dumps(run_event())[:-1]}, {odd}}}".encode()
    prepared = pipeline_for().prepare(body, "spark", 1, None)
    (sent,) = prepared.bodies
    assert json.loads(sent, parse_float=Decimal) == json.loads(body, parse_float=Decimal)
    assert (prepared.skipped, prepared.run_state, prepared.edits) == (None, None, {})


def test_a_plain_target_gets_real_events_as_they_are():
    feed = Feed()
    for event in corpus():
        assert feed.send(event) == event


def test_every_reason_given_for_real_events_is_a_known_label():
    feed, skips = Feed(LAKE, **SHAPED), set()
    for event in corpus():
        feed.send(event)
        skips.add(feed.last.skipped)
    assert {"throttled"} <= skips - {None} <= set(SKIP_REASONS)
    assert {"dataset_rewritten", "facet_dropped"} <= set(feed.edits) <= set(EDIT_REASONS)


def test_a_used_pipeline_and_its_result_pickle():
    pipeline = pipeline_for(LAKE, {"s3://b/raw": "c.s.f"}, **SHAPED)
    arguments = json.dumps(run_event(inputs=[dataset("s3://b", "raw/1")])).encode(), "key", 1, None
    prepared = pipeline.prepare(*arguments)
    assert b'"c.s.f"' in prepared.bodies[0]
    assert pickle.loads(pickle.dumps(pipeline)).prepare(*arguments) == prepared
    assert pickle.loads(pickle.dumps(prepared)) == prepared


async def test_each_target_gets_its_own_names_and_shape(gateway, backend):
    default, original, own = [await backend() for _ in range(3)]
    running = await gateway(
        rewrite=LAKE,
        targets={
            "default": default.target(),
            "original": original.target(identifiers="original"),
            "own": own.target(rewrite={"metalake": "other"}, **SHAPED),
        },
    )
    (event,) = sample("partition-paths")
    # Large enough to be prepared in the worker process.
    event["run"]["facets"] = {"plan": facet(text="x" * LARGE_EVENT_BYTES)}
    await running.accept(event)
    await running.drained()
    assert original.events == [event]
    assert [each["namespace"] for each in default.events[0]["inputs"]] == ["lake"] * 3
    assert own.events[0]["inputs"] == [dataset("other", "s3://orchard-raw/raw/pears")]
    assert await running.metric("edits_total", target="own", reason="facet_shed") == 1


async def test_datasets_are_carried_across_a_restart(gateway, backend):
    target = await backend()
    config = target.target(carry_datasets=True, filter={"exclude": {"event_types": ["START"]}})
    running = await gateway(rewrite=LAKE, targets={"catalog": config})
    await running.accept(run_event(event_type="START", inputs=[table("db.a")]))
    await running.drained()
    await running.stop()
    await running.start()
    await running.accept(run_event(number=1, inputs=[], outputs=[]))
    await running.drained()
    assert [names(each["inputs"]) for each in target.events] == [["spark_catalog.db.a"]]


async def test_neither_a_retry_nor_a_replay_is_held_back_by_its_first_pass(gateway, backend):
    target, failures = await backend(), [503, 503]
    target.fault = lambda event: failures.pop() if failures else None
    running = await gateway(targets={"catalog": target.target(**SHAPED)})
    types = ["RUNNING", "RUNNING", "COMPLETE", "RUNNING"]
    await running.accept(*(run_event(number=n, event_type=each) for n, each in enumerate(types)))
    await running.drained()
    for reason in ("throttled", "after_terminal"):
        assert await running.metric("events_skipped_total", reason=reason) == 1
    replayed = await running.run("replay", "--target", "catalog", "--since", "1h")
    assert replayed.returncode == 0, replayed.stderr
    await running.drained()
    assert list(map(number_of, target.events)) == [0, 2, 0, 2]


async def test_discovered_filesets_name_paths_also_after_a_restart_in_an_outage(gateway, backend):
    api = await backend(FilesetApi, filesets={"files.raw.landing": {"unknown": "s3a://b/landing"}})
    target = await backend()
    running = await gateway(
        rewrite={**LAKE, "discover": {"url": api.url}}, targets={"catalog": target.target()}
    )
    await until(lambda: list(running.directory.glob("data/filesets-*.json")))
    inputs = [dataset("s3://b", "landing/a.csv")]
    await running.accept(run_event(inputs=inputs))
    await running.drained()
    await api.stop()
    await running.stop()
    await running.start()
    await running.accept(run_event(number=1, inputs=inputs))
    await running.drained()
    assert [names(each["inputs"]) for each in target.events] == [["files.raw.landing"]] * 2
    await until(lambda: running.metric("discovery_failures_total", metalake="lake"))
