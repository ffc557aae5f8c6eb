"""`tailrace up` as a child process, and the moves that tests make on it."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tailrace.airflow.local.server import free_port
from tailrace.airflow.scheduling.airflow_home import AirflowHome
from tailrace.airflow.scheduling.client import AirflowClient, run_path
from tests.conftest import ROOT

SAMPLES = ROOT / "include" / "samples"
#: DAGs that a user might write. Every file here is loaded by the shared Airflow.
USER_DAGS = Path(__file__).parent / "dags"
YESTERDAY = (datetime.now(UTC) - timedelta(days=1)).date().isoformat()
#: Upkeep would run the days that a test has landed and expects to be missing, so it is half a year away.
NO_UPKEEP = {"TAILRACE_UPKEEP_CRON": f"0 0 1 {(datetime.now(UTC).month + 5) % 12 + 1} *"}


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)
    return value


class Stack:
    """Besides its admin, it has the user `viewer`, whose password is in `passwords` too."""

    def __init__(self, home):
        self.home = home
        self.allowed = home.parent / "allowed"
        self.allowed.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def prepare_shared(self):
        shutil.copytree(USER_DAGS, self.home / "airflow" / "dags")
        (self.home / "tailrace.yaml").write_text("quiet_seconds: 2\nretry_seconds: 1\n")
        self.land("pods", YESTERDAY)  # For the scheduler's own first run.

    @contextmanager
    def up(self, python=sys.executable):
        command = [python, "-m", "tailrace", "up", "--home", self.home, "--port", str(self.port)]
        users = {"AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer"}
        self.process = subprocess.Popen(
            [*command, "--allow", self.allowed],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | users | NO_UPKEEP,
        )
        try:
            assert f"ready at {self.url}" in self.process.stdout.readline()
            self.passwords = json.loads(AirflowHome(self.home / "airflow").passwords.read_text())
            self.api = AirflowClient(self.url, "admin", self.passwords["admin"], patience=30)
            yield self
        finally:
            self.process.terminate()
            self.process.communicate(timeout=60)

    def land(self, pipeline, partition, source=None):
        """Copy a folder (by default the first sample) into landing, as if it had come an hour ago."""
        target = self.home / "landing" / pipeline / partition
        shutil.copytree(source or SAMPLES / pipeline / "day-1", target, copy_function=shutil.copyfile)
        for path in [target, *target.rglob("*")]:
            path.chmod(0o755)
            os.utime(path, (time.time() - 3600,) * 2)
        return target

    def published(self, pipeline, partition):
        return self.home / "published" / pipeline / partition

    def manifest(self, pipeline, partition):
        return json.loads((self.published(pipeline, partition) / "manifest.json").read_text())

    def trigger(self, dag_id, conf=None, **fields):
        wait_until(lambda: any(dag["dag_id"] == dag_id for dag in self.api.list("dags", "dags")))
        return DagRun(self, dag_id, self.api.trigger(dag_id, conf or {}, **fields))


class DagRun:
    def __init__(self, stack, dag_id, run_id):
        self.stack, self.dag_id, self.run_id = stack, dag_id, run_id
        self.path = run_path(dag_id, run_id)

    def state(self):
        return self.stack.api.run(self.dag_id, self.run_id)["state"]

    def wait(self, expected="success"):
        wait_until(lambda: self.state() in ("success", "failed"))
        assert self.state() == expected, self.logs()[-5000:]
        return self

    def tasks(self):
        """Task instances by id; mapped ones as `id[index]`."""
        found = self.stack.api.list(f"{self.path}/taskInstances", "task_instances")
        return {t["task_id"] + (f"[{t['map_index']}]" if t["map_index"] >= 0 else ""): t for t in found}

    def states(self):
        return {name: task["state"] for name, task in self.tasks().items()}

    def xcom(self, task_id, key="return_value"):
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}"
        return self.stack.api.call("GET", path, deserialize=True)["value"]

    def logs(self):
        folder = self.stack.home / "airflow" / "logs" / f"dag_id={self.dag_id}" / f"run_id={self.run_id}"
        files = sorted(folder.rglob("*.log"), key=lambda file: file.stat().st_mtime)
        return "\n".join(file.read_text() for file in files)
