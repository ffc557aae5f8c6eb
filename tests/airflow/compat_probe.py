"""Runs `tailrace.airflow.compat` against the installed Airflow, and prints what happened as JSON.

Airflow binds to its database when it is imported, so `test_compat.py` runs this in a process of its own.
"""

import asyncio
import inspect
import json
import os
import sqlite3
import threading
import traceback
import typing
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from airflow import __version__, settings
from airflow.jobs.job import Job
from airflow.models import import_all_models
from airflow.models.base import Base
from airflow.models.dag import DagModel
from airflow.models.dagbundle import DagBundleModel
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session, create_session_async
from sqlalchemy import insert, select, update

from tailrace.airflow.compat import audit_log, database, execution_api, jobs

START = datetime(2026, 1, 5, tzinfo=UTC)
IS_3_3 = __version__.startswith("3.3.")


async def with_session(route, *arguments, **keywords):
    """Call one of Airflow's routes with the kind of database session that it declares."""
    if "Async" in str(inspect.signature(route).parameters["session"].annotation):
        async with create_session_async() as session:
            result = await route(*arguments, session=session, **keywords)
        await settings.async_engine.dispose()  # Its connections belong to this event loop.
        return result
    with create_session(scoped=False) as session:
        result = route(*arguments, session=session, **keywords)
        return await result if inspect.isawaitable(result) else result


def fill_database():
    import_all_models()
    Base.metadata.create_all(settings.engine)
    run = {"dag_id": "d", "run_id": "r"}
    with create_session() as session:
        session.add(DagBundleModel(name="bundle"))
        session.flush()
        for dag_id in ("reader", "paused"):
            session.add(
                DagModel(dag_id=dag_id, bundle_name="bundle", is_paused=dag_id == "paused", is_stale=False)
            )
        session.add(DagRun(**run, logical_date=START, start_date=START, state="running", run_type="manual"))
        session.flush()

        def add_task(task_id, map_index, state, progress, **columns):
            task = run | {"task_id": task_id, "map_index": map_index}
            columns |= {"id": uuid4(), "state": state, "pool": "default_pool"}
            session.execute(insert(TaskInstance).values(**task, **columns))
            # The API server stores a task's XCom as it is, and other callers store it as JSON text.
            for key, value in [("progress", progress), ("other", 1)]:
                xcom = {"key": key, "value": value, "serialize": map_index == 0, "session": session}
                if IS_3_3:
                    XComModel.set(**xcom, **task)
                else:
                    XComModel.set_for_attempt(**xcom, task_instance_id=columns["id"])

        add_task("watch", -1, "deferred", {"of": "watch"}, try_number=2)
        add_task("shard", 0, "success", {"of": "shard"}, try_number=2)
        if not IS_3_3:
            add_task("watch", -1, "failed", {"of": "an earlier try"}, try_number=1, working_set=None)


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


def parsing_request():
    from airflow.models.dagbag import DagPriorityParsingRequest

    for _ in range(2):
        jobs.request_parsing(Path(os.environ["AIRFLOW_HOME"], "airflow.db"), "bundle", ["file.py"])
    with create_session() as session:
        return [
            [request.bundle_name, request.relative_fileloc]
            for request in session.scalars(select(DagPriorityParsingRequest))
        ]


def audit_entries():
    from airflow.api_fastapi.logging import decorators
    from starlette.requests import Request

    async def receive():
        return {"type": "http.request", "body": b'{"dag_id": "d"}'}

    async def blocks_the_loop(event):
        """Another writer holds the lock until the event loop releases it, or else for three seconds."""
        headers = [(b"content-type", b"application/json")]
        request = Request(
            {"type": "http", "method": "POST", "headers": headers, "query_string": b""}, receive
        )
        writer = sqlite3.connect(Path(os.environ["AIRFLOW_HOME"], "airflow.db"), check_same_thread=False)
        writer.execute("BEGIN IMMEDIATE")
        loop_has_run, was_blocked = threading.Event(), []

        def release():
            was_blocked.append(not loop_has_run.wait(3))
            writer.close()

        threading.Thread(target=release).start()
        asyncio.get_running_loop().call_later(0.3, loop_has_run.set)
        await with_session(decorators.action_logging(event), request=request, user=None)
        return was_blocked[0]

    unpatched = asyncio.run(blocks_the_loop("unpatched"))
    audit_log.write_off_the_event_loop()
    patched = asyncio.run(blocks_the_loop("patched"))
    from airflow.api_fastapi.core_api.routes.public import backfills

    with create_session() as session:
        entries = [list(row) for row in session.execute(select(Log.event, Log.dag_id))]
    return {
        "blocks_the_loop": [unpatched, patched],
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
        if isinstance(msg, comms.GetDRCount):
            filters = {"run_ids": msg.run_ids, "logical_dates": msg.logical_dates, "states": msg.states}
            return comms.DRCount(
                count=asyncio.run(with_session(dag_runs.get_dr_count, msg.dag_id, **filters))
            )
        if isinstance(msg, comms.GetDagRunState):
            found = asyncio.run(with_session(dag_runs.get_dagrun_state, msg.dag_id, msg.run_id))
            return comms.DagRunStateResult(state=found.state.value)
        if isinstance(msg, comms.GetTaskStates):
            route = task_instances.get_task_instance_states
            filters = {"run_ids": msg.run_ids, "logical_dates": msg.logical_dates}
            found = asyncio.run(with_session(route, msg.dag_id, dag_bag=None, **filters))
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

    from tailrace.airflow.compat import api_server, dispatching, page_actions, page_queries, run_notes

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
        session.execute(update(TaskInstance).values(start_date=START))
    page_actions.audit("tailrace_approve", "ada", "tailrace_f", {})
    sent = [
        dispatching.send_asset_event(f"tailrace://published/{name}", {"n": 1}) for name in ("f", "absent")
    ]
    users = [SimpleAuthManagerUser(username=role, role=role) for role in ("viewer", "user")]
    with create_session() as session:
        return {
            "stuck": [
                [run.run_id, run.is_stuck]
                for run in page_queries.runs_in(["d", "tailrace_f"], ["queued", "running"])
            ],
            "telling": list(page_queries.telling_tasks([("d", "r")]).values()),
            "paused": sorted(page_queries.paused_dags(["reader", "paused"])),
            "deferred_outside": [page_queries.has_deferred_tasks_outside([dag]) for dag in ("d", "other")],
            "note": session.scalar(select(DagRun).filter_by(run_id="b")).note,
            "audited": session.scalar(select(Log.owner).filter_by(event="tailrace_approve")),
            "events": [sent, list(session.scalars(select(AssetEvent.extra)))],
            "may_trigger": [api_server.is_authorized(user, "POST", "d", "RUN") for user in users],
        }


def dispatching_calls():
    from tailrace.airflow.compat import dispatching

    with create_session() as session:
        session.execute(
            update(TaskInstance).filter_by(task_id="shard").values(state="scheduled", pool="typo")
        )
    before = dispatching.runs_without_a_pool(["d"])
    dispatching.fail_tasks_without_a_pool("d", "r")
    return {
        "paused": [dispatching.is_paused(dag) for dag in ("reader", "paused", "absent")],
        "without_a_pool": [before, dispatching.runs_without_a_pool(["d"])],
        "tasks": database.states_of_run("d", "r").tasks,
    }


def runs_queued_by_events():
    """The DAGs that are queued after an Asset event with a partition key, and then after one without."""
    from airflow.assets.manager import asset_manager
    from airflow.models.asset import AssetActive, AssetDagRunQueue, AssetModel, DagScheduleAssetReference

    with create_session() as session:
        asset = AssetModel(name="source", uri="tailrace://published/source")
        asset.scheduled_dags.append(DagScheduleAssetReference(dag_id="reader"))
        session.add_all([asset, AssetActive.for_asset(asset)])
    queued = []
    for key in ("2026-01-05", None):
        with create_session() as session:
            asset_manager.register_asset_change(asset=asset, partition_key=key, session=session)
            queued.append(list(session.scalars(select(AssetDagRunQueue.target_dag_id))))
    return queued


def main():
    fill_database()
    found = {}
    # The audit log comes first, since it must be patched before any route is imported.
    probes = [audit_entries, queries, old_jobs, parsing_request, backfill_savepoints, trigger_calls, pages]
    for probe in [*probes, dispatching_calls, runs_queued_by_events]:
        try:
            found[probe.__name__] = probe()
        except Exception:  # So that only the test of the part that broke fails, and shows why.
            found[probe.__name__] = traceback.format_exc()
    print(json.dumps(found))


if __name__ == "__main__":
    main()
