"""What `tailrace up` does for its Airflow each second, so that changes show at once and not in minutes."""

from __future__ import annotations

import logging
import sqlite3
from contextlib import suppress
from pathlib import Path

from tailrace.airflow.compat.jobs import request_parsing
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.settings import SETTINGS_FILE
from tailrace.scheduling.airflow_home import BUNDLE, AirflowHome
from tailrace.scheduling.announcing import announce
from tailrace.scheduling.client import AirflowClient
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.packaged import packaged
from tailrace.sdk.registry import PIPELINES_FOLDER

log = logging.getLogger(__name__)


class Companion:
    def __init__(self, workspace: Workspace, client: AirflowClient) -> None:
        self._home, self._client = workspace.home, client
        self._database = AirflowHome(workspace.airflow_home).database
        self._seen = _declarations(self._home)
        self._last_fault = ""

    def look(self) -> None:
        """Have the DAGs parsed again if their sources changed, and announce approvals, rollbacks and runs."""
        try:
            if (now := _declarations(self._home)) != self._seen:
                request_parsing(self._database, BUNDLE, [file.name for file in packaged("dags").glob("*.py")])
                self._seen = now
            announce(Workspace(self._home), self._client)
            self._last_fault = ""
        except (TailraceError, OSError, sqlite3.Error) as error:
            if str(error) != self._last_fault:
                self._last_fault = str(error)
                log.warning("%s", error)


def _declarations(home: Path) -> dict[Path, int]:
    times = {}
    for file in [home / SETTINGS_FILE, *(home / PIPELINES_FOLDER).glob("*.py")]:
        with suppress(FileNotFoundError):
            times[file] = file.stat().st_mtime_ns
    return times
