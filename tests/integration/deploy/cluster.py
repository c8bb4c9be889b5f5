"""A real Kubernetes control plane on loopback. It has no kubelet, so pods stay Pending."""

import json
import os
import secrets
import subprocess
import time
from pathlib import Path

import trustme
import yaml

from tests.integration.deploy.chart import CHART, run, spawn, tool, value_files
from tests.support.ports import free_port

_MONITORING_KINDS = ("ServiceMonitor", "PrometheusRule")


class Cluster:
    def __init__(self, directory):
        self.directory = directory
        self.port = free_port()
        self.env = {**os.environ, "KUBECONFIG": str(directory / "kubeconfig")}
        self.env["KUBECACHEDIR"] = str(directory / "cache")
        self._processes = []

    def start(self):
        self._write_credentials()
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd",
            f"--listen-client-urls={clients} --advertise-client-urls={clients}",
            f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers} --data-dir=etcd",
        )
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={clients} --secure-port={self.port} --bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none",
            "--tls-cert-file=server.pem --tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv --authorization-mode=RBAC",
            "--service-account-key-file=server.key --service-account-signing-key-file=server.key",
            f"--service-account-issuer=https://127.0.0.1:{self.port}",
            "--service-cluster-ip-range=10.96.0.0/24 --disable-admission-plugins=ServiceAccount",
        )
        self._until_it_works("get", "--raw=/readyz")
        self._spawn(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false",
            "--controllers=deployment,replicaset,statefulset,job,disruption"
            ",garbagecollector,pvc-protection",
        )
        self._add_monitoring_kinds()

    def stop(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.env, **options)

    def new_namespace(self):
        """One that enforces the "restricted" Pod Security standard, and warns of workloads."""
        name = f"test-{secrets.token_hex(3)}"
        labels = {f"pod-security.kubernetes.io/{how}": "restricted" for how in ("enforce", "warn")}
        metadata = {"name": name, "labels": labels}
        self._create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return name

    def create_claim(self, namespace, name, access="ReadWriteOnce"):
        spec = {"accessModes": [access], "resources": {"requests": {"storage": "1Gi"}}}
        metadata = {"name": name, "namespace": namespace}
        kind = "PersistentVolumeClaim"
        self._create({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})

    def judge(self, namespace, manifests):
        """`helm install` only warns of what this refuses."""
        options = ["--dry-run=server", "--warnings-as-errors", "--validate=strict"]
        return self.kubectl(
            "apply", "-n", namespace, *options, "-f", "-", input=manifests, check=False
        )

    def helm(self, namespace, *arguments, **options):
        return run("helm", *arguments, "-n", namespace, env=self.env, **options)

    def upgrade(self, namespace, mode, values, *flags, chart=CHART, check=True):
        """Installs the release if it is not there yet."""
        arguments = ["upgrade", "--install", "lineage-gateway", chart, *value_files(mode), *flags]
        return self.helm(namespace, *arguments, input=yaml.safe_dump(values), check=check)

    def install(self, namespace, mode, values, chart=CHART):
        """Install or upgrade, and return what Helm prints."""
        return self.upgrade(namespace, mode, values, chart=chart).stdout

    def shell(self, script):
        """Run commands as a user would who pasted them."""
        path = os.pathsep.join([str(Path(tool("kubectl")).parent), os.defpath])
        env = self.env | {"PATH": path}
        return subprocess.Popen(["sh", "-ec", script], env=env)

    def names(self, namespace, kind):
        return sorted(each["metadata"]["name"] for each in self.items(namespace, kind))

    def items(self, namespace, kind):
        return json.loads(self.kubectl("get", kind, "-n", namespace, "-o", "json").stdout)["items"]

    def _until_it_works(self, *arguments):
        deadline = time.monotonic() + 120
        while self.kubectl(*arguments, check=False).returncode:
            assert all(process.poll() is None for process in self._processes), self._logs()
            assert time.monotonic() < deadline, self._logs()
            time.sleep(0.3)

    def _create(self, document):
        self.kubectl("create", "-f", "-", input=json.dumps(document))

    def _spawn(self, name, *options):
        command = [tool(name), *" ".join(options).split()]
        self._processes.append(spawn(command, self.directory / f"{name}.log", cwd=self.directory))

    def _logs(self):
        return "\n".join(log.read_text()[-2000:] for log in self.directory.glob("*.log"))

    def _write_credentials(self):
        authority, token = trustme.CA(), secrets.token_hex()
        certificate = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        authority.cert_pem.write_to_path(self.directory / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(self.directory / "server.pem")
        certificate.private_key_pem.write_to_path(self.directory / "server.key")
        (self.directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "ca.pem"}
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.directory / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))

    def _add_monitoring_kinds(self):
        """Stand-ins for the Prometheus Operator's definitions: only metadata is checked."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        for kind in _MONITORING_KINDS:
            self._create(
                {
                    "apiVersion": "apiextensions.k8s.io/v1",
                    "kind": "CustomResourceDefinition",
                    "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
                    "spec": {
                        "group": "monitoring.coreos.com",
                        "scope": "Namespaced",
                        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                        "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
                    },
                }
            )
        # `wait` fails rather than waits while a definition has no status yet.
        self._until_it_works("wait", "--for=condition=Established", "crd", "--all")
