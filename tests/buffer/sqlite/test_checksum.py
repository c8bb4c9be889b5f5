"""Damage to what is stored beside an event's body, by which filters judge the event."""

import sqlite3
from contextlib import closing

import pytest

from gateway.buffer.sqlite.salvage.rebuild import salvage
from tests.support.events import number_of, run_event

KEYS = {name: f"{name}-0123456789abcdef" for name in ("spark", "spary")}
ONLY_SPARK = {"include": {"key_names": ["spark"]}, "exclude": {"event_types": ["OTHER"]}}


@pytest.mark.parametrize("rebuilt", [False, True], ids=["as it is", "rebuilt"])
@pytest.mark.parametrize(
    ("damaged", "damage", "arrivals", "dead"),
    [
        (1, {"heads": "key_name = 'spary'"}, [0, 2], 0),
        (1, {"events": "key_name = 'spary'"}, [0, 2], 0),
        (1, {"heads": "event_type = 'OTHER', job = 'jub'"}, [0, 2], 0),
        (1, {"heads": "key_name = 'spary'", "events": "key_name = 'spary'"}, [2], 1),
        (1, {"heads": "targets = 'b'"}, [2], 1),
        (2, {"heads": "key_name = 'spark'"}, [0, 2], 0),
    ],
    ids=["head", "row", "type", "both copies", "targets", "a kept-out event"],
)
async def test_no_event_is_skipped_or_let_through_for_it(
    gateway, backend, settings, damaged, damage, arrivals, dead, rebuilt
):
    target = await backend()
    running = await gateway(
        auth={"api_keys": [{"name": name, "key": key} for name, key in KEYS.items()]},
        buffer={"path": str(settings["path"])},
        targets={},
    )
    for number, key in enumerate(("spark", "spary", "spark")):
        await running.accept(run_event(number=number), key=KEYS[key])
    await running.stop()
    with closing(sqlite3.connect(settings["path"] / "buffer.db")) as db, db:
        for table, change in damage.items():
            db.execute(f"UPDATE {table} SET {change} WHERE rowid = {damaged}")
    if rebuilt:
        salvage(settings["path"], [])

    running.write_config(**running.config | {"targets": {"a": target.target(filter=ONLY_SPARK)}})
    await running.start()
    await running.drained()

    assert [number_of(event) for event in target.events] == arrivals
    assert await running.metric("events_dead_total", reason="damaged") == dead
