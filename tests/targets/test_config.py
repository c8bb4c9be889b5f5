"""Settings that cannot take effect are refused when the config loads, with the way out."""

import pytest
import yaml

from gateway.config.document import ConfigError
from gateway.config.loading import load


@pytest.fixture
def loaded(tmp_path):
    def load_target(settings):
        where = {} if settings.get("type") == "file" else {"url": "http://gms:8080"}
        path = tmp_path / "gateway.yaml"
        path.write_text(
            yaml.safe_dump({"targets": {"hub": {"type": "datahub", **where, **settings}}})
        )
        return load(path)

    return load_target


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env": "staging"}, ["hub.env", "PROD, DEV", "STG", "CERT"]),
        ({"server_env": "live"}, ["hub.server_env", "PROD, DEV"]),
        ({"api": "ingest", "common_dataset_env": "x"}, ["hub.common_dataset_env", "SANDBOX"]),
        ({"api": "graphql"}, ["hub.api", "openlineage", "ingest"]),
        ({"env": "dev"}, ["hub.env", "server_env: DEV", "api: ingest"]),
        ({"env": "PROD", "server_env": "QA"}, ["hub.env", "server_env: PROD", "api: ingest"]),
        ({"common_dataset_env": "DEV"}, ["hub.common_dataset_env", "api: ingest"]),
        ({"materialize_dataset": False}, ["hub.materialize_dataset", "api: ingest"]),
        ({"use_patch": True}, ["hub.use_patch", "api: ingest"]),
        ({"orchestrator": "my flow"}, ["hub.orchestrator", "letters, digits"]),
        ({"platform_instance": "eu,us"}, ["hub.platform_instance", "commas"]),
        ({"common_dataset_platform_instance": ""}, ["common_dataset_platform_instance"]),
        ({"file_partition_regexp_pattern": "(dt="}, ["file_partition_regexp_pattern", "RE2"]),
        ({"platforms": {"pg": "postgres"}}, ["hub.platforms", "rewrite"]),
        ({"platforms": {"pg": "post gres"}}, ["hub.platforms.pg", "letters, digits"]),
        ({"platforms": {"pg": {"platfrom": "x"}}}, ["platfrom", "platform"]),
        ({"platforms": {"pg": "hive"}, "identifiers": "original"}, ["platforms", "original"]),
        ({"rewrite": {"metalake": "lake"}, "identifiers": "original"}, ["hub.rewrite", "original"]),
        ({"type": "gravitino", "unresolved_datasets": "drop"}, ["unresolved_datasets", "omit"]),
        ({"type": "marquez", "use_patch": True}, ["use_patch"]),
        ({"type": "marquez", "env": ""}, ["hub.env"]),
        ({"type": "openlineage", "endpoint": "http://b/x"}, ["hub.endpoint", "path alone"]),
        ({"type": "file", "path": "."}, ["hub.path", "name a file"]),
        ({"type": "file", "path": "a.jsonl", "max_files": 0}, ["hub.max_files"]),
    ],
)
def test_refusal_names_the_key_and_the_fix(loaded, settings, words):
    with pytest.raises(ConfigError) as refusal:
        loaded(settings)
    assert [word for word in words if word not in str(refusal.value)] == [], refusal.value
    assert "function-" not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "dataset_env", "cluster"),
    [
        ({}, "PROD", None),
        ({"env": "prod"}, "PROD", "prod"),
        ({"env": "Non_Prod", "server_env": "non_prod"}, "NON_PROD", "non_prod"),
        ({"env": "DEV", "common_dataset_env": "PROD"}, "PROD", "dev"),
        ({"api": "ingest", "env": "qa", "server_env": "PROD", "use_patch": True}, "QA", "qa"),
        ({"api": "ingest", "env": "qa", "platform_instance": "Blue"}, "QA", "Blue"),
    ],
)
def test_what_can_take_effect_loads_without_a_warning(loaded, settings, dataset_env, cluster):
    result = loaded(settings)
    target = result.config.targets["hub"]
    assert (target.dataset_env, target.cluster, result.warnings) == (dataset_env, cluster, [])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"server_env": "DEV", "platform_instance": "blue"}, "in the cluster dev, not blue"),
        (
            {"api": "ingest", "materialize_dataset": False, "include_schema_metadata": True},
            "include_schema_metadata has no effect",
        ),
    ],
)
def test_a_setting_that_is_overruled_is_warned_about(loaded, settings, words):
    (warning,) = loaded(settings).warnings
    assert words in warning
