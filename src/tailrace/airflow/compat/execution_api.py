"""What a trigger asks of Airflow's API server: the states of a DAG run's tasks, and its sensor's XComs.

A task does this through its context, but a trigger has none, and Airflow offers it no public way. These are
the calls of Airflow's own task runner, which the triggerer also answers.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.sdk.execution_time.xcom import XCom

from tailrace.sdk.errors import TransientError


@contextmanager
def _server_errors_as_transient() -> Iterator[None]:
    try:
        yield
    except AirflowRuntimeError as error:
        raise TransientError(f"Airflow's API server failed: {error}") from error


def find_run(dag_id: str, logical_date: datetime) -> str | None:
    """The id of the DAG's run with that logical date, if it has one yet."""
    with _server_errors_as_transient():
        return next(iter(RuntimeTaskInstance.get_task_states(dag_id, logical_dates=[logical_date])), None)


def states_of_run(dag_id: str, run_id: str) -> tuple[str | None, Mapping[str, str | None]]:
    """The run's state (None if there is no such run), and its tasks' states by name."""
    with _server_errors_as_transient():
        if not RuntimeTaskInstance.get_dr_count(dag_id, run_ids=[run_id]):
            return None, {}
        # The run is read first. If it has ended, the task states that are read next are final.
        state = RuntimeTaskInstance.get_dagrun_state(dag_id, run_id)
        return state, RuntimeTaskInstance.get_task_states(dag_id, run_ids=[run_id]).get(run_id, {})


async def pull_xcom(task: Mapping[str, Any], key: str) -> Any:
    """`task` holds a task instance's `dag_id`, `task_id`, `run_id` and `map_index`."""
    with _server_errors_as_transient():
        return await XCom.aget_one(key=key, **task)


async def push_xcom(task: Mapping[str, Any], key: str, value: Any) -> None:
    with _server_errors_as_transient():
        await XCom.aset(key, value, **task)
