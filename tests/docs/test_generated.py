"""What is generated from the code is up to date. `make docs` runs this to write it anew."""

import json
import os
import re
from functools import partial

import click

from gateway.cli import outline
from gateway.cli.root import commands
from gateway.config.schema import json_schema
from tests.docs import tables
from tests.standins.gravitino_metadata import MetadataApi
from tests.standins.marquez import Marquez
from tests.support.events import ROOT
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.verify.support import last_check

PART = re.compile(r"(?s)(<!-- generated: \w+ -->\n).*(<!-- end -->)")


def expect(file, text):
    if os.environ.get("WRITE_GENERATED"):
        file.write_text(text)
    assert file.read_text() == text, f"{file.name} is stale: run `make docs`"


def expect_in(page, table):
    file = ROOT / "docs" / page
    text, parts = PART.subn(lambda found: f"{found[1]}\n{table}\n{found[2]}", file.read_text())
    assert parts == 1
    expect(file, text)


def test_the_settings():
    expect_in("settings.md", tables.settings())


def test_no_key_of_the_schema_is_left_out():
    listed = set(re.findall(r"(?m)^\| `(?:\S+\.)?(\w+)`", tables.settings()))
    sections = json_schema()["$defs"]
    keys = {key for each in sections.values() for key in each.get("properties", ())}
    assert keys - listed - {f"{each}_file" for each in listed} == set()


def test_the_commands():
    expect_in("commands.md", tables.command_options())


def test_the_outline_for_help_and_completion():
    context = click.Context(commands)
    real = {name: commands.get_command(context, name) for name in commands.list_commands(context)}
    lines = (f"{json.dumps(k)}: {json.dumps(outline.outline_of(v))}" for k, v in real.items())
    expect(outline.FILE, "{\n" + ",\n".join(lines) + "\n}\n")


async def test_the_metrics(gateway, backend):
    """With these parts, a gateway has every series."""
    metadata, marquez = await backend(MetadataApi), await backend(Marquez)
    nowhere = {"type": "kafka", "bootstrap_servers": f"127.0.0.1:{free_port()}", "topic": "events"}
    running = await gateway(
        rewrite={"metalake": "lake", "discover": {"url": metadata.url}},
        receivers={"spark": nowhere},
        targets={"t": marquez.target(verify_hours=24)},
    )
    await until(partial(last_check, running), what="a check")
    async with running.session.get(f"{running.admin_url}/metrics") as response:
        expect_in("monitoring.md", tables.metrics(await response.text()))
