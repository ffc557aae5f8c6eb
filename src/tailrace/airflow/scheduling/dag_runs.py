"""A feed's DAG runs: which partition each is for, and how a person asks for one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from tailrace.airflow.scheduling.client import AirflowClient, Json, ignoring, run_path
from tailrace.airflow.scheduling.names import dag_id_of, run_id_of
from tailrace.config.periods import Period
from tailrace.config.settings import is_set
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import SWITCHES
from tailrace.sdk.errors import UsageError

ACTIVE = ("queued", "running")
#: Starts the id of a run that a person asks for on a partition's page.
FROM_PAGE = "page__"


def scheduled_partition(period: Period, run_type: str, logical_date: datetime | None) -> str | None:
    """Not by the data interval's start: that is a period early for a manual run that a backfill has rerun."""
    return period.at(logical_date) if logical_date and run_type in ("scheduled", "backfill") else None


@dataclass(frozen=True)
class DagRun:
    dag_id: str
    run_id: str
    run_type: str
    state: str
    logical_date: datetime | None
    conf: Json
    #: Cancelling pauses one of Airflow's own backfills for good. None of its runs starts again.
    in_cancelled_backfill: bool = False

    @property
    def is_stuck(self) -> bool:
        return self.in_cancelled_backfill and self.state == "queued"

    @property
    def choices(self) -> Json:
        """What its configuration sets, besides the partition. Airflow's form sends its blank fields too."""
        return {
            key: value
            for key, value in self.conf.items()
            if key != "partition" and (value if key in SWITCHES else is_set(value))
        }

    def partition(self, period: Period) -> str | None:
        """None if the run chooses its partition only when it starts."""
        typed = str(self.conf.get("partition") or "").strip()
        return scheduled_partition(period, self.run_type, self.logical_date) or typed or None


def require_unpaused(client: AirflowClient, dag_id: str) -> None:
    if client.is_paused(dag_id):
        raise UsageError(f"{dag_id} is paused, so nothing would run. Unpause it in Airflow.")


def require_airflow(workspace: Workspace, feed: str) -> None:
    """Raise unless an Airflow is there to run the feed."""
    require_unpaused(AirflowClient.of(workspace), dag_id_of(feed))


def run_from_page(
    client: AirflowClient, feed: str, partition: str, active: Sequence[DagRun], choices: Json, token: str
) -> str:
    """Start a run of a partition, given its `active` runs, and return its id. A `token` starts only one."""
    dag_id = dag_id_of(feed)
    require_unpaused(client, dag_id)
    for run in active:
        if run.is_stuck:
            note = f"Partition {partition}. Its backfill was cancelled, so another run took over."
            with ignoring(403, 404):  # The run that replaces it does the work either way.
                client.call("PATCH", run_path(dag_id, run.run_id), {"state": "failed", "note": note})
        elif run.run_id.startswith(FROM_PAGE) and run.choices == choices:
            return run.run_id
    run_id, conf = run_id_of(FROM_PAGE, partition, token), {"partition": partition, **choices}
    with ignoring(409):  # An earlier try went through.
        client.trigger(dag_id, conf, dag_run_id=run_id, note=f"Partition {partition}")
    return run_id
