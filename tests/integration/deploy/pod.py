"""Does a kubelet's part for one rendered container, with a process and plain directories."""

import asyncio
import base64
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.integration.deploy.chart import Release, spawn
from tests.support.events import ROOT
from tests.support.gateway import Gateway
from tests.support.waiting import until

KEY = "the-key-of-the-orchard"
ADMIN_TOKEN = "the-token-of-the-orchard"
SECRETS = {
    "lineage-gateway-key": {"api-key": KEY},
    "lineage-gateway-admin": {"token": ADMIN_TOKEN},
    "gravitino": {"token": "the-token-for-gravitino"},
}
# What Kubernetes adds for a Service named lineage-gateway, unless the pod turns that off.
SERVICE_LINKS = {
    "LINEAGE_GATEWAY_PORT": "tcp://127.0.0.1:5080",
    "LINEAGE_GATEWAY_PORT_5080_TCP_PORT": "5080",
    "LINEAGE_GATEWAY_SERVICE_HOST": "127.0.0.1",
    "LINEAGE_GATEWAY_SERVICE_PORT": "5080",
    "LINEAGE_GATEWAY_SERVICE_PORT_INGEST": "5080",
}
# These processes have no network of their own, so they must not listen on all of this machine's.
ON_LOOPBACK = {f"LINEAGE_GATEWAY_{port}__HOST": "127.0.0.1" for port in ("SERVER", "ADMIN")}


class Pod(Gateway):
    """Only the addresses and the mount points' prefix differ from what a cluster would run."""

    def __init__(self, directory, mode, database_url=None, **values):
        super().__init__(directory, {})
        self.mode = mode
        self.secrets = {name: dict(files) for name, files in SECRETS.items()}
        self.secrets["lineage-gateway-database"] = {"url": database_url}
        self.apply(**values)

    def apply(self, config=None, **values):
        """Render, and bring the volumes up to date as the kubelet does after `helm upgrade`."""
        ports = {"server": {"port": self.port}, "admin": {"port": self.admin_port}}
        config = config or {}
        config = config | {name: config.get(name, {}) | ports[name] for name in ports}
        self.release = Release(self.mode, config=config, **values)
        template, self.container = self._rendered()
        for made in (each for each in self.release.objects if each["kind"] == "Secret"):
            files = {key: base64.b64decode(text).decode() for key, text in made["data"].items()}
            self.secrets[made["metadata"]["name"]] = files
        volumes = {each["name"]: each for each in template["spec"]["volumes"]}
        for mount in self.container["volumeMounts"]:
            directory = Path(self._mounted(mount["mountPath"]))
            directory.mkdir(parents=True, exist_ok=True)
            volume = volumes.get(mount["name"], {})
            if "configMap" in volume:
                files = self.release.find("ConfigMap", volume["configMap"]["name"])["data"]
                _project(directory, {name: self._mounted(text) for name, text in files.items()})
            elif "secret" in volume:
                _project(directory, self.secrets[volume["secret"]["secretName"]])
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
            "PYTHONPATH": str(ROOT),
            **SERVICE_LINKS,
            **ON_LOOPBACK,
            **{each["name"]: self._variable(each) for each in self.container["env"]},
        }
        self.working_directory = self.directory / "image"
        self.working_directory.mkdir(exist_ok=True)
        if (mounted := self._mounted(self.container["workingDir"])) != self.container["workingDir"]:
            self.working_directory = Path(mounted)

    @property
    def command(self):
        return ["lineage-gateway", *map(self._mounted, self.container["args"])]

    def launch(self):
        self.process = spawn(self.command, self.log_file, cwd=self.working_directory, env=self.env)

    async def start(self):
        self.launch()
        await until(self._has_started, what="the startup and readiness probes")
        return self

    async def execute(self, *command):
        """Like `kubectl exec`."""
        return await asyncio.to_thread(
            subprocess.run,
            command,
            cwd=self.working_directory,
            env=self.env,
            capture_output=True,
            text=True,
        )

    async def passes(self, kind):
        probe = self.container[kind]
        if "exec" in probe:
            return (await self.execute(*probe["exec"]["command"])).returncode == 0
        ports = {each["name"]: each["containerPort"] for each in self.container["ports"]}
        url = f"http://127.0.0.1:{ports[probe['httpGet']['port']]}{probe['httpGet']['path']}"
        try:
            async with self.session.get(url) as response:
                return response.status == 200
        except OSError:
            return False

    def _rendered(self):
        return self.release.pod, self.release.container

    async def _has_started(self):
        assert self.process.poll() is None, self.log_file.read_text()
        probes = [kind for kind in ("startupProbe", "readinessProbe") if kind in self.container]
        return all([await self.passes(kind) for kind in probes])

    def _mounted(self, text):
        for mount in self.container["volumeMounts"]:
            text = text.replace(mount["mountPath"], f"{self.directory}/{mount['name']}")
        return text

    def _variable(self, entry):
        if "value" in entry:
            return self._mounted(entry["value"])
        reference = entry["valueFrom"]["secretKeyRef"]
        return self.secrets[reference["name"]][reference["key"]]


class MigrationPod(Pod):
    async def complete(self, claims):
        """Run to the end, with these directories as the claims that have their names."""
        for volume in self.release.migration["spec"]["volumes"]:
            if claim := volume.get("persistentVolumeClaim"):
                (self.directory / volume["name"]).rmdir()
                (self.directory / volume["name"]).symlink_to(claims[claim["claimName"]])
        return await self.execute(*self.command)

    def _rendered(self):
        return self.release.migration, self.release.migration["spec"]["containers"][0]


async def api_status(running, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with running.session.get(f"{running.admin_url}/api/status", headers=headers) as response:
        return response.status


def _project(directory, files):
    """Each file is a link through `..data`, and that one link is swapped."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=directory))
    for name, text in files.items():
        (version / name).write_text(text)
        if not (directory / name).is_symlink():
            (directory / name).symlink_to(f"..data/{name}")
    (directory / "..next").symlink_to(version.name)
    (directory / "..next").replace(directory / "..data")
