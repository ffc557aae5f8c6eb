from datetime import date, timedelta

import pytest

import tailrace as library
from tests.e2e.stack import SAMPLES, YESTERDAY, wait_until

DAG = "tailrace_pods"


def backfill(tailrace, airflow, first, last, *flags, **options):
    return tailrace(
        "backfill", "pods", "--from", first, "--to", last, "--home", airflow.home, *flags, **options
    )


def listed(result):
    return [tuple(line.split()[:2]) for line in result.stdout.splitlines()[1:]]


def versions(airflow, month):
    return {
        s["partition"]: s["version"]
        for s in library.status("pods", home=airflow.home)
        if month in s["partition"]
    }


def test_backfill_runs_just_the_days_that_need_it(airflow, tailrace):
    for day in ("01", "02", "03", "06"):
        airflow.land("pods", f"2024-02-{day}")
    library.run("pods", "2024-02-03", home=airflow.home)
    span = ("2024-02-01", "2024-02-09")
    missing = [("2024-02-01", "missing"), ("2024-02-02", "missing"), ("2024-02-06", "missing")]

    assert listed(backfill(tailrace, airflow, *span, "--dry-run")) == missing
    assert list(versions(airflow, "2024-02").values()).count(None) == 3
    assert "All 3 days are published" in backfill(tailrace, airflow, *span, "--wait").stderr
    assert sum("2024-02" in run["dag_run_id"] for run in airflow.api.runs("tailrace_pods")) == 3

    # A stale day, a new one and a bad one.
    before = versions(airflow, "2024-02")
    (airflow.home / "landing" / "pods" / "2024-02-02" / "options.yaml").write_text("target: kubernetes\n")
    airflow.land("pods", "2024-02-07")
    (airflow.land("pods", "2024-02-08") / "nodes.csv").write_text("nonsense\n")
    result = backfill(tailrace, airflow, *span, "--wait", status=1)

    assert listed(result) == [("2024-02-02", "stale"), ("2024-02-07", "missing"), ("2024-02-08", "missing")]
    assert "1 of 3 days failed" in result.stderr and "nodes.csv" in result.stderr
    after = versions(airflow, "2024-02")
    assert [day for day in after if after[day] != before.get(day)] == ["2024-02-02", "2024-02-07"]

    tailrace("backfill", "pods", "--undo", "--home", airflow.home)
    assert {day: version for day, version in versions(airflow, "2024-02").items() if version} == before


def test_upkeep_runs_a_day_whose_files_came_late(airflow):
    day = (date.fromisoformat(YESTERDAY) - timedelta(days=1)).isoformat()
    airflow.land("traces", day, SAMPLES / "traces" / "day-2")

    airflow.trigger("tailrace_upkeep").wait()

    wait_until(airflow.published("traces", day).exists)
    assert library.verify(airflow.published("traces", day))


@pytest.mark.slow
def test_airflows_own_backfill_gives_the_same_datasets_and_lets_todays_run_pass(airflow):
    days = [f"2023-01-{day:02}" for day in range(1, 21)]
    for name in [*days, "urgent"]:
        airflow.land("traces", name)
    body = {"from_date": f"{days[0]}T00:00:00Z", "to_date": f"{days[-1]}T00:00:00Z", "max_active_runs": 20}

    airflow.api.call("POST", "backfills", {"dag_id": "tailrace_traces", **body})
    urgent = airflow.trigger("tailrace_traces", {"partition": "urgent"}).wait()
    wait_until(lambda: all(airflow.published("traces", day).exists() for day in days))

    assert all(
        airflow.manifest("traces", d)["figures"] == airflow.manifest("traces", "urgent")["figures"]
        for d in days
    )
    assert urgent.tasks()["traces.prepare"]["end_date"] < max(
        airflow.manifest("traces", d)["published_at"] for d in days
    )


@pytest.mark.slow
def test_the_days_of_a_cancelled_backfill_are_run(airflow, tailrace):
    days = [f"2022-03-{day:02}" for day in range(1, 5)]
    for day in days:
        airflow.land("pods", day)
    body = {"from_date": f"{days[0]}T00:00:00Z", "to_date": f"{days[-1]}T00:00:00Z", "max_active_runs": 1}
    wait_until(lambda: all(b["completed_at"] for b in airflow.api.list("backfills", "backfills", dag_id=DAG)))
    started = airflow.api.call("POST", "backfills", {"dag_id": DAG, **body})
    airflow.api.call("PUT", f"backfills/{started['id']}/cancel")

    assert (days[-1], "missing") in listed(backfill(tailrace, airflow, days[0], days[-1], "--wait"))
    wait_until(lambda: all(airflow.published("pods", day).exists() for day in days))
