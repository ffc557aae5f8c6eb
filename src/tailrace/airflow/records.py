"""Keeps run records in step with Airflow: finding a task's run, and noting that it has failed."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from tailrace.airflow.workspace import open_workspace
from tailrace.config.workspace import Workspace
from tailrace.runner.run import Run, new_record
from tailrace.sdk.errors import explain
from tailrace.store.run_records import read_record


@dataclass(frozen=True)
class RunKey:
    """Names the one run that an operator or a task group does in each DAG run."""

    pipeline: str
    owner: str  #: The id of the task or the group.

    def _token(self, context: Context) -> str:
        dag_run, ti = context["dag_run"], context["ti"]
        # An operator that the DAG's author maps does a run for each index; a group's shards share one.
        index = ti.map_index if ti.task_id == self.owner else -1
        # With `run_after`, since a deleted DAG run's id can be used again.
        parts = (dag_run.dag_id, dag_run.run_id, dag_run.run_after.timestamp(), self.owner, index)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def find(self, workspace: Workspace, context: Context) -> Run | None:
        record = read_record(workspace, f"{self.pipeline}-{self._token(context)}")
        return Run(workspace, record) if record else None

    def begin(self, workspace: Workspace, context: Context, partition: str) -> Run:
        dag_run = context["dag_run"]
        ids = {"dag_id": dag_run.dag_id, "dag_run_id": dag_run.run_id}
        return Run(workspace, new_record(self.pipeline, partition, self._token(context), **ids))

    def on_failure(self, context: Context) -> None:
        """Airflow calls this when a task has no tries left, also if its process was killed."""
        workspace = open_workspace()
        # A run that was refused before it had a partition is recorded too, so that the UI can say why.
        run = self.find(workspace, context) or self.begin(workspace, context, "")
        run.fail(_cause(context))

    def on_retry(self, context: Context) -> None:
        run, ti = self.find(open_workspace(), context), context["ti"]
        if run is None or run.record.is_over:
            return
        cause = _cause(context)
        if isinstance(cause, SystemExit) and ti.get_dagrun_state(ti.dag_id, ti.run_id) == "failed":
            run.fail("the DAG run was marked as failed.")
        else:
            reason = cause if isinstance(cause, str) else explain(cause) or repr(cause)
            run.set_state("running", f"{ti.task_id} will be tried again: {reason}")


def _cause(context: Context) -> BaseException | str:
    error = context.get("exception")
    if isinstance(error, AirflowFailException) and error.__cause__:
        return error.__cause__
    if isinstance(error, BaseException):
        return error
    return f"the process of task {context['ti'].task_id} was killed, or its worker went away."
