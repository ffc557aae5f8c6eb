"""`ProgressSensor`: wait for a workflow, a Tailrace run or a DAG run, and show how far it has come."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from airflow.sdk import BaseSensorOperator, Param, PokeReturnValue
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout

from tailrace.airflow.deferral import seconds_to_exit
from tailrace.airflow.failures import failing_at_once
from tailrace.airflow.forms import refuse_unknown_keys
from tailrace.airflow.triggers import MEMORY_KEY, ProgressTrigger, Wait
from tailrace.airflow.workspace import current_feeds, open_workspace
from tailrace.progress.goal import unix_time
from tailrace.progress.snapshot import XCOM_ERROR_KEY, XCOM_KEY, Memory
from tailrace.progress.waiting import Look, Waiter, unwatched
from tailrace.sdk.errors import UsageError

if TYPE_CHECKING:
    from airflow.sdk import Context

__all__ = ["ProgressSensor"]

#: The trigger enforces the time limit itself, so that it can say how far the work came. Airflow's own limit
#: comes this much later, in case the triggerer has died.
_GRACE = timedelta(minutes=1)


class ProgressSensor(BaseSensorOperator):
    """Wait for one of three things, publish its progress to the XCom `progress`, and return the last one.

    A failed, aborted or stalled run, a log that cannot be parsed and the `timeout` all fail the task without
    retries. A log or run that does not exist yet is waited for.

    :param logs: One workflow or several, each the folder or log of makeflow, Snakemake or Nextflow. They are
        paths, which may be relative to the workspace, or URLs.
    :param history: The log of an earlier run of the workflow, for a better time left.
    :param pipeline: With `partition`, the Tailrace run to follow.
    :param external_dag_id: The DAG whose run to follow. It may be the sensor's own.
    :param external_run_id: That run. Default: the one with the sensor's logical date.
    :param external_task_ids: Follow only these tasks, in the sensor's own DAG unless another is named.
    :param percent: Stop waiting once this much is done, in every log.
    :param stall_timeout: Fail once running work has shown no progress for this long.
    :param started_after: Ignore a workflow's or Tailrace's run that began before this time.
    :param accept_earlier_run: In a scheduled or backfilled DAG run, also accept a workflow that ended before
        the run's interval began. By default a new run is waited for, unless `started_after` is given.
    :param deferrable: Wait in the triggerer. This is the default, unless `mode` is given.
    """

    template_fields: Sequence[str] = (
        "logs",
        "history",
        "pipeline",
        "partition",
        "external_dag_id",
        "external_run_id",
        "external_task_ids",
        "started_after",
    )

    def __init__(
        self,
        *,
        logs: str | Sequence[str] = (),
        history: str | None = None,
        pipeline: str | None = None,
        partition: str | None = None,
        external_dag_id: str | None = None,
        external_run_id: str | None = None,
        external_task_ids: str | Sequence[str] = (),
        percent: float = 100,
        stall_timeout: float | timedelta | None = None,
        started_after: str | datetime | None = None,
        accept_earlier_run: bool = False,
        deferrable: bool | None = None,
        mode: str | None = None,
        poke_interval: float | timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        if poke_interval is None:
            poke_interval = 60 if mode == "reschedule" else 10
        super().__init__(mode=mode or "poke", poke_interval=poke_interval, **kwargs)
        self.logs, self.history = logs, history
        self.pipeline, self.partition = pipeline, partition
        self.external_dag_id, self.external_run_id = external_dag_id, external_run_id
        self.external_task_ids = external_task_ids
        self.percent, self.stall_timeout, self.started_after = percent, stall_timeout, started_after
        self.accept_earlier_run = accept_earlier_run
        self.deferrable = mode is None if deferrable is None else deferrable
        self._memory: Memory = {}
        self._waiter: Waiter | None = None

    def execute(self, context: Context) -> Any:
        with failing_at_once():
            try:
                wait = self._describe(context)
                self._waiter = wait.waiter(self._memory, self.log)
            except UsageError as error:
                context["ti"].xcom_push(XCOM_ERROR_KEY, str(error))
                raise
        if not self.deferrable:
            if self.reschedule:
                self.poke_interval = max(self.poke_interval, seconds_to_exit())
            return super().execute(context)
        look = self._waiter.look()
        if look.outcome == "waiting":
            self._publish(context, look)
            self._hand_to_trigger(wait, context["ti"])
        # End the way a deferred task does, since that path honours soft_fail and never_fail.
        return self.resume_execution("execute_complete", {"event": asdict(look)}, context)

    def _hand_to_trigger(self, wait: Wait, ti: Any) -> None:
        ti.xcom_push(MEMORY_KEY, self._memory)
        map_index = -1 if ti.map_index is None else ti.map_index
        sensor = {"dag_id": ti.dag_id, "task_id": ti.task_id, "run_id": ti.run_id, "map_index": map_index}
        earliest, deadline = time.time() + seconds_to_exit(), time.time() + self.timeout
        self.defer(
            trigger=ProgressTrigger(asdict(wait), sensor, self.poke_interval, earliest, deadline),
            method_name="execute_complete",
            timeout=timedelta(seconds=self.timeout) + _GRACE,
        )

    def execute_complete(self, context: Context, event: dict[str, Any]) -> dict[str, Any] | None:
        look = Look(**event)
        self._publish(context, look)
        return look.progress

    def poke(self, context: Context) -> PokeReturnValue:
        self._waiter = self._waiter or self._describe(context).waiter(self._memory, self.log)
        # Airflow clears XCom at each reschedule, so the memory is kept in the task state.
        # That survives a clear of the task, so it is stored with the try number.
        store, attempt = context["task_state_store"], context["ti"].try_number
        kept: Any = store.get(MEMORY_KEY) if self.reschedule else None
        if kept and kept["try"] == attempt:
            self._memory.update(kept["memory"])
        look = self._waiter.look()
        if self.reschedule and self._memory:
            store.set(MEMORY_KEY, {"try": attempt, "memory": dict(self._memory)})
        self._publish(context, look)
        return PokeReturnValue(look.outcome == "done", look.progress)

    def _publish(self, context: Context, look: Look) -> None:
        if look.progress:
            is_last = look.outcome != "waiting"
            context["ti"].xcom_push(XCOM_KEY, unwatched(look.progress) if is_last else look.progress)
        if look.outcome in ("failed", "timed out"):  # Airflow retries neither of these two errors.
            self.log.error("%s", look.message)
            context["ti"].xcom_push(XCOM_ERROR_KEY, look.message)
            raise (AirflowFailException if look.outcome == "failed" else AirflowSensorTimeout)(look.message)

    def _describe(self, context: Context) -> Wait:
        follows_dag = bool(self.external_dag_id or self.external_run_id or self.external_task_ids)
        if [bool(self.logs), bool(self.pipeline or self.partition), follows_dag].count(True) != 1:
            raise UsageError(
                "name one thing to wait for: a workflow's logs, a pipeline's partition, or a DAG run."
            )
        if bool(self.pipeline) != bool(self.partition):
            raise UsageError("name both the pipeline and its partition.")
        if self.history and not self.logs:
            raise UsageError("history is an earlier run's log, so it goes only with logs.")
        if self.started_after and follows_dag:
            raise UsageError("started_after is not for DAG runs. Name the run by its id.")
        stall = self.stall_timeout
        zone = ZoneInfo(open_workspace().settings.timezone) if self.started_after else None
        wait = Wait(
            percent=self.percent,
            stall_seconds=stall.total_seconds() if isinstance(stall, timedelta) else stall,
            started_after=unix_time(self.started_after, zone),
            ended_after=self._start_of_interval(context),
            logs=_texts(self.logs),
            history=str(self.history) if self.history else None,
            pipeline=self.pipeline,
            partition=str(self.partition or ""),
        )
        return self._with_dag_run(wait, context) if follows_dag else wait

    def _start_of_interval(self, context: Context) -> float | None:
        """A manual run, or one that an Asset set off, is about whatever is there."""
        run = context["dag_run"]
        if not self.logs or self.accept_earlier_run or self.started_after:
            return None
        if run.run_type not in ("scheduled", "backfill"):
            return None
        return unix_time(run.data_interval_start or run.logical_date or run.run_after)

    def _with_dag_run(self, wait: Wait, context: Context) -> Wait:
        own_run, tasks = context["dag_run"], _texts(self.external_task_ids)
        dag_id = self.external_dag_id or self.dag_id
        run_id = self.external_run_id or (own_run.run_id if dag_id == self.dag_id else None)
        if run_id is None and own_run.logical_date is None:
            raise UsageError(f"this run has no logical date to find {dag_id}'s by. Give external_run_id.")
        is_own_run = (dag_id, run_id) == (self.dag_id, own_run.run_id)
        behind = sorted({self.task_id, *self.get_flat_relative_ids(upstream=False)}) if is_own_run else []
        if circular := set(tasks) & set(behind):
            raise UsageError(
                f"{min(circular)} cannot end before this sensor has, so it cannot be waited for."
            )
        date = own_run.logical_date.isoformat() if own_run.logical_date else None
        return replace(
            wait, dag_id=dag_id, run_id=run_id, logical_date=date, only_tasks=tasks, without_tasks=behind
        )


class ProgressFormSensor(ProgressSensor):
    """The sensor of `tailrace_progress`. It reads the trigger form once templates are rendered."""

    def _describe(self, context: Context) -> Wait:
        refuse_unknown_keys(context)
        form, allowed = context["params"], open_workspace().allowed
        typed = [path.strip() for path in [form["log"] or "", *(form["logs"] or [])] if path.strip()]
        if not typed and not form["pipeline"] and not form["partition"]:
            raise UsageError("the form names nothing to watch. Give a log, or a pipeline and a partition.")
        self.logs = [str(allowed(path)) for path in typed]
        self.history = str(allowed(form["history"].strip())) if form["history"] else None
        self.pipeline, self.partition = form["pipeline"], form["partition"]
        self.percent, self.started_after = form["percent"] or 100, form["started_after"]
        self.stall_timeout = 60 * form["stall_minutes"] if form["stall_minutes"] else None
        self.timeout = 60 * form["timeout_minutes"]
        return super()._describe(context)


def progress_form() -> dict[str, Param]:
    def field(kind: str, title: str, description: str, **more: Any) -> Param:
        if "enum" in more:  # Without a label, the form shows the empty choice as "null".
            more["values_display"] = {"null": "None"}
        return Param(None, type=["null", kind], title=title, description=description, **more)

    limits: dict[str, Any] = {"section": "When to stop waiting", "exclusiveMinimum": 0}
    return {
        "log": field(
            "string",
            "Log or folder",
            "The folder or log of a makeflow, Snakemake or Nextflow workflow: a path or URL in the workspace"
            " or under an allowed root.",
        ),
        "logs": field("array", "More logs or folders", "One on each line.", items={"type": "string"}),
        "history": field("string", "Earlier log", "An earlier run of the workflow, for a better time left."),
        "pipeline": field(
            "string", "Pipeline", "To watch a Tailrace run instead.", enum=[None, *current_feeds()]
        ),
        "partition": field("string", "Partition", "That run's partition, such as 2026-01-31."),
        "started_after": field(
            "string", "Started after", "Ignore a run that began before this, such as 2026-01-31 22:00."
        ),
        "percent": field("number", "Percent", "Succeed once this much is done.", maximum=100, **limits),
        "stall_minutes": field(
            "number", "Stall limit", "Fail after so many minutes of no progress.", **limits
        ),
        "timeout_minutes": Param(
            24 * 60, type="number", title="Time limit", description="Fail after so many minutes.", **limits
        ),
    }


def _texts(values: Any) -> list[str]:
    """One value or several, each once."""
    many = isinstance(values, Sequence) and not isinstance(values, str)
    return list(dict.fromkeys(map(str, values if many else [values] if values else [])))
