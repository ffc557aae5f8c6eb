import re

import pytest

from tailrace import pods
from tailrace.pods.pipeline import PIPELINE
from tailrace.sdk.report.page import write_report
from tailrace.sdk.summary import Chart, Table
from tests.pods.lists import FULL, NODES, PODS, SHORT, SPOT_JOBS
from tests.reports import body_of, drawn_charts


def titles(summary, kind):
    return [section.title for section in PIPELINE.report(summary) if isinstance(section, kind)]


def test_totals_and_capacity(convert):
    summary = convert(PODS, NODES).summary

    assert summary.figures == {
        "pods": 4,
        "gpus_requested": 3.25,
        "nodes": 3,
        "gpus_in_nodes": 10,
        "pods_that_fit_no_node": 0,
    }
    [record] = summary.details["pod_lists"]
    assert record["requested"] == {"gpus": 3.25, "cpu_cores": 15, "memory_gib": 7}
    assert record["capacity"] == {"gpus": 10, "cpu_cores": 112, "memory_gib": 224}


def test_demand_is_the_peak_within_each_step(convert):
    demand = convert(PODS).summary.chart_data["pods"]["demand"]

    gpus, cores = (dict(zip(demand["seconds"], demand[key], strict=True)) for key in ("gpus", "cpu_cores"))
    assert [gpus[second] for second in (30, 45, 90, 240, 255, 405, 3600)] == [0, 0.25, 2.25, 2.25, 2, 0, 0]
    # `plain` leaves at the moment when `pair` comes, so the two never count together.
    assert max(cores.values()) == 10


def test_mix_and_durations(convert):
    points = convert(PODS).summary.chart_data["pods"]

    assert {k: n for k, n in points["gpu_shares"].items() if n} == {"none": 1, "up to ¼": 1, "1": 1, "2": 1}
    assert points["gpu_models"] == {"T4": 2, "V100": 1, "any": 1}
    assert (points["waiting"][::50], points["running"][::50]) == ([0, 10, 20], [90, 180, 300])


def test_every_worker_of_a_job_counts(convert):
    points = convert(SPOT_JOBS).summary.chart_data["pods"]

    assert max(points["demand"]["gpus"]) == 24.5
    assert points["gpu_models"] == {"H800": 3, "A10": 1}
    assert (points["running"][25], points["running"][26]) == (60, 90)


@pytest.mark.parametrize(
    ("pod_list", "charts"), [(SHORT + "a,1,1,1,9,\n", ["GPUs per pod", "GPU models asked for"]), (FULL, [])]
)
def test_charts_without_data_are_left_out(convert, pod_list, charts):
    assert titles(convert(pod_list).summary, Chart) == charts


def test_the_report_draws_every_chart_and_keeps_names_as_text(tmp_path):
    (tmp_path / "<img src=x>.csv").write_text(PODS.replace("V100|", "<script>|"))
    (tmp_path / "nodes.csv").write_text(NODES)
    summary = pods.convert(tmp_path, tmp_path / "out", pods.PodsOptions(qos=["LS"]))

    assert write_report(tmp_path / "report.html", PIPELINE, summary) == []

    drawn = drawn_charts(tmp_path / "report.html")
    assert len(drawn) == 7
    assert "capacity of nodes" in drawn["GPUs requested over time"]
    assert titles(summary, Table) == ["Pod lists", "Requests against capacity", "Node lists", "Shaping"]
    assert "<script>" in drawn["GPU models asked for"]
    assert not re.search("<script|<img src=x", body_of(tmp_path / "report.html"))
