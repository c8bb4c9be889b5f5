"""What the chart renders, and what it refuses to."""

import json
import shutil

import pytest
import yaml

from gateway import __version__
from gateway.config import annotations
from gateway.config.root import Config
from gateway.config.sections.buffer import PostgresSettings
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
    assert f"/lineage-gateway:{__version__} " in (ROOT / "docs/guide/3-kubernetes.md").read_text()
    assert schema["properties"]["config"]["properties"].keys() == Config.model_fields.keys()


def test_with_postgres_an_upgrade_refuses_nothing():
    release = Release("postgres")
    pause = int(release.container["lifecycle"]["preStop"]["exec"]["command"][1])
    drain = release.config["server"]["shutdown_seconds"]
    workload = {"Service", "Deployment", "PodDisruptionBudget"}
    assert release.kinds == {"ConfigMap", "Secret", *workload}
    deployment = release.find("Deployment")["spec"]
    assert deployment["replicas"] == 2
    assert deployment["strategy"]["rollingUpdate"] == {"maxUnavailable": 0, "maxSurge": 1}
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
    assert template("sidecar", {"config": archive(path=path), **mounts}).returncode == 0


SHARED_VOLUME = {"persistentVolumeClaim": {"claimName": "archive"}}


@pytest.mark.parametrize(
    ("path", "volume", "is_taken"),
    [
        ("/archive/a.jsonl", SHARED_VOLUME, True),
        ("/archive/a.jsonl", {"nfs": {"server": "files.example", "path": "/"}}, True),
        ("/archive/a.jsonl", {"emptyDir": {}}, False),
        ("/archive/a.jsonl", {"hostPath": {"path": "/archive"}}, False),
        ("/archive/a.jsonl", {"ephemeral": {"volumeClaimTemplate": {}}}, False),
        ("/archive/scratch/a.jsonl", SHARED_VOLUME, False),
        ("/archive/../tmp/a.jsonl", SHARED_VOLUME, False),
        ("/archives/a.jsonl", SHARED_VOLUME, False),
        ("a.jsonl", SHARED_VOLUME, False),
    ],
)
def test_with_postgres_a_file_target_needs_a_volume_that_replicas_share(path, volume, is_taken):
    values = {
        "config": archive(path=path, max_files=4),
        "extraVolumes": [{"name": "archive", **volume}, {"name": "scratch", "emptyDir": {}}],
        "extraVolumeMounts": [
            {"name": "scratch", "mountPath": "/archive/scratch"},
            {"name": "archive", "mountPath": "/archive"},
        ],
    }
    done = template("postgres", values, check=False)
    assert (done.returncode == 0) == is_taken
    assert ("a volume that all replicas share" in done.stderr) != is_taken


def test_the_network_policy_opens_the_admin_port_only_to_those_named():
    def ports(**policy):
        release = Release("postgres", networkPolicy={"enabled": True, **policy})
        rules = release.find("NetworkPolicy")["spec"]["ingress"]
        return {rule["ports"][0]["port"]: rule["from"] for rule in rules}

    prometheus = [{"podSelector": {"matchLabels": {"app": "prometheus"}}}]
    assert list(ports()) == ["ingest"]
    assert ports(adminFrom=prometheus)["admin"] == prometheus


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
        ("postgres", {}, True),
        ("postgres", {"config": {"admin": {"token": "${TOKEN}"}}}, False),
        ("postgres", {"env": [TOKEN_VARIABLE]}, False),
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
    first, second = Release("postgres"), Release("postgres")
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
        ("postgres", marquez(url="http://other"), False),
        ("postgres", {"buffer": {"max_bytes": MIB, "await_migration": True}}, False),
        ("postgres", {"buffer": {"password_file": "/etc/secrets/lineage-gateway-key/a"}}, False),
        ("postgres", {"buffer": {"url_file": "/etc/secrets/lineage-gateway-key/a"}}, True),
        ("postgres", {"buffer": {"schema": "other"}}, True),
    ],
)
def test_pods_are_replaced_only_for_what_cannot_be_reloaded(mode, config, rolls):
    assert (Release(mode, config=config).pod != Release(mode).pod) == rolls


def test_with_postgres_pods_have_no_lasting_storage_and_prefer_different_nodes():
    pod = Release("postgres").pod
    sources = {key for volume in pod["spec"]["volumes"] for key in volume}
    assert sources == {"name", "configMap", "secret", "emptyDir"}
    [apart] = pod["spec"]["affinity"]["podAntiAffinity"].values()
    term = apart[0]["podAffinityTerm"]
    assert term["topologyKey"] == "kubernetes.io/hostname"
    assert term["labelSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_the_autoscaler_owns_the_count():
    release = Release("postgres", autoscaling={"enabled": True})
    assert "replicas" not in release.find("Deployment")["spec"]
    assert release.find("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["kind"] == "Deployment"


@pytest.mark.parametrize(("mode", "replicas"), [("postgres", 5), ("postgres", 0), ("shared", 0)])
def test_or_else_the_values_do(mode, replicas):
    kind = {"postgres": "Deployment", "shared": "StatefulSet"}[mode]
    assert Release(mode, replicas=replicas).find(kind)["spec"]["replicas"] == replicas


def test_the_chart_takes_every_key_of_a_postgres_buffer():
    keys = annotations.keys(PostgresSettings)
    buffer = dict.fromkeys(keys, "${FROM_A_SECRET}") | {"type": "postgres"}
    assert Release("postgres", config={"buffer": buffer}).config["buffer"] == buffer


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
        (
            None,
            {"config": {"auth": {"allow_anonymous": "false"}}},
            "Nobody may send events yet",
        ),
        (None, {"mode": "postgres", "config": OPEN}, "needs its database's URL"),
        ("postgres", {"config": {"buffer": {"path": "data"}}}, "a PostgreSQL buffer has no path"),
        ("postgres", {"config": {"buffer": {"type": "sqlite"}}}, "must be postgres with `mode"),
        ("postgres", {"secrets": ["lineage-gateway-key"]}, "not listed under `secrets`"),
        ("shared", {"config": {"buffer": {"url": "${URL}"}}}, "only `mode: postgres` uses"),
        ("shared", {"replicas": 2}, "set `replicas: 1`, or use `mode: postgres`"),
        ("shared", {"migrate": {"claims": ["old"]}}, "need `mode: postgres`"),
        ("shared", {"replicaCount": 3}, "replicaCount"),
        ("shared", {"config": {"target": {}}}, "target"),
        ("shared", {"autoscaling": {"enabled": True}}, "For autoscaling, set `mode: postgres`"),
        ("shared", {"config": {"buffer": {"type": "postgres"}}}, "sqlite in the other modes"),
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
        ("postgres", {"config": archive()}, "a volume that all replicas share"),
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
