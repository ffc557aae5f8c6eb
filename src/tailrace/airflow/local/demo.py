"""Land the samples, and run every DAG on them."""

from __future__ import annotations

import gzip
import logging
import os
import re
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path

from tailrace.airflow.local.server import create_workspace
from tailrace.airflow.scheduling.client import AirflowClient
from tailrace.airflow.scheduling.dag_runs import ACTIVE, require_unpaused
from tailrace.airflow.scheduling.names import dag_id_of
from tailrace.config.settings import SETTINGS_FILE
from tailrace.config.workspace import Workspace
from tailrace.plan.backfill import plan_backfill
from tailrace.runner.backfills import follow, start_backfill
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.packaged import packaged
from tailrace.sdk.registry import BUILT_IN, PIPELINES_FOLDER
from tailrace.sdk.storage.atomic import atomic_folder, copy_file, write_bytes
from tailrace.sdk.storage.locations import FileInfo, Location, checksums, list_files
from tailrace.sdk.text import read_text
from tailrace.sdk.yaml_files import read_mapping
from tailrace.store.manifest import digest
from tailrace.store.outbox import unsent
from tailrace.store.pending_runs import read_pending

log = logging.getLogger(__name__)

#: Long past, so that the samples never stand in for the day that a schedule is waiting for.
DAYS = [date(2026, 12, day) for day in (1, 2, 3)]
_FIRST_DAY_OF_SPANS = date(2026, 1, 1)
_EPOCH_SECONDS = re.compile(rb'(?:(?<="startTime":)|(?<="timestamp":)|(?<=TimeUnixNano":"))\d{10}')
#: The days of spans that the demo landed up to release 1.1. They would be held, since they lie in January.
_OUTDATED_SAMPLES = ("774a59feed85d14d", "e322239f507dfed7", "47fa1f479efe2736")
_LOG = "samples/nightly.makeflowlog"
_TIME_LIMIT = 1800
_SOURCE, _READER, _ROLLUP, _TREE = "crawl", "long_words", "last_three_days", "samples/crawl"
QUERY = (
    "SELECT partition, count(*) AS words, arg_max(word,"
    f" count) AS commonest FROM {_READER}.long GROUP BY 1 ORDER BY 1"
)

RunId = tuple[str, str]


def set_up(home: str | None) -> Workspace:
    """Add the demo's feeds to a workspace that has no settings yet, and land the samples."""
    workspace, samples = Workspace(home), packaged("include") / "samples"
    create_workspace(workspace)
    settings = workspace.home / SETTINGS_FILE
    if not read_mapping(settings) and _READER not in workspace.feeds:
        copy_file(samples / "demo" / f"{_READER}.py", workspace.home / PIPELINES_FOLDER / f"{_READER}.py")
        write_bytes(settings, (read_text(settings) + read_text(samples / "demo" / "feeds.yaml")).encode())
        workspace = Workspace(home)
    if not has_chain(workspace):
        log.info("%s has settings of your own, so the demo adds no feeds to it.", settings)
    for number, day in enumerate(DAYS, 1):
        targets = [(name, workspace.landing / name / day.isoformat()) for name in BUILT_IN]
        targets += [("words", workspace.home / _TREE / f"{day:%Y/%m/%d}")] if has_chain(workspace) else []
        for pipeline, target in targets:
            files = list_files(target)
            if not files or (pipeline == "traces" and _are_outdated_samples(files)):  # Others are the user's.
                _land(samples / pipeline / f"day-{number}", target, workspace.settings.require_success)
    copy_file(samples / "progress" / Path(_LOG).name, workspace.home / _LOG)
    return workspace


def has_chain(workspace: Workspace) -> bool:
    source, reader = workspace.feeds.get(_SOURCE), workspace.feeds.get(_READER)
    return bool(source and source.pattern and source.pattern.root == f"{_TREE}/" and reader and reader.after)


def demo_feeds(workspace: Workspace) -> list[str]:
    added = [_SOURCE, _READER, _ROLLUP] if has_chain(workspace) else []
    return [*BUILT_IN, *(name for name in added if name in workspace.feeds)]


def _are_outdated_samples(files: list[FileInfo]) -> bool:
    return digest(checksums([file for file in files if file.name != "_SUCCESS"]))[:16] in _OUTDATED_SAMPLES


def _land(source: Path, target: Location, mark_success: bool) -> None:
    with atomic_folder(target) as folder:
        for file in list_files(source):
            copy_file(file.path, folder / file.name)
            if source.parent.name == "traces":
                _move_spans_to_demo_days(folder / file.name)
        if mark_success:
            (folder / "_SUCCESS").touch()
        for file in list_files(folder):
            os.utime(str(file.path), (time.time() - 3600,) * 2)  # They are whole, so no run need wait.


def _move_spans_to_demo_days(file: Path) -> None:
    """Spans of another day than their partition's are a doubt."""
    shift, is_packed = DAYS[0] - _FIRST_DAY_OF_SPANS, file.suffix == ".gz"

    def later(time: re.Match[bytes]) -> bytes:
        return b"%d" % (int(time[0]) + int(shift.total_seconds()))

    text = gzip.decompress(file.read_bytes()) if is_packed else file.read_bytes()
    text = _EPOCH_SECONDS.sub(later, text).replace(str(_FIRST_DAY_OF_SPANS).encode(), str(DAYS[0]).encode())
    file.write_bytes(gzip.compress(text, mtime=0) if is_packed else text)


def run_dags(client: AirflowClient, workspace: Workspace, on_poll: Callable[[], None]) -> dict[RunId, str]:
    """Backfill each feed's first days, then trigger its last manually. Returns each DAG run's state."""
    feeds = demo_feeds(workspace)
    dag_ids = {"tailrace_progress", "tailrace_upkeep", *map(dag_id_of, feeds)}

    def runs(*states: str) -> dict[RunId, str]:
        found = (run for run in client.runs("~", state=states) if run["run_type"] != "scheduled")
        return {(run["dag_id"], run["dag_run_id"]): run["state"] for run in found if run["dag_id"] in dag_ids}

    earlier, ended = runs("success", "failed"), dict[RunId, str]()
    for dag_id in sorted(dag_ids):
        require_unpaused(client, dag_id)
    plans = [
        plan_backfill(workspace, name, DAYS[0], DAYS[-2]) for name in feeds if not workspace.feed(name).after
    ]
    backfills = [start_backfill(workspace, plan) for plan in plans]
    client.trigger("tailrace_progress", {"log": _LOG})
    client.trigger("tailrace_upkeep", {})
    deadline = time.monotonic() + _TIME_LIMIT
    while True:
        # In the order in which work is handed on, so that none is missed between two places.
        is_busy = backfills or runs(*ACTIVE) or any(event.feed in feeds for event in unsent(workspace))
        is_busy = is_busy or any(read_pending(workspace, name) for name in feeds)
        for run, state in runs("success", "failed").items():
            if run not in earlier and run not in ended:
                ended[run] = state
                log.info("%s %s: %s", *run, state)
        if not is_busy:
            return ended
        if time.monotonic() > deadline:
            raise TailraceError(f"the demo's runs had not ended after {_TIME_LIMIT // 60} minutes.")
        time.sleep(1)
        on_poll()
        for record in [record for record in backfills if follow(workspace, record).ended]:
            client.trigger(dag_id_of(record.feed), {"partition": DAYS[-1].isoformat()})
            backfills.remove(record)
