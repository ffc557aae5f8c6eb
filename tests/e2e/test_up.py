"""`tailrace up` as a process: its ports, its password, its state, and its end."""

import signal
import socket
import sqlite3
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.metadata import version

import httpx
import psutil
import pytest

from tailrace.airflow.scheduling.airflow_home import AirflowHome
from tailrace.airflow.scheduling.client import AirflowClient, Refused
from tests.conftest import ROOT
from tests.e2e.stack import Stack, wait_until

PYTHON_WITH_3_3 = ROOT / ".tools" / "airflow-3.3" / "bin" / "python"


def test_it_listens_on_loopback_only_and_keeps_its_secrets_private(airflow):
    family = psutil.Process(airflow.process.pid).children(recursive=True)
    listening = set()
    for process in filter(is_alive, family):
        listening |= {tuple(c.laddr) for c in connections(process) if c.status == psutil.CONN_LISTEN}

    assert listening == {("127.0.0.1", airflow.port)}
    for name in ("simple_auth_manager_passwords.json.generated", "airflow.cfg"):
        assert stat.S_IMODE((airflow.home / "airflow" / name).stat().st_mode) == 0o600


def test_the_plugin_is_registered_once_and_every_dag_loads(airflow):
    assert [plugin["name"] for plugin in airflow.api.list("plugins", "plugins")].count("tailrace") == 1
    assert list(airflow.api.list("plugins/importErrors", "import_errors")) == []
    # Another test has a wrong feed for a while, whose error goes at the next parse.
    wait_until(lambda: not list(airflow.api.list("importErrors", "import_errors")), 60)


def test_a_taken_port_and_a_busy_workspace_are_named(airflow, tailrace, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            f"port {port} on 127.0.0.1 is taken"
            in tailrace("up", "--home", tmp_path, "--port", port, status=2).stderr
        )

    assert f"already running, at {airflow.url}" in tailrace("up", "--home", airflow.home, status=2).stderr


def test_the_client_reads_past_a_page_that_airflow_has_cut_short(airflow, monkeypatch):
    keys = [f"paged-{number:03}" for number in range(130)]
    create = {"action": "create", "entities": [{"key": key, "value": ""} for key in keys]}
    airflow.api.call("PATCH", "variables", {"actions": [create]})
    monkeypatch.setattr("tailrace.airflow.scheduling.client._PAGE", 1000)

    assert len(airflow.api.call("GET", "variables", limit=1000)["variables"]) < len(keys)
    found = airflow.api.list("variables", "variables", variable_key_pattern="paged-", order_by="key")
    assert [variable["key"] for variable in found] == keys


def test_the_client_logs_in_again_for_an_invalid_token_but_not_for_a_missing_permission(airflow):
    with httpx.Client(
        base_url=airflow.url, headers={"Authorization": "Bearer stale"}, trust_env=False
    ) as http:
        viewer = AirflowClient(airflow.url, "viewer", airflow.passwords["viewer"], patience=30, http=http)
        assert http.get("/api/v2/dags").status_code == 403

        assert viewer.call("GET", "dags/tailrace_pods")["dag_id"] == "tailrace_pods"
        token = http.headers["Authorization"]
        with pytest.raises(Refused, match="403"):
            viewer.trigger("tailrace_pods", {})
        assert http.headers["Authorization"] == token


def connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stop_with(stack, number):
    family = psutil.Process(stack.process.pid).children(recursive=True)
    stack.process.send_signal(number)
    assert stack.process.wait(60) == 0
    assert len(family) >= 4 and list(filter(is_alive, family)) == []


def test_the_server_answers_while_a_trigger_waits_for_the_database(airflow):
    file = AirflowHome(airflow.home / "airflow").database
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(file, timeout=60)) as database:
        database.execute("BEGIN IMMEDIATE")
        waiting = pool.submit(airflow.trigger, "tailrace_pods", {"partition": "no such folder"})
        time.sleep(2)

        assert httpx.get(f"{airflow.url}/api/v2/version", timeout=10, trust_env=False).is_success
        assert not waiting.done()

    waiting.result().wait("failed")
    assert list(airflow.api.list("eventLogs", "event_logs", event="trigger_dag_run", dag_id="tailrace_pods"))


@pytest.mark.slow
def test_a_run_that_was_stopped_goes_on_after_a_restart_in_a_moved_workspace(tmp_path):
    first = Stack(tmp_path / "first")
    first.land("pods", "pilot")
    (first.home / "tailrace.yaml").write_text("retry_seconds: 1\n")
    with first.up():
        run = first.trigger("tailrace_pods", {"partition": "pilot", "shards": 3})
        wait_until(lambda: run.states().get("pods.check[0]") in ("running", "success"))
        stop_with(first, signal.SIGTERM)
    second = run.stack = Stack(first.home.rename(tmp_path / "second"))

    with second.up():
        run.wait()
        assert second.passwords == first.passwords
        assert second.manifest("pods", "pilot")["rows_out"] > 0
        stop_with(second, signal.SIGINT)


@pytest.mark.slow
@pytest.mark.skipif(not PYTHON_WITH_3_3.exists(), reason="`make test-airflow-3.3` installs Airflow 3.3")
def test_a_database_of_airflow_3_3_is_migrated_and_its_stopped_run_goes_on(tmp_path):
    stack = Stack(tmp_path / "home")
    stack.land("pods", "pilot")
    (stack.home / "tailrace.yaml").write_text("retry_seconds: 1\n")
    with stack.up(PYTHON_WITH_3_3):
        assert stack.api.call("GET", "version")["version"].startswith("3.3.")
        run = stack.trigger("tailrace_pods", {"partition": "pilot", "shards": 3})
        wait_until(lambda: run.states().get("pods.check[0]") in ("running", "success"))

    with stack.up():
        assert stack.api.call("GET", "version")["version"] == version("apache-airflow")
        run.wait()
        assert stack.manifest("pods", "pilot")["rows_out"] > 0

    command = [PYTHON_WITH_3_3, "-m", "tailrace", "up", "--home", stack.home, "--port", str(stack.port)]
    refusal = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert refusal.returncode == 2 and f"apache-airflow=={version('apache-airflow')}" in refusal.stderr


@pytest.mark.slow
def test_absent_data_fails_upkeep_and_reaches_the_notifier(tmp_path, monkeypatch):
    (tmp_path / "file_notifier.py").write_text(
        "import pathlib\nfrom airflow.sdk import BaseNotifier\n"
        "class ToFile(BaseNotifier):\n"
        "    def __init__(self, path):\n        super().__init__()\n        self.path = path\n"
        "    def notify(self, context):\n        pathlib.Path(self.path).write_text(context['dag'].dag_id)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    stack, note = Stack(tmp_path / "home"), tmp_path / "note"
    stack.land("pods", "2020-01-01")
    settings = f"max_days_without_data: {{pods: 2}}\nnotifiers:\n  file_notifier.ToFile: {{path: {note}}}\n"
    (stack.home / "tailrace.yaml").write_text(settings)

    with stack.up():
        assert "no data since 2020-01-01" in stack.trigger("tailrace_upkeep").wait("failed").logs()
        assert wait_until(lambda: note.exists() and note.read_text()) == "tailrace_upkeep"
