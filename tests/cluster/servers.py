"""PostgreSQL, Redis and MinIO, started as docker-compose.yaml says."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tailrace.airflow.local.processes import stop
from tests.cluster.compose import require
from tests.e2e.stack import wait_until


def wait_for(child, condition):
    def is_ready():
        assert not child.has_ended(), child.log.read_text(errors="replace")[-4000:]
        return condition()

    wait_until(is_ready, 600)


class Server:
    def __init__(self, compose, service, command, **environment):
        self._compose, self._service, self._command = compose, service, command
        self.environment = compose.environment(service) | environment

    def start(self):
        self.child = self._compose.start(self._service, self._command, self.environment)
        wait_for(self.child, lambda: self._compose.is_healthy(self._service, self.environment))

    def kill(self):
        self.child.process.kill()
        self.child.process.wait()

    @contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            self.child.process.send_signal(signal.SIGINT)  # On SIGTERM, PostgreSQL waits for its clients.
            stop([self.child])


def minio(compose):
    require("minio", "curl")
    folder = compose.folder / "s3"
    command = [folder / "data" if word == "/data" else word for word in compose.command("s3")]
    command += ["--address", f"127.0.0.1:{compose.ports['s3']}", "--certs-dir", folder / "certificates"]
    return Server(compose, "s3", command).running()


def redis(compose):
    require("redis-server", "redis-cli")
    port, folder = compose.ports["redis"], compose.folder / "redis" / "bin"
    server = Server(compose, "redis", [*compose.command("redis"), "--bind", "127.0.0.1", "--port", port])
    # The health check names no port, and redis-cli takes none from the environment.
    folder.mkdir()
    client = shutil.which("redis-cli", path=server.environment["PATH"])
    (folder / "redis-cli").write_text(f'#!/bin/sh\nexec "{client}" -p {port} "$@"\n')
    (folder / "redis-cli").chmod(0o755)
    server.environment["PATH"] = f"{folder}{os.pathsep}{server.environment['PATH']}"
    return server.running()


@contextmanager
def postgres(compose):
    require("initdb", "postgres", "createdb", "pg_isready")
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's folder.
    is_root = os.geteuid() == 0
    as_user = ["--reuid", "65534", "--regid", "65534", "--clear-groups"] if is_root else []
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        command = [*as_user, *compose.command("postgres"), "-h", "127.0.0.1", "-k", "", "-c", "fsync=off"]
        addresses = {"PGHOST": "127.0.0.1", "PGPORT": str(compose.ports["postgres"])}
        server = Server(compose, "postgres", command, PGDATA=str(folder / "data"), **addresses)
        user, password, database = (server.environment[f"POSTGRES_{k}"] for k in ("USER", "PASSWORD", "DB"))
        (folder / "password").write_text(password)
        if is_root:
            for path in (folder, folder / "password"):
                os.chown(path, 65534, 65534)

        def run(*command):
            environment = server.environment | {"PGPASSWORD": password}
            result = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr

        login = ["--username", user, "--pwfile", "password", "--auth", "scram-sha-256"]
        run("setpriv", *as_user, "initdb", *login, "--encoding", "UTF8", "--no-locale", "--no-sync")
        with server.running():
            run("createdb", "--username", user, database)
            yield server
