"""The queries by which the pages show queued runs, and link to logs.

The pages ask every second or two. Airflow's REST API would need a call for each hundred runs and for each
run's tasks, and it does not say which backfill a run belongs to.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from airflow.models import dagrun
from airflow.models.backfill import Backfill
from airflow.models.dag import DagModel
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from tailrace.airflow.scheduling.dag_runs import DagRun

#: A run's most telling log is that of its latest task in the first of these states that it has.
_TELLING_STATES = ("failed", "up_for_retry", "running", "deferred", "success", "skipped")


def runs_in(dag_ids: Collection[str], states: Sequence[str]) -> list[DagRun]:
    run = dagrun.DagRun
    columns = run.dag_id, run.run_id, run.run_type, run.state, run.logical_date, run.conf
    query = (
        select(*columns, Backfill.is_paused, Backfill.completed_at)
        .outerjoin(Backfill, Backfill.id == run.backfill_id)
        .where(run.dag_id.in_(dag_ids), run.state.in_(states))
        .order_by(run.id)
    )
    with create_session(scoped=False) as session:
        return [
            DagRun(dag_id, run_id, kind, state, moment, conf or {}, bool(is_paused and completed))
            for dag_id, run_id, kind, state, moment, conf, is_paused, completed in session.execute(query)
        ]


def dags(dag_ids: Collection[str]) -> dict[str, bool]:
    """Those of these DAGs that Airflow has, each with whether it is paused."""
    query = select(DagModel.dag_id, DagModel.is_paused).where(
        DagModel.dag_id.in_(dag_ids), ~DagModel.is_stale
    )
    with create_session(scoped=False) as session:
        return {dag_id: bool(is_paused) for dag_id, is_paused in session.execute(query)}


def paused_dags(dag_ids: Collection[str]) -> set[str]:
    return {dag_id for dag_id, is_paused in dags(dag_ids).items() if is_paused}


def has_deferred_tasks_outside(dag_ids: Collection[str]) -> bool:
    others = select(TaskInstance.id).where(
        TaskInstance.state == "deferred", TaskInstance.dag_id.not_in(dag_ids)
    )
    with create_session(scoped=False) as session:
        return session.scalar(others.limit(1)) is not None


def telling_tasks(runs: Collection[tuple[str, str]]) -> dict[tuple[str, str], tuple[str, int, str]]:
    """For each of these DAG runs that has a log, the id, map index and state of the task to read first."""
    task = TaskInstance
    query = (
        select(task.dag_id, task.run_id, task.task_id, task.map_index, task.state)
        .where(task.dag_id.in_({dag for dag, _ in runs}), task.run_id.in_({run for _, run in runs}))
        .where(task.state.in_(_TELLING_STATES), task.try_number > 0, task.start_date.is_not(None))
        .order_by(task.start_date)
    )
    with create_session(scoped=False) as session:
        rows = sorted(session.execute(query), key=lambda row: -_TELLING_STATES.index(row.state))
    return {(row.dag_id, row.run_id): (row.task_id, row.map_index, row.state) for row in rows}
