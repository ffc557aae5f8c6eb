"""`merge` and the roll-up equal one run on all the days' files, and SQL sees every span."""

import json
import tarfile
from dataclasses import replace
from itertools import chain

import pandas as pd
import pytest

import tailrace
from tailrace.sdk.contract import SourceDataset
from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.doubts import DoubtfulResult
from tailrace.traces import TraceOptions, TraceStore, merge, merge_days, preprocess
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.ids.registry import lists_forgotten_names
from tailrace.traces.pipeline import PIPELINE
from tests.conftest import ROOT
from tests.traces.helpers import ACCEPTING, STORES, by_name, request, trace_numbers, write_zipkin, zipkin_span

DAY = 86_400
DAYS = ["2026-01-01", "2026-01-02", "2026-01-03"]


def land(home):
    """A trace crosses each midnight, another is in two days' files, and day 1 has a service of its own."""
    for number, day in enumerate(DAYS):
        first, midnight = 1000 * number, DAY * number
        traces = [
            request(first + n, midnight + 800 * n, n, f"back/get /orders/{n}", error=n == 9)
            for n in range(1, 101)
        ]
        traces += [request(first + 500, midnight + DAY - 0.01, 30), request(first + 501, midnight + 7)[:1]]
        if number:
            traces += [[zipkin_span(first - 500, 3, 2, "pay/charge", midnight, 5)]]
            traces += [request(first - 900, midnight - DAY + 80_000, 100, "back/get /orders/100")]
        else:
            traces += [request(777, 50, callee="secret/get")]
        write_zipkin(home / "landing/traces" / day / "spans.json", traces)
    (home / "landing/traces" / DAYS[1] / "labels.csv").write_text(f"traceId,label\n{1500:x},latency\n")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    land(home)
    for day in DAYS:
        tailrace.run("traces", day, home=home)
    return home


@pytest.fixture(scope="module")
def one_run(home, tmp_path_factory):
    root, landing = tmp_path_factory.mktemp("one run"), home / "landing/traces"
    labels = str(landing / DAYS[1] / "labels.csv")
    return root, preprocess(landing / "*/spans.json", root, TraceOptions(labels=labels))


def trees(root):
    return [by_name(root, store) for store in STORES]


def roll_up(folders, output, **options):
    sources = [SourceDataset("traces", folder.name, folder, {}) for folder in folders]
    with direct_job(TraceOptions(**options), [], output) as job:
        return run_stages(PIPELINE.rollup, replace(job, sources=sources))


def test_merged_days_equal_one_run_and_train_only_on_the_past(home, one_run, tmp_path):
    summary = merge_days(DAYS[0], DAYS[2], tmp_path, home=home)

    assert trees(tmp_path) == trees(one_run[0])
    assert (summary.headline(), summary.figures) == (one_run[1].headline(), one_run[1].figures)
    with TraceStore(tmp_path / "processed/train") as train, TraceStore(tmp_path / "processed/test") as test:
        assert train.graphs()["start"].max() < test.graphs()["start"].min()
        assert train.graphs().set_index("trace_id")["spans"][[f"{500:032x}", f"{100:032x}"]].tolist() == [
            3,
            2,
        ]
    assert IdMaps.read(tmp_path / "id_manager") == IdMaps.read(
        tailrace.path("traces", DAYS[2], home=home) / "id_manager"
    )


def test_a_roll_up_of_roll_ups_equals_one_run(home, one_run, tmp_path):
    days = [tailrace.path("traces", day, home=home) for day in DAYS]

    roll_up(days[:2], tmp_path / "two", shards=2)
    summary = roll_up([tmp_path / "two", days[2]], tmp_path / "all")

    assert trees(tmp_path / "all") == trees(one_run[0])
    assert summary.figures == one_run[1].figures
    assert (
        pd.read_parquet(tmp_path / "all/tables/operations.parquet")["spans"].sum() == summary.figures["spans"]
    )


def test_a_trace_that_reaches_into_the_scored_day_is_not_trained_on(home, tmp_path):
    merge_days(DAYS[0], DAYS[0], tmp_path, score=DAYS[1], home=home)

    assert {100, 500} <= set(trace_numbers(tmp_path, "test"))
    assert {*trace_numbers(tmp_path), *trace_numbers(tmp_path, "val")}.isdisjoint(
        trace_numbers(tmp_path, "test")
    )


def test_days_that_are_missing_stale_or_made_otherwise_are_doubts(tmp_path):
    land(tmp_path)
    tailrace.run("traces", DAYS[0], home=tmp_path)
    tailrace.run("traces", DAYS[1], options={"max_nodes": 50}, home=tmp_path)
    write_zipkin(tmp_path / "landing/traces" / DAYS[0] / "late.json", [request(600, 5)])

    def merged(**options):
        return merge_days(DAYS[0], DAYS[2], tmp_path / "out", TraceOptions(**options), home=tmp_path)

    with pytest.raises(DoubtfulResult, match=r"(?s)not published: 2026-01-03.*2026-01-01 is stale"):
        merged()
    with pytest.raises(DoubtfulResult, match="max_nodes is 32 in 2026-01-01, 50 in 2026-01-02"):
        merged(accept=["missing-days", "stale-days"])
    assert not (tmp_path / "out").exists()
    assert "[missing-days]" in merged(accept=["missing-days", "stale-days"], max_nodes=32).warnings[0]


def test_the_tables_cover_every_span(home):
    def rows(sql):
        return tailrace.query(sql, home=home).values.tolist()

    spans = sum(day["figures"]["spans"] for day in tailrace.status("traces", home=home))
    totals = "count(*), sum(error::int) FROM traces.spans"
    means = "SELECT partition, store, service, operation, {} FROM traces.{} ORDER BY ALL"

    assert rows(f"SELECT {totals}") == [[spans, 6]]
    for table in ("operations", "graphs"):
        assert rows(f"SELECT sum(spans), sum(errors) FROM traces.{table}") == [[spans, 6]]
    assert rows(
        means.format("round(mean_latency, 6)", "operations").replace("store", "ifnull(store, '')")
    ) == rows(
        means.format("round(avg(latency), 6)", "spans GROUP BY ALL").replace("store", "ifnull(store, '')")
    )
    assert rows(
        "SELECT set_aside, count(*) FROM traces.graphs WHERE store IS NULL GROUP BY 1 ORDER BY 1"
    ) == [
        ["failed_trace", 3],
        ["too_small", 5],
    ]
    assert rows("SELECT sum(calls) FROM traces.edges") == rows(
        "SELECT count(*) FROM traces.spans a JOIN traces.spans b USING (partition, trace_id) WHERE "
        "a.parent_id = b.span_id"
    )
    assert rows(
        "SELECT count(*) FROM traces.graphs g JOIN traces.edges e USING (partition, store)"
        " WHERE edge_ids = '[' || e.id || ']' AND callee_service = 'secret'"
    ) == [[1]]


@pytest.mark.parametrize("release", ["1.0.0", "1.1.0"])
def test_a_released_dataset_has_the_table_of_spans_and_merges_to_its_own_graphs(release, tmp_path):
    with tarfile.open(ROOT / f"tests/releases/{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    home = tmp_path / "workspace"
    day = tailrace.status("traces", home=home)[0]
    dataset = tailrace.path("traces", day["partition"], home=home)

    merge([dataset], tmp_path / "merged", ACCEPTING)
    stored = tailrace.query(
        f"SELECT count(store) FROM traces.spans WHERE partition = '{day['partition']}'", home=home
    )

    assert stored.values.tolist() == [[day["figures"]["spans_stored"]]]
    assert sorted(chain(*trees(tmp_path / "merged"))) == sorted(chain(*trees(dataset)))


def test_forgotten_names_stay_forgotten_and_their_numbers_are_not_reused(tmp_path):
    land(tmp_path)
    state = tmp_path / "state/traces"
    _, second = (tailrace.run("traces", day, home=tmp_path).path for day in DAYS[:2])
    before = json.loads((state / "ids.json").read_text())["services"]

    listing = tailrace.erase("traces", DAYS[0], yes=True, home=tmp_path)["to_run_again"]
    second = tailrace.run("traces", DAYS[1], force=True, home=tmp_path).path
    write_zipkin(
        tmp_path / "landing/traces" / DAYS[2] / "new.json", [request(5000, 2 * DAY, callee="new/get")]
    )
    third = tailrace.run("traces", DAYS[2], home=tmp_path).path

    assert (listing, lists_forgotten_names(state, second)) == ([f"traces {DAYS[1]}"], False)
    assert "secret" not in (state / "ids.json").read_text()
    number = before.pop("secret")
    assert IdMaps.read(third / "id_manager").services == before | {f"#{number}": number, "new": 5}


def test_a_feed_with_a_window_rolls_the_days_up(one_run, tmp_path):
    land(tmp_path)
    (tmp_path / "tailrace.yaml").write_text("feeds: {recent: {pipeline: traces, after: traces, window: 3}}")
    for day in DAYS:
        tailrace.run("traces", day, home=tmp_path)

    rolled_up = tailrace.run("recent", DAYS[2], home=tmp_path)

    assert trees(rolled_up.path) == trees(one_run[0])
