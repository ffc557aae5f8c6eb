"""Land the samples, and run every DAG on them."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path

from tailrace.core.contract.registry import BUILT_IN
from tailrace.core.errors import TailraceError
from tailrace.core.packaged import packaged
from tailrace.core.storage.atomic import atomic_folder, copy_file
from tailrace.core.storage.locations import Location, list_files
from tailrace.core.workspace.home import Workspace
from tailrace.scheduling.backfill import Backfill
from tailrace.scheduling.client import AirflowClient, Json
from tailrace.scheduling.names import dag_id_of

log = logging.getLogger(__name__)

#: Long past, so that the samples never stand in for the day that a schedule is waiting for.
DAYS = [date(2026, 12, day) for day in (1, 2, 3)]
_LOG = "samples/nightly.makeflowlog"
_TIME_LIMIT = 1800

RunId = tuple[str, str]


def sampled_pipelines() -> list[str]:
    return [name for name in BUILT_IN if (packaged("include") / "samples" / name).is_dir()]


def land_samples(workspace: Workspace) -> None:
    """A day that already has files is left as it is."""
    samples = packaged("include") / "samples"
    for pipeline in sampled_pipelines():
        for number, day in enumerate(DAYS, 1):
            target = workspace.landing / pipeline / day.isoformat()
            if not list_files(target):
                _land(samples / pipeline / f"day-{number}", target, workspace.settings.require_success)
    copy_file(samples / "progress" / Path(_LOG).name, workspace.home / _LOG)


def _land(source: Path, target: Location, mark_success: bool) -> None:
    with atomic_folder(target) as folder:
        for file in list_files(source):
            copy_file(file.path, folder / file.name)
        if mark_success:
            (folder / "_SUCCESS").touch()
        for file in list_files(folder):
            os.utime(str(file.path), (time.time() - 3600,) * 2)  # They are whole, so no run need wait.


def run_dags(client: AirflowClient, workspace: Workspace, on_poll: Callable[[], None]) -> dict[RunId, str]:
    """Backfill each pipeline's first days, then trigger its last by hand. Returns each run's state."""
    backfills = {name: Backfill(client, workspace, name) for name in sampled_pipelines()}
    for backfill in backfills.values():
        # One at a time: the first compiles the kernels for the rest, and drift needs the day before.
        backfill.submit(DAYS[:-1], max_active_runs=1)
    runs = [(backfill.dag_id, run_id) for backfill in backfills.values() for run_id in backfill.runs.values()]

    def trigger(dag_id: str, conf: Json) -> None:
        runs.append((dag_id, client.trigger(dag_id, conf)))

    trigger("tailrace_progress", {"log": _LOG})
    trigger("tailrace_upkeep", {})
    ended: dict[RunId, str] = {}
    deadline = time.monotonic() + _TIME_LIMIT
    while len(ended) < len(runs):
        if time.monotonic() > deadline:
            raise TailraceError(f"the demo's runs had not ended after {_TIME_LIMIT // 60} minutes.")
        time.sleep(1)
        on_poll()
        active = {(run["dag_id"], run["dag_run_id"]) for run in client.runs("~", state=["queued", "running"])}
        for run in [run for run in runs if run not in ended and run not in active]:
            ended[run] = client.run(*run)["state"]
            log.info("%s %s: %s", *run, ended[run])
        for name, backfill in list(backfills.items()):
            if all((backfill.dag_id, run_id) in ended for run_id in backfill.runs.values()):
                trigger(dag_id_of(name), {"partition": DAYS[-1].isoformat()})
                del backfills[name]
    return ended
