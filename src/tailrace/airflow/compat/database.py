"""Read-only queries on Airflow's own database, for the pages that run inside its API server.

The public way is the REST API, but a page would then call the server it runs in once for every task that may
be a sensor. Airflow's ORM models are not public, so only plain values leave this module.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import and_, select


@dataclass(frozen=True)
class TaskXComs:
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    state: str | None
    values: dict[str, Any]  #: By the XCom's key.


@dataclass(frozen=True)
class DagRunStates:
    state: str
    started: datetime | None
    ended: datetime | None
    tasks: dict[str, str | None]  #: The instances of a mapped task are named `<task>_<index>`.


def xcoms_of_tasks_in(states: Collection[str], keys: Collection[str]) -> list[TaskXComs]:
    """The tasks of any DAG that are in one of `states` and have pushed one of `keys`."""
    return _xcoms(TaskInstance.state.in_(states), keys)


def xcoms_of_run(dag_id: str, run_id: str, keys: Collection[str]) -> list[TaskXComs]:
    """The tasks of one DAG run that have pushed one of `keys`."""
    return _xcoms(and_(TaskInstance.dag_id == dag_id, TaskInstance.run_id == run_id), keys)


def _xcoms(condition: Any, keys: Collection[str]) -> list[TaskXComs]:
    names = ("dag_id", "run_id", "task_id", "map_index")
    identity = [getattr(TaskInstance, name) for name in names]
    if hasattr(XComModel, "task_instance_id"):  # Airflow 3.4 also keeps the XComs of earlier tries.
        belongs_to_task = [XComModel.task_instance_id == TaskInstance.id]
    else:
        belongs_to_task = [getattr(XComModel, name) == getattr(TaskInstance, name) for name in names]
    query = (
        select(*identity, TaskInstance.state, XComModel.key, XComModel.value)
        .join(XComModel, and_(*belongs_to_task))
        .where(condition, XComModel.key.in_(keys))
        .order_by(*identity)
    )
    found: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    with create_session(scoped=False) as session:
        for *task, key, value in session.execute(query):
            found[tuple(task)][key] = _decoded(value)
    return [
        TaskXComs(dag_id, run_id, task_id, map_index, state, values)
        for (dag_id, run_id, task_id, map_index, state), values in found.items()
    ]


def _decoded(value: Any) -> Any:
    """Airflow keeps some XComs as JSON text inside its JSON column."""
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def states_of_run(dag_id: str, run_id: str) -> DagRunStates | None:
    """None if there is no such DAG run."""
    with create_session(scoped=False) as session:
        run = session.execute(
            select(DagRun.state, DagRun.start_date, DagRun.end_date).filter_by(dag_id=dag_id, run_id=run_id)
        ).one_or_none()
        columns = TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state
        rows = session.execute(select(*columns).filter_by(dag_id=dag_id, run_id=run_id))
        tasks = {task if index < 0 else f"{task}_{index}": state for task, index, state in rows}
    return None if run is None else DagRunStates(run.state, run.start_date, run.end_date, tasks)


def team_of(dag_id: str) -> str | None:
    """The team that owns a DAG, which an auth manager needs to decide who may see it."""
    return DagModel.get_team_name(dag_id)
