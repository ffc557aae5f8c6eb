"""Feeds, chains, checks and pipelines of one's own, in a real Airflow of their own."""

import json
import os
import shutil
import socketserver
import subprocess
import sys
import threading
import time
from datetime import date, timedelta

import pytest

import tailrace
from tests import lines
from tests.e2e.stack import YESTERDAY, DagRun, Stack, wait_until
from tests.outside_package import install_package

pytestmark = pytest.mark.slow

SETTINGS = """
quiet_seconds: 1
retry_seconds: 1
upkeep_days: 3
checks:
  news: [{figure: letters, min: 5}]
  steady: [{figure: letters, max_change: 0.5}]
pools: {unpooled: nowhere}
feeds:
  unpooled: {pipeline: shout}
  wrong: {pipeline: shout, input: /no/date/here}
  news: {pipeline: shout, input: "crawl/{date:%Y/%m/%d}/news-*.txt"}
  loud: {pipeline: lines, after: news}
  steady: {pipeline: shout}
  batches: {pipeline: shout, input: "deliveries/{partition}/*.txt"}
  usage: {pipeline: shout, fetch: [./export, "{date}", "{folder}"]}
"""
# It fails at its first call for each day.
EXPORT = """#!/bin/sh
echo "exporting $1"
echo half > "$2/part.txt"
[ -e "tried-$1" ] || { touch "tried-$1"; exit 3; }
echo "jobs of $1" > "$2/part.txt"
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - 3600,) * 2)


def crawl(stack, day, text, name="news-1.txt"):
    write(stack.home / "crawl" / day.replace("-", "/") / name, text)


@pytest.fixture(scope="module")
def metrics():
    """The lines that a StatsD server on loopback has received, and its port."""
    received = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            received.append(self.request[0].decode())

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield received, server.server_address[1]
        server.shutdown()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, metrics):
    stack = Stack(tmp_path_factory.mktemp("feeds") / "home")
    site = install_package(stack.home.parent)
    lines.install(stack.home, "shout", lines.SHOUT)
    lines.install(stack.home, "broken", "import no_such_library\n")
    write(stack.home / "tailrace.yaml", SETTINGS)
    write(stack.home / "export", EXPORT)
    (stack.home / "export").chmod(0o755)
    crawl(stack, YESTERDAY, "one\ntwo\n")
    for name in ("shout", "lines"):
        write(stack.home / "landing" / name / YESTERDAY / "a.txt", "scheduled\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        patch.syspath_prepend(site)
        patch.setenv("AIRFLOW__OPENLINEAGE__TRANSPORT", json.dumps(lineage_transport(stack)))
        for key, value in {"ON": "True", "HOST": "127.0.0.1", "PORT": str(metrics[1])}.items():
            patch.setenv(f"AIRFLOW__METRICS__STATSD_{key}", value)
        with stack.up():
            yield stack


def lineage_transport(stack):
    return {"type": "file", "log_file_path": str(stack.home / "lineage.jsonl"), "append": True}


def status(stack, feed, partition):
    found = (s for s in tailrace.status(feed, home=stack.home) if s["partition"] == partition)
    return next(found, {"state": None, "version": None})


def wait_for(stack, feed, partition, state="published"):
    wait_until(lambda: status(stack, feed, partition)["state"] == state)


def backfill(stack, feed, first, last, status=0):
    command = [sys.executable, "-m", "tailrace", "backfill", feed, "--from", first, "--to", last, "--wait"]
    result = subprocess.run([*command, "--home", stack.home], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stderr


def events(stack, feed, partition):
    found = stack.api.list("assets/events", "asset_events", order_by="timestamp")
    return [
        e["extra"]
        for e in found
        if (e["extra"].get("pipeline"), e["extra"].get("partition")) == (feed, partition)
    ]


def counted_lines(stack, day):
    return json.loads((stack.published("loud", day) / "lines.json").read_text())


@pytest.mark.parametrize("name", ["shout", "lines"])
def test_a_workspace_file_and_an_installed_package_are_scheduled_backfilled_and_shown(stack, name):
    write(stack.home / "landing" / name / "2025-01-02" / "a.txt", "backfilled\n")

    wait_for(stack, name, YESTERDAY)
    backfill(stack, name, "2025-01-01", "2025-01-03")

    assert status(stack, name, "2025-01-02")["state"] == "published"
    assert stack.api.call("GET", f"dags/tailrace_{name}")["timetable_summary"] == "0 0 * * *"
    page = stack.api._http.get(f"/tailrace/datasets/{name}/2025-01-02")
    assert page.status_code == 200 and "a.txt" in page.text


def test_a_broken_pipeline_and_a_wrong_feed_are_import_errors(stack):
    (error,) = wait_until(lambda: list(stack.api.list("importErrors", "import_errors")))

    assert "broken.py, line 1: ModuleNotFoundError" in error["stack_trace"]
    assert "feeds.wrong: input: it needs either" in error["stack_trace"]


def test_a_new_pipeline_shows_without_a_restart(stack):
    tailrace.new("fresh", home=stack.home)

    run = stack.trigger("tailrace_fresh", {"partition": "sample"}).wait()

    assert run.xcom("fresh.publish")["figures"]["lines"] == 2


def test_a_scheduled_day_and_its_late_file_go_down_the_chain(stack):
    wait_for(stack, "loud", YESTERDAY)
    assert counted_lines(stack, YESTERDAY) == {"news-1.txt": 2}
    crawl(stack, YESTERDAY, "late\n", "news-2.txt")

    stack.trigger("tailrace_upkeep").wait()

    wait_until(lambda: counted_lines(stack, YESTERDAY) == {"news-1.txt": 2, "news-2.txt": 1})


def test_a_backfill_carries_through_the_chain_and_stops_at_a_held_day(stack):
    days = ["2025-02-01", "2025-02-02", "2025-02-03", "2025-02-04"]
    for day in days:
        crawl(stack, day, "a\n" if day == days[1] else "enough\n")

    assert "letters is 2, below the minimum of 5" in backfill(stack, "news", days[0], days[-1], status=1)

    for day in set(days) - {days[1]}:
        wait_for(stack, "loud", day)
    assert (status(stack, "news", days[1])["state"], status(stack, "loud", days[1])["state"]) == (
        "held",
        None,
    )
    assert events(stack, "news", days[1]) == []
    tailrace.approve("news", days[1], home=stack.home)
    wait_for(stack, "loud", days[1])
    assert [event["action"] for event in events(stack, "news", days[1])] == ["approved"]


def test_a_held_run_fails_without_retries_and_a_rollback_reaches_the_chain(stack):
    day = "2025-03-01"
    for text in ("first\n", "second\nversion\n"):
        crawl(stack, day, text)
        stack.trigger("tailrace_news", {"partition": day}).wait()
    wait_until(
        lambda: status(stack, "loud", day)["version"] and counted_lines(stack, day) == {"news-1.txt": 2}
    )

    tailrace.rollback("news", day, home=stack.home)

    wait_until(lambda: counted_lines(stack, day) == {"news-1.txt": 1})
    crawl(stack, day, "x")
    run = stack.trigger("tailrace_news", {"partition": day, "force": True}).wait("failed")
    assert run.tasks()["news.publish"]["try_number"] == 1
    assert f"tailrace approve news {day}" in run.logs()


def test_a_check_waits_for_the_earlier_days_of_a_parallel_backfill(stack):
    days = [str(date(2025, 4, 1) + timedelta(days=n)) for n in range(4)]
    for day, letters in zip(days, (100, 100, 100, 10), strict=True):
        write(stack.home / "landing" / "steady" / day / "a.txt", "x" * letters)
    slow = stack.home / "landing" / "steady" / days[0] / "b.txt.part"
    write(slow, "")
    dates = {"from_date": f"{days[0]}T00:00:00Z", "to_date": f"{days[-1]}T00:00:00Z"}

    stack.api.call("POST", "backfills", {"dag_id": "tailrace_steady", **dates})
    wait_until(lambda: "checks need earlier days" in status(stack, "steady", days[-1]).get("detail", ""))
    slow.unlink()

    wait_for(stack, "steady", days[-1], "held")
    assert "median of 100 over the last 3 good days" in status(stack, "steady", days[-1])["detail"]
    assert "not checked" in status(stack, "steady", days[0])["warnings"][0]


def test_airflows_own_backfill_leaves_a_day_that_was_corrected_by_hand(stack):
    day = "2025-05-01"
    write(stack.home / "landing" / "shout" / day / "a.txt", "wrong")
    write(stack.home / "mended" / "a.txt", "right")
    tailrace.run("shout", day, input=stack.home / "mended", home=stack.home)
    dates = {"from_date": f"{day}T00:00:00Z", "to_date": f"{day}T00:00:00Z"}
    wait_until(
        lambda: all(
            b["completed_at"] for b in stack.api.list("backfills", "backfills", dag_id="tailrace_shout")
        )
    )

    stack.api.call("POST", "backfills", {"dag_id": "tailrace_shout", **dates})

    between = {"logical_date_gte": dates["from_date"], "logical_date_lte": dates["to_date"]}
    (run,) = wait_until(lambda: list(stack.api.runs("tailrace_shout", **between)))
    assert "is left as it is" in DagRun(stack, "tailrace_shout", run["dag_run_id"]).wait().logs()
    assert (stack.published("shout", day) / "a.txt").read_text() == "RIGHT"


def test_named_partitions_are_picked_up_once_they_are_complete(stack):
    for name in ("run 17", "run-18", "run-19"):
        write(stack.home / "arriving" / name / "a.txt", name)
    write(stack.home / "arriving" / "run-19" / "b.txt.part", "half")
    shutil.move(stack.home / "arriving", stack.home / "deliveries")

    wait_for(stack, "batches", "run 17")
    wait_for(stack, "batches", "run-18")

    assert status(stack, "batches", "run-19")["state"] == "missing"


def test_a_backfill_fetches_each_day_and_a_failed_fetch_is_retried(stack):
    backfill(stack, "usage", "2025-06-01", "2025-06-02")

    assert (stack.published("usage", "2025-06-02") / "part.txt").read_text() == "JOBS OF 2025-06-02\n"
    logs = (stack.home / "airflow" / "logs" / "dag_id=tailrace_usage").rglob("*.log")
    assert sum("exporting 2025-06-02" in file.read_text() for file in logs) == 2


def test_clearing_only_the_failed_tasks_starts_afresh_and_keeps_the_failed_attempt(stack):
    from tailrace.config.workspace import Workspace
    from tailrace.store.catalog import Catalog

    folder = stack.home / "landing" / "lines" / "mended"
    write(folder / "a.txt", "fine\n")
    write(folder / "b.txt", "é")
    (folder / "b.txt").write_bytes("é".encode() + b"\xff")
    run = stack.trigger("tailrace_lines", {"partition": "mended"}).wait("failed")
    write(folder / "b.txt", "mended\nnow\n")

    stack.api.call("POST", f"{run.path}/clear", {"dry_run": False, "only_failed": True})

    run.wait()
    assert json.loads((stack.published("lines", "mended") / "lines.json").read_text()) == {
        "a.txt": 1,
        "b.txt": 2,
    }
    attempts = Catalog(Workspace(stack.home)).runs("lines", partition="mended")
    assert sorted(attempt.state for attempt in attempts) == ["failed", "published"]


def test_a_manual_run_of_a_partition_with_no_data_fails_and_suggests_the_day(stack):
    run = stack.trigger("tailrace_shout", {"partition": "2025-1-2"}).wait("failed")

    assert "Did you mean 2025-01-02?" in run.logs()
    assert status(stack, "shout", "2025-1-2")["state"] is None


def test_a_run_whose_pool_does_not_exist_says_so_and_can_be_started_again(stack):
    write(stack.home / "landing" / "unpooled" / "pilot" / "a.txt", "text")

    stack.trigger("tailrace_unpooled", {"partition": "pilot"}).wait("failed")
    assert "the pool nowhere does not exist" in status(stack, "unpooled", "pilot")["detail"]

    stack.api.call("POST", "pools", {"name": "nowhere", "slots": 1})
    stack.trigger("tailrace_unpooled", {"partition": "pilot"}).wait()


def test_runs_report_their_lineage(stack):
    pytest.importorskip("airflow.providers.openlineage", reason="the OpenLineage provider is not installed")
    crawl(stack, "2025-07-01", "traced\n")

    stack.trigger("tailrace_news", {"partition": "2025-07-01"}).wait()

    def completed():
        sent = map(json.loads, (stack.home / "lineage.jsonl").read_text().splitlines())
        return [e for e in sent if e["outputs"] and "2025/07/01" in json.dumps(e["inputs"])]

    (event,) = wait_until(completed, 60)
    (output,) = event["outputs"]
    assert (event["eventType"], output["name"]) == ("COMPLETE", str(stack.home / "published" / "news"))
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 1
    assert [(a["column"], a["success"]) for a in output["facets"]["dataQualityAssertions"]["assertions"]] == [
        ("letters", True)
    ]


def test_rows_seconds_and_age_go_out_as_metrics(stack, metrics):
    wait_for(stack, "news", YESTERDAY)

    wait_until(lambda: "airflow.tailrace.news.rows_out:1|g" in metrics[0], 30)

    for name in ("seconds", "age_seconds"):
        wait_until(
            lambda name=name: any(line.startswith(f"airflow.tailrace.news.{name}:") for line in metrics[0]),
            30,
        )
