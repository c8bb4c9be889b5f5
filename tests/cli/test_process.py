"""What only a process of its own can show: signals, pipes, terminals and imports."""

import asyncio
import os
import pty
import signal
import socket
import subprocess
from contextlib import suppress

import pytest
from click.testing import CliRunner

from gateway.cli.root import commands
from gateway.config.admin_section import AdminConfig
from gateway.config.root import Config
from tests.docs.tables import leaf_commands
from tests.support.events import run_event
from tests.support.gateway import BUG_REPORT, COMMAND
from tests.support.waiting import until

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.mark.parametrize("name", dict(leaf_commands()))
def test_each_command_takes_the_config_and_has_an_example(name):
    text = CliRunner().invoke(commands, [*name.split(), "--help"]).stdout
    assert "--config" in text
    assert f"lineage-gateway {name}" in text


def run_lightly(*arguments, **variables):
    """Return the output of a run that imports no command."""
    env = os.environ | variables | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*COMMAND, *arguments], env=env, capture_output=True, text=True)
    assert (done.returncode, "gateway.cli.root" in done.stderr) == (0, True), done.stderr
    assert "asyncio" not in done.stderr
    return done.stdout


def test_the_help_lists_the_commands_without_importing_them():
    listed = " ".join(run_lightly("--help").split())
    assert "serve Run the gateway." in listed
    assert "dead-letters Work with events that a target would not take." in listed


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("d", "plain,datasets plain,diff plain,dead-letters"),
        ("dead-letters p", "plain,purge"),
        ("dead-letters purge --ta", "plain,--target"),
        ("preview --fail-on u", "plain,unresolved"),
        ("send --replay ev", "file,ev"),
        ("status --buffer da", "dir,da"),
        ("stats --js", ""),
    ],
)
def test_the_shell_completes_words_without_importing_a_command(typed, offered):
    words = {"COMP_WORDS": f"lineage-gateway {typed}", "COMP_CWORD": str(len(typed.split()))}
    completed = run_lightly(_LINEAGE_GATEWAY_COMPLETE="bash_complete", **words)
    assert completed.split() == offered.split()


async def test_a_running_gateway_is_found_from_the_admin_section_alone(gateway):
    secret = {"api_keys": [{"name": "spark", "key": "${ONLY_THE_GATEWAY_HAS_IT}"}]}
    env = {"ONLY_THE_GATEWAY_HAS_IT": "pear-and-quince"}
    running = await gateway(auth=secret, admin={"token": "plum-and-sloe"}, env=env)
    running.env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    asked = await running.run("status")
    assert (asked.returncode, "Buffer:" in asked.stdout) == (0, True)
    assert not [each for each in ("aiohttp", "config.root", "structlog") if each in asked.stderr]
    await running.stop()
    stopped = await running.run("status")
    assert (stopped.returncode, "ONLY_THE_GATEWAY_HAS_IT" in stopped.stderr) == (2, True)


@pytest.mark.parametrize("mistake", [{"admn": {"port": 1}}, {"server": {"admin": {"port": 1}}}])
async def test_a_misplaced_admin_section_leads_to_no_other_gateway(cli, gateway, mistake):
    """The other gateway stands for one on the default port."""
    other = await gateway()
    meant = await gateway(start=False, admin={"port": other.admin_port}, **mistake)
    assert "unknown key" in (await cli(meant, "status", exits=2)).stderr


@pytest.mark.parametrize("other", [{"bufer": {}}, {"targets": {"admin": {"type": "file"}}}])
async def test_with_a_url_the_token_is_read_whatever_else_the_config_has(cli, gateway, other):
    running = await gateway(admin={"token": "plum-and-sloe"})
    config = await gateway(start=False, admin={"token": "plum-and-sloe"}, **other)
    assert "Buffer:" in (await cli(config, "status", "--url", running.admin_url)).stdout


def test_the_admin_sections_loader_knows_every_other_section():
    assert AdminConfig.model_fields.keys() == Config.model_fields.keys()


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


async def test_a_token_in_any_script_is_refused_as_a_wrong_one(cli, gateway):
    running = await gateway(admin={"token": "plum-and-sloe"})
    assert "refused the token" in (await cli(running, "status", "--token", "梨", exits=1)).stderr


def test_a_misspelt_command_is_answered_with_the_nearest():
    result = CliRunner().invoke(commands, ["dead_letters"])
    assert (result.exit_code, "Did you mean 'dead-letters'?" in result.stderr) == (2, True)


def test_a_bug_is_a_message_and_not_a_traceback(monkeypatch):
    monkeypatch.setattr("gateway.config.schema.json_schema", lambda: {}["oops"])
    result = CliRunner().invoke(commands, ["config", "schema"], catch_exceptions=False)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"{BUG_REPORT}KeyError at cli/test_process.py:")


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
