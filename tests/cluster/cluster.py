"""The Compose stack's Airflow with two workers, as processes that share only the services."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import botocore.session
import httpx
import psutil

from deploy.transfer import transfer
from tailrace.airflow.local.processes import stop
from tailrace.airflow.local.server import free_port
from tailrace.airflow.scheduling.client import AirflowClient
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.sdk.registry import BUILT_IN
from tailrace.sdk.storage.locations import locate
from tailrace.store.partition import require_current
from tests import lines
from tests.cluster.servers import wait_for
from tests.conftest import ROOT
from tests.e2e import long_backfill, stack
from tests.e2e.stack import SAMPLES

WORKERS = {"127.0.0.2": "worker-1", "127.0.0.3": "worker-2"}
#: These take their keys from an Airflow connection; the others from the AWS settings.
USE_CONNECTION = ("worker-2", "api-server", "triggerer")
_SETTINGS = "quiet_seconds: 0\nretry_seconds: 1\nqueues: {genomics: genomics}\npools: {traces: heavy}\n"
_SETTINGS += "traces: {accept: [outside-period]}\n" + long_backfill.SETTINGS
# A test should not wait minutes for a lost worker to be noticed. A live one beats every second.
_SOONER = {
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
}


class Cluster:
    def __init__(self, compose, proxy):
        self.compose, self.proxy = compose, proxy
        self.url = f"http://127.0.0.1:{compose.ports['api-server']}"
        self.api = AirflowClient(self.url, "admin", compose.secrets["ADMIN_PASSWORD"], patience=120)
        self.children = {}
        self._log_port = str(free_port())
        self.home = compose.folder / "workspace"
        shutil.copytree(ROOT / "deploy" / "workspace", self.home)
        with (self.home / "tailrace.yaml").open("a") as settings:
            settings.write(_SETTINGS)
        lines.install(self.home)
        lines.install(self.home, "shout", lines.SHOUT)

    @property
    def bucket(self):
        return locate("s3://tailrace")

    def environment(self, service, instance=None):
        instance = instance or service
        own = {
            "AWS_ENDPOINT_URL": self.proxy.url,
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(self.compose.ports["api-server"]),
            "AIRFLOW__CORE__HOSTNAME_CALLABLE": "tests.cluster.hosts.address",
            "AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT": self._log_port,
            "LOOPBACK_ADDRESS": next((a for a, name in WORKERS.items() if name == instance), "127.0.0.1"),
            "TAILRACE_S3_CONNECTION": "lake" if instance in USE_CONNECTION else "",
        }
        return self.compose.environment(service, instance) | _SOONER | stack.NO_UPKEEP | own

    def run(self, service, *command):
        """As `docker compose run` would."""
        command, environment = command or self.compose.command(service), self.environment(service)
        result = subprocess.run(command, env=environment, cwd=self.home, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
        return result.stdout + result.stderr

    def start(self, service, *arguments, instance=None):
        name, command = instance or service, [*self.compose.command(service), *arguments]
        self.children[name] = self.compose.start(name, command, self.environment(service, name))

    def start_worker(self, name):
        arguments = ["--queues", "default,genomics", "--celery-hostname", name, "--skip-serve-logs"]
        self.start("worker", *arguments, instance=name)

    def wait_for_worker(self, name):
        worker = self.children[name]
        wait_for(worker, lambda: f"celery@{name} ready" in worker.log.read_text(errors="replace"))

    def kill_worker(self, name):
        """As when its machine loses power: nothing gets to say a word, and its disk is gone."""
        processes = self.children[name].family()
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        stop([self.children[name]])
        shutil.rmtree(self.compose.folder / name / "tmp")
        shutil.rmtree(self.compose.folder / name / "airflow")

    def start_log_server(self, address):
        """A worker's own would listen on every interface, so this starts the same app on loopback."""
        command = ["uvicorn", "--factory", "airflow.utils.serve_logs.log_server:get_app"]
        command += ["--host", address, "--port", self._log_port]
        environment = self.environment("worker", WORKERS[address])
        self.children["log-server"] = server = self.compose.start("log-server", command, environment)
        wait_for(server, lambda: "running on" in server.log.read_text(errors="replace"))

    @contextmanager
    def up(self):
        try:
            self._start()
            yield self
        finally:
            stop(list(self.children.values()))

    def _start(self):
        self.init_output = self.run("init")
        self.start("api-server")
        self.start("dag-processor")
        self.start("triggerer", "--skip-serve-logs")
        for name in WORKERS.values():
            self.start_worker(name)
        environment = self.environment("api-server")
        wait_for(self.children["api-server"], lambda: self.compose.is_healthy("api-server", environment))
        self._add_connection()
        self.api.call("POST", "pools", {"name": "heavy", "slots": 2})
        self.start("scheduler")
        expected = set(map(dag_id_of, BUILT_IN))
        wait_for(
            self.children["dag-processor"],
            lambda: expected <= {dag["dag_id"] for dag in self.api.list("dags", "dags")},
        )
        for name in WORKERS.values():
            self.wait_for_worker(name)

    def _add_connection(self):
        """With temporary keys, which the proxy can tell from the stack's own."""
        tokens = botocore.session.Session().create_client(
            "sts",
            region_name="us-east-1",
            endpoint_url=f"http://127.0.0.1:{self.compose.ports['s3']}",
            aws_access_key_id=self.compose.secrets["S3_ACCESS_KEY"],
            aws_secret_access_key=self.compose.secrets["S3_SECRET_KEY"],
        )
        role = {"RoleArn": "arn:minio:iam:::role/any", "RoleSessionName": "tests", "DurationSeconds": 43200}
        self.connection_keys = keys = tokens.assume_role(**role)["Credentials"]
        extra = {"endpoint_url": self.proxy.url, "aws_session_token": keys["SessionToken"]}
        login = {
            "login": keys["AccessKeyId"],
            "password": keys["SecretAccessKey"],
            "extra": json.dumps(extra),
        }
        self.api.call("POST", "connections", {"connection_id": "lake", "conn_type": "aws", **login})

    def land(self, pipeline, partition, sample="day-1"):
        transfer(SAMPLES / pipeline / sample, self.bucket / "landing" / pipeline / partition)

    def current(self, pipeline, partition):
        return require_current(self.bucket / "published", pipeline, partition).folder

    def trigger(self, pipeline, **conf):
        return DagRun(self, dag_id_of(pipeline), self.api.trigger(dag_id_of(pipeline), conf))

    @contextmanager
    def browser(self, username="admin", password=None):
        with httpx.Client(base_url=self.url, trust_env=False, timeout=240) as client:
            login = {"username": username, "password": password or self.compose.secrets["ADMIN_PASSWORD"]}
            token = client.post("/auth/token", json=login).raise_for_status().json()["access_token"]
            client.headers["Authorization"] = f"Bearer {token}"
            yield client


class DagRun(stack.DagRun):
    def wait(self, expected="success"):
        # As long as its tasks keep changing: on a slow machine, a whole run can take many minutes.
        while self.state() not in ("success", "failed"):
            self._wait_for_change(self.states())
        return super().wait(expected)

    def _wait_for_change(self, states):
        stack.wait_until(lambda: self.state() in ("success", "failed") or self.states() != states)

    def tasks(self):
        time.sleep(0.5)  # Tests ask in loops, which would take the cores from the workers.
        return super().tasks()

    def log(self, task):
        """A task instance's latest log, as the UI gets it."""
        path = f"{self.path}/taskInstances/{task['task_id']}/logs/{task['try_number']}"
        return json.dumps(self.stack.api.call("GET", path, map_index=task["map_index"])["content"])

    def logs(self):
        return "\n".join(self.log(task) for task in self.tasks().values() if task["state"] == "failed")
