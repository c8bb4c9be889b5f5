import pytest
from aiohttp import web

from gateway.cli import marquez_events
from tests.imports.contract import incompressible, order_at
from tests.order.histories import as_sent
from tests.standins.marquez import Marquez
from tests.support.events import SPEC, facet, run_event
from tests.support.interruptions import SEQUENCES, sequence


class Guarded(Marquez):
    """Behind a proxy that wants a token, and that can fail."""

    token, answers = None, ()

    async def list_events(self, request):
        if request.headers.get("Authorization") != (self.token and f"Bearer {self.token}"):
            return web.Response(status=401)
        if self.answers and (answer := self.answers.pop(0)) is not None:
            return answer
        return await super().list_events(request)


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch, tmp_path):
    monkeypatch.setattr(marquez_events, "_PAGE_EVENTS", 20)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))


@pytest.fixture
async def source(backend):
    return await backend(Guarded)


@pytest.fixture
async def hub(backend):
    return await backend()


@pytest.fixture
async def start(gateway, cli, source, hub):
    async def start(target=hub, **config):
        running = await gateway(targets={"hub": target.target()}, **config)

        async def run(*arguments, **options):
            command = ("import", "--from-marquez", source.url, "--target", "hub")
            result = await cli(running, *command, *arguments, **options)
            await running.drained()
            return result

        return running, run

    return start


async def test_none_is_missed_or_repeated_where_hundreds_share_a_time(start, source, hub):
    times = [f"2026-03-04T00:00:00.{n * 250:09}Z" for n in range(100)]
    times += ["2026-03-04T02:00:01+02:00"] * 300 + ["2031-01-01T00:00:00Z"] * 5
    source.events = [run_event(number=n, eventTime=time) for n, time in enumerate(times)]
    source.shuffles_ties = True
    _, run = await start(ingest={"deduplicate_seconds": 0})

    result = await run()

    assert sorted(order_at(hub)) == [*range(405)]
    assert sorted(order_at(hub)[100:400]) == [*range(100, 400)]
    assert result.stdout == "405 events accepted.\n"
    assert "only run events" in result.stderr
    assert "of about 405" in result.stderr


async def test_a_run_within_one_instant_starts_before_it_ends(start, source, hub):
    kinds = ["START", "RUNNING", "COMPLETE"]
    source.events = [run_event(event_type=kind) for kind in reversed(kinds)]
    await (await start())[1]()
    assert [event["eventType"] for event in hub.events] == kinds


async def test_events_arrive_as_marquez_got_them(start, source, hub):
    event = run_event()
    event["run"]["facets"]["own"] = facet(gaps=[None], large=10**30)
    event["outputs"][0]["facets"] = {"schema": facet(fields=[{"name": "梨"}])}
    of_a_job = {key: event[key] for key in ("eventTime", "producer", "job")}
    source.events = [event, of_a_job | {"schemaURL": SPEC + "JobEvent"}]
    await (await start(ingest={"validation": "strict"}))[1]()
    assert hub.events == [event]


async def test_a_period_includes_both_its_ends(start, source, hub):
    source.events = [run_event(number=n) for n in range(6)]
    _, run = await start()
    await run("--since", "2026-03-04T00:00:02Z", "--until", "2026-03-04T01:00:04+01:00")
    assert order_at(hub) == [2, 3, 4]
    assert "is after" in (await run("--since", "1h", "--until", "2h", exits=2)).stderr
    assert (await run("--since", "1h")).stdout == "0 events accepted.\n"


async def test_an_interrupted_import_leaves_the_live_state_and_resumes(
    start, source, hub, tmp_path
):
    source.events = [run_event(number=n) for n in range(60)]
    source.answers = [None, web.Response(status=503), web.Response(status=404)]
    running, run = await start()
    await running.accept(run_event(number=99))

    stopped = await run("--since", "5000w", exits=1)
    assert "resumes from 2026-03-04T00:00:18Z" in stopped.stderr
    assert order_at(hub) == [99, *range(19), 99]

    source.listings.clear()
    assert "Resuming" in (await run("--since", "5000w")).stderr
    assert source.listings[0]["after"] == "2026-03-04T00:00:18+00:00"
    assert order_at(hub)[21:] == [*range(19, 60), 99]
    assert not list((tmp_path / "home").rglob("*.json"))


async def test_its_own_history_that_gave_way_does_not_keep_an_import_from_resuming(
    start, source, hub
):
    source.events = [*map(incompressible, range(100))]
    source.answers = [None] * 4 + [web.Response(status=404)]
    _, run = await start(buffer={"max_bytes": 2**20})
    await run(exits=1)
    assert "--force" in (await run("--restart", exits=1)).stderr

    await run()

    assert [*dict.fromkeys(order_at(hub))] == [*range(100)]


async def test_a_rate_limit_is_waited_out(start, source, hub):
    source.events = [run_event(number=n) for n in range(90)]
    key = {"name": "import", "key": "pear-tree-0123456789", "max_events_per_second": 30}
    _, run = await start(auth={"api_keys": [key]})
    result = await run("--api-key", key["key"])
    assert order_at(hub) == [*range(90)]
    assert "max_events_per_second" in result.stderr


async def test_a_refused_event_is_named_and_the_rest_go(start, source, hub):
    source.events = [run_event(number=n) for n in range(5)]
    source.events[2]["eventType"] = "DONE"
    result = await (await start())[1]("--json", exits=1)
    assert order_at(hub) == [0, 1, 3, 4]
    assert result.lines[0]["refused"] == 1
    assert f"DONE of run {run_event()['run']['runId']} (press_pears)" in result.stderr


async def test_what_is_wrong_with_the_source_or_the_state_is_named(start, source, tmp_path):
    _, run = await start()
    source.token = "fig"
    assert "--marquez-key" in (await run(exits=1)).stderr
    source.answers = [web.Response(text="<html>", content_type="text/html")]
    assert "port of its API" in (await run("--marquez-key", "fig", exits=1)).stderr
    (other := tmp_path / "notes.txt").write_text("mine")
    assert "not the state of an import" in (await run("--state", other, exits=1)).stderr
    assert other.read_text() == "mine"
    source.events = [run_event()]
    unsaved = await run("--marquez-key", "fig", "--state", other / "state")
    assert "would begin anew" in unsaved.stderr
    assert "would be read" in (await (await start(source))[1](exits=2)).stderr


@pytest.mark.parametrize("name", SEQUENCES)
async def test_the_copy_has_the_graph_of_the_original(start, source, backend, name):
    source.events, copy = as_sent(sequence(name)), await backend(Marquez)
    await (await start(copy))[1]()
    assert copy.graph() == source.graph()
