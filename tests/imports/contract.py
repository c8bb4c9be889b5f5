"""What history does to a target's live state, with either buffer."""

import asyncio
import json
import os
import signal
import subprocess

import pytest

from tests.standins.marquez import Marquez
from tests.support.events import number_of, run_event
from tests.support.gateway import COMMAND
from tests.support.waiting import until


def touching(job, number, *tables, **overrides):
    outputs = [{"namespace": "postgres://db.example:5432", "name": name} for name in tables]
    return run_event(job, number, inputs=[], outputs=outputs, **overrides)


def order_at(target):
    return [number_of(event) for event in target.events]


def incompressible(number):
    return run_event(number=number, padding=os.urandom(20_000).hex())


class HistoryContract:
    """A subclass has the fixture `buffer`: settings under which all related events keep order."""

    @pytest.fixture
    def start(self, gateway, buffer):
        async def start(**backends):
            targets = {name: each.target() for name, each in backends.items()}
            return await gateway(buffer=buffer, targets=targets)

        return start

    async def test_newer_related_live_events_come_again_after_the_history(
        self, start, backend, cli, events_file
    ):
        hub, other = await backend(), await backend()
        running = await start(hub=hub, other=other)
        live = [
            touching("older_than_history", 1, "pears"),
            touching("same_table", 10, "pears", "juice"),
            touching("unrelated", 11, "plums"),
            touching("through_another", 12, "juice"),
            touching("press", 13, "kegs"),
        ]
        await running.accept(*live)
        await running.drained()
        hub.events.clear()
        history = events_file(touching("press", 2, "pears"), touching("press", 3, "pears"))

        sent = await cli(running, "send", history, "--target", "hub", "--json")
        await running.drained()

        assert sent.lines == [{"accepted": 2, "refused": 0, "unreadable": 0, "sent_again": 3}]
        assert [n for n in order_at(hub) if n != 13] == [2, 3, 10, 12]
        assert [n for n in order_at(hub) if n in (2, 3, 13)] == [2, 3, 13]
        assert sorted(order_at(other)) == [1, 10, 11, 12, 13]

        again = await cli(running, "send", history, "--target", "hub", "--json")
        assert again.lines[0]["sent_again"] == 0
        await cli(running, "send", history, "--target", "other")
        await running.drained()
        assert sorted(order_at(other)[5:]) == [2, 3, 10, 12, 13]
        assert len(hub.events) == 5

    async def test_the_live_state_ends_last_though_live_events_keep_coming(
        self, start, backend, cli, events_file
    ):
        hub = await backend()
        running = await start(hub=hub)
        history = events_file(*(touching("old", n, "pears") for n in range(200)))
        await running.accept(touching("new_0", 1000, "pears"))
        sending = asyncio.create_task(cli(running, "send", history, "--target", "hub"))
        live = [1000]
        while not sending.done() and len(live) < 150:
            live.append(live[-1] + 1)
            await running.accept(touching(f"new_{len(live) % 3}", live[-1], "pears"))
        await sending
        await running.drained()

        assert list(dict.fromkeys(reversed(order_at(hub))))[::-1] == [*range(200), *live]

    async def test_the_gateway_puts_the_live_state_last_when_the_command_is_killed(
        self, start, backend
    ):
        hub = await backend()
        running = await start(hub=hub)
        await running.accept(run_event(number=9))
        command = [*COMMAND, "send", "--target", "hub", "--config", running.config_file]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as sending:
            try:
                sending.stdin.write(json.dumps(run_event(number=1)).encode() + b"\n")
                sending.stdin.flush()
                await until(lambda: order_at(hub) == [9, 1])
            finally:
                sending.send_signal(signal.SIGKILL)
        await until(lambda: order_at(hub) == [9, 1, 9])

    async def test_a_new_target_gets_the_history_alone(self, start, backend, cli, tmp_path):
        old, new = await backend(Marquez), await backend(Marquez)
        running = await start(old=old)
        events = [run_event(number=n) for n in range(4)]
        await running.accept(*events)
        await running.drained()
        await running.stop()
        targets = {"old": old.target(), "new": new.target()}
        running.write_config(**running.config | {"targets": targets})
        await running.start()

        source = ("--from-marquez", old.url, "--state", tmp_path / "state")
        await cli(running, "import", *source, "-t", "new", "--until", events[2]["eventTime"])
        await running.drained()

        assert new.events == old.events[:3]
        assert len(old.events) == 4
