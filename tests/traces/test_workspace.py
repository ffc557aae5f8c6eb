"""Days in a workspace, and merging them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tailrace.sdk.direct import direct_job, run_stages
from tailrace.sdk.errors import InputError, UsageError
from tailrace.sdk.storage.locations import find_files
from tailrace.sdk.testing import check_pipeline
from tailrace.traces import TraceOptions, csv_to_db, merge, preprocess
from tailrace.traces.ids.maps import IdMaps
from tailrace.traces.ids.yaml_files import read_ranges
from tailrace.traces.pipeline import PIPELINE
from tests.traces.helpers import (
    ACCEPTING,
    OPERATIONS,
    SERVICES,
    STORES,
    by_name,
    call,
    convert,
    graphs,
    messy_rows,
    span,
    trace_numbers,
    write_csv,
    write_maps,
)


def run_day(source, output, state, **options):
    with direct_job(
        TraceOptions(val_share=0, test_share=0, accept=["all"], **options), find_files([source]), output
    ) as job:
        return run_stages(PIPELINE, replace(job, state=state))


@pytest.fixture
def days(tmp_path):
    rows = [call(n) + [span(n, 3 + k, 1, f"s{(n + k) % 5}/op{n + k}") for k in range(3)] for n in range(6)]
    return [write_csv(tmp_path / f"day{n}.csv", day) for n, day in enumerate(rows)]


def test_days_at_once_and_out_of_order_share_ids_and_give_the_same_graphs(days, tmp_path):
    for day in days:
        run_day(day, tmp_path / "in order" / day.stem, tmp_path / "one")
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(lambda day: run_day(day, tmp_path / "at once" / day.stem, tmp_path / "two"), days[::-1])
        )

    final = json.loads((tmp_path / "two/ids.json").read_text())["operations"]
    assert sorted(final.values()) == list(range(11))
    for day in days:
        root = tmp_path / "at once" / day.stem
        assert IdMaps.read(root / "id_manager").operations.items() <= final.items()
        assert by_name(root) == by_name(tmp_path / "in order" / day.stem)


def test_a_day_that_runs_again_keeps_its_ids(days, tmp_path):
    run_day(days[3], tmp_path / "first", tmp_path / "state")
    run_day(days[0], tmp_path / "earlier day", tmp_path / "state")
    run_day(days[3], tmp_path / "again", tmp_path / "state")

    assert graphs(tmp_path / "again") == graphs(tmp_path / "first")


def test_given_maps_never_renumber_the_workspace(days, tmp_path):
    run_day(days[0], tmp_path / "first", tmp_path / "state")
    before = (tmp_path / "state/ids.json").read_bytes()
    write_maps(tmp_path, {"web": 1, "db": 2}, {"web/home": 1, "db/get": 2})

    summary = run_day(
        days[1], tmp_path / "given", tmp_path / "state", id_manager=str(tmp_path / "id_manager")
    )

    assert (tmp_path / "state/ids.json").read_bytes() == before
    assert [node["operation_id"] for node in graphs(tmp_path / "given")[0]["nodes"]] == [1, 2]
    assert any("disagree with the workspace" in warning for warning in summary.warnings)


def test_damaged_workspace_ids_are_not_started_afresh(days, tmp_path):
    (tmp_path / "ids.json").write_text('{"version": 1, "serv')

    with pytest.raises(InputError, match=r"ids\.json: the workspace's ids are damaged"):
        run_day(days[0], tmp_path / "out", tmp_path)


def test_merged_days_equal_one_run_over_all_of_them(days, tmp_path):
    roots = [tmp_path / day.stem for day in days]
    for day, root in zip(days, roots, strict=True):
        run_day(day, root, tmp_path / "state")
    run_day(tmp_path / "day*.csv", tmp_path / "all", tmp_path / "state")

    summary = merge([*roots, roots[0]], tmp_path / "merged")

    assert graphs(tmp_path / "merged") == graphs(tmp_path / "all")
    ranges = [read_ranges(tmp_path / name / "id_manager/latency_range.yml") for name in ("merged", "all")]
    assert ranges[0] == ranges[1]
    assert summary.rows_out == 30


def test_a_dataset_with_other_ids_is_renumbered_and_its_traces_count_once(tmp_path):
    rows = [row for row in messy_rows(5) if row["serviceName"] != "a/b"]
    options = TraceOptions(val_share=0, test_share=0, accept=["all"])
    flipped = [dict(zip(ids, reversed(ids.values()), strict=True)) for ids in (SERVICES, OPERATIONS)]
    for name, maps in (("ours", (SERVICES, OPERATIONS)), ("theirs", flipped)):
        write_csv(tmp_path / name / "train.csv", rows)
        write_maps(tmp_path / name, *maps)
        csv_to_db(tmp_path / name, tmp_path / name, "train", options)

    summary = merge([tmp_path / "ours", tmp_path / "theirs"], tmp_path / "merged", ACCEPTING)

    assert graphs(tmp_path / "merged") == graphs(tmp_path / "ours")
    assert "renumbered by name" in summary.warnings[0]


def test_the_day_to_score_fills_the_test_stores_alone(tmp_path):
    for name, first in (("month", 0), ("today", 100)):
        rows = [
            row for n in range(11) for row in call(first + n, start=n, label=int(n == 10), duration=1 + first)
        ]
        preprocess(write_csv(tmp_path / f"{name}.csv", rows), tmp_path / name)

    summary = merge([tmp_path / "month"], tmp_path / "out", score=tmp_path / "today")

    found = [trace_numbers(tmp_path / "out", store) for store in STORES]
    assert found == [list(range(9)), [9], list(range(100, 110)), [110], []]
    assert (summary.rows_in, summary.set_aside["training_anomaly"]) == (44, 2)
    assert read_ranges(tmp_path / "out/id_manager/latency_range.yml")[1]["mean"] == 1


def test_merge_refuses_to_replace_an_input_and_names_what_is_no_dataset(days, tmp_path):
    convert(days[0], tmp_path / "a")

    with pytest.raises(UsageError, match="one of the datasets"):
        merge([tmp_path / "a"], tmp_path / "a")
    shutil.rmtree(tmp_path / "a/processed")
    with pytest.raises(InputError, match="not a dataset"):
        merge([tmp_path / "a"], tmp_path / "out")


@pytest.mark.slow
def test_the_samples_publish_in_shards_and_merge_by_day(samples, tailrace, tmp_path):
    home = ["--home", tmp_path / "home"]
    for day in (3, 1, 2):
        shutil.copytree(samples / f"traces/day-{day}", tmp_path / f"home/landing/traces/2026-01-0{day}")
        tailrace("run", "traces", "--partition", f"2026-01-0{day}", "--set", "shards=3", *home)
        manifest = json.loads((tmp_path / f"home/published/traces/2026-01-0{day}/manifest.json").read_text())
        assert [stage["shards"] for stage in manifest["stages"]] == [3, 3, 3]
        assert all(sizes["graphs"] for sizes in manifest["details"]["stores"].values())

    days = ["--from", "2025-12-31", "--to", "2026-01-02", "--score", "2026-01-03"]
    result = tailrace("traces", "merge", *days, "-o", tmp_path / "out", "--accept", "missing-days", *home)

    assert "not published: 2025-12-31" in result.stderr
    assert "renumbered" not in result.stderr
    assert len(graphs(tmp_path / "out", "test")) == sum(
        len(graphs(tmp_path / "home/published/traces/2026-01-03", store)) for store in STORES[:3]
    )


@pytest.mark.slow
def test_any_shards_and_a_resume_give_the_same_bytes(samples):
    check_pipeline(PIPELINE, samples / "traces/day-2", {"write_set_aside": True}, shards=(1, 3))


@pytest.mark.slow
def test_a_feed_of_traces_is_checked_compared_and_merged_by_day(samples, tailrace, tmp_path):
    settings = (
        "feeds: {shop: {pipeline: traces}}\nchecks: {shop: [{figure: drift, max: 0.2, action: warn}]}\n"
    )
    (tmp_path / "tailrace.yaml").write_text(settings)
    home, days = ["--home", tmp_path], ["2026-01-02", "2026-01-03"]
    for day in days:
        shutil.copytree(samples / f"traces/day-{day[-1]}", tmp_path / "landing/shop" / day)
        run = tailrace("run", "shop", "--partition", day, *home)

    found = json.loads(tailrace("traces", "compare", *days, "--feed", "shop", "--json", *home).stdout)
    tailrace(
        "traces", "merge", "--from", days[0], "--to", days[1], "--feed", "shop", "-o", tmp_path / "out", *home
    )

    assert "the likeliest cause is payment" in run.stderr
    assert "warning: drift" in run.stderr
    assert "fraud/Score appeared" in found["services"][0]["reasons"][0]
    assert sum(len(graphs(tmp_path / "out", store)) for store in STORES) == sum(
        len(graphs(tmp_path / "published/shop" / day, store)) for day in days for store in STORES
    )
