"""Running the deployment tools, and rendering the Helm chart."""

import subprocess

import yaml

from tests.support.events import ROOT
from tests.support.tools import program

CHART = ROOT / "helm/lineage-gateway"
MODES = sorted(path.name.removesuffix("-values.yaml") for path in (CHART / "ci").iterdir())


def tool(name):
    return program(name, "install-deploy-tools")


def run(name, *arguments, check=True, **options):
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def spawn(command, log_file, **options):
    with log_file.open("ab") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, **options)


def value_files(mode):
    """Helm's arguments for a mode's values, then those on standard input."""
    return [*(["--values", CHART / f"ci/{mode}-values.yaml"] if mode else []), "--values", "-"]


def template(mode, values, *options, release="lineage-gateway", chart=CHART, check=True):
    arguments = ["template", release, chart, *value_files(mode), *options]
    return run("helm", *arguments, input=yaml.safe_dump(values), check=check)


class Release:
    """The objects that a mode's values, with these on top, render to."""

    def __init__(self, mode, **values):
        self.objects = list(filter(None, yaml.safe_load_all(template(mode, values).stdout)))

    def find(self, kind, name="lineage-gateway"):
        [found] = [o for o in self.objects if (o["kind"], o["metadata"]["name"]) == (kind, name)]
        return found

    @property
    def kinds(self):
        return {each["kind"] for each in self.objects}

    @property
    def config(self):
        return yaml.safe_load(self.find("ConfigMap")["data"]["gateway.yaml"])

    @property
    def examples(self):
        return self.find("ConfigMap", "lineage-gateway-examples")["data"]

    @property
    def pod(self):
        """The template of the pod that runs the gateway; for a sidecar, the example Job's."""
        for kind in self.kinds & {"StatefulSet", "Deployment"}:
            return self.find(kind)["spec"]["template"]
        return yaml.safe_load(self.examples["job.yaml"])["spec"]["template"]

    @property
    def migration(self):
        """The template of the pod that moves old buffers."""
        job = self.find("CronJob", "lineage-gateway-migrate")["spec"]["jobTemplate"]
        return job["spec"]["template"]

    @property
    def container(self):
        spec = self.pod["spec"]
        return spec.get("initContainers", spec["containers"])[0]
