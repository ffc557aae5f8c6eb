"""A feed's DAG runs: which partition each is for, and how one is asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from tailrace.core.workspace.feeds import Feed
from tailrace.core.workspace.home import Workspace
from tailrace.core.workspace.recipes import check_keys, merge_options
from tailrace.core.workspace.settings import Layer, is_set
from tailrace.scheduling.client import AirflowClient, Json, ignoring, run_path
from tailrace.scheduling.names import dag_id_of, run_id_of
from tailrace.sdk.errors import UsageError

ACTIVE = ("queued", "running")
#: Starts the id of a run that a person asks for on a day's page.
BY_HAND = "page__"


@dataclass(frozen=True)
class DagRun:
    dag_id: str
    run_id: str
    run_type: str
    state: str
    logical_date: datetime | None
    conf: Json
    #: Cancelling pauses an Airflow backfill for good. None of its runs starts again, even when cleared.
    in_cancelled_backfill: bool

    @property
    def is_stuck(self) -> bool:
        return self.in_cancelled_backfill and self.state == "queued"

    @property
    def choices(self) -> Json:
        """What its configuration sets, besides the partition. Airflow's form sends its blank fields too."""
        return {
            key: value
            for key, value in self.conf.items()
            if key != "partition"
            and (value if key in ("force", "reset_options", "refetch") else is_set(value))
        }

    def partition(self, workspace: Workspace) -> str | None:
        """None if the run chooses its partition only when it starts."""
        if self.run_type in ("scheduled", "backfill") and self.logical_date:
            return str(workspace.day_at(self.logical_date))
        return self.conf.get("partition") or None


#: Lists the runs of a DAG that are in one of the given states.
FindRuns = Callable[[str, Sequence[str]], list[DagRun]]


def list_runs(client: AirflowClient, dag_id: str, states: Sequence[str] = (), **query: Any) -> list[DagRun]:
    runs = list(client.runs(dag_id, state=states, **query))
    backfills: list[Json] = []
    if any(run["run_type"] == "backfill" for run in runs):
        with ignoring(403):
            backfills = list(client.list("backfills", "backfills", dag_id=dag_id, order_by="-id"))

    def describe(run: Json) -> DagRun:
        moment = datetime.fromisoformat(run["logical_date"]) if run["logical_date"] else None
        # The API does not say which backfill a run belongs to. A cancelled one that covers it may be it.
        covering = [b for b in backfills if run["run_type"] == "backfill" and moment and _covers(b, moment)]
        is_cancelled = any(b["is_paused"] and b["completed_at"] for b in covering)
        is_taken_over = any(not b["completed_at"] for b in covering[:1]) and run["state"] in ACTIVE
        fields = run["dag_run_id"], run["run_type"], run["state"], moment, run["conf"] or {}
        return DagRun(dag_id, *fields, is_cancelled and not is_taken_over)

    return list(map(describe, runs))


def _covers(backfill: Json, moment: datetime) -> bool:
    first, last = (datetime.fromisoformat(backfill[end]) for end in ("from_date", "to_date"))
    return first <= moment <= last


def make_conf(feed: Feed, options: Mapping[str, Any] | None, **switches: bool) -> Json:
    """A run's configuration, checked now so that a mistake does not fail a year of runs.

    The options may be text, as a form or a flag gives them. Relative paths start at the working folder.
    """
    origin, given = "the options that were typed", {k: v for k, v in (options or {}).items() if is_set(v)}
    check_keys(feed, given, origin)
    described = {info.name: info for info in feed.pipeline.options.describe()}
    for name in (name for name in given if name not in described or not described[name].in_form):
        raise UsageError(f"{name} can be set only in the settings, or in a partition's options.yaml.")
    values = merge_options(feed, [Layer(given, origin, Path.cwd())])[0].model_dump() if given else {}
    return {name: values[name] for name in given} | {name: True for name, is_on in switches.items() if is_on}


def require_unpaused(client: AirflowClient, dag_id: str) -> None:
    if client.is_paused(dag_id):
        raise UsageError(f"{dag_id} is paused, so nothing would run. Unpause it in Airflow.")


def trigger_once(client: AirflowClient, dag_id: str, run_id: str, conf: Json) -> str:
    with ignoring(409):  # An earlier try went through.
        client.trigger(dag_id, conf, dag_run_id=run_id, note=f"Partition {conf['partition']}")
    return run_id


def withdraw(client: AirflowClient, run: DagRun, reason: str) -> None:
    """End a run that has not begun its work."""
    with ignoring(404):
        client.call("PATCH", run_path(run.dag_id, run.run_id), {"state": "failed", "note": reason[:1000]})


def withdraw_stuck(client: AirflowClient, run: DagRun, partition: str) -> None:
    with ignoring(403):  # The run that replaces it does the work either way.
        withdraw(client, run, f"Partition {partition}. Its backfill was cancelled, so another run took over.")


def run_by_hand(
    client: AirflowClient, workspace: Workspace, feed: str, partition: str, choices: Json, token: str
) -> str:
    """Start a run of one partition, and return its id. The same `token` never starts a second one."""
    dag_id = dag_id_of(feed)
    require_unpaused(client, dag_id)
    for run in (run for run in list_runs(client, dag_id, ACTIVE) if run.partition(workspace) == partition):
        if run.is_stuck:
            withdraw_stuck(client, run, partition)
        elif run.run_id.startswith(BY_HAND) and run.choices == choices:
            return run.run_id
    run_id = run_id_of(BY_HAND, partition, token)
    return trigger_once(client, dag_id, run_id, {"partition": partition, **choices})
