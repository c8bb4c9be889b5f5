"""The commands about datasets, with two replicas on one topic and with none."""

import json

from tests.support.events import run_event
from tests.support.waiting import until


async def test_datasets_are_counted_once_and_found_without_a_gateway(gateway, backend, settings):
    config = {"buffer": settings, "rewrite": {"metalake": "lake"}}
    config["targets"] = {"t": (await backend()).target()}
    one, other = await gateway(**config), await gateway(**config)
    await one.accept(run_event("press"))
    await other.accept(run_event("bottle", inputs=[], run={"runId": "manual__1"}))

    async def lines(*arguments):
        done = await one.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return [*map(json.loads, done.stdout.splitlines())]

    async def counts_both():
        return await one.metric("unresolved_datasets", target="t") == 2

    await until(counts_both)
    listed = await lines("datasets", "--url", one.admin_url, "--url", other.admin_url)
    assert [(each["name"][-5:], each["events"]) for each in listed] == [("juice", 2), ("pears", 1)]
    assert [each["job"] for each in await lines("trace", "manual__1")] == ["bottle"]
    await one.stop()
    assert await lines("datasets") == listed
    assert [each["job"] for each in await lines("trace", "--dataset", "pears")] == ["press"]
