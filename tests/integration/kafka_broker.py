"""A real Apache Kafka broker in KRaft mode on loopback. tools/install-kafka fetches its jars.

with KafkaBroker(directory) as broker:
    receiver = {"type": "kafka", "bootstrap_servers": broker.address, "topic": "events"}
"""

import base64
import itertools
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

from tests.support.tools import TOOLS, missing

LIBS = TOOLS / "kafka/libs"
USER, PASSWORD = "gateway", "pear-and-quince"
_START_SECONDS = 170
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


class KafkaBroker:
    """Its methods block; from a running loop, call them with `asyncio.to_thread`.

    `address` is in plain text. Given an `authority` (a `trustme.CA`), `addresses` also has SSL,
    which wants a client certificate, and SASL_PLAINTEXT and SASL_SSL, which want USER and PASSWORD.
    A broker that `joins` another becomes part of its cluster, which the first one controls.
    """

    def __init__(self, directory, *, authority=None, settings=None, joins=None, heap="384m"):
        if not any(LIBS.glob("kafka_2.13-*.jar")):
            missing("Apache Kafka", "install-kafka")
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.log_file = self.directory / "broker.log"
        self.process = None
        self._holders = []
        protocols = ["PLAINTEXT", *(["SSL", "SASL_PLAINTEXT", "SASL_SSL"] if authority else [])]
        self.addresses = {protocol: self._reserve() for protocol in protocols}
        self.address = self.addresses["PLAINTEXT"]
        self._java = ["java", f"-Xmx{heap}", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", f"{LIBS}/*"]
        self._first = joins or self
        self._nodes = itertools.count(1)
        self._controller = joins._controller if joins else self._reserve()
        self._secured = authority is not None
        self._properties = self.directory / "server.properties"
        properties = self._basics() | (self._security(authority) if authority else {})
        lines = [f"{key}={value}\n" for key, value in (properties | (settings or {})).items()]
        self._properties.write_text("".join(lines))

    def start(self):
        if not (self.directory / "data/meta.properties").exists():
            self._format()
        with self.log_file.open("ab") as log:
            known = log.tell()
            command = [*self._java, "kafka.Kafka", str(self._properties)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        while b"Kafka Server started" not in (said := self.log_file.read_bytes()[known:]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the broker did not start:\n{said[-4000:].decode()}")
            time.sleep(0.1)
        return self

    def stop(self):
        """Shut down in good order."""
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Stop answering while connections stay open, until `thaw`."""
        self.process.send_signal(signal.SIGSTOP)
        # The other threads go on answering until the one that got the signal has had its turn.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        for holder in self._holders:
            holder.close()

    def _reserve(self):
        """Like `free_port`, but for as long as the broker lasts, which is beyond a test module."""
        self._holders.append(holder := socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return "{}:{}".format(*holder.getsockname())

    def _format(self):
        cluster_id = base64.urlsafe_b64encode(b"lineage-gateway!").decode().rstrip("=")
        command = [*self._java, "kafka.tools.StorageTool", "format", "--cluster-id", cluster_id]
        command += ["--config", str(self._properties)]
        for bits in (256, 512) if self._secured else ():
            command += ["--add-scram", f"SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"could not format the broker's storage:\n{done.stderr[-4000:]}")

    def _basics(self):
        controls = self._first is self
        controller = f",CONTROLLER://{self._controller}" if controls else ""
        listeners = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = ",".join(f"{name}:{name}" for name in self.addresses)
        return {
            "process.roles": "broker,controller" if controls else "broker",
            "node.id": next(self._first._nodes),
            "controller.quorum.voters": f"1@{self._controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": listeners + controller,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "log.dirs": self.directory / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 4 * 1024**2,
            "log.index.size.max.bytes": 1024**2,
            "num.network.threads": 2,
            "num.io.threads": 2,
        }

    def _security(self, authority):
        keystore, truststore = self.directory / "broker.pem", self.directory / "ca.pem"
        keystore.write_bytes(_keystore(authority.issue_cert("127.0.0.1")))
        authority.cert_pem.write_to_path(truststore)
        properties = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": truststore,
            "ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        }
        logins = {
            "plain": f'{_PLAIN} required user_{USER}="{PASSWORD}";',
            "scram-sha-256": f"{_SCRAM} required;",
            "scram-sha-512": f"{_SCRAM} required;",
        }
        for listener in ("sasl_plaintext", "sasl_ssl"):
            for mechanism, login in logins.items():
                properties[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = login
        return properties


def _keystore(certificate):
    """Kafka reads a private key only as PKCS #8."""
    from cryptography.hazmat.primitives import serialization

    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return pem + certificate.cert_chain_pems[0].bytes()
