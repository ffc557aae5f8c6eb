"""Start Airflow's four components on SQLite and loopback, and stop them again."""

from __future__ import annotations

import errno
import json
import logging
import os
import re
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tailrace.airflow.compat.jobs import end_old_jobs
from tailrace.airflow.local.companion import Companion
from tailrace.airflow.local.migration import bring_up_to_date
from tailrace.airflow.local.processes import Child, stop
from tailrace.airflow.scheduling.airflow_home import HOST, USERNAME, AirflowHome
from tailrace.airflow.scheduling.client import AirflowClient, Unreachable
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.config.settings import SETTINGS_FILE
from tailrace.config.workspace import ALLOWED_BY_FLAG, Workspace
from tailrace.sdk.errors import TailraceError, UsageError
from tailrace.sdk.packaged import packaged
from tailrace.sdk.storage.atomic import write_bytes
from tailrace.sdk.storage.locations import absolute, locate

log = logging.getLogger(__name__)

_START_SECONDS = 300
_CRASHES_IN_TEN_MINUTES = 5
# The log servers would listen on every interface, and the UI reads the files anyway.
_ARGUMENTS = {"db": ["migrate"], "scheduler": ["--skip-serve-logs"], "triggerer": ["--skip-serve-logs"]}


def free_port(wanted: int = 0) -> int:
    """`wanted`, if nothing listens there. 0 gives any port."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, wanted))
        except OSError as error:
            cause = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
            raise UsageError(f"port {wanted} on {HOST} {cause}. Choose another with --port.") from None
        return probe.getsockname()[1]


def create_workspace(workspace: Workspace) -> None:
    """Show a newcomer where files and settings go."""
    if not (workspace.home / SETTINGS_FILE).exists():
        write_bytes(workspace.home / SETTINGS_FILE, (packaged("include") / SETTINGS_FILE).read_bytes())
    if isinstance(workspace.landing, Path):
        for feed in (feed for feed in workspace.feeds.values() if not (feed.pattern or feed.after)):
            (workspace.landing / feed.name).mkdir(parents=True, exist_ok=True)


class LocalAirflow:
    def __init__(self, workspace: Workspace, port: int, allow: Sequence[str] = ()) -> None:
        self.workspace, self.home = workspace, AirflowHome(workspace.airflow_home)
        self.home.check_is_free()
        self.port = free_port(port)
        self.url = f"http://{HOST}:{self.port}"
        self._allow = [str(absolute(locate(root))) for root in allow]
        self._children: dict[str, Child] = {}
        self._crashes: list[float] = []

    @contextmanager
    def running(self) -> Iterator[AirflowClient]:
        """Ready for use inside the block. No process is left after it."""
        create_workspace(self.workspace)
        with self.home.claimed(self.url):
            self._environment = self._make_environment()
            try:
                client = self._start()
                self._companion = Companion(self.workspace)
                yield client
            finally:
                self._stop()

    def keep_alive(self) -> None:
        """Start again any component that has crashed. An error if that keeps happening."""
        self._companion.look()
        for child in [child for child in self._children.values() if child.has_ended()]:
            self._crashes = [
                *(when for when in self._crashes if time.monotonic() - when < 600),
                time.monotonic(),
            ]
            if len(self._crashes) > _CRASHES_IN_TEN_MINUTES:
                raise child.failure()
            log.warning("Airflow's %s stopped, and is started again. See %s", child.name, child.previous_log)
            stop([child])
            self._launch(child.name)

    def _make_environment(self) -> dict[str, str]:
        no_proxy = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), HOST]))
        return {
            **os.environ,
            ALLOWED_BY_FLAG: json.dumps(self._allow),
            **self.home.configure(self.port),
            "TAILRACE_HOME": str(self.workspace.home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "NO_PROXY": no_proxy,
            "no_proxy": no_proxy,
        }

    def _launch(self, name: str, **variables: str) -> Child:
        command = [sys.executable, "-m", "tailrace.airflow.local.component", name, *_ARGUMENTS.get(name, [])]
        child = Child(name, command, self._environment | variables, self.home.folder / "logs" / f"{name}.log")
        self._children[name] = child
        return child

    def _start(self) -> AirflowClient:
        bring_up_to_date(self.home, self._migrate)
        end_old_jobs(self.home.database)
        log.info("Starting Airflow. Its logs are in %s", self.home.folder / "logs")
        self._launch("api-server")
        self._launch("dag-processor")
        self._launch("triggerer")
        client = AirflowClient(self.url, USERNAME, self.home.password())
        # Tasks report to the API server, and fail without a log if it is not there yet.
        self._wait_for("its API server", lambda: "metadatabase" in client.healthy())
        self._launch("scheduler")
        self._wait_for("its scheduler", lambda: {"scheduler", "triggerer"} <= client.healthy())
        self._wait_for("the DAGs", lambda: _has_dags(client, self.workspace))
        client.patience = 60
        return client

    def _migrate(self, copy_url: str) -> None:
        migration = self._launch("db", AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=copy_url)
        if migration.process.wait():
            raise migration.failure()
        del self._children[migration.name]

    def _wait_for(self, what: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            for child in filter(Child.has_ended, self._children.values()):
                raise child.failure()
            try:
                if is_ready():
                    return
            except Unreachable:
                pass
            time.sleep(0.3)
        raise TailraceError(f"Airflow did not get {what} ready in time. See {self.home.folder / 'logs'}.")

    def _stop(self) -> None:
        # A second Ctrl-C must not cut this short.
        signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in signals}
        try:
            log.info("Stopping Airflow.")
            # The API server goes last, so that tasks can still report that they were stopped.
            stop([child for name, child in self._children.items() if name != "api-server"])
            stop([child for name, child in self._children.items() if name == "api-server"])
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _has_dags(client: AirflowClient, workspace: Workspace) -> bool:
    """A feed whose DAG cannot be built is left to Airflow's list of import errors, and stops no other."""
    found = {dag["dag_id"] for dag in client.list("dags", "dags", tags="tailrace")}
    missing = set(map(dag_id_of, [*workspace.feeds, "upkeep", "progress"])) - found
    for error in client.list("importErrors", "import_errors") if missing else ():
        file, trace = Path(error["filename"]).stem, error["stack_trace"].strip()
        if file in missing:
            raise UsageError(f"{error['filename']} did not load: {trace.splitlines()[-1]}")
        missing -= {dag_id_of(name) for name in re.findall(r"^([\w-]+): its DAG cannot", trace, re.MULTILINE)}
    return not missing
