import pytest

from tests.support.events import run_event

HEADER = "Lineage-Gateway-Targets"


async def test_history_reaches_only_the_targets_named_and_each_of_them_once(gateway, backend):
    a, b, c = [await backend() for _ in range(3)]
    running = await gateway(targets={"a": a.target(), "b": b.target(), "c": c.target()})
    for number, names in ((0, "a"), (0, "a"), (0, "b"), (1, "b, a"), (1, "a,b")):
        assert (await running.post(run_event(number=number), headers={HEADER: names})).ok
    assert await running.metric("last_event_timestamp_seconds") == 0

    await running.accept(run_event(number=2))
    await running.drained()

    assert a.numbers() == b.numbers() == {"press_pears": [0, 1, 2]}
    assert c.numbers() == {"press_pears": [2]}
    assert await running.metric("last_event_timestamp_seconds") > 0


@pytest.mark.parametrize("path", ["/api/v1/lineage", "/api/v1/lineage/batch"])
async def test_a_name_that_is_no_target_is_refused(gateway, backend, path):
    running = await gateway(targets={"a": (await backend()).target()})
    body = [run_event()] if path.endswith("batch") else run_event()
    for names, cause in (("a,hub", "no target 'hub'"), ("", "commas"), ("a b", "commas")):
        response = await running.post(body, path=path, headers={HEADER: names})
        assert response.status == 400
        assert cause in (await response.json())["error"]
    assert await running.metric("events_accepted_total") == 0
