"""The files under config/."""

import json
import re

import jsonschema_rs
import pytest
import yaml

from gateway.settings.schema import json_schema
from tests.support.events import ROOT
from tests.support.waiting import until

CONFIGS = ROOT / "config"


@pytest.mark.parametrize("path", sorted(CONFIGS.rglob("*.yaml")), ids=lambda path: path.name)
def test_each_config_loads_without_warnings_and_fits_the_schema(loaded, path):
    text = path.read_text()
    variables = {name: f"secret-{name}" for name in re.findall(r"\$\{(\w+)\}", text)}
    assert loaded(text, **variables).warnings == []
    jsonschema_rs.validate(json_schema(), yaml.safe_load(text))


def test_the_commented_targets_work_once_uncommented(loaded):
    text = re.sub(r"(?m)^  # (?=\w+:$|  )", "  ", (CONFIGS / "gateway.yaml").read_text())
    assert list(loaded(text).config.targets) == ["archive", "gravitino", "datahub", "marquez"]


async def test_the_starting_config_rewrites_the_sample_event(gateway):
    running = await gateway(start=False)
    running.env["LINEAGE_GATEWAY_SERVER__PORT"] = str(running.port)
    running.env["LINEAGE_GATEWAY_ADMIN__PORT"] = str(running.admin_port)
    running.env["LINEAGE_GATEWAY_INGEST__VALIDATION"] = "strict"
    running.config_file = CONFIGS / "gateway.yaml"
    await running.start()

    await running.accept((CONFIGS / "spark-event.json").read_bytes())

    archive = running.directory / "data/lineage.jsonl"
    await until(lambda: archive.exists() and archive.read_text().endswith("\n"))
    event = json.loads(archive.read_text())
    assert [(each["namespace"], each["name"]) for each in event["inputs"] + event["outputs"]] == [
        ("demo_metalake", "orders_pg.public.orders"),
        ("demo_metalake", "hive.sales.customers"),
        ("demo_metalake", "hive.sales.daily_revenue"),
    ]
