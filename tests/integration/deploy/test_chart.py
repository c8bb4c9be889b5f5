"""What the chart renders, and what it refuses to."""

import json
import shutil

import pytest
import yaml

from gateway import __version__
from gateway.config.root import Config
from gateway.config.sections.ingest import Server
from gateway.targets.file import FileTarget
from tests.integration.deploy.chart import CHART, MODES, Release, run, template
from tests.support.events import ROOT

MIB = 1024**2
OPEN = {"auth": {"allow_anonymous": True}}
TLS = {"cert_file": "/tls/tls.crt", "key_file": "/tls/tls.key"}


def marquez(**settings):
    return {"targets": {"marquez": settings}}


def archive(**settings):
    return {"targets": {"archive": {"type": "file", "path": "old/a.jsonl", **settings}}}


@pytest.mark.parametrize("mode", MODES)
def test_helm_lint_passes(mode):
    run("helm", "lint", "--strict", CHART, "--values", CHART / f"ci/{mode}-values.yaml")


def test_the_chart_keeps_up_with_the_gateway():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    schema = yaml.safe_load((CHART / "values.schema.json").read_text())
    assert chart["version"] == chart["appVersion"] == __version__, "run tools/set-version"
    assert f"/lineage-gateway:{__version__}`" in (ROOT / "docs/deployment.md").read_text()
    assert schema["properties"]["config"]["properties"].keys() == Config.model_fields.keys()


def test_by_default_an_upgrade_refuses_nothing():
    release = Release(None, config=OPEN)
    pause = int(release.container["lifecycle"]["preStop"]["exec"]["command"][1])
    drain = release.config["server"]["shutdown_seconds"]
    workload = {"Service", "StatefulSet", "PodDisruptionBudget"}
    assert release.kinds == {"ConfigMap", "Secret", *workload}
    assert release.find("StatefulSet")["spec"]["replicas"] == 2
    assert release.find("Service")["spec"]["sessionAffinity"] == "ClientIP"
    assert release.find("PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    assert 0 < pause < pause + drain < release.pod["spec"]["terminationGracePeriodSeconds"]
    assert [port["name"] for port in release.find("Service")["spec"]["ports"]] == ["ingest"]


@pytest.mark.parametrize("max_files", [None, 4])
def test_the_buffer_leaves_room_on_its_volume_for_itself_and_for_limited_files(max_files):
    config = archive(max_files=max_files)
    target = FileTarget(**config["targets"]["archive"])
    release = Release("shared", config=config, persistence={"size": "2.5Gi"})
    files = (max_files or 0) * target.max_file_bytes
    assert release.config["buffer"]["max_bytes"] == 2048 * MIB - files


@pytest.mark.parametrize("directory", ["/archive", "/var/lib/lineage-gateway/old"])
def test_files_on_a_volume_of_their_own_take_nothing_from_the_buffer(directory):
    mounts = {"extraVolumeMounts": [{"name": "archive", "mountPath": directory}]}
    path = f"{directory}/a.jsonl"
    limited = Release("shared", config=archive(path=path, max_files=4), **mounts)
    assert limited.config["buffer"] == Release("shared").config["buffer"]
    assert template("kafka", {"config": archive(path=path), **mounts}).returncode == 0


def test_the_ingress_lets_through_every_body_that_the_gateway_takes():
    def limit(**values):
        annotations = Release("shared", **values).find("Ingress")["metadata"]["annotations"]
        return annotations[key]

    key = "nginx.ingress.kubernetes.io/proxy-body-size"
    assert limit() == str(Server().max_body_bytes)
    assert limit(config={"server": {"max_body_bytes": 100 * MIB}}) == "104857600"
    assert limit(ingress={"annotations": {key: "8m"}}) == "8m"


TOKEN_VARIABLE = {
    "name": "LINEAGE_GATEWAY_ADMIN__TOKEN",
    "valueFrom": {"secretKeyRef": {"name": "own", "key": "token"}},
}


@pytest.mark.parametrize(
    ("mode", "values", "is_made"),
    [
        ("kafka", {}, True),
        ("kafka", {"config": {"admin": {"token": "${TOKEN}"}}}, False),
        ("kafka", {"env": [TOKEN_VARIABLE]}, False),
        ("shared", {}, False),
        ("sidecar", {}, False),
        ("sidecar", {"config": {"admin": {"host": "0.0.0.0"}}}, True),
    ],
)
def test_an_admin_port_that_others_can_reach_gets_a_token_unless_it_has_one(mode, values, is_made):
    release = Release(mode, **values)
    assert ("Secret" in release.kinds) == is_made
    assert ("-admin-token/" in release.config["admin"].get("token_file", "")) == is_made


def test_each_rendering_has_another_token_which_replaces_no_pod():
    first, second = Release("kafka"), Release("kafka")
    secret = "Secret", "lineage-gateway-admin-token"
    assert first.find(*secret)["data"] != second.find(*secret)["data"]
    assert (first.pod, first.config) == (second.pod, second.config)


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
    drivers_own = 30
    assert (
        drivers_own + config["server"]["shutdown_seconds"] < spec["terminationGracePeriodSeconds"]
    )
    assert (config["buffer"]["max_bytes"], config["buffer"]["retention_hours"]) == (256 * MIB, 0)
    assert spec["volumes"][0]["emptyDir"] == {"sizeLimit": "512Mi"}
    assert "ephemeral-storage" not in container["resources"]["limits"]
    assert "readinessProbe" not in container


def test_a_sidecar_whose_buffer_lasts_can_say_so():
    release = Release("sidecar", config={"buffer": {"ephemeral": False}})
    assert release.config["buffer"]["ephemeral"] is False
    assert "EPHEMERAL" not in str(release.container["env"])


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
        ("sidecar", {"config": archive(max_files=3)}, "80% of sidecar.volumeSizeLimit"),
        ("sidecar", {"config": archive()}, "a volume that ends with its pod"),
        ("kafka", {"config": archive()}, "a volume that ends with its pod"),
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
