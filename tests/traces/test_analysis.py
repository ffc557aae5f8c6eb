"""`compare` and `score`."""

import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks import traces_accuracy
from benchmarks.generators.traces import shop_spans
from benchmarks.generators.traces import write_csv as write_frame
from tailrace.sdk import InputError
from tailrace.traces import TraceOptions, compare, preprocess, score
from tailrace.traces.analysis.calls import link_calls
from tailrace.traces.pipeline import PIPELINE
from tailrace.traces.spans import SPAN, SpanBatch
from tailrace.traces.store import parquet
from tests.traces.helpers import as_format_1, span, write_csv

CALLS = {"web": ["auth", "cart", "pay"], "cart": ["stock", "db"], "pay": ["bank", "db"]}


def system(path, seed, fault=None, at=None, traces=150):
    """Services that call each other through client spans. The `fault` strikes the service `at`."""
    rng, rows = random.Random(seed), []

    def add(trace, parent, name, start):
        rows.append(span(trace, len(rows) + 1, parent, name, nanosecond=round(start * 10**6), status=0))
        return rows[-1]

    def serve(trace, parent, service, start):
        has = {fault: service == at}.get
        server = add(trace, parent, f"{service}/serve", start)
        server["status"] = 500 * bool(has("errors") and rng.random() < 0.2)
        now = start + rng.lognormvariate(1, 0.3) * (8 if has("slow") else 1)
        callees = [] if has("returns early") else CALLS.get(service, [])
        for callee in callees + ["extra"] * bool(has("new call")) + ["db"] * 5 * bool(has("retries")):
            client = add(trace, server["spanId"], f"{service}/call {callee}", now)
            is_slow = (fault, at) in (("slow network", callee), ("slow egress", service))
            wait = rng.lognormvariate(0, 0.3) + 40 * is_slow
            if (fault, at) == ("down", callee):
                client |= {"duration": wait, "status": 503}
            else:
                below = serve(trace, client["spanId"], callee, now + wait / 2)
                client |= {"duration": wait + below["duration"], "status": below["status"]}
                server["status"] = max(server["status"], below["status"])
            now += client["duration"]
            if (fault, at) == ("wrong answer", callee):
                break
        server["duration"] = now - start
        return server

    for trace in range(traces):
        serve(seed * 10**6 + trace + 1, 0, "web", trace * 1000)
    return write_csv(path, rows)


@pytest.fixture(scope="module")
def normal(tmp_path_factory):
    return system(tmp_path_factory.mktemp("normal") / "spans.csv", 1)


@pytest.mark.parametrize(
    ("fault", "service", "words"),
    [
        ("slow", "stock", "own time in stock/serve rose from"),
        ("slow", "cart", "own time in cart/serve rose from"),
        ("slow network", "db", "to db/serve rose from"),
        ("slow network", "cart", "network wait from web to cart/serve rose"),
        ("slow egress", "web", "network wait from web to"),
        ("errors", "bank", "errors that begin in bank/serve rose from 0 % to"),
        ("down", "stock", "stock"),
        ("returns early", "pay", "went missing, from 100 % to 0 %"),
        ("new call", "auth", "appeared, from 0 % to 100 %"),
        ("retries", "pay", "6 times a request"),
    ],
)
def test_the_service_at_fault_is_first_with_a_reason_and_an_example(fault, service, words, normal, tmp_path):
    found = compare(normal, system(tmp_path / "after.csv", 2, fault, service))

    first = found.services[0]
    assert (found.changed, first.service, found.throughout) == (True, service, True)
    assert words in first.reasons[0]
    assert 2_000_000 < int(first.examples[0], 16) <= 2_000_150


def test_a_service_after_whose_answer_the_caller_gives_up_is_a_suspect(normal, tmp_path):
    found = compare(normal, system(tmp_path / "after.csv", 2, "wrong answer", "auth"))

    assert [change.service for change in found.services[:2]] == ["web", "auth"]
    assert found.cause is None
    assert "the cause is unclear (look at web, auth" in found.headline()
    assert "web/serve stops after calling auth/serve in 100 %" in found.services[1].reasons[0]


def test_normal_periods_of_any_size_raise_no_alarm(normal, tmp_path):
    for traces in (1, 10, 600):
        found = compare(normal, system(tmp_path / "after.csv", 3, traces=traces))

        assert (found.changed, found.drift, len(found.services)) == (False, 0, 7)
        assert bool(found.warnings) == (traces < 20)


def test_another_mix_of_requests_raises_no_alarm(tmp_path):
    spans = shop_spans(900, 1, anomalies=0)
    checkouts = spans["traceIdLow"].isin(spans.loc[spans["serviceName"] == "checkout", "traceIdLow"])
    is_after = spans["traceIdLow"] % 4 < np.where(checkouts, 3, 1)
    write_frame(tmp_path / "before.csv", spans[~is_after])
    write_frame(tmp_path / "after.csv", spans[is_after])

    assert not compare(tmp_path / "before.csv", tmp_path / "after.csv").changed


def test_another_system_is_a_change_and_is_warned_of(normal, samples):
    found = compare(normal, samples / "traces/day-1")

    assert found.drift > 0.9
    assert "only one period has" in found.warnings[0]


def test_datasets_give_the_comparison_of_their_exports_whatever_max_nodes_is(normal, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP", 7)
    after = system(tmp_path / "after.csv", 2, "returns early", "pay")
    for name, spans in (("a", normal), ("b", after)):
        with spans.open() as file, (tmp_path / f"{name}.csv").open("w") as copy:
            copy.write(file.read() + "0,9,0,1,2026-01-01 00:00:00,5,0,0,serve,web,0,0,0\n")
        options = TraceOptions(min_nodes=1, max_nodes=1, shards=3, accept=["lost-rows"])
        assert preprocess(tmp_path / f"{name}.csv", tmp_path / name, options).rows_out == 1

    stored, raw = compare(tmp_path / "a", tmp_path / "b"), compare(tmp_path / "a.csv", tmp_path / "b.csv")

    assert (stored.drift, stored.after, stored.warnings) == (raw.drift, raw.after, [])
    assert [(s.service, s.score) for s in stored.services] == [(s.service, s.score) for s in raw.services]


def test_a_day_of_format_1_is_compared_by_its_graphs_and_the_check_gives_drift(normal, tmp_path):
    preprocess(normal, tmp_path / "old")
    preprocess(system(tmp_path / "after.csv", 2, "slow", "bank"), tmp_path / "new")
    as_format_1(tmp_path / "old")

    verdict = PIPELINE.check.run(TraceOptions(), tmp_path / "new", ("2026-01-01", tmp_path / "old"))

    (table,) = verdict.tables
    assert verdict.figures["drift"] > 0.3
    assert table.rows[0][0] == "bank"
    assert "only the graphs were used" in table.note
    assert "errors were not compared" in table.note


def test_a_period_without_traces_is_refused(normal, tmp_path):
    preprocess(normal, tmp_path)

    with pytest.raises(InputError, match="there are no traces here"):
        compare(normal, tmp_path / "processed/test-drop")


def test_own_time_leaves_out_the_time_in_which_any_child_ran():
    rng, rows, wanted = random.Random(0), [], []
    for trace in range(200):
        children = [(rng.randint(-5, 25), rng.randint(0, 12)) for _ in range(rng.randrange(5))]
        wanted.append(sum(not any(at <= ms < at + length for at, length in children) for ms in range(20)))
        rows += [
            (trace, number, int(number > 1), *times) for number, times in enumerate([(0, 20), *children], 1)
        ]
    spans = np.zeros(len(rows), SPAN)
    for field, column in zip(
        ("trace_low", "span_id", "parent_id", "start", "duration"), zip(*rows, strict=True), strict=True
    ):
        spans[field] = column
    spans["start"] *= 1000

    calls = link_calls(SpanBatch(spans, [("s", "o")], 0), np.zeros(1, int), np.zeros(1, int))

    assert calls.own_time[calls.parent < 0].tolist() == wanted


def test_a_host_whose_clock_is_off_changes_nothing(normal, tmp_path):
    spans = pd.read_csv(normal)
    spans.loc[spans["serviceName"] == "cart", "nanosecond"] -= 3 * 10**9
    spans.to_csv(tmp_path / "skewed.csv")

    assert compare(normal, tmp_path / "skewed.csv").services[0].score == 0


def test_the_command_prints_one_object_or_words(normal, tailrace, tmp_path):
    after = system(tmp_path / "after.csv", 2, "slow", "db")

    found = json.loads(tailrace("traces", "compare", normal, after, "--json").stdout)

    assert found["services"][0].keys() == {"service", "score", "reasons", "examples"}
    assert (found["services"][0]["service"], found["after"]["traces"]) == ("db", 150)


@pytest.mark.slow
def test_real_faults_are_found_and_normal_halves_raise_no_alarm(reference_data, tmp_path):
    faults = traces_accuracy.rank_faults(reference_data / "traces/faults")

    assert sum(faults["rank"][~faults["is_code"]] == 1) >= 16
    assert sum(faults["rank"][faults["is_code"]] <= 3) >= 8
    assert traces_accuracy.false_alarms(reference_data / "traces/faults", tmp_path, 3) == [False] * 9


@pytest.mark.parametrize(
    ("fault", "service", "operation", "reason"),
    [
        ("slow", "stock", "stock/serve", "slow"),
        ("down", "bank", "bank/serve", "missing call"),
        ("new call", "auth", "extra/serve", "rare call"),
        ("retries", "pay", "pay/call db", "repeated call"),
    ],
)
def test_the_odd_trace_is_the_worst_with_the_operation_to_blame(
    fault, service, operation, reason, normal, tmp_path
):
    system(tmp_path / "day/good.csv", 2, traces=50)
    system(tmp_path / "day/bad.csv", 3, fault, service, traces=1)

    summary = score(normal, tmp_path / "day", tmp_path / "out")

    (worst,) = json.loads((tmp_path / "out/worst.json").read_text())["traces"]
    assert (int(worst["trace_id"], 16), worst["reason"]) == (3_000_001, reason)
    assert worst["operation"] == operation
    assert len(pd.read_parquet(tmp_path / "out/scores.parquet")) == summary.rows_out == 51


@pytest.mark.parametrize(
    ("fault", "service"),
    [
        ("slow network", "db"),
        ("slow egress", "web"),
        ("down", "bank"),
        ("returns early", "pay"),
        ("new call", "auth"),
    ],
)
def test_score_blames_the_service_that_compare_does(fault, service, normal, tmp_path):
    day = system(tmp_path / "day.csv", 2, fault, service, traces=40)

    score(normal, day, tmp_path / "out")

    assert compare(normal, day).services[0].service == service
    assert set(pd.read_parquet(tmp_path / "out/scores.parquet")["service"]) == {service}


def test_labelled_anomalies_are_not_taken_for_normal_and_memory_changes_no_score(samples, tmp_path):
    days = samples / "traces/day-2", samples / "traces/day-3"
    preprocess(days[0], tmp_path / "dataset")
    shutil.copytree(days[0], tmp_path / "unlabelled", ignore=shutil.ignore_patterns("labels.csv"))

    def scores(normal, **options):
        score(normal, days[1], tmp_path / "out", TraceOptions(**options))
        return pd.read_parquet(tmp_path / "out/scores.parquet")

    assert scores(days[0]).equals(scores(tmp_path / "dataset", memory="1M", threads=1))
    assert not scores(days[0]).equals(scores(tmp_path / "unlabelled"))


def test_generated_anomalies_are_found(tmp_path):
    found = traces_accuracy.score_generated(tmp_path, 1500)

    assert min(found["latency"]) > 0.85
    assert found["structure"][0] > 0.55
    assert found["structure"][1] > 0.85


def test_a_service_whose_spans_were_lost_is_warned_of(normal, tmp_path):
    spans = pd.read_csv(normal)
    spans[spans["serviceName"] != "cart"].to_csv(tmp_path / "lossy.csv")

    found = compare(normal, tmp_path / "lossy.csv")

    assert found.services[0].service == "cart"
    assert "have lost their parent" in found.warnings[0]
