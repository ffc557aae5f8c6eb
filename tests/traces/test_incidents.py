"""When a change began and ended."""

import json

import pandas as pd
import pytest

from benchmarks import traces_accuracy
from benchmarks.generators.trace_days import DAY_SECONDS, FIRST_DAY, rhythmic_day
from tailrace.sdk import InputError, UsageError
from tailrace.traces import TraceOptions, compare, preprocess
from tailrace.traces.analysis import bursts
from tailrace.traces.pipeline import PIPELINE
from tests.reports import drawn_charts

NOON = DAY_SECONDS // 2


def write_day(folder, day, incident=None):
    rhythmic_day(day, seed=1, incident=incident).to_parquet(folder / f"{day}.parquet")
    return folder / f"{day}.parquet"


def seconds(moment):
    """Since the start of the second day."""
    return (pd.Timestamp(moment) - FIRST_DAY).total_seconds() - DAY_SECONDS


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    return write_day(tmp_path_factory.mktemp("monday"), 1)


@pytest.mark.parametrize(
    ("incident", "cause"),
    [
        (("db", "slow", NOON, NOON + 900), "db"),
        (("auth", "errors", NOON, NOON + 900), "auth"),
        (("db", "missing", NOON, NOON + 900), "cart"),
        (("cart", "slow", NOON, DAY_SECONDS), "cart"),
    ],
)
def test_an_incident_is_found_with_its_start_and_end(incident, cause, monday, tmp_path):
    found = compare(monday, write_day(tmp_path, 2, incident))

    assert (found.changed, found.cause, found.throughout) == (True, cause, False)
    assert (seconds(found.began), seconds(found.ended)) == pytest.approx(incident[2:], abs=120)
    assert f"changed from {found.began[:19].replace('T', ' ')} to" in found.headline()


def test_longer_steps_bound_the_memory_and_still_find_it(monday, tmp_path, monkeypatch):
    monkeypatch.setattr(bursts, "_MAX_CELLS", 2000)

    found = compare(monday, write_day(tmp_path, 2, ("db", "slow", NOON, NOON + 1800)))

    assert (found.cause, seconds(found.began)) == ("db", pytest.approx(NOON, abs=330))


def test_a_daily_rhythm_and_a_nightly_job_raise_no_alarm(tmp_path):
    assert traces_accuracy.alarms_on_rhythmic_days(tmp_path, 4) == [False] * 4


def test_from_and_to_choose_the_window(monday, tailrace, tmp_path):
    tuesday = write_day(tmp_path, 2, ("db", "slow", NOON, NOON + 900))
    window = ["--from", "2026-01-02T13:00+01:00", "--to", "2026-01-02 12:10"]

    found = json.loads(tailrace("traces", "compare", monday, tuesday, *window, "--json").stdout)
    calm = compare(monday, tuesday, start="2026-01-02T09:00", end="2026-01-02T10:00")

    assert [found[key] for key in ("cause", "began", "ended")] == [
        "db",
        "2026-01-02T12:00:00+00:00",
        "2026-01-02T12:10:00+00:00",
    ]
    assert (calm.changed, calm.began, calm.ended) == (False, None, None)
    with pytest.raises(InputError, match="no trace starts in the window"):
        compare(monday, tuesday, start="2026-01-03")
    with pytest.raises(UsageError, match="'noon' is not a time"):
        compare(monday, tuesday, end="noon")


def test_the_report_and_the_check_give_the_incident(monday, tmp_path):
    preprocess(monday, tmp_path / "monday")
    summary = preprocess(
        write_day(tmp_path, 2, ("pay", "slow", NOON, NOON + 900)), tmp_path / "tuesday", for_report=True
    )

    latency, errors = PIPELINE.report(summary)[:2]
    verdict = PIPELINE.check.run(TraceOptions(), tmp_path / "tuesday", ("monday", tmp_path / "monday"))

    (band,), points = (layer["data"]["values"] for layer in latency.chart["layer"])
    peak = max((point for point in points if point["service"] == "pay"), key=lambda point: point["latency"])
    assert (seconds(band["time"]), seconds(band["end"])) == pytest.approx((NOON, NOON + 900), abs=120)
    assert NOON <= seconds(pd.Timestamp(peak["time"], unit="ms", tz="UTC")) < NOON + 900
    assert (
        sum(point["errors"] for point in errors.chart["layer"][1]["data"]["values"])
        == summary.figures["errors"]
    )
    assert "the likeliest cause is pay" in latency.note
    assert "changed from 2026-01-02 1" in verdict.message


@pytest.mark.slow
def test_the_timeline_is_drawn(tailrace, tmp_path):
    day = write_day(tmp_path, 2, ("auth", "errors", NOON, NOON + 900))
    tailrace("traces", "preprocess", "-i", day, "-o", tmp_path / "out", "--report", tmp_path / "report.html")

    charts = drawn_charts(tmp_path / "report.html")

    assert {"auth", "12:00"} <= set(charts["Latency by service"]) & set(charts["Errors by service"])


@pytest.mark.slow
def test_real_slowdowns_are_found_as_a_hundredth_of_a_day(reference_data, tmp_path):
    folder = reference_data / "traces/faults"
    faults = pd.read_csv(folder / "faults.csv").query("faulty.str.contains('01-30-12')")

    found = traces_accuracy.find_in_days(folder, faults, tmp_path)

    assert found["is_right"].tolist() == [True] * 3
    assert found["seconds_late"].abs().max() <= 120
