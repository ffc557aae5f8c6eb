"""What the pages take from Airflow's own database: sensors' progress, and the tasks of a DAG run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tailrace.airflow.compat import database
from tailrace.progress import Snapshot
from tailrace.progress.dag_run import DagRunTasks
from tailrace.progress.snapshot import XCOM_ERROR_KEY, XCOM_KEY

_WAITING_STATES = ("running", "deferred", "up_for_reschedule")
_XCOM_KEYS = (XCOM_KEY, XCOM_ERROR_KEY)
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
    return _sensors(database.xcoms_of_tasks_in(_WAITING_STATES, _XCOM_KEYS))


def sensors_of(dag_id: str, run_id: str) -> list[SensorView]:
    return _sensors(database.xcoms_of_run(dag_id, run_id, _XCOM_KEYS))


def _sensors(tasks: Iterable[database.TaskXComs]) -> list[SensorView]:
    sensors = []
    for task in tasks:
        snapshots, error = _snapshots(task.values.get(XCOM_KEY)), str(task.values.get(XCOM_ERROR_KEY, ""))
        if task.state not in _WAITING_STATES:  # Also when Airflow ended the sensor, which then says nothing.
            snapshots = [snapshot.unwatched() for snapshot in snapshots]
        if snapshots or error:
            sensors.append(SensorView(task.dag_id, task.run_id, task.task_id, task.state, snapshots, error))
    return sensors


def _snapshots(value: Any) -> list[Snapshot]:
    """Any task may push an XCom of that name, so what is not a snapshot is passed over."""
    if isinstance(value, dict) and {"version", "state", "share_done"} <= value.keys():
        with suppress(ValidationError):
            return _SNAPSHOTS.validate_python(value.get("logs") or [value])
    return []


def tasks_of(dag_id: str, run_id: str) -> Snapshot | None:
    """None if there is no such DAG run."""
    run = database.states_of_run(dag_id, run_id)
    if run is None:
        return None
    # The source is told that nothing was complete at the run's start, so that it gives the true rate.
    memory = {"first_seen": run.started.timestamp(), "complete_at_first": 0} if run.started else {}
    source = DagRunTasks(dag_id, lambda: (run.state, run.tasks), memory)
    snapshot = source.poll(run.ended.timestamp() if run.ended else None)
    return replace(snapshot, started_at=memory.get("first_seen"), idle_seconds=None)
