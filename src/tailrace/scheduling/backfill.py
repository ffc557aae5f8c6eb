"""Have Airflow run exactly the days that need it.

Airflow's own backfill takes a whole range and selects by run state, but a stale day's run succeeded and a day
that `tailrace run` published has none. So days that have a run are cleared, the longest stretch of the others
becomes a backfill, and any that are left get a run each.
"""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date, datetime, timedelta

from tailrace.core.contract.partitions import as_day
from tailrace.core.errors import UsageError
from tailrace.core.workspace.expecting import expect_runs
from tailrace.core.workspace.home import Workspace
from tailrace.scheduling.client import AirflowClient, Json, Refused, run_path
from tailrace.scheduling.names import CATCH_UP, dag_id_of

log = logging.getLogger(__name__)

_ACTIVE = ("queued", "running")


class Backfill:
    def __init__(self, client: AirflowClient, workspace: Workspace, pipeline: str) -> None:
        self._client, self._workspace, self.dag_id = client, workspace, dag_id_of(pipeline)
        self._feed = workspace.feed(pipeline)
        #: The DAG run that each day was given to.
        self.runs: dict[date, str] = {}

    def submit(self, days: Sequence[date], max_active_runs: int = 8) -> None:
        """Start a run for each of `days`, in order, that has none going on."""
        self._wait_for_dag()
        held = self._days_of_paused_backfills()
        self._follow_active(days, held)
        expect_runs(self._workspace, self._feed, [str(day) for day in days if day not in self.runs])
        dated = self._dated_runs(days[0], days[-1])
        # A manual run may hold a day's date and yet have taken other data.
        usable = {d for d, run in dated.items() if run["run_type"] != "manual" and not _is_held(run, d, held)}
        rerun = [d for d in days if d not in self.runs and d in usable]
        over = [d for d in days if d not in self.runs and d not in dated and d < self._workspace.today()]
        # Airflow backfills only DAGs that the clock schedules.
        if self._feed.is_daily and (stretch := longest_stretch(over, dated.keys())):
            self._start_backfill(stretch, max_active_runs)
        for day in rerun:
            self.runs[day] = dated[day]["dag_run_id"]
            self._client.call("POST", f"{run_path(self.dag_id, self.runs[day])}/clear", {"dry_run": False})
        for day in days:
            if day not in self.runs:
                self._trigger(day)

    def wait(self, on_poll: Callable[[int], object] = lambda done: None) -> dict[date, str]:
        """Each day's run state, once all have ended. `on_poll` is told how many have."""
        while active := {run["dag_run_id"] for run in self._active_runs()} & set(self.runs.values()):
            on_poll(len(self.runs) - len(active))
            time.sleep(1)
        return {day: self._client.run(self.dag_id, run_id)["state"] for day, run_id in self.runs.items()}

    def _wait_for_dag(self) -> None:
        """An Airflow that has only just started has not parsed its DAGs yet."""
        deadline = time.monotonic() + self._client.patience
        while True:
            try:
                dag = self._client.call("GET", f"dags/{self.dag_id}")
                break
            except Refused as refusal:
                if refusal.status != 404:
                    raise
                if time.monotonic() >= deadline:
                    raise UsageError(f"{self._client.url} has no DAG {self.dag_id}.") from None
                time.sleep(1)
        if dag["is_paused"]:
            raise UsageError(f"{self.dag_id} is paused, so nothing would run. Unpause it in Airflow.")

    def _active_runs(self) -> Iterable[Json]:
        return self._client.runs(self.dag_id, state=_ACTIVE)

    def _days_of_paused_backfills(self) -> set[date]:
        """Cancelling pauses a backfill for good, and Airflow then starts none of its runs, even cleared."""
        held = set()
        for backfill in self._client.list("backfills", "backfills", dag_id=self.dag_id):
            first, last = (self._day_at(backfill[end]) for end in ("from_date", "to_date"))
            if backfill["is_paused"] and first and last:
                held |= {first + timedelta(days=n) for n in range((last - first).days + 1)}
        return held

    def _follow_active(self, days: Collection[date], held: Collection[date]) -> None:
        wanted = set(days)
        for run in self._active_runs():
            is_dated = run["run_type"] in ("scheduled", "backfill")
            named = str((run["conf"] or {}).get("partition"))
            day = self._day_at(run["logical_date"]) if is_dated else as_day(named)
            if day in wanted and day and (run["state"] == "running" or not _is_held(run, day, held)):
                self.runs[day] = run["dag_run_id"]

    def _day_at(self, time: str) -> date | None:
        return self._workspace.day_at(datetime.fromisoformat(time))

    def _dated_runs(self, first: date, last: date) -> dict[date, Json]:
        """The runs that hold a day's logical date, which a backfill would leave alone."""
        between = {
            "logical_date_gte": self._workspace.start_of(first).isoformat(),
            "logical_date_lte": self._workspace.start_of(last).isoformat(),
        }
        found = {}
        for run in self._client.runs(self.dag_id, **between):
            day = self._day_at(run["logical_date"]) if run["logical_date"] else None
            if day and datetime.fromisoformat(run["logical_date"]) == self._workspace.start_of(day):
                found[day] = run
        return found

    def _start_backfill(self, days: Sequence[date], max_active_runs: int) -> None:
        body = {
            "dag_id": self.dag_id,
            "from_date": self._workspace.start_of(days[0]).isoformat(),
            "to_date": self._workspace.start_of(days[-1]).isoformat(),
            "reprocess_behavior": "none",
            "max_active_runs": max_active_runs,
        }
        try:
            self._client.call("POST", "backfills", body)
        except Refused as refusal:
            # A DAG has one backfill at a time, which stays active for up to 30 s after its last run.
            if refusal.status != 409:
                raise
            log.info("Airflow has another backfill of %s, so these days get a run each.", self.dag_id)
        created = self._dated_runs(days[0], days[-1])
        self.runs |= {day: created[day]["dag_run_id"] for day in days if day in created}

    def _trigger(self, day: date) -> None:
        self.runs[day] = f"{CATCH_UP}{day}__{secrets.token_hex(4)}"
        try:
            self._client.trigger(self.dag_id, {"partition": day.isoformat()}, dag_run_id=self.runs[day])
        except Refused as refusal:
            if refusal.status != 409:  # An earlier try went through, and its answer was lost.
                raise


def _is_held(run: Json, day: date, held: Collection[date]) -> bool:
    return run["run_type"] == "backfill" and day in held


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
