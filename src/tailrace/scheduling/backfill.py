"""Have Airflow run exactly the given partitions of one feed.

Airflow's own backfill takes a whole range and selects by run state, but a stale day's run succeeded and a day
that `tailrace run` published has none. So days that have a run are cleared, the longest stretch of the others
becomes a backfill, and any that are left get a run each.
"""

from __future__ import annotations

import logging
import secrets
from collections.abc import Collection, Sequence
from datetime import date, timedelta

from tailrace.core.workspace.expecting import expect_runs
from tailrace.core.workspace.home import Workspace
from tailrace.scheduling import dag_runs
from tailrace.scheduling.client import AirflowClient, Json, ignoring, run_path
from tailrace.scheduling.dag_runs import ACTIVE, DagRun
from tailrace.scheduling.names import CATCH_UP, dag_id_of, run_id_of
from tailrace.sdk.partitions import as_day

log = logging.getLogger(__name__)


class Backfill:
    """`choices` is the configuration of its runs, as `dag_runs.make_conf` gives it."""

    def __init__(
        self, client: AirflowClient, workspace: Workspace, pipeline: str, choices: Json | None = None
    ) -> None:
        self._client, self._workspace, self.dag_id = client, workspace, dag_id_of(pipeline)
        self._feed, self._choices = workspace.feed(pipeline), choices or {}
        #: The DAG run that each partition was given to.
        self.runs: dict[str, str] = {}
        #: The backfill of Airflow's own that holds some of those runs.
        self.airflow_id: int | None = None

    def submit(self, days: Sequence[date | str], max_active_runs: int = 8) -> None:
        """Start a run for each of `days`, in order, that has none going on."""
        partitions = [str(day) for day in days]
        dag_runs.require_unpaused(self._client, self.dag_id)
        self._follow_active(set(partitions))
        wanted = [partition for partition in partitions if partition not in self.runs]
        expect_runs(self._workspace, self._feed, wanted)
        # Airflow backfills only DAGs that the clock schedules.
        if self._feed.is_daily and (dates := [day for day in map(as_day, wanted) if day]):
            self._use_dated_runs(dates, max_active_runs)
        for partition in (partition for partition in wanted if partition not in self.runs):
            run_id = run_id_of(CATCH_UP, partition, secrets.token_hex(4))
            conf = {"partition": partition, **self._choices}
            self.runs[partition] = dag_runs.trigger_once(self._client, self.dag_id, run_id, conf)

    def _follow_active(self, wanted: Collection[str]) -> None:
        for run in dag_runs.list_runs(self._client, self.dag_id, ACTIVE):
            partition = run.partition(self._workspace)
            if partition is None or partition not in wanted:
                continue
            if run.is_stuck:
                dag_runs.withdraw_stuck(self._client, run, partition)
            elif not self._choices or run.choices == self._choices:
                self.runs[partition] = run.run_id

    def _use_dated_runs(self, days: Sequence[date], max_active_runs: int) -> None:
        dated = self._dated_runs(days[0], days[-1])
        over = [day for day in days if day not in dated and day < self._workspace.today()]
        if stretch := longest_stretch(over, dated.keys()):
            self._start_backfill(stretch, max_active_runs)
        with ignoring(403):  # Someone who may trigger runs but not clear them gets new ones.
            for day in (day for day in days if day in dated and self._can_be_cleared(dated[day])):
                run_id = dated[day].run_id
                self._client.call("POST", f"{run_path(self.dag_id, run_id)}/clear", {"dry_run": False})
                self.runs[str(day)] = run_id

    def _can_be_cleared(self, run: DagRun) -> bool:
        """A cleared run keeps its configuration. A manual one may hold a day's date and take other data."""
        is_free = not run.in_cancelled_backfill and run.state not in ACTIVE
        return is_free and run.run_type != "manual" and run.choices == self._choices

    def _dated_runs(self, first: date, last: date) -> dict[date, DagRun]:
        """The runs that hold a day's logical date, which a backfill would leave alone."""
        start_of = self._workspace.start_of
        between = {
            "logical_date_gte": start_of(first).isoformat(),
            "logical_date_lte": start_of(last).isoformat(),
        }
        return {
            day: run
            for run in dag_runs.list_runs(self._client, self.dag_id, (), **between)
            if (day := self._workspace.day_at(run.logical_date)) and run.logical_date == start_of(day)
        }

    def _start_backfill(self, days: Sequence[date], max_active_runs: int) -> None:
        body = {
            "dag_id": self.dag_id,
            "from_date": self._workspace.start_of(days[0]).isoformat(),
            "to_date": self._workspace.start_of(days[-1]).isoformat(),
            "reprocess_behavior": "none",
            "max_active_runs": max_active_runs,
            "dag_run_conf": self._choices,
        }
        # A DAG has one backfill at a time, which stays active for up to 30 s after its last run.
        with ignoring(403, 409):
            self.airflow_id = self._client.call("POST", "backfills", body)["id"]
        if self.airflow_id is None:
            log.info(
                "Airflow takes no further backfill of %s now, so these days get a run each.", self.dag_id
            )
        # Also after a refusal, which may answer the repeat of a call that went through.
        created = self._dated_runs(days[0], days[-1])
        self.runs |= {str(day): created[day].run_id for day in days if day in created}


def longest_stretch(days: Sequence[date], taken: Collection[date]) -> list[date]:
    """The most `days` that one backfill can cover while starting no other day. It skips those `taken`."""
    stretches: list[list[date]] = []
    for day in days:
        last = stretches[-1][-1] if stretches else None
        if last and all(last + timedelta(days=n) in taken for n in range(1, (day - last).days)):
            stretches[-1].append(day)
        else:
            stretches.append([day])
    return max(stretches, key=len, default=[])
