"""Each of these fails when Airflow changes an internal that `tailrace.airflow.compat` leans on."""

import json
import os
import sqlite3
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tailrace.airflow.compat.sqlite import CONNECT_ARGS


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow"))}
    probe = Path(__file__).with_name("compat_probe.py")
    output = subprocess.check_output([sys.executable, "-P", probe], env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def test_the_audit_log_waits_for_the_database_without_blocking_the_server(found):
    needs_the_patch = version("apache-airflow").startswith("3.3.")

    assert found["audit_entries"] == {
        "blocks_the_loop": [needs_the_patch, False],
        "entries": [["unpatched", "d"], ["patched", "d"]],
        "routes_use_the_patch": True,
    }


def test_the_queries_read_what_airflows_models_wrote(found):
    watch = {"dag_id": "d", "run_id": "r", "task_id": "watch", "map_index": -1, "state": "deferred"}

    assert found["queries"] == {
        "deferred": [watch | {"values": {"progress": {"of": "watch"}}}],
        "of_run": [{"progress": {"of": "shard"}}, {"progress": {"of": "watch"}}],
        "run": ["running", True, None, {"watch": "deferred", "shard_0": "success"}],
        "absent": None,
        "team": None,
    }


def test_the_pages_see_queues_and_rights_and_write_notes_events_and_the_audit_log(found):
    assert found["pages"] == {
        "stuck": [["r", False], ["b", True]],
        "telling": [["watch", -1, "deferred"]],
        "paused": ["paused"],
        "deferred_outside": [False, True],
        "note": "Partition 2026-01-05",
        "audited": "ada",
        "events": [[True, False], [{"n": 1}]],
        "may_trigger": [False, True],
    }


def test_the_dispatcher_sees_paused_dags_and_ends_tasks_whose_pool_does_not_exist(found):
    assert found["dispatching_calls"] == {
        "paused": [False, True, None],
        "without_a_pool": [[["d", "r", "typo"]], []],
        "tasks": {"watch": "deferred", "shard_0": "failed"},
    }


def test_airflow_takes_a_killed_scheduler_for_alive_until_its_job_is_ended(found):
    assert found["old_jobs"] == [True, False]


def test_airflow_finds_one_request_for_a_file_that_is_to_be_parsed(found):
    assert found["parsing_request"] == [["bundle", "file.py"]]


def test_an_event_with_a_partition_key_starts_no_unpartitioned_dag(found):
    # This is why our events carry their partition in `extra`, and not as Airflow's own partition key.
    assert found["runs_queued_by_events"] == [[], ["reader"]]


def test_a_trigger_can_make_the_task_runners_calls(found):
    assert found["trigger_calls"] == {
        "xcom": {"seen": 3},
        "by_date": ["r", None],
        "states": [["running", {"watch": "deferred", "shard_0": "success"}], [None, {}]],
        "refused_by_the_triggerer": [],
    }


def test_airflow_still_makes_a_backfills_runs_in_savepoints(found):
    assert found["backfill_savepoints"] == {"uses_a_savepoint": True, "table": "backfill"}


def test_plain_sqlite_fails_a_savepoint_that_another_writer_overtakes(tmp_path):
    other = sqlite3.connect(tmp_path / "db", timeout=0, isolation_level=None)
    other.executescript("PRAGMA journal_mode=WAL; CREATE TABLE backfill (id)")
    cursor = sqlite3.connect(tmp_path / "db", timeout=60).cursor()

    cursor.execute("SAVEPOINT one").execute("SELECT * FROM backfill").fetchall()
    other.execute("INSERT INTO backfill VALUES (1)")

    with pytest.raises(sqlite3.OperationalError, match="locked"):
        cursor.execute("INSERT INTO backfill VALUES (2)")


def test_a_savepoint_holds_off_other_writers_until_it_is_released(tmp_path):
    other = sqlite3.connect(tmp_path / "db", timeout=0, isolation_level=None)
    other.executescript("PRAGMA journal_mode=WAL; CREATE TABLE backfill (id)")
    cursor = sqlite3.connect(tmp_path / "db", **CONNECT_ARGS).cursor()

    cursor.execute("SAVEPOINT one").execute("SELECT * FROM backfill").fetchall()
    with pytest.raises(sqlite3.OperationalError, match="locked"):
        other.execute("INSERT INTO backfill VALUES (1)")
    cursor.execute("INSERT INTO backfill VALUES (2)").execute("RELEASE one")

    assert other.execute("INSERT INTO backfill VALUES (3)").execute("SELECT * FROM backfill").fetchall() == [
        (2,),
        (3,),
    ]
