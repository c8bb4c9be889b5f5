import asyncio
import json

import pytest
from click.testing import CliRunner

from gateway.cli.root import commands
from tests.support.gateway import BUG_REPORT


@pytest.fixture
def cli(monkeypatch):
    """`await cli(gateway, ...)` runs a command with that gateway's config, or None for no config.

    It runs in this process, which saves half a second a time; test_process.py has what only a
    process of its own can show.
    """

    async def run(gateway, *arguments, exits=0, answer=None, env=None):
        arguments = [str(each) for each in arguments]
        if gateway:
            monkeypatch.chdir(gateway.directory)
            arguments += ["--config", str(gateway.config_file)]
        result = await asyncio.to_thread(
            CliRunner().invoke, commands, arguments, answer, env, catch_exceptions=False
        )
        assert result.exit_code == exits, result.output
        assert BUG_REPORT not in result.stderr
        if "--json" in arguments:
            result.lines = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run


@pytest.fixture
def events_file(tmp_path):
    """`events_file(...)` writes events, or lines of text, as JSON Lines and returns the path."""

    def write(*events):
        path = tmp_path / f"events-{len(list(tmp_path.glob('events-*')))}.jsonl"
        lines = [each if isinstance(each, str) else json.dumps(each) for each in events]
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    return write
