"""The real gateway, in a process of its own."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import aiohttp
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.ports import free_port
from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "gateway"]
# How a command reports a bug of its own. The word alone is also in other programs' messages.
BUG_REPORT = "Error: unexpected "


class Gateway:
    def __init__(self, directory, config, env=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.env = {**os.environ, **(env or {})}
        self.port, self.admin_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.admin_url = f"http://127.0.0.1:{self.admin_port}"
        self.config_file = directory / "gateway.yaml"
        self.log_file = directory / "gateway.log"
        self.process = None
        self.session = aiohttp.ClientSession()
        self.write_config(**config)

    def write_config(self, **config):
        self.config = {
            **config,
            "server": {"port": self.port, **config.get("server", {})},
            "admin": {"port": self.admin_port, **config.get("admin", {})},
        }
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(yaml.safe_dump(self.config))
        draft.replace(self.config_file)

    async def start(self, prefix=()):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*prefix, *COMMAND, "serve", "--config", str(self.config_file)],
                cwd=self.directory,
                env=self.env,
                stdout=log,
                stderr=log,
            )
        await until(self._listening, what="the gateway to listen")
        return self

    async def _listening(self):
        assert self.process.poll() is None, self.log_file.read_text()
        try:
            for port in (self.port, self.admin_port):
                _, writer = await asyncio.open_connection("127.0.0.1", port)
                writer.close()
        except OSError:
            return False
        return True

    async def stop(self, number=signal.SIGTERM):
        """Send the signal and return the exit code."""
        self.process.send_signal(number)
        await until(lambda: self.process.poll() is not None, what="the gateway to exit")
        return self.process.returncode

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def close(self):
        if self.process and self.process.poll() is None:
            await self.kill()
        await self.session.close()

    async def post(self, event, key=None, path="/api/v1/lineage", headers=None):
        """Post an event or raw bytes, and return the response with its body read."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        async with self.session.post(self.url + path, data=body, headers=headers) as response:
            await response.read()
            return response

    async def accept(self, *events, key=None):
        """Post events one after another, each of which must get 200."""
        for event in events:
            response = await self.post(event, key)
            assert response.status == 200, await response.text()

    async def run(self, *arguments, stdin=b""):
        """Run a command with this gateway's config."""
        command = [*COMMAND, *map(str, arguments), "--config", str(self.config_file)]
        done = await asyncio.to_thread(
            subprocess.run,
            command,
            cwd=self.directory,
            env=self.env,
            input=stdin,
            capture_output=True,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    async def metric(self, name, **labels):
        """The sum of the matching series of `lineage_gateway_<name>`; there must be some."""
        async with self.session.get(f"{self.admin_url}/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        values = [
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"lineage_gateway_{name}" and labels.items() <= sample.labels.items()
        ]
        assert values, f"no series {name} {labels}"
        return sum(values)

    async def drained(self, target=None, seconds=60):
        labels = {"target": target} if target else {}

        async def nothing_pending():
            return await self.metric("backlog_events", **labels) == 0

        await until(nothing_pending, seconds, what="the backlog to drain")

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]
