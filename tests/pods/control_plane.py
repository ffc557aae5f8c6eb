"""A real Kubernetes control plane on loopback, with no kubelets."""

import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}. .ci/run installs them")


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def _free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


class ControlPlane(ExitStack):
    """Leaving the `with` block ends every server that was started."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._processes = {}
        # Nothing of the developer's own, such as a kubeconfig or ETCD_* settings, reaches these programs.
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": "kubeconfig"}

    def start_api_server(self, *flags, taints_new_nodes=False):
        api = f"127.0.0.1:{_free_ports(1)[0]}"
        # Sockets in the folder, as in the manual. etcd wants a port in their names.
        client, peer = "unix://etcd.sock:2379", "unix://peer.sock:2380"
        token = secrets.token_hex(16)
        self._write_credentials(api, token)
        self._trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        headers = {"Authorization": f"Bearer {token}"}
        self._client = self.enter_context(
            httpx.Client(
                base_url=f"https://{api}", headers=headers, verify=self._trusted, trust_env=False, timeout=60
            )
        )
        self.start(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.start(
            "kube-apiserver",
            f"--etcd-servers={client}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={api.partition(':')[2]}",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--endpoint-reconciler-type=none",
            *flags,
            # No controller is there to lift the taint that this plugin puts on each new node.
            *([] if taints_new_nodes else ["--disable-admission-plugins=TaintNodesByCondition"]),
        )
        wait_for(self._is_ready, f"the API server, whose log is in {self.folder}")

    @property
    def kubeconfig(self):
        return self.folder / "kubeconfig"

    def start_scheduler(self):
        """One scheduler with three profiles: the stock one, `spreading` and `packing`."""

        def profile(name, strategy):
            scoring = {"type": strategy, "resources": [{"name": "nvidia.com/gpu", "weight": 1}]}
            return {
                "schedulerName": name,
                "plugins": {
                    "score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit"}]}
                },
                "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": scoring}}],
            }

        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "kubeconfig", "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "profiles": [
                {"schedulerName": "default-scheduler"},
                profile("spreading", "LeastAllocated"),
                profile("packing", "MostAllocated"),
            ],
        }
        (self.folder / "scheduler.json").write_text(json.dumps(config))
        self.start("kube-scheduler", "--config=scheduler.json", "--secure-port=0")

    def start_component(self, program, *arguments):
        self.start(program, "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", *arguments)

    def start(self, program, *arguments):
        log = self.enter_context((self.folder / f"{program}.log").open("wb"))
        process = self._processes[program] = subprocess.Popen(
            [program, *arguments], cwd=self.folder, env=self._environment, stdout=log, stderr=log
        )
        self.callback(process.wait)
        self.callback(process.kill)

    def run(self, *arguments, text=None):
        command = ["kubectl", *map(str, arguments)]
        return subprocess.run(
            command, input=text, cwd=self.folder, env=self._environment, capture_output=True, text=True
        )

    def kubectl(self, *arguments, text=None):
        result = self.run(*arguments, text=text)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def forget_events(self):
        """Have etcd drop its history, as it does every five minutes."""
        revision = self._client.get("/api/v1/pods").json()["metadata"]["resourceVersion"]
        command = ["etcdctl", "--endpoints=unix://etcd.sock:2379", "compact", revision]
        subprocess.run(command, cwd=self.folder, env=self._environment, capture_output=True, check=True)

    def items(self, path):
        return self._client.get(f"/api/v1/{path}").raise_for_status().json()["items"]

    def watch(self, path):
        """Each object that changes from now on. A watch that the server ends is resumed."""
        version = self._client.get(f"/api/v1/{path}?limit=1").json()["metadata"]["resourceVersion"]

        def changes(version):
            while True:
                with self._client.stream("GET", f"/api/v1/{path}?watch=1&resourceVersion={version}") as reply:
                    for line in reply.raise_for_status().iter_lines():
                        changed = json.loads(line)["object"]
                        version = changed["metadata"]["resourceVersion"]
                        yield changed

        return changes(version)

    def create(self, path, kind, name):
        self._client.post(
            f"/api/v1/{path}", json={"kind": kind, "metadata": {"name": name}}
        ).raise_for_status()

    def delete_all(self, path):
        self._client.delete(f"/api/v1/{path}?gracePeriodSeconds=0").raise_for_status()

    def _is_ready(self):
        for program, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{program}.log").read_text()[-2000:]
        try:
            self._trusted.load_verify_locations(self.folder / "certs/apiserver.crt")
            return self._client.get("/readyz").is_success
        except (OSError, httpx.TransportError):
            return False

    def _write_credentials(self, address, token):
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        cluster = {"server": f"https://{address}", "certificate-authority": "certs/apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "accounts.key").write_bytes(key)
        (self.folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        (self.folder / "kubeconfig").write_text(json.dumps(config))
