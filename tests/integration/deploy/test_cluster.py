"""A real API server's opinion of the chart, in namespaces that enforce "restricted"."""

import re
import shutil
from base64 import b64decode

import pytest
import yaml

from gateway.config.loading import load
from tests.docs.pages import Save, steps
from tests.integration.deploy.chart import CHART, MODES, Release, template
from tests.support.events import ROOT, run_event
from tests.support.waiting import until

OPEN = {"auth": {"allow_anonymous": True}}


def judge(cluster, namespace, mode, values, **options):
    return cluster.judge(namespace, template(mode, values, "-n", namespace, **options).stdout)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_is_accepted_without_a_warning(cluster, namespace, mode):
    done = judge(cluster, namespace, mode, {})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("release", ["y", "1.2", "a" * 53])
def test_so_are_odd_release_names_and_every_scheduling_option(cluster, namespace, release):
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    values = {
        "image": {"repository": "registry.example/gateway", "digest": "sha256:" + "0" * 64},
        "imagePullSecrets": [{"name": "registry"}],
        "envFrom": [{"secretRef": {"name": "variables"}}],
        "persistence": {"storageClass": "fast"},
        "podAnnotations": {"a": "1"},
        "podLabels": {"team": "no"},
        "nodeSelector": {"pool": "data"},
        "tolerations": [{"key": "data", "operator": "Exists"}],
        "topologySpreadConstraints": [{**spread, "labelSelector": {}}],
        "serviceAccountName": "gateway",
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
        "podDisruptionBudget": {"maxUnavailable": "50%"},
    }
    migrating = {"migrate": {"claims": ["old"]}, "autoscaling": {"enabled": True}}
    for mode, more in (("shared", {}), ("postgres", migrating)):
        done = judge(cluster, namespace, mode, values | more, release=release)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("context", "expected"),
    [({"allowPrivilegeEscalation": True}, "PodSecurity"), ({"readOnly": True}, "unknown field")],
)
def test_the_api_server_does_refuse_things(cluster, namespace, context, expected):
    done = judge(cluster, namespace, "shared", {"securityContext": context})
    assert done.returncode
    assert expected in done.stderr


@pytest.mark.parametrize("name", ["job", "spark-driver-pod-template", "spark-operator"])
def test_the_sidecar_examples_are_accepted(cluster, namespace, name):
    example = yaml.safe_load((CHART / f"examples/{name}.yaml").read_text())
    if name == "spark-operator":
        example = {"apiVersion": "v1", "kind": "Pod", **example["spec"]["driver"]["template"]}
    if example["kind"] == "Pod":
        # What spark-submit fills in.
        example["metadata"] = {"name": "driver"}
        example["spec"]["containers"][0]["image"] = "registry.example/spark:1"
    done = cluster.judge(namespace, yaml.safe_dump(example))
    assert done.returncode == 0, done.stderr


async def test_an_install_makes_one_pod_and_volume_and_upgrades(cluster, namespace, tmp_path):
    cluster.install(namespace, None, {"config": OPEN})
    await until(lambda: cluster.items(namespace, "pods"))
    assert len(cluster.items(namespace, "persistentvolumeclaims")) == 1

    newer = shutil.copytree(CHART, tmp_path / "chart")
    chart = yaml.safe_load((newer / "Chart.yaml").read_text())
    versions = {"version": "99.0.0", "appVersion": "99.0.0"}
    (newer / "Chart.yaml").write_text(yaml.safe_dump(chart | versions))
    cluster.install(namespace, None, {"config": OPEN}, chart=newer)

    [workload] = cluster.items(namespace, "statefulsets")
    assert workload["spec"]["replicas"] == 1
    assert workload["spec"]["template"]["spec"]["containers"][0]["image"].endswith(":99.0.0")


async def test_a_postgres_install_makes_two_pods_and_no_volume(cluster, namespace):
    notes = cluster.install(namespace, "postgres", {})
    assert "exec deployment/lineage-gateway -- lineage-gateway status" in notes
    await until(lambda: len(cluster.items(namespace, "pods")) == 2)
    assert cluster.items(namespace, "persistentvolumeclaims") == []
    assert "migrat" not in notes


def test_a_first_install_may_make_its_namespace(cluster):
    cluster.upgrade("not-there-yet", None, {"config": OPEN}, "--create-namespace")
    assert cluster.names("not-there-yet", "statefulsets") == ["lineage-gateway"]


@pytest.mark.parametrize("access", ["ReadWriteOnce", "ReadWriteMany"])
def test_an_archives_claim_must_be_one_that_replicas_can_share(cluster, namespace, access):
    cluster.create_claim(namespace, "archive", access)
    values = {
        "config": {"targets": {"archive": {"type": "file", "path": "/archive/a.jsonl"}}},
        "extraVolumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "archive"}}],
        "extraVolumeMounts": [{"name": "a", "mountPath": "/archive"}],
    }
    done = cluster.upgrade(namespace, "postgres", values, check=False)
    is_refused = "a volume that all replicas share" in done.stderr
    assert is_refused == bool(done.returncode) == (access == "ReadWriteOnce")


def test_the_notes_point_spark_at_the_service_and_commands_at_the_pod(cluster, namespace):
    notes = cluster.install(namespace, "shared", {})
    url = f"http://lineage-gateway.{namespace}.svc:5080"
    assert f"--conf spark.openlineage.transport.url={url}\n" in notes
    assert "--conf spark.openlineage.transport.auth.type=api_key" in notes
    assert "get secret lineage-gateway-key" in notes
    assert "exec lineage-gateway-0 -- lineage-gateway status\n" in notes


def test_the_notes_warn_of_an_open_service_no_targets_and_the_body_limit(cluster, namespace):
    ingress = {"enabled": True, "host": "lineage.example"}
    notes = cluster.install(namespace, None, {"config": OPEN, "ingress": ingress})
    assert "anyone who can reach the Service" in notes
    assert "config.targets is empty" in notes
    assert "body limit (proxy-body-size)" in notes


def test_the_admin_token_survives_upgrades_and_the_notes_fetch_it(cluster, namespace):
    def token(namespace, **values):
        notes = cluster.install(namespace, None, {"config": OPEN, **values})
        found = re.search(r"token:\s+kubectl (.*) \\\n +--output '(.*)' \| base64 --decode", notes)
        fetched = b64decode(cluster.kubectl(*found[1].split(), "--output", found[2]).stdout)
        assert len(fetched) == 48
        assert fetched.decode() not in notes
        return fetched

    first = token(namespace)
    assert token(namespace, image={"tag": "99.0.0"}) == first
    assert token(cluster.new_namespace()) != first
    cluster.kubectl("delete", "secret", "lineage-gateway-admin-token", "-n", namespace)
    assert token(namespace) != first


def test_the_sidecars_notes_lead_to_the_pod_template(cluster, namespace):
    notes = cluster.install(namespace, "sidecar", {})
    found = re.search(r"kubectl (.*) \\\n +--output '(.*)' > driver.yaml", notes)
    driver = cluster.kubectl(*found[1].split(), "--output", found[2]).stdout
    assert driver == (CHART / "examples/spark-driver-pod-template.yaml").read_text()
    assert "--conf spark.openlineage.transport.url=http://127.0.0.1:5080" in notes
    copy, jars = re.search(r"(COPY --from=.*)\n +(--jars .*)", notes).groups()
    assert copy in driver
    assert jars in driver


def test_the_guide_installs_and_changes_a_release(cluster, tmp_path):
    """What needs Docker or a kubelet is left out."""
    (tmp_path / "helm").symlink_to(CHART.parent)
    for step in steps("3-kubernetes.md"):
        if isinstance(step, Save):
            (tmp_path / step.name).write_text(step.text)
        elif not re.match("docker|kubectl exec", step.script):
            assert cluster.shell(f"cd {tmp_path}; PASSWORD=pear\n{step.script}").wait() == 0
    [deployment] = cluster.items("default", "deployment")
    assert deployment["spec"]["replicas"] == 2
    volumes = deployment["spec"]["template"]["spec"]["volumes"]
    mounted = {each["secret"]["secretName"] for each in volumes if "secret" in each}
    assert len(mounted) == 3
    assert mounted <= set(cluster.names("default", "secret"))
    assert cluster.names("default", "prometheusrule") == ["lineage-gateway"]
    data = {e["metadata"]["name"]: e.get("data") for e in cluster.items("default", "configmap")}
    text = data["lineage-gateway"]["gateway.yaml"]
    (secret := tmp_path / "secret").write_text("postgresql://gateway@buffer-db/lineage")
    (token := tmp_path / "token").write_text("plum-and-sloe")
    text = re.sub(r"/etc/secrets/\S+", lambda it: str(token if "token" in it[0] else secret), text)
    (file := tmp_path / "gateway.yaml").write_text(text)
    assert load(file).config.rewrite.discover.url == "http://gravitino:8090"


def documented_values():
    section = (ROOT / "docs/deployment.md").read_text().partition("### Service-account tokens")[2]
    return yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", section)[1])


def test_the_pods_token_is_mounted_only_when_asked_for(cluster, namespace):
    values = documented_values()
    assert Release(None, **values).pod["spec"]["automountServiceAccountToken"] is True
    assert Release("shared").pod["spec"]["automountServiceAccountToken"] is False
    assert judge(cluster, namespace, None, values).returncode == 0
    refused = template(None, values | {"automountServiceAccountToken": False}, check=False)
    assert "set automountServiceAccountToken: true" in refused.stderr


async def test_service_account_tokens_are_credentials(
    cluster, namespace, gateway, backend, tmp_path
):
    def token(account, *options):
        return cluster.kubectl("create", "token", account, "-n", namespace, *options).stdout.strip()

    for account in ("gateway", "spark"):
        cluster.kubectl("create", "serviceaccount", account, "-n", namespace)
    rendered = yaml.safe_dump(Release(None, **documented_values()).config["auth"])
    rendered = re.sub(r"kubernetes\.default\.svc[.\w]*", f"127.0.0.1:{cluster.port}", rendered)
    rendered = rendered.replace("/var/run/secrets/kubernetes.io/serviceaccount", str(tmp_path))
    shutil.copy(cluster.directory / "ca.pem", tmp_path / "ca.crt")
    (tmp_path / "token").write_text("one-that-has-run-out")
    sink = await backend()
    running = await gateway(auth=yaml.safe_load(rendered), targets={"a": sink.target()})
    spark = token("spark", "--audience=lineage-gateway")
    own = {**run_event(), "job": {"namespace": namespace, "name": "press_pears"}}

    async def status(event, bearer):
        return (await running.post(event, bearer)).status

    async def is_taken():
        return await status(own, spark) == 200

    assert await status(own, spark) == 503
    assert "it answered 401" in running.log_file.read_text()
    (tmp_path / "token").write_text(token("gateway"))
    await until(is_taken, what="the rotated token to be used")
    assert await status(run_event(), spark) == 403
    assert await status(own, token("spark")) == 401
    await until(lambda: len(sink.events) == 1)
