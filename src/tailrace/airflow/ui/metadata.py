"""What the pages take from Airflow's own database: sensors' progress, and the tasks of a DAG run."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import and_, select

from tailrace.progress import Snapshot
from tailrace.progress.dag_run import DagRunTasks
from tailrace.progress.snapshot import XCOM_ERROR_KEY, XCOM_KEY

_WAITING_STATES = ("running", "deferred", "up_for_reschedule")
_SNAPSHOTS = TypeAdapter(list[Snapshot])


@dataclass(frozen=True)
class SensorView:
    dag_id: str
    run_id: str
    task_id: str
    task_state: str | None
    snapshots: Sequence[Snapshot]  #: One for each log.
    error: str


def waiting_sensors() -> list[SensorView]:
    return _sensors(TaskInstance.state.in_(_WAITING_STATES))


def sensors_of(dag_id: str, run_id: str) -> list[SensorView]:
    return _sensors(and_(TaskInstance.dag_id == dag_id, TaskInstance.run_id == run_id))


def _sensors(condition: Any) -> list[SensorView]:
    names = ("dag_id", "run_id", "task_id", "map_index")
    key = [getattr(TaskInstance, name) for name in names]
    query = (
        select(*key, TaskInstance.state, XComModel.key, XComModel.value)
        .join(XComModel, and_(*(getattr(XComModel, name) == getattr(TaskInstance, name) for name in names)))
        .where(condition, XComModel.key.in_([XCOM_KEY, XCOM_ERROR_KEY]))
        .order_by(*key)
    )
    published: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    with create_session(scoped=False) as session:
        for *task, xcom_key, value in session.execute(query):
            published[tuple(task)][xcom_key] = _decoded(value)
    sensors = (
        SensorView(dag, run, task, state, _snapshots(xcoms.get(XCOM_KEY)), str(xcoms.get(XCOM_ERROR_KEY, "")))
        for (dag, run, task, _, state), xcoms in published.items()
    )
    return [sensor for sensor in sensors if sensor.snapshots or sensor.error]


def _decoded(value: Any) -> Any:
    """Airflow keeps some XComs as JSON text inside its JSON column."""
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def _snapshots(value: Any) -> list[Snapshot]:
    """Any task may push an XCom of that name, so what is not a snapshot is passed over."""
    if isinstance(value, dict) and {"version", "state", "share_done"} <= value.keys():
        with suppress(ValidationError):
            return _SNAPSHOTS.validate_python(value.get("logs") or [value])
    return []


def tasks_of(dag_id: str, run_id: str) -> Snapshot | None:
    """None if there is no such DAG run."""
    with create_session(scoped=False) as session:
        run = session.execute(
            select(DagRun.state, DagRun.start_date, DagRun.end_date).filter_by(dag_id=dag_id, run_id=run_id)
        ).one_or_none()
        columns = TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state
        rows = session.execute(select(*columns).filter_by(dag_id=dag_id, run_id=run_id))
        tasks = {task if index < 0 else f"{task}_{index}": state for task, index, state in rows}
    if run is None:
        return None
    # Watched from its start, when nothing was complete, the run has its true rate.
    memory = {"first_seen": run.start_date.timestamp(), "complete_at_first": 0} if run.start_date else {}
    source = DagRunTasks(dag_id, lambda: (run.state, tasks), memory)
    snapshot = source.poll(run.end_date.timestamp() if run.end_date else None)
    return replace(snapshot, started_at=memory.get("first_seen"), idle_seconds=None)
