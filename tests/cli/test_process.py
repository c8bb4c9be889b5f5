"""What only a process of its own can show: signals, pipes, terminals and imports."""

import asyncio
import os
import pty
import signal
import socket
import subprocess
from contextlib import suppress

import click
import pytest
from click.testing import CliRunner

from gateway.cli.root import commands
from tests.support.events import ROOT, run_event
from tests.support.gateway import COMMAND
from tests.support.waiting import until

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def leaves(group=commands, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from leaves(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


@pytest.mark.parametrize(("name", "command"), dict(leaves()).items(), ids=dict(leaves()))
def test_each_command_takes_the_config_has_an_example_and_is_in_the_manual(name, command):
    text = CliRunner().invoke(commands, [*name.split(), "--help"]).stdout
    assert "--config" in text
    assert f"lineage-gateway {name}" in text
    manual = (ROOT / "docs/commands.md").read_text()
    flags = [o.opts[0] for o in command.params if isinstance(o, click.Option) and not o.hidden]
    assert [each for each in (f"`{name}", *flags) if each not in manual] == []


async def test_commands_load_only_what_they_use(gateway):
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    unstarted = await gateway(start=False, env=env, targets={"t": {"type": "unheard-of"}})
    served = await unstarted.run("serve")
    assert served.returncode == 2
    assert "gateway.service" in served.stderr
    assert "rich.console" not in served.stderr
    asked = await unstarted.run("status", "--json", "--url", unstarted.admin_url, "--token", "t")
    assert "cannot reach" in asked.stderr
    assert "pydantic" not in asked.stderr


def test_a_misspelt_command_is_answered_with_the_nearest():
    result = CliRunner().invoke(commands, ["dead_letters"])
    assert (result.exit_code, "Did you mean 'dead-letters'?" in result.stderr) == (2, True)


def test_a_bug_is_a_message_and_not_a_traceback(monkeypatch):
    monkeypatch.setattr("gateway.config.schema.json_schema", lambda: {}["oops"])
    result = CliRunner().invoke(commands, ["config", "schema"], catch_exceptions=False)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: unexpected KeyError at cli/test_process.py:")


async def test_serve_names_a_port_that_is_taken(gateway):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = await (await gateway(start=False, server={"port": port})).run("serve")
    assert done.returncode == 1
    assert str(port) in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("hanging", ["stdin", "server"])
async def test_ctrl_c_ends_a_command_at_once_and_quietly(backend, hanging):
    ingest = await backend()
    if hanging == "server":
        ingest.fault = lambda _: asyncio.Event().wait()
    with subprocess.Popen([*COMMAND, "send", "--url", ingest.url], **PIPES) as process:
        process.stdin.write(b"{}\n{}\n")
        process.stdin.flush()
        await until(lambda: len(ingest.requests) == (2 if hanging == "stdin" else 1))
        process.send_signal(signal.SIGINT)
        await until(lambda: process.poll() is not None)
        assert (process.returncode, process.stderr.read().strip()) == (1, b"Aborted!")


@pytest.mark.parametrize("style", [[], ["--json"]])
async def test_a_closed_pipe_ends_a_command_quietly(gateway, events_file, style):
    unstarted = await gateway(start=False, targets={"t": {"type": "file", "path": "out"}})
    file = events_file(*[run_event()] * 500)
    command = [*COMMAND, "preview", file, "--config", unstarted.config_file, *style]
    with subprocess.Popen(command, **PIPES) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def on_a_terminal(*arguments, stdout=None):
    """Return what the command showed there, which must be ASCII."""
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    command = [*COMMAND, *arguments]
    with subprocess.Popen(command, stdout=stdout or terminal, stderr=terminal, env=env):
        os.close(terminal)
        seen = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                seen += chunk
    os.close(screen)
    return seen.decode("ascii")


async def test_a_terminal_shows_progress_in_any_encoding(backend, events_file):
    ingest, file = await backend(), events_file("{}", "[red]梨", "{}")
    shown = await asyncio.to_thread(on_a_terminal, "send", file, "--url", ingest.url)
    for words in ("Sending", "line 2, item 1: not JSON", "2 events accepted, 1 unreadable."):
        assert words in shown


async def test_commands_that_read_every_event_show_progress(gateway, backend):
    running = await gateway(targets={"t": (await backend()).target()})
    await running.accept(run_event())
    for words, *command in (
        ("Reading events", "datasets"),
        ("Comparing events", "diff", running.config_file),
        ("Searching", "trace", "--dataset", "pears"),
        ("Exporting", "export", "--all"),
    ):
        arguments = *command, "--url", running.admin_url
        assert words in await asyncio.to_thread(
            on_a_terminal, *arguments, stdout=subprocess.DEVNULL
        )
