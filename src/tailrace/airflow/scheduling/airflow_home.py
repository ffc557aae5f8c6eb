"""The workspace's `airflow/` folder: its configuration, its password, and who is using it."""

from __future__ import annotations

import base64
import configparser
import fcntl
import io
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tailrace.sdk.errors import UsageError
from tailrace.sdk.resources import available_memory, available_threads
from tailrace.sdk.storage.atomic import local_output

USERNAME = "admin"
HOST = "127.0.0.1"
BUNDLE = "tailrace"

Config = dict[tuple[str, str], str]

_BUNDLES = [
    {"name": "dags-folder", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {}},
    {"name": BUNDLE, "classpath": "tailrace.airflow.bundle.PackagedDags", "kwargs": {}},
]


class AirflowHome:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = folder / "airflow.db"
        self.passwords = folder / "simple_auth_manager_passwords.json.generated"
        self._address = folder / "address"

    def password(self) -> str:
        return json.loads(self.passwords.read_text())[USERNAME]

    def running_at(self) -> str | None:
        """The address of the Airflow that is using this folder, or is starting to."""
        try:
            with self._address.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return file.read() or None
        except FileNotFoundError:
            pass
        return None

    @contextmanager
    def claimed(self, url: str) -> Iterator[None]:
        """Keep a second scheduler off the SQLite file, and tell `tailrace backfill` where to call."""
        (self.folder / "dags").mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        self.check_is_free()
        with self._address.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.truncate(0)
            print(url, end="", file=file, flush=True)
            yield

    def check_is_free(self) -> None:
        if url := self.running_at():
            raise UsageError(f"{self.folder.parent}: this workspace's Airflow is already running, at {url}.")

    def configure(self, port: int) -> dict[str, str]:
        """Write the password and `airflow.cfg`. Returns the variables that Airflow must start with."""
        if not self.passwords.exists():
            _write_private(self.passwords, json.dumps({USERNAME: secrets.token_urlsafe(18)}))
        file, fixed = self.folder / "airflow.cfg", self._fixed(port)
        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read(file, encoding="utf-8")
        except configparser.Error as error:
            raise UsageError(f"{file}: {error}") from None
        for (section, key), value in (_adjustable() | fixed).items():
            if (section, key) in fixed or not parser.has_option(section, key):
                parser.read_dict({section: {key: value.replace("%", "%%")}})
        text = io.StringIO()
        parser.write(text)
        _write_private(file, text.getvalue())
        variables = {f"AIRFLOW__{section}__{key}".upper(): value for (section, key), value in fixed.items()}
        return variables | {"AIRFLOW_HOME": str(self.folder), "AIRFLOW_CONFIG": str(file)}

    def _fixed(self, port: int) -> Config:
        """Set at every start, since the workspace may have moved."""
        return {
            ("core", "executor"): "LocalExecutor",
            ("core", "dags_folder"): str(self.folder / "dags"),
            ("core", "plugins_folder"): str(self.folder / "plugins"),
            ("core", "simple_auth_manager_passwords_file"): str(self.passwords),
            ("core", "execution_api_server_url"): f"http://{HOST}:{port}/execution/",
            ("database", "sql_alchemy_conn"): sqlite_url(self.database),
            ("database", "sql_alchemy_connect_args"): "tailrace.airflow.compat.sqlite.CONNECT_ARGS",
            ("logging", "base_log_folder"): str(self.folder / "logs"),
            ("api", "host"): HOST,
            ("api", "port"): str(port),
        }


def sqlite_url(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}?timeout=60"


def _adjustable() -> Config:
    """Written once. Edits to them are kept."""
    return {
        ("core", "load_examples"): "False",
        ("core", "dags_are_paused_at_creation"): "False",
        ("core", "parallelism"): str(_parallelism()),
        ("core", "hostname_callable"): "socket.gethostname",  # The default asks DNS, which can take seconds.
        ("core", "fernet_key"): base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        ("api", "secret_key"): secrets.token_hex(32),
        ("api", "instance_name"): "Tailrace",
        ("api_auth", "jwt_secret"): secrets.token_hex(64),
        ("dag_processor", "dag_bundle_config_list"): json.dumps(_BUNDLES),
        ("dag_processor", "refresh_interval"): "10",
        ("dag_processor", "min_file_process_interval"): "120",
        ("scheduler", "scheduler_idle_sleep_time"): "0.5",
        ("scheduler", "task_instance_heartbeat_timeout"): "120",
        ("workers", "execution_api_timeout"): "30",  # Tasks and the API server share the cores.
        # A task that has ended can hold its slot until its next heartbeat, by default for 5 s.
        ("workers", "min_heartbeat_interval"): "1",
        ("workers", "max_failed_heartbeats"): "15",
    }


def _parallelism() -> int:
    """More tasks than cores, since they wait much; but no more than fit in memory, at 3 GiB each."""
    return max(2, min(max(4, available_threads()), 16, available_memory() // (3 << 30)))


def _write_private(path: Path, text: str) -> None:
    with local_output(path) as aside:
        descriptor = os.open(aside, os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
