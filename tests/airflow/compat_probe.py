"""Runs `tailrace.airflow.compat` against the installed Airflow, and prints what happened as JSON.

Airflow binds to its database when it is imported, so `test_compat.py` runs this in a process of its own.
"""

import asyncio
import inspect
import json
import os
import threading
import traceback
import typing
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from airflow import settings
from airflow.jobs.job import Job
from airflow.models import import_all_models
from airflow.models.base import Base
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import insert, select, update
from sqlalchemy.event import listen

from tailrace.airflow.compat import audit_log, database, execution_api, jobs

START = datetime(2026, 1, 5, tzinfo=UTC)


def fill_database():
    import_all_models()
    Base.metadata.create_all(settings.engine)
    run = {"dag_id": "d", "run_id": "r"}
    with create_session() as session:
        session.add(DagRun(**run, logical_date=START, start_date=START, state="running", run_type="manual"))
        session.flush()
        for task_id, map_index, state in [("watch", -1, "deferred"), ("shard", 0, "success")]:
            task = run | {"task_id": task_id, "map_index": map_index}
            session.execute(insert(TaskInstance).values(**task, id=uuid4(), state=state, pool="default_pool"))
            # The API server stores a task's XCom as it is, and other callers store it as JSON text.
            XComModel.set("progress", {"of": task_id}, **task, serialize=map_index == 0, session=session)
            XComModel.set("other", 1, **task, session=session)


def queries():
    run = database.states_of_run("d", "r")
    return {
        "deferred": [asdict(task) for task in database.xcoms_of_tasks_in(["deferred"], ["progress"])],
        "of_run": [task.values for task in database.xcoms_of_run("d", "r", ["progress"])],
        "run": [run.state, run.started == START, run.ended, run.tasks],
        "absent": database.states_of_run("d", "absent"),
        "team": database.team_of("d"),
    }


def old_jobs():
    with create_session() as session:
        session.add(Job(job_type="SchedulerJob", state="running"))

    def is_alive():
        with create_session() as session:
            return session.scalar(select(Job)).is_alive()

    before = is_alive()
    jobs.end_old_jobs(Path(os.environ["AIRFLOW_HOME"], "airflow.db"))
    return [before, is_alive()]


def audit_entries():
    from airflow.api_fastapi.logging import decorators
    from starlette.requests import Request

    async def receive():
        return {"type": "http.request", "body": b'{"dag_id": "d"}'}

    def is_written_on_the_loop(event):
        headers, threads = [(b"content-type", b"application/json")], []
        request = Request(
            {"type": "http", "method": "POST", "headers": headers, "query_string": b""}, receive
        )
        with create_session(scoped=False) as session:
            listen(session, "before_commit", lambda _: threads.append(threading.current_thread()))
            asyncio.run(decorators.action_logging(event)(request=request, session=session, user=None))
        return threads[0] is threading.main_thread()

    unpatched = is_written_on_the_loop("unpatched")
    audit_log.write_off_the_event_loop()
    patched = is_written_on_the_loop("patched")
    from airflow.api_fastapi.core_api.routes.public import backfills

    with create_session() as session:
        entries = [list(row) for row in session.execute(select(Log.event, Log.dag_id))]
    return {
        "on_the_loop": [unpatched, patched],
        "entries": entries,
        "routes_use_the_patch": backfills.action_logging is decorators.action_logging,
    }


def backfill_savepoints():
    from airflow.models import backfill

    return {
        "uses_a_savepoint": "begin_nested()" in inspect.getsource(backfill),
        "table": backfill.Backfill.__tablename__,
    }


class Supervisor:
    """Stands where the triggerer does, and answers with Airflow's own routes and messages."""

    def __init__(self):
        self.asked = set()

    def send(self, msg):
        from airflow.api_fastapi.execution_api.routes import dag_runs, task_instances
        from airflow.sdk.execution_time import comms

        self.asked.add(type(msg))
        with create_session() as session:
            if isinstance(msg, comms.GetDRCount):
                return comms.DRCount(count=dag_runs.get_dr_count(msg.dag_id, session, run_ids=msg.run_ids))
            if isinstance(msg, comms.GetDagRunState):
                found = dag_runs.get_dagrun_state(msg.dag_id, msg.run_id, session)
                return comms.DagRunStateResult(state=found.state.value)
            if isinstance(msg, comms.GetTaskStates):
                found = task_instances.get_task_instance_states(
                    msg.dag_id, session, None, logical_dates=msg.logical_dates, run_ids=msg.run_ids
                )
                return comms.TaskStatesResult(task_states=found.task_states)
        if isinstance(msg, comms.SetXCom):
            self.xcom = comms.XComResult(key=msg.key, value=msg.value)
            return None
        return self.xcom

    async def asend(self, msg):
        return self.send(msg)


def trigger_calls():
    from airflow.jobs.triggerer_job_runner import ToTriggerSupervisor
    from airflow.sdk.execution_time import task_runner

    task_runner.SUPERVISOR_COMMS = supervisor = Supervisor()
    task = {"dag_id": "d", "run_id": "r", "task_id": "watch", "map_index": -1}
    asyncio.run(execution_api.push_xcom(task, "memory", {"seen": 3}))
    found = {
        "xcom": asyncio.run(execution_api.pull_xcom(task, "memory")),
        "by_date": [execution_api.find_run("d", START), execution_api.find_run("d", START.replace(day=6))],
        "states": [execution_api.states_of_run("d", "r"), execution_api.states_of_run("d", "absent")],
    }
    answered = typing.get_args(typing.get_args(ToTriggerSupervisor)[0])
    return found | {"refused_by_the_triggerer": [kind.__name__ for kind in supervisor.asked - {*answered}]}


def pages():
    from airflow.api_fastapi.app import init_auth_manager
    from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
    from airflow.listeners.listener import get_listener_manager
    from airflow.models.asset import AssetActive, AssetEvent, AssetModel
    from airflow.models.backfill import Backfill

    from tailrace.airflow.compat import api_server, page_actions, page_queries, run_notes

    init_auth_manager()
    get_listener_manager().add_listener(run_notes)
    with create_session() as session:
        cancelled = Backfill(
            dag_id="tailrace_f", from_date=START, to_date=START, is_paused=True, completed_at=START
        )
        asset = AssetModel(name="a", uri="tailrace://published/f")
        session.add_all([cancelled, asset, AssetActive.for_asset(asset)])
        session.flush()
        run = DagRun(
            "tailrace_f",
            "b",
            logical_date=START,
            state="queued",
            run_type="backfill",
            backfill_id=cancelled.id,
        )
        session.add(run)
        session.flush()
        run.dag = SimpleNamespace(params={"partition": None})
        run.state = "running"
        run.notify_dagrun_state_changed(msg="started")
        run.state = "queued"
        session.execute(update(TaskInstance).values(try_number=1, start_date=START))
    page_actions.audit("tailrace_approve", "ada", "tailrace_f", {})
    sent = [
        page_actions.send_asset_event(f"tailrace://published/{name}", {"n": 1}) for name in ("f", "absent")
    ]
    users = [SimpleAuthManagerUser(username=role, role=role) for role in ("viewer", "user")]
    with create_session() as session:
        return {
            "stuck": [
                [run.run_id, run.is_stuck]
                for run in page_queries.runs_in(["d", "tailrace_f"], ["queued", "running"])
            ],
            "telling": list(page_queries.telling_tasks([("d", "r")]).values()),
            "note": session.scalar(select(DagRun).filter_by(run_id="b")).note,
            "audited": session.scalar(select(Log.owner).filter_by(event="tailrace_approve")),
            "events": [sent, list(session.scalars(select(AssetEvent.extra)))],
            "may_trigger": [api_server.is_authorized(user, "POST", "d", "RUN") for user in users],
        }


def main():
    fill_database()
    found = {}
    # The audit log comes first, since it must be patched before any route is imported.
    for probe in (audit_entries, queries, old_jobs, backfill_savepoints, trigger_calls, pages):
        try:
            found[probe.__name__] = probe()
        except Exception:  # So that only the test of the part that broke fails, and shows why.
            found[probe.__name__] = traceback.format_exc()
    print(json.dumps(found))


if __name__ == "__main__":
    main()
