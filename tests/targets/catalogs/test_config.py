"""The settings of OpenMetadata, DataZone and Google."""

import subprocess
import sys

import pytest
import yaml

from gateway.config.document import ConfigError
from gateway.config.loading import load
from gateway.targets.registry import make_adapter
from tests.targets.adapting import LAKE, target_of

OPENMETADATA = {"type": "openmetadata", "url": "http://om:8585"}
DATAZONE = {"type": "datazone", "domain": "dzd_1", "region": "eu-west-1"}
GOOGLE = {"type": "google", "project": "acme", "location": "us"}
BEARER = {"type": "bearer", "token": "t"}


@pytest.fixture
def loaded(tmp_path):
    def load_target(settings, **more):
        path = tmp_path / "gateway.yaml"
        path.write_text(yaml.safe_dump({"targets": {"it": settings}, **more}))
        return load(path)

    return load_target


@pytest.mark.parametrize("target", [OPENMETADATA, DATAZONE, GOOGLE])
@pytest.mark.parametrize(
    ("settings", "metalake"),
    [
        ({}, None),
        ({"identifiers": None}, None),
        ({"identifiers": "gravitino"}, "lake"),
        ({"rewrite": {"metalake": "own"}}, "own"),
    ],
)
def test_names_stay_original_unless_the_target_asks(loaded, target, settings, metalake):
    config = loaded(target | settings, rewrite=LAKE).config
    assert getattr(config.rewrite_for("it"), "metalake", None) == metalake
    assert any("rewrite has no effect" in each for each in config.warnings()) == (
        metalake != "lake"
    )


@pytest.mark.parametrize(
    ("settings", "url"),
    [
        (DATAZONE, "https://datazone.eu-west-1.api.aws/v2/domains/dzd_1/lineage/events"),
        (
            DATAZONE | {"region": "cn-north-1"},
            "https://datazone.cn-north-1.api.amazonwebservices.com.cn/v2/domains/dzd_1/lineage/events",
        ),
        (
            GOOGLE | {"project": 1234},
            "https://datalineage.googleapis.com/v1/projects/1234/locations/us:processOpenLineageRunEvent",
        ),
        *(
            (OPENMETADATA | {"url": base}, "http://api/api/v1/openlineage/lineage")
            for base in ("http://api", "http://api/api/", "http://api/api/v1/openlineage/lineage")
        ),
    ],
)
def test_where_events_go(loaded, settings, url):
    assert make_adapter(loaded(settings).config.targets["it"], None).url == url


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (DATAZONE | {"domain": "orchard"}, ["it.domain", "dzd"]),
        (DATAZONE | {"region": "Ireland"}, ["it.region", "eu-west-1"]),
        (DATAZONE | {"max_event_bytes": 300_001}, ["it.max_event_bytes", "300"]),
        (DATAZONE | {"auth": BEARER}, ["it.auth", "AWS credential chain"]),
        (GOOGLE | {"headers": {"authorization": "x"}}, ["it.headers", "service_account_key"]),
        (GOOGLE | {"project": "projects/acme"}, ["it.project", "alone"]),
        (GOOGLE | {"location": "US"}, ["it.location", "lower case"]),
        (GOOGLE | {"service_account_key": "hunter2"}, ["not JSON", "service_account_key_file"]),
        (GOOGLE | {"service_account_key": '{"a": "hunter2"}'}, ["GOOGLE_APPLICATION_CREDENTIALS"]),
        (OPENMETADATA | {"event_type_filter": ["DONE"]}, ["it.event_type_filter", "COMPLETE"]),
        (OPENMETADATA | {"identifiers": "gravitino"}, ["it.identifiers", "rewrite block"]),
    ],
)
def test_a_refusal_names_the_key_and_the_fix(loaded, settings, words):
    with pytest.raises(ConfigError) as refusal:
        loaded(settings)
    assert [word for word in words if word not in str(refusal.value)] == [], refusal.value
    assert "hunter2" not in str(refusal.value)


def test_a_missing_key_file_gets_one_message(loaded, tmp_path):
    with pytest.raises(ConfigError, match="cannot read") as refusal:
        loaded(GOOGLE | {"service_account_key_file": str(tmp_path / "absent.json")})
    assert "not JSON" not in str(refusal.value)


def test_a_filter_that_leaves_openmetadata_nothing_is_warned_about():
    only_starts = {"filter": {"include": {"event_types": ["START"]}}}
    assert "event_type_filter" in target_of(**OPENMETADATA, **only_starts).warnings()[0]
    assert not target_of(**OPENMETADATA, **only_starts, event_type_filter=["start"]).warnings()


@pytest.mark.parametrize(
    ("settings", "module"), [(DATAZONE, "botocore"), (GOOGLE, "google.auth"), (GOOGLE, "requests")]
)
def test_a_missing_extra_is_named(loaded, monkeypatch, settings, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=f"its `{settings['type']}` extra"):
        loaded(settings)


def test_no_cloud_library_is_imported_until_it_is_used():
    code = "import sys, gateway.targets.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gateway.targets.google" in modules
    assert not {"botocore", "google.auth", "requests"} & set(modules)
