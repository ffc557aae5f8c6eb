"""The bounds on the logs of the local Airflow."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from tailrace.config.settings import size_in_bytes
from tailrace.config.workspace import Workspace
from tailrace.runner.housekeeping import Leftover
from tailrace.sdk.storage.atomic import remove_tree
from tailrace.sdk.storage.locations import list_files
from tailrace.store.run_records import RunRecord

_DAY = 24 * 3600


def excess_logs(workspace: Workspace) -> Iterator[Leftover]:
    yield from _old_logs(workspace)
    yield from _long_logs(workspace)


def remove_logs_of(workspace: Workspace, records: Iterable[RunRecord]) -> None:
    """A task's log can quote the input that it read."""
    for record in records:
        if record.dag_id and record.dag_run_id and "/" not in record.dag_run_id:
            remove_tree(
                workspace.airflow_home / "logs" / f"dag_id={record.dag_id}" / f"run_id={record.dag_run_id}"
            )


def _old_logs(workspace: Workspace) -> Iterator[Leftover]:
    """The local Airflow keeps a folder for each DAG run, and one for each day of DAG parsing."""
    logs, limit = workspace.airflow_home / "logs", time.time() - workspace.settings.keep_logs_days * _DAY
    for folder in sorted([*logs.glob("dag_id=*/run_id=*"), *logs.glob("dag_processor/[0-9]*")]):
        files = list_files(folder) if folder.stat().st_mtime < limit else None
        if files is not None and all(file.modified < limit for file in files):
            yield Leftover(
                "old Airflow log", str(folder), sum(f.size for f in files), partial(remove_tree, folder)
            )


def _long_logs(workspace: Workspace) -> Iterator[Leftover]:
    bound = size_in_bytes(workspace.settings.max_server_log)
    for log in sorted((workspace.airflow_home / "logs").glob("*.log")):
        if (size := log.stat().st_size) > bound:
            yield Leftover(
                "start of an Airflow log", str(log), size - bound // 2, partial(_keep_end, log, bound // 2)
            )


def _keep_end(log: Path, size: int) -> None:
    """In place, because a running component keeps the file open."""
    with log.open("r+b") as file:
        file.seek(-size, os.SEEK_END)
        end = file.read(size).partition(b"\n")[2]
        file.truncate(0)
        file.seek(0)
        file.write(end)
