"""What `tailrace up` does for its Airflow each second, so that changes show at once and not in minutes."""

from __future__ import annotations

import logging
import sqlite3
from contextlib import suppress
from pathlib import Path

from tailrace.airflow.compat.jobs import request_parsing
from tailrace.airflow.scheduling.airflow_home import BUNDLE, AirflowHome
from tailrace.config.settings import SETTINGS_FILE
from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.packaged import packaged
from tailrace.sdk.registry import PIPELINES_FOLDER

log = logging.getLogger(__name__)


class Companion:
    def __init__(self, workspace: Workspace) -> None:
        self._home = workspace.home
        self._database = AirflowHome(workspace.airflow_home).database
        self._seen = _declarations(self._home)
        self._last_error = ""

    def look(self) -> None:
        """Have the DAGs parsed again if their sources changed."""
        try:
            if (now := _declarations(self._home)) != self._seen:
                request_parsing(self._database, BUNDLE, [file.name for file in packaged("dags").glob("*.py")])
                self._seen = now
            self._last_error = ""
        except (TailraceError, OSError, sqlite3.Error) as error:
            if str(error) != self._last_error:
                self._last_error = str(error)
                log.warning("%s", error)


def _declarations(home: Path) -> dict[Path, int]:
    times = {}
    for file in [home / SETTINGS_FILE, *(home / PIPELINES_FOLDER).glob("*.py")]:
        with suppress(FileNotFoundError):
            times[file] = file.stat().st_mtime_ns
    return times
