"""docker-compose.yaml as Compose reads it, and its services as processes on this machine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tailrace.airflow.local.processes import Child
from tailrace.airflow.local.server import free_port
from tests.conftest import ROOT

_POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)  # Debian keeps them off PATH.
_FOLDERS = [Path(sys.executable).parent, ROOT / ".tools" / "bin", os.environ["PATH"], *_POSTGRES]
PATH = os.pathsep.join(map(str, _FOLDERS))
_PORTS = {"postgres": 5432, "redis": 6379, "s3": 9000, "api-server": 8080}


def require(*programs):
    if missing := [name for name in programs if not shutil.which(name, path=PATH)]:
        pytest.skip(f"not installed: {', '.join(missing)} (.ci/run shows how to get them)")


def bare_environment():
    """This process's, without what could lead to a developer's own cloud account or proxy."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("AWS_", "FSSPEC_", "PG", "PYTEST_", "TAILRACE_", "COMPOSE_"))
        and not name.upper().endswith("_PROXY")
    }
    no_files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    return kept | no_files | {"PATH": PATH, "AWS_EC2_METADATA_DISABLED": "true"}


def make_env(file):
    subprocess.run([sys.executable, ROOT / "deploy" / "make_env.py", file], check=True, capture_output=True)
    return dict(line.split("=", 1) for line in file.read_text().splitlines() if "=" in line)


def read_config(env_file, **variables):
    require("docker-compose")
    command = ["docker-compose", "--env-file", env_file, "--profile", "*", "config", "--format", "json"]
    # Nothing is inherited: Compose would prefer the shell's variables to the file's.
    environment = {"PATH": PATH, "HOME": str(env_file.parent), **variables}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


class Compose:
    """The file's services, each moved to a free port on loopback and to a folder of its own."""

    def __init__(self, folder):
        require("setpriv")
        self.folder = folder
        self.secrets = make_env(folder / "env")
        self.s3_keys = self.secrets["S3_ACCESS_KEY"], self.secrets["S3_SECRET_KEY"]
        config = read_config(folder / "env", WORKER_SLOTS="1")
        assert config.returncode == 0, config.stderr
        self._services = json.loads(config.stdout.replace("$$", "$"))["services"]
        self.ports = {}
        for name in _PORTS:
            while (port := free_port()) in self.ports.values():
                pass
            self.ports[name] = port

    def _moved(self, text, instance):
        for name, port in _PORTS.items():
            for host in (name, "127.0.0.1"):
                text = text.replace(f"{host}:{port}", f"127.0.0.1:{self.ports[name]}")
        text = text.replace("/opt/tailrace/workspace", str(self.folder / "workspace"))
        return text.replace("/var/lib/tailrace", str(self.folder / instance))

    def environment(self, service, instance=None):
        instance = instance or service
        (self.folder / instance / "tmp").mkdir(parents=True, exist_ok=True)
        own = {"TMPDIR": str(self.folder / instance / "tmp"), "HOSTNAME": instance, "PYTHONPATH": str(ROOT)}
        settings = self._services[service]["environment"]
        return bare_environment() | own | {k: self._moved(v, instance) for k, v in settings.items()}

    def command(self, service):
        return self._services[service]["command"]

    def start(self, instance, command, environment, parent_death_signal="TERM"):
        # Even `kill -9` of the tests then leaves no server.
        command = ["setpriv", "--pdeathsig", parent_death_signal, *map(str, command)]
        return Child(instance, command, environment, self.folder / instance / "console.log")

    def is_healthy(self, service, environment):
        """What the service's own health check says."""
        kind, *words = (self._moved(w, service) for w in self._services[service]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=environment, capture_output=True).returncode == 0
