"""Upgrades on a real API server, from the charts as they were released: none strands a buffer.

released/ holds `git archive` of helm/lineage-gateway at each release. They are never made again.
"""

import json
import re
import textwrap
from pathlib import Path

import pytest
import yaml

from tests.integration.deploy.chart import CHART, template
from tests.support.waiting import until

RELEASED = sorted((Path(__file__).parent / "released").iterdir())
each_release = pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.stem)

VALUES = {"config": {"auth": {"allow_anonymous": True}}}
BROKERS = {"bootstrap_servers": ["kafka:9092"], "topic": "lineage", "partitions": 1}
KAFKA = {"mode": "kafka", "config": VALUES["config"] | {"buffer": BROKERS}}
CLAIMS = [f"lineage-gateway-data-lineage-gateway-{number}" for number in range(3)]
HOLD = "test.example/still-stopping"


class Installed:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    async def install(self, chart, values=VALUES, pods=2):
        self.cluster.install(self.namespace, None, values, chart=chart)
        await until(lambda: len(self.names("pods")) == pods)

    def upgrade(self, mode, values, *flags):
        return self.cluster.upgrade(self.namespace, mode, values, *flags).stdout

    def refusal(self, mode, values, *flags):
        """What Helm says to an upgrade, which must leave the release as it was."""
        before = self._specs()
        done = self.cluster.upgrade(self.namespace, mode, values, *flags, check=False)
        assert done.returncode
        assert self._specs() == before
        return done.stderr

    def kubectl(self, *arguments):
        return self.cluster.kubectl("-n", self.namespace, *arguments)

    def names(self, kind):
        return self.cluster.names(self.namespace, kind)

    def items(self, kind):
        return self.cluster.items(self.namespace, kind)

    def config(self, file="gateway.yaml"):
        found = self.kubectl("get", "configmap", "lineage-gateway", "-o", "json").stdout
        return yaml.safe_load(json.loads(found)["data"][file])

    def _specs(self):
        found = self.items("statefulsets,deployments,configmaps")
        return [each.get("spec") or each["data"] for each in found]


@pytest.fixture
def release(cluster, namespace):
    return Installed(cluster, namespace)


def values_in(message, first_line):
    """The values that a message asks for, added to those that the release has."""
    block = re.search(rf"(?m)^ +{first_line}\n(?: +.+\n)+", message)[0]
    asked = yaml.safe_load(textwrap.dedent(block))
    return asked | {"config": VALUES["config"] | asked.get("config", {})}


def command_in(message, start):
    return re.search(rf"kubectl --namespace \S+ {start}(?:.*(?:\\|&&)\n)*.*", message)[0]


@each_release
async def test_the_released_default_of_two_replicas_is_refused_however_it_is_upgraded(
    release, released
):
    await release.install(released)

    stranded = f"This would strand the events on {CLAIMS[1]}."
    assert stranded in release.refusal(None, VALUES)
    assert stranded in release.refusal(None, {})
    assert stranded in release.refusal(None, VALUES | {"replicas": 1})
    assert stranded in release.refusal(None, {}, "--reset-then-reuse-values")
    assert stranded in release.refusal(None, {"replicas": 1}, "--reuse-values")
    reused = release.refusal(None, {}, "--reuse-values")
    assert "`mode: shared` has one replica" in reused
    assert values_in(reused, "mode: postgres")["migrate"] == {"claims": CLAIMS[:2]}


@each_release
@pytest.mark.parametrize("flags", [[], ["--reuse-values"]], ids=["values", "reused"])
async def test_the_steps_to_drain_lead_to_one_replica_on_its_old_volume(release, released, flags):
    await release.install(released, VALUES | {"replicas": 3}, pods=3)
    steps = release.refusal(None, VALUES, *flags)

    assert release.cluster.shell(command_in(steps, "scale")).wait() == 0
    await until(lambda: release.names("pods") == ["lineage-gateway-0"])
    half = VALUES | {"replicas": 1, "migrate": {"leaveBehind": [CLAIMS[1]]}}
    assert f"strand the events on {CLAIMS[2]}." in release.refusal(None, half, *flags)
    release.upgrade(None, values_in(steps, "replicas: 1"), *flags)

    [workload] = release.items("statefulsets")
    assert workload["spec"]["replicas"] == 1
    assert release.names("persistentvolumeclaims") == CLAIMS

    release.kubectl("delete", "persistentvolumeclaims", *CLAIMS[1:])
    release.upgrade(None, VALUES)


@each_release
@pytest.mark.parametrize("flags", [[], ["--reuse-values"]], ids=["values", "reused"])
async def test_the_steps_to_migrate_start_a_job_on_the_volumes_once_the_old_pods_are_gone(
    release, released, flags
):
    await release.install(released)
    steps = release.refusal(None, VALUES, *flags)
    # With no kubelet a deleted pod goes at once, unless something holds it.
    hold = ["patch", "pod", "lineage-gateway-1", "--type=merge", "--patch"]
    release.kubectl(*hold, json.dumps({"metadata": {"finalizers": [HOLD]}}))

    notes = release.upgrade(None, values_in(steps, "mode: postgres"), *flags)
    assert release.config()["buffer"]["await_migration"] is True
    assert release.names("statefulsets") == release.names("jobs") == []
    assert command_in(notes, "wait").split() == command_in(steps, "wait").split()

    pasted = release.cluster.shell(command_in(steps, "wait"))
    try:
        await until(lambda: len(release.names("pods")) == 3)
        await until(lambda: "lineage-gateway-0" not in release.names("pods"))
        assert release.names("jobs") == []
    finally:
        release.kubectl(*hold, json.dumps({"metadata": {"finalizers": None}}))
        assert pasted.wait() == 0

    def the_jobs_pods():
        return [pod for pod in release.items("pods") if "job-name" in pod["metadata"]["labels"]]

    await until(the_jobs_pods)
    [pod] = the_jobs_pods()
    volumes = [volume.get("persistentVolumeClaim") for volume in pod["spec"]["volumes"]]
    assert [claim["claimName"] for claim in volumes if claim] == CLAIMS[:2]
    for service in release.items("services"):
        assert not service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()


async def test_the_migration_stays_in_the_values_until_the_claims_are_gone(release):
    await release.install(RELEASED[0])
    some = {"migrate": {"claims": CLAIMS[:1]}}
    assert f"strand the events on {CLAIMS[1]}." in release.refusal("postgres", some)
    misspelt = {"migrate": {"claims": [*CLAIMS[:2], "typo"]}}
    assert "there is no claim typo" in release.refusal("postgres", misspelt)
    notes = release.upgrade("postgres", {"migrate": {"claims": CLAIMS[:2]}})
    assert "would strand" in release.refusal("postgres", {})

    await until(lambda: not {"lineage-gateway-0", "lineage-gateway-1"} & {*release.names("pods")})
    assert release.cluster.shell(command_in(notes, "wait")).wait() == 0
    release.kubectl("delete", "job", "lineage-gateway-migrate")
    release.kubectl("delete", "persistentvolumeclaims", *CLAIMS[:2])
    release.upgrade("postgres", {})
    assert release.names("cronjobs") == []
    assert "await_migration" not in release.config()["buffer"]


async def test_a_rollback_finds_the_volumes_again(release):
    await release.install(RELEASED[0])
    claims = release.items("persistentvolumeclaims")
    release.upgrade("postgres", {"migrate": {"claims": CLAIMS[:2]}})

    release.cluster.helm(release.namespace, "rollback", "lineage-gateway")

    await until(lambda: release.names("pods") == ["lineage-gateway-0", "lineage-gateway-1"])
    assert release.items("persistentvolumeclaims") == claims


@each_release
async def test_a_released_single_replica_upgrades_as_it_is(release, released):
    await release.install(released, VALUES | {"replicas": 1}, pods=1)
    release.upgrade(None, {}, "--reuse-values")
    release.upgrade(None, VALUES)
    assert release.names("persistentvolumeclaims") == CLAIMS[:1]


@pytest.mark.parametrize(
    ("mode", "values"),
    [("postgres", {}), ("sidecar", {}), (None, VALUES | {"fullnameOverride": "renamed"})],
)
async def test_one_replicas_volume_is_not_stranded_either(release, mode, values):
    await release.install(CHART, pods=1)
    assert f"strand the events on {CLAIMS[0]}." in release.refusal(mode, values)
    release.upgrade(mode, values | {"migrate": {"leaveBehind": CLAIMS[:1]}})


async def test_nor_are_those_of_a_release_that_was_uninstalled(release):
    await release.install(RELEASED[0])
    release.cluster.helm(release.namespace, "uninstall", "lineage-gateway")
    assert f"strand the events on {CLAIMS[1]}." in release.refusal(None, VALUES)
    assert f"on {CLAIMS[0]}, {CLAIMS[1]}." in release.refusal("postgres", {})


def test_a_restored_claim_counts_and_those_of_other_releases_do_not(release):
    for name in ("lineage-gateway-data-lineage-gateway-2-0", "lineage-gateway-data-other-1"):
        release.cluster.create_claim(release.namespace, name)
    release.upgrade("postgres", {})
    release.cluster.create_claim(release.namespace, CLAIMS[1])
    assert f"strand the events on {CLAIMS[1]}." in release.refusal("postgres", {})


@each_release
async def test_a_kafka_release_is_refused_until_its_buffer_is_migrated(release, released):
    await release.install(released, KAFKA)

    steps = release.refusal(None, {}, "--reuse-values")
    assert "lineage-gateway migrate --from OLD.yaml --config NEW.yaml" in steps
    assert "no longer serves" in release.refusal("postgres", {}, "--reuse-values")
    for mode in ("postgres", "shared"):
        assert "strand the events in the release's Kafka buffer" in release.refusal(mode, {})

    old = release.config()
    release.upgrade(None, values_in(steps, "mode: postgres") | {"migrate": {"kafka": BROKERS}})
    assert release.config()["buffer"]["await_migration"] is True
    assert release.config("kafka.yaml")["buffer"] == old["buffer"]
    [cron] = release.items("cronjobs")
    [container] = cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    assert container["args"][-2:] == ["--from", "/etc/lineage-gateway/kafka.yaml"]
    await until(lambda: len(release.names("pods")) == 4, what="both new pods, beside the old")


@pytest.mark.parametrize("buffer", ["kafka", "postgres"])
async def test_a_buffer_outside_the_cluster_is_left_only_by_choice(release, buffer):
    if buffer == "kafka":
        await release.install(RELEASED[0], KAFKA)
    else:
        release.upgrade("postgres", {})
    assert f"leaveBehind: [{buffer}]" in release.refusal(None, VALUES)
    release.upgrade(None, VALUES | {"migrate": {"leaveBehind": [buffer]}})
    assert release.names("statefulsets") == ["lineage-gateway"]


def test_where_helm_cannot_see_the_cluster_the_released_default_is_refused_too():
    steps = template(None, VALUES, "--is-upgrade", check=False).stderr
    assert "Helm cannot see the cluster" in steps
    for choice in ("replicas: 1", "mode: postgres"):
        assert template(None, values_in(steps, choice), "--is-upgrade").returncode == 0
    assert "lineage-gateway migrate --from" in template(None, KAFKA, check=False).stderr


@each_release
def test_kubernetes_refuses_a_rendering_that_would_shrink_the_released_default(release, released):
    """Argo CD renders each upgrade as an install, and applies the result."""

    def apply(values, chart=CHART):
        only = "--namespace", release.namespace, "--show-only", "templates/statefulset.yaml"
        rendered = template(None, values, *only, chart=chart).stdout
        arguments = "-n", release.namespace, "apply", "-f", "-"
        done = release.cluster.kubectl(*arguments, input=rendered, check=False)
        [workload] = release.items("statefulsets")
        return done.returncode, workload["spec"]["replicas"]

    assert apply(VALUES, released) == (0, 2)
    assert apply(VALUES) == (1, 2)
    assert apply(VALUES | {"replicas": 1}) == (0, 1)

    release.kubectl("delete", "statefulset", "lineage-gateway")
    assert apply(VALUES) == apply(VALUES | {"podLabels": {"team": "data"}}) == (0, 1)
