"""The files under config/."""

import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from gateway.config.loading import load
from gateway.config.schema import json_schema
from tests.support.events import ROOT

CONFIGS = ROOT / "config"


@pytest.mark.parametrize("path", sorted(CONFIGS.rglob("*.yaml")), ids=lambda path: path.name)
def test_each_config_loads_without_warnings_and_fits_the_schema(loaded, path):
    text = path.read_text()
    variables = {name: f"secret-{name}" for name in re.findall(r"\$\{(\w+)\}", text)}
    Path("admin-token").write_text("what-the-image-makes")
    result = loaded(text, **variables)
    assert result.warnings == []
    assert result.config.admin.token or result.config.admin.host == "127.0.0.1"
    if archive := result.config.targets.get("archive"):
        assert (archive.identifiers, archive.max_files) == ("original", None)
    jsonschema_rs.validate(json_schema(), yaml.safe_load(text))


def test_the_commented_targets_work_once_uncommented(loaded):
    text = re.sub(r"(?m)^  # (?=\w+:$|  )", "  ", (CONFIGS / "gateway.yaml").read_text())
    assert list(loaded(text).config.targets)[-3:] == ["gravitino", "datahub", "marquez"]


def test_with_no_config_the_archive_keeps_original_identifiers(loaded, monkeypatch):
    monkeypatch.setenv("LINEAGE_GATEWAY_REWRITE__METALAKE", "lake")
    assert load(None).config.rewrite_for("archive") is None


@pytest.fixture
async def starting(gateway):
    """The gateway that `make run` starts."""
    running = await gateway(start=False)
    running.env["LINEAGE_GATEWAY_SERVER__PORT"] = str(running.port)
    running.env["LINEAGE_GATEWAY_ADMIN__PORT"] = str(running.admin_port)
    running.env["LINEAGE_GATEWAY_INGEST__VALIDATION"] = "strict"
    running.config_file = CONFIGS / "gateway.yaml"
    return await running.start()


def names_in(file):
    event = json.loads(file.read_text())
    return [(each["namespace"], each["name"]) for each in event["inputs"] + event["outputs"]]


async def test_the_starting_config_archives_the_sample_event_and_shows_its_new_names(starting):
    sample = CONFIGS / "spark-event.json"
    await starting.accept(sample.read_bytes())
    await starting.drained()

    new_names = ["orders_pg.public.orders", "hive.sales.customers", "hive.sales.daily_revenue"]
    assert names_in(starting.directory / "data/lineage.jsonl") == names_in(sample)
    assert names_in(starting.directory / "data/renamed.jsonl") == [
        ("demo_metalake", name) for name in new_names
    ]
    preview = await starting.run("preview", sample, "--explain", "--target", "renamed")
    assert re.findall(r"-> demo_metalake  (\S+)", preview.stdout) == new_names
    assert preview.stderr == ""


async def test_an_archived_path_gets_its_name_when_it_is_sent_again(starting, gateway, backend):
    # The recording has the path as an archive with Gravitino's names kept it, which no rule reads.
    event = json.loads((ROOT / "tests/data/recordings/archived-cannot-heal.jsonl").read_text())
    location = event["outputs"][0]["name"]
    event["outputs"][0] |= {"namespace": "file", "name": location.removeprefix("file:")}
    await starting.accept(event)
    await starting.drained()

    catalog = await backend()
    locations = [{"prefix": location, "table": "ice.mart.big_stock"}]
    rewrite = {"metalake": "demo_metalake", "locations": locations}
    mended = await gateway(rewrite=rewrite, targets={"catalog": catalog.target()})
    assert (await mended.run("send", starting.directory / "data/lineage.jsonl")).returncode == 0
    await mended.drained()
    assert catalog.events[0]["outputs"][0]["name"] == "ice.mart.big_stock"
