"""The README's Routing example, typed as it stands. Only the addresses are the test's own."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.standins.datahub import DataHub
from tests.standins.gravitino import Gravitino
from tests.standins.gravitino_metadata import MetadataApi
from tests.standins.marquez import Marquez
from tests.support.events import ROOT
from tests.targets.datahub.test_urns import urn

SAMPLE = ROOT / "config/spark-event.json"
DATABASE = {"jdbc-url": "jdbc:postgresql://orders-db.example/shop", "jdbc-database": "shop"}
CATALOGS = {
    "pg": ("jdbc-postgresql", DATABASE),
    "hive": ("hive", {"metastore.uris": "thrift://metastore.example:9083"}),
}
NAMES = ["pg.public.orders", "hive.sales.customers", "hive.sales.daily_revenue"]


async def test_the_routing_example_feeds_each_catalog_under_its_own_names(gateway, backend):
    section = (ROOT / "README.md").read_text().partition("## Routing")[2]
    config, commands = re.findall(r"(?s)```\w+\n(.*?)```", section)[:2]
    *preparations, serve = commands.splitlines()
    metadata = await backend(MetadataApi, catalogs=CATALOGS, objects=dict.fromkeys(NAMES))
    gravitino, marquez, hub = [await backend(kind) for kind in (Gravitino, Marquez, DataHub)]
    config = config.replace("http://localhost:8090", metadata.url, 1)
    for port, server in {8090: gravitino, 5000: marquez, 8080: hub}.items():
        config = config.replace(f"http://localhost:{port}", server.url)
    assert "localhost" not in config
    running = await gateway(start=False)
    running.config_file = running.directory / "routing.yaml"
    running.config_file.write_text(config)
    running.env |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LINEAGE_GATEWAY_SERVER__HOST": "127.0.0.1",
        "LINEAGE_GATEWAY_SERVER__PORT": str(running.port),
        "LINEAGE_GATEWAY_ADMIN__PORT": str(running.admin_port),
    }

    script = "\n".join([*preparations, "echo $LINEAGE_GATEWAY_API_KEY"])
    typed = await asyncio.to_thread(
        subprocess.run,
        ["sh", "-ec", script],
        cwd=running.directory,
        env=running.env,
        capture_output=True,
        text=True,
    )
    assert (typed.returncode, serve) == (0, "lineage-gateway serve"), typed.stdout + typed.stderr
    assert "Warning" not in typed.stdout + typed.stderr
    running.env["LINEAGE_GATEWAY_API_KEY"] = key = typed.stdout.split()[-1]
    await running.start()
    assert (await running.run("send", SAMPLE)).returncode == 0
    development = json.loads(SAMPLE.read_text())
    development["job"]["namespace"] = "dev"
    await running.accept(development, key=key)
    await running.drained()

    for event in (gravitino.events[0], marquez.events[0]):
        assert [each["name"] for each in event["inputs"] + event["outputs"]] == NAMES
    tables = [
        ("postgres", "shop.public.orders"),
        ("hive", "sales.customers"),
        ("hive", "sales.daily_revenue"),
    ]
    assert hub.urns("dataset") == {urn(*each, env) for each in tables for env in ("PROD", "DEV")}
