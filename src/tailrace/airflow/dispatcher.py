"""Runs the dispatcher in Airflow's API server, which every installation has, and which has its database."""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tailrace.airflow.compat import dispatching, page_queries
from tailrace.airflow.scheduling.dag_runs import ACTIVE
from tailrace.airflow.scheduling.names import ALERTS_DAG, CATCH_UP, UPKEEP, asset_uri_of, dag_id_of, run_id_of
from tailrace.airflow.workspace import open_workspace
from tailrace.config.workspace import Workspace
from tailrace.runner.dispatch import ActiveRun, dispatch
from tailrace.runner.run import Run
from tailrace.sdk.errors import explain
from tailrace.store.backfill_records import BackfillRecord
from tailrace.store.catalog import Catalog
from tailrace.store.locks import exclusive
from tailrace.store.pending_runs import PendingRun

log = logging.getLogger(__name__)

_BUSY_SECONDS, _IDLE_SECONDS, _IDLE_SECONDS_ON_OBJECT_STORES = 0.3, 1, 3


class AirflowScheduler:
    """What `runner.dispatch` asks of a scheduler."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._feeds = {dag_id_of(name): feed for name, feed in workspace.feeds.items()}

    def active_runs(self) -> Mapping[str, Mapping[str, ActiveRun]]:
        found: dict[str, dict[str, ActiveRun]] = defaultdict(dict)
        runs = page_queries.runs_in(self._feeds, ACTIVE)
        paused = page_queries.paused_dags({run.dag_id for run in runs}) if runs else set()
        for run in (run for run in runs if not run.is_stuck):
            feed, blocked_by = self._feeds[run.dag_id], None
            if run.dag_id in paused:
                blocked_by = f"{run.dag_id} is paused"
            elif (run.run_type, run.state) == ("backfill", "queued"):  # It may be behind the run that waits.
                blocked_by = "it is queued in a backfill of Airflow's own"
            found[feed.name][run.run_id] = ActiveRun(run.partition(feed.period), blocked_by)
        return found

    def why_blocked(self, feed: str) -> str | None:
        is_paused = dispatching.is_paused(dag_id := dag_id_of(feed))
        return (
            f"Airflow has no DAG {dag_id}"
            if is_paused is None
            else f"{dag_id} is paused"
            if is_paused
            else None
        )

    def name_for(self, run: PendingRun) -> str:
        return run_id_of(CATCH_UP if run.backfill else UPKEEP, run.partition, run.token)

    def start(self, feed: str, run: PendingRun) -> bool:
        try:
            return dispatching.start_run(
                dag_id_of(feed), str(run.run), {"partition": run.partition, **run.choices}
            )
        except ValueError as error:  # The DAG's form refuses a choice, as after its pipeline was edited.
            log.warning("%s %s cannot be started: %s", feed, run.partition, error)
            return False

    def send_event(self, feed: str, description: Mapping[str, Any]) -> bool:
        return dispatching.send_asset_event(asset_uri_of(feed), description)

    def report(self, backfill: BackfillRecord) -> None:
        if self._workspace.settings.notifiers and dispatching.is_paused(ALERTS_DAG) is not None:
            dispatching.start_run(ALERTS_DAG, f"backfill_{backfill.id}", {"backfill": backfill.id})

    def end_runs_that_cannot_move(self) -> None:
        for dag_id, run_id, pool in dispatching.runs_without_a_pool(self._feeds):
            cause = (
                f"the pool {pool} does not exist. Create it in Airflow, or correct the"
                " setting pools, and run it again."
            )
            for record in Catalog(self._workspace).runs(self._feeds[dag_id].name, dag_run=(dag_id, run_id)):
                Run(self._workspace, record).fail(cause)
            dispatching.fail_tasks_without_a_pool(dag_id, run_id)


def keep_dispatching(stop: threading.Event) -> None:
    pause, last_error = 0.0, None
    while not stop.wait(pause):
        try:
            pause, last_error = _dispatch_once(), None
        except Exception as error:  # Such as a mistake in the settings, or a database that is away.
            pause, message = _IDLE_SECONDS, explain(error)
            if str(error) != last_error:
                last_error = str(error)
                log.warning(
                    "Tailrace cannot start runs or send events: %s", message or error, exc_info=not message
                )


def _dispatch_once() -> float:
    """Returns how long to pause."""
    workspace = open_workspace()
    is_local = isinstance(workspace.state, Path)
    if is_local and not workspace.state.exists():
        return _IDLE_SECONDS
    scheduler = AirflowScheduler(workspace)
    with exclusive(
        workspace, workspace.state / ".dispatch.lock"
    ):  # An installation may have several servers.
        if dispatch(workspace, scheduler):
            scheduler.end_runs_that_cannot_move()
            return _BUSY_SECONDS
    return _IDLE_SECONDS if is_local else _IDLE_SECONDS_ON_OBJECT_STORES
