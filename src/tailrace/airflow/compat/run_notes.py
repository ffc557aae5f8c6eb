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
    from tailrace.airflow.workspace import current_settings
    from tailrace.scheduling.names import dag_id_of

    is_a_feed = dag_run.dag_id.startswith(dag_id_of("")) and "partition" in getattr(dag_run.dag, "params", ())
    if is_a_feed and not dag_run.note and (partition := _partition(dag_run, current_settings().timezone)):
        dag_run.note = f"Partition {partition}"[:1000]


def _partition(dag_run: Any, timezone: str) -> str | None:
    from zoneinfo import ZoneInfo

    if dag_run.run_type in ("scheduled", "backfill") and dag_run.logical_date:
        return str(dag_run.logical_date.astimezone(ZoneInfo(timezone)).date())
    if dag_run.run_type == "asset_triggered":
        extras = (event.extra.get("payload") or event.extra for event in dag_run.consumed_asset_events)
        return min((str(extra["partition"]) for extra in extras if extra.get("partition")), default=None)
    return (dag_run.conf or {}).get("partition")
