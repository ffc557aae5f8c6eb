"""How the dispatcher starts DAG runs, sends Asset events and ends tasks that can never start.

It runs in the API server, with no login of its own, so it calls what Airflow's REST API would call.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from airflow.api.common.trigger_dag import trigger_dag
from airflow.assets.manager import asset_manager
from airflow.exceptions import DagRunAlreadyExists
from airflow.models.asset import AssetModel
from airflow.models.dag import DagModel
from airflow.models.pool import Pool
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType
from sqlalchemy import select, update


def start_run(dag_id: str, run_id: str, conf: Mapping[str, Any]) -> bool:
    """Returns False if there is such a run already."""
    try:
        with create_session(scoped=False) as session:
            by = DagRunTriggeredByType.OPERATOR
            return bool(trigger_dag(dag_id, triggered_by=by, run_id=run_id, conf=dict(conf), session=session))
    except DagRunAlreadyExists:
        return False


def is_paused(dag_id: str) -> bool | None:
    """None if Airflow has no such DAG."""
    with create_session(scoped=False) as session:
        return session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == dag_id, ~DagModel.is_stale))


def send_asset_event(uri: str, extra: Mapping[str, Any]) -> bool:
    """Returns False if Airflow does not know the Asset yet."""
    with create_session(scoped=False) as session:
        asset = session.scalar(select(AssetModel).where(AssetModel.uri == uri, AssetModel.active.has()))
        return bool(
            asset and asset_manager.register_asset_change(asset=asset, extra=dict(extra), session=session)
        )


def _without_a_pool() -> list[Any]:
    return [TaskInstance.state == "scheduled", TaskInstance.pool.not_in(select(Pool.pool))]


def runs_without_a_pool(dag_ids: Collection[str]) -> list[tuple[str, str, str]]:
    """The DAG, the run and the pool of each task that the scheduler passes over for ever."""
    task = TaskInstance
    query = select(task.dag_id, task.run_id, task.pool).where(task.dag_id.in_(dag_ids), *_without_a_pool())
    with create_session(scoped=False) as session:
        return [(dag_id, run_id, pool) for dag_id, run_id, pool in session.execute(query.distinct())]


def fail_tasks_without_a_pool(dag_id: str, run_id: str) -> None:
    chosen = [TaskInstance.dag_id == dag_id, TaskInstance.run_id == run_id, *_without_a_pool()]
    with create_session(scoped=False) as session:
        session.execute(
            update(TaskInstance)
            .where(*chosen)
            .values(state="failed")
            .execution_options(synchronize_session=False)
        )
