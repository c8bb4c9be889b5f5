"""The guide, typed as it stands. Only the addresses are the test's own.

tests/integration/deploy/test_cluster.py follows the page on Kubernetes.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.docs.pages import Run, Save, steps
from tests.standins.datahub import DataHub
from tests.standins.gravitino import Gravitino
from tests.standins.gravitino_metadata import MetadataApi
from tests.standins.marquez import Marquez
from tests.support.events import ROOT
from tests.support.ports import free_port
from tests.support.waiting import until
from tests.targets.datahub.test_urns import urn

DATABASE = {"jdbc-url": "jdbc:postgresql://orders-db.example/shop", "jdbc-database": "shop"}
CATALOGS = {
    "pg": ("jdbc-postgresql", DATABASE),
    "hive": ("hive", {"metastore.uris": "thrift://metastore.example:9083"}),
}
NAMES = ["pg.public.orders", "hive.sales.customers", "hive.sales.daily_revenue"]


class Reader:
    """Has a clone in which `make run` has installed the gateway, and one terminal."""

    def __init__(self, gateway):
        self.gateway, self.directory, self.server = gateway, gateway.directory, None
        for name in ("Makefile", "pyproject.toml", "constraints.txt", "config"):
            (self.directory / name).symlink_to(ROOT / name)
        (self.directory / ".venv").mkdir()
        (self.directory / ".venv/bin").symlink_to(Path(sys.executable).parent)
        (self.directory / ".venv/.run").touch()
        (self.directory / "variables").touch()
        # Make's own variables would bring along the VENV of `make test`.
        self.env = {k: v for k, v in os.environ.items() if "MAKE" not in k and k != "VENV"} | {
            "LINEAGE_GATEWAY_SERVER__PORT": str(gateway.port),
            "LINEAGE_GATEWAY_ADMIN__PORT": str(gateway.admin_port),
        }

    async def follow(self, page, addresses):
        targets = set()
        for step in steps(page):
            match step:
                case Save(name, text):
                    for old, new in addresses.items():
                        text = text.replace(old, new)
                    assert "localhost" not in text
                    await self._save(name, text)
                    targets = yaml.safe_load(text)["targets"].keys() - {"away"}
                case Run(script) if script.startswith("spark-submit"):
                    pass  # tests/ecosystem runs Spark
                case Run(script) if script == "make run\n" or script.endswith("&\n"):
                    await self._start(script)
                case Run():
                    await self._run(step)
                    for each in targets:
                        await self.gateway.drained(each)

    async def _save(self, name, text):
        reloads = partial(self.gateway.metric, "config_reloads_total", result="ok")
        before = self.server and await reloads()

        async def has_reloaded():
            return await reloads() > before

        (self.directory / "draft").write_text(text)
        (self.directory / "draft").replace(self.directory / name)
        if self.server:
            await until(has_reloaded)

    def _shell(self, script, **options):
        command = ["bash", "-ec", f". ./variables\ntrap 'export -p > variables' EXIT\n{script}"]
        return subprocess.Popen(command, cwd=self.directory, env=self.env, text=True, **options)

    async def _start(self, script):
        with self.gateway.log_file.open("w") as log:
            self.server = self._shell(script, stdout=log, stderr=log, start_new_session=True)
        if script.endswith("&\n"):
            assert await asyncio.to_thread(self.server.wait) == 0, self.gateway.log_file.read_text()
        await until(self._is_ready, what="the gateway to listen")

    async def _is_ready(self):
        with suppress(OSError):
            async with self.gateway.session.get(f"{self.gateway.admin_url}/readyz") as answer:
                return answer.ok

    async def _run(self, step):
        """A command whose output is shown may fail, and is repeated while delivery catches up."""
        output = ""

        async def does_as_shown():
            nonlocal output
            script = f"set +e\n{step.script}" if step.prints else step.script
            shell = self._shell(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            output, _ = await asyncio.to_thread(shell.communicate)
            assert step.prints or shell.returncode == 0, output
            return step.is_in(output)

        try:
            await until(does_as_shown, 30)
        except AssertionError:
            pytest.fail(f"{step.script}should print:\n{step.prints}but printed:\n{output}")

    def close(self):
        if self.server:
            with suppress(ProcessLookupError):
                os.killpg(self.server.pid, signal.SIGKILL)
            self.server.wait()

    def names_in(self, file):
        [event] = map(json.loads, (self.directory / file).read_text().splitlines())
        return names_of(event)


def names_of(event):
    return [each["name"] for each in event["inputs"] + event["outputs"]]


@pytest.fixture
async def reader(gateway):
    made = Reader(await gateway(start=False))
    yield made
    made.close()


async def test_a_first_event_lands_in_both_files(reader):
    await reader.follow("1-first-event.md", {})
    assert reader.names_in("data/lineage.jsonl")[1] == "/warehouse/sales.db/customers"
    assert reader.names_in("data/renamed.jsonl")[1] == "hive.sales.customers"


async def test_each_catalog_ends_with_each_table_once_under_its_own_name(reader, backend):
    metadata = await backend(MetadataApi, catalogs=CATALOGS, objects=dict.fromkeys(NAMES))
    gravitino, marquez, hub = [await backend(kind) for kind in (Gravitino, Marquez, DataHub)]
    addresses = {
        '{url: "http://localhost:8090': f'{{url: "{metadata.url}',
        "http://localhost:8090": gravitino.url,
        "http://localhost:5000": marquez.url,
        "http://localhost:8080": hub.url,
    }

    await reader.follow("2-catalogs.md", addresses)

    assert [*map(names_of, gravitino.events)] == [NAMES]
    assert names_of(marquez.events[0])[1] == "/warehouse/sales.db/customers"
    assert set(marquez.pages.graph.shown("dataset")) == {("lake", each) for each in NAMES}
    assert hub.urns("dataset") == {
        urn("postgres", "shop.public.orders", "PROD"),
        urn("hive", "sales.customers", "PROD"),
        urn("hive", "sales.daily_revenue", "PROD"),
    }


async def test_each_trouble_shows_and_is_mended_as_the_guide_says(reader):
    await reader.follow("4-something-is-missing.md", {"localhost:5999": f"127.0.0.1:{free_port()}"})
    assert len(reader.names_in("data/picky.jsonl")) == len(reader.names_in("data/small.jsonl")) == 3
