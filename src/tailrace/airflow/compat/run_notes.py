"""Writes each run's partition into its note, since Airflow names the run of the 14th for the 15th.

A task has no way to set a note. This listener is public, but it is handed the scheduler's own row of the run,
and it relies on the scheduler to store what is changed there.
"""

from __future__ import annotations

from typing import Any

from airflow.listeners import hookimpl


@hookimpl
def on_dag_run_running(dag_run: Any) -> None:
    # Every task loads the plugin, and only the scheduler comes here.
    from tailrace.airflow.scheduling.dag_runs import DagRun
    from tailrace.airflow.scheduling.names import dag_id_of
    from tailrace.airflow.workspace import current_feeds

    prefix = dag_id_of("")
    if dag_run.note or not (
        dag_run.dag_id.startswith(prefix) and "partition" in getattr(dag_run.dag, "params", ())
    ):
        return
    run = DagRun(
        dag_run.dag_id, dag_run.run_id, dag_run.run_type, "running", dag_run.logical_date, dag_run.conf or {}
    )
    if partition := run.partition(current_feeds().period_of(dag_run.dag_id.removeprefix(prefix))):
        dag_run.note = f"Partition {partition}"[:1000]
