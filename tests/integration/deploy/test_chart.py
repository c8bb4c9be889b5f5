"""What the chart renders, and what it refuses to."""

import json
import shutil

import pytest
import yaml

from gateway import __version__
from gateway.settings.root import Config
from gateway.targets.file.config import FileTarget
from tests.integration.deploy.chart import CHART, MODES, Release, run, template

MIB = 1024**2
OPEN = {"auth": {"allow_anonymous": True}}
TLS = {"cert_file": "/tls/tls.crt", "key_file": "/tls/tls.key"}


def marquez(**settings):
    return {"targets": {"marquez": settings}}


@pytest.mark.parametrize("mode", MODES)
def test_helm_lint_passes(mode):
    run("helm", "lint", "--strict", CHART, "--values", CHART / f"ci/{mode}-values.yaml")


def test_the_chart_keeps_up_with_the_gateway():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    schema = yaml.safe_load((CHART / "values.schema.json").read_text())
    assert chart["appVersion"] == __version__
    assert schema["properties"]["config"]["properties"].keys() == Config.model_fields.keys()


def test_by_default_an_upgrade_refuses_nothing():
    release = Release(None, config=OPEN)
    pause = int(release.container["lifecycle"]["preStop"]["exec"]["command"][1])
    drain = release.config["server"]["shutdown_seconds"]
    assert release.kinds == {"ConfigMap", "Service", "StatefulSet", "PodDisruptionBudget"}
    assert release.find("StatefulSet")["spec"]["replicas"] == 2
    assert release.find("Service")["spec"]["sessionAffinity"] == "ClientIP"
    assert release.find("PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    assert 0 < pause < pause + drain < release.pod["spec"]["terminationGracePeriodSeconds"]
    assert [port["name"] for port in release.find("Service")["spec"]["ports"]] == ["ingest"]


def test_the_buffer_leaves_room_on_its_volume_for_itself_and_for_file_targets():
    archive = FileTarget(type="file", path="archive.jsonl")
    config = {**OPEN, "targets": {"archive": {"type": "file", "path": "archive.jsonl"}}}
    release = Release(None, config=config, persistence={"size": "2.5Gi"})
    files = archive.max_files * archive.max_file_bytes
    assert release.config["buffer"]["max_bytes"] == 2048 * MIB - files


def test_the_config_is_passed_through_with_its_zeros_and_large_numbers():
    config = {
        **OPEN,
        "server": {"shutdown_seconds": 0, "max_in_flight_bytes": 12_345_678_901},
        "buffer": {"retention_hours": 0},
        "redact": {"enabled": False, "patterns": ["{{ x }}: #", "no"]},
    }
    rendered = Release(None, config=config).config
    for section, settings in config.items():
        assert {key: rendered[section][key] for key in settings} == settings


@pytest.mark.parametrize(
    ("mode", "config", "rolls"),
    [
        ("shared", marquez(url="http://other"), False),
        ("shared", {"buffer": {"max_bytes": 1000 * MIB}}, False),
        ("shared", {"auth": {"allow_anonymous": True}}, False),
        ("shared", {"server": {"host": "::"}}, True),
        ("shared", {"server": {"tls": TLS}}, True),
        ("shared", {"buffer": {"path": "elsewhere"}}, True),
        ("kafka", marquez(url="http://other"), False),
        ("kafka", {"buffer": {"tls": TLS}}, False),
        ("kafka", {"buffer": {"topic": "other"}}, True),
    ],
)
def test_pods_are_replaced_only_for_what_cannot_be_reloaded(mode, config, rolls):
    assert (Release(mode, config=config).pod != Release(mode).pod) == rolls


def test_with_kafka_the_autoscaler_owns_the_count_and_there_are_no_volumes():
    release = Release("kafka")
    assert "replicas" not in release.find("Deployment")["spec"]
    assert release.find("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["kind"] == "Deployment"
    assert "StatefulSet" not in release.kinds
    fixed = Release("kafka", autoscaling={"enabled": False}, replicas=3)
    assert fixed.find("Deployment")["spec"]["replicas"] == 3


def test_a_sidecar_starts_first_drains_in_time_and_cannot_get_the_driver_evicted():
    release = Release("sidecar")
    spec, container, config = release.pod["spec"], release.container, release.config
    assert release.kinds == {"ConfigMap"}
    assert (container["restartPolicy"], config["server"]["host"]) == ("Always", "127.0.0.1")
    assert config["server"]["shutdown_seconds"] < spec["terminationGracePeriodSeconds"]
    assert (config["buffer"]["max_bytes"], config["buffer"]["retention_hours"]) == (256 * MIB, 0)
    assert spec["volumes"][0]["emptyDir"] == {"sizeLimit": "512Mi"}
    assert "ephemeral-storage" not in container["resources"]["limits"]
    assert "readinessProbe" not in container


def test_the_examples_are_what_the_chart_renders(tmp_path):
    rendered = Release("sidecar").examples
    for name, text in rendered.items():
        (tmp_path / name).write_text(text)
    kept = {path.name: path.read_text() for path in (CHART / "examples").iterdir()}
    assert kept == rendered, f"to update: cp {tmp_path}/* {CHART}/examples/"


def test_another_chart_can_use_the_named_template(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/lineage-gateway")
    dependencies = [{"name": "lineage-gateway", "version": "*"}]
    chart = {"apiVersion": "v2", "name": "jobs", "version": "1.0.0", "dependencies": dependencies}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(chart))
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/pod.yaml").write_text(
        "kind: Pod\nspec:\n"
        '{{- include "lineage-gateway.sidecar" (index .Subcharts "lineage-gateway") | nindent 2 }}'
    )
    output = template(None, {"lineage-gateway": {"mode": "sidecar"}}, chart=tmp_path).stdout
    [pod] = [each for each in yaml.safe_load_all(output) if each["kind"] == "Pod"]
    assert pod["spec"]["initContainers"] == [Release("sidecar").container]


@pytest.mark.parametrize(
    ("mode", "values", "expected"),
    [
        (None, {}, "Nobody may send events yet"),
        (None, {"config": {"auth": {"allow_anonymous": "false"}}}, "Nobody may send events yet"),
        (None, {"mode": "kafka", "config": OPEN}, "needs config.buffer.bootstrap_servers"),
        ("shared", {"replicaCount": 3}, "replicaCount"),
        ("shared", {"config": {"target": {}}}, "target"),
        ("shared", {"autoscaling": {"enabled": True}}, "would strand a replica's backlog"),
        ("shared", {"config": {"buffer": {"type": "kafka"}}}, "must be kafka with `mode: kafka`"),
        ("shared", {"config": {"buffer": {"max_bytes": 9000 * MIB}}}, "80% of persistence.size"),
        ("shared", {"config": {"buffer": {"path": "/tmp/data"}}}, "must be on the volume"),
        ("shared", {"config": {"admin": {"host": "127.0.0.1"}}}, "config.admin.host must be"),
        ("shared", {"secrets": ["lineage-gateway-admin"]}, "not listed under `secrets`"),
        ("shared", {"ingress": {"host": ""}}, "needs ingress.host"),
        ("shared", {"networkPolicy": {"adminFrom": []}}, "would block the ServiceMonitor"),
        ("shared", {"prometheusRule": {"disabledAlerts": ["Typo"]}}, "there is no alert Typo"),
        ("sidecar", {"sidecar": {"volumeSizeLimit": "300Mi"}}, "80% of sidecar.volumeSizeLimit"),
        ("sidecar", {"config": marquez(type="file", path="a")}, "80% of sidecar.volumeSizeLimit"),
        ("sidecar", {"config": {"server": {"host": "0.0.0.0"}}}, "listens on 127.0.0.1"),
        ("sidecar", {"serviceMonitor": {"enabled": True}}, "has no effect with `mode: sidecar`"),
        ("sidecar", {"config": {"receivers": {"a": {"type": "kafka"}}}}, "ends with its pod"),
    ],
)
def test_bad_values_are_refused_with_the_reason(mode, values, expected):
    done = template(mode, values, check=False)
    assert done.returncode
    assert expected in done.stderr


def test_the_chart_passes_on_every_section_of_the_config():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert schema["properties"]["config"]["properties"].keys() == Config.model_fields.keys()
    receivers = {"spark": {"type": "kafka", "bootstrap_servers": "kafka:9092", "topic": "events"}}
    assert Release("shared", config={"receivers": receivers}).config["receivers"] == receivers


def test_a_sidecar_is_refused_on_a_kubernetes_that_lacks_them():
    done = template("sidecar", {}, "--kube-version=1.28.9", check=False)
    assert "needs Kubernetes 1.29" in done.stderr


@pytest.mark.parametrize(
    "config",
    [
        {"admin": {"token": "hunter2"}},
        {"admin": {"token": "${TOKEN:-hunter2}"}},
        {"auth": {"api_keys": [{"name": "spark", "key": "hunter2"}]}},
        {"buffer": {"sasl": {"password": "hunter2"}}},
        {"rewrite": {"discover": {"auth": {"client_secret": "hunter2"}}}},
        marquez(auth={"type": "bearer", "token": "hunter2"}),
        marquez(headers={"X-Api-Key": "hunter2"}),
    ],
)
def test_a_secret_in_the_values_is_refused_and_not_repeated(config):
    error = template("kafka", {"config": config}, check=False).stderr
    assert "would put a secret in a ConfigMap" in error
    assert "hunter2" not in error
