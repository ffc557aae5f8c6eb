"""ProgressSensor in DAGs of a user's own. Their logs lie in the workspace, in a folder named by the run."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from tailrace.airflow.sensors import ProgressSensor


def log(name):
    return f"logs/{{{{ run_id }}}}/{name}.makeflowlog"


QUICK = {"poke_interval": 1, "retries": 1, "retry_delay": timedelta(seconds=1)}

with DAG("sensor_modes"):
    ProgressSensor(task_id="deferrable", logs=log("a"), **QUICK)
    ProgressSensor(task_id="reschedule", logs=log("a"), mode="reschedule", **QUICK)
    ProgressSensor(task_id="poke", logs=log("a"), mode="poke", **QUICK)

with DAG("sensor_limits"):
    ProgressSensor(task_id="percent", logs=[log("running"), log("completed")], percent=37.5, **QUICK)
    ProgressSensor(
        task_id="stall", logs=log("running"), stall_timeout=timedelta(hours=1), mode="poke", **QUICK
    )
    ProgressSensor(task_id="timeout", logs=log("completed"), started_after="2026-01-02", timeout=2, **QUICK)
    ProgressSensor(task_id="soft", logs=log("failed"), soft_fail=True, **QUICK)
    ProgressSensor(task_id="two_things", logs=log("completed"), pipeline="pods", partition="x", **QUICK)

# Its one run's interval begins a day after the generated logs have ended.
with DAG(
    "sensor_scheduled",
    schedule="@once",
    start_date=datetime(2026, 1, 2, tzinfo=UTC),
    is_paused_upon_creation=True,
):
    ProgressSensor(task_id="waits", logs="flows/nightly", **QUICK)
    ProgressSensor(task_id="accepts", logs="flows/nightly", accept_earlier_run=True, **QUICK)

with DAG("sensor_work"):
    ProgressSensor(task_id="work", logs=log("a"), **QUICK) >> EmptyOperator(task_id="more_work")
    ProgressSensor(task_id="own_run", external_dag_id="sensor_work", **QUICK) >> EmptyOperator(
        task_id="after"
    )

with DAG("sensor_watcher"):
    ProgressSensor(task_id="by_date", external_dag_id="sensor_work", **QUICK)
    ProgressSensor(
        task_id="by_id",
        external_dag_id="sensor_work",
        external_run_id="{{ run_id }}",
        external_task_ids=["work", "more_work"],
        mode="reschedule",
        **QUICK,
    )
