"""Airflow calls a DAG's failure callback from another process, some seconds after the run has ended."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tailrace.config.workspace import Workspace
from tailrace.runner.run import Run, new_record
from tailrace.store.run_records import read_record


@pytest.mark.parametrize(
    ("since_the_end", "state", "subjects"),
    [(None, "failed", ["pods pilot failed"]), ("running", "running", []), ("published", "published", [])],
)
def test_a_late_callback_leaves_a_run_that_was_cleared(tmp_path, monkeypatch, since_the_end, state, subjects):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("TAILRACE_HOME", str(tmp_path))
    from tailrace.airflow import alerts

    sent = []
    monkeypatch.setattr(alerts, "send", lambda alert, _: sent.append(alert.subject))
    run = Run(Workspace(tmp_path), new_record("pods", "pilot", dag_id="tailrace_pods", dag_run_id="one"))
    run.set_state("running")
    dag_run = SimpleNamespace(end_date=datetime.fromtimestamp(run.record.updated + 1e-5, UTC))
    if since_the_end:
        run.set_state(since_the_end)

    alerts.on_dag_failure(
        {"dag": SimpleNamespace(dag_id="tailrace_pods"), "run_id": "one", "dag_run": dag_run}
    )

    assert (read_record(run.workspace, run.record.id).state, sent) == (state, subjects)
