"""Failed spans, and spans that an option sets aside, are shown."""

import pandas as pd
import pytest

from tailrace.sdk import InputError
from tailrace.traces import TraceOptions, TraceStore, merge
from tailrace.traces.datasets.tables import read_older_table
from tailrace.traces.pipeline import PIPELINE
from tailrace.traces.store.tree_text import tree_lines
from tests.traces.helpers import as_format_1, call, convert, graphs, span, timings, write_csv


@pytest.fixture
def dataset(tmp_path):
    rows = [*call(1, status=0), span(1, 3, 1, "db/get", status=500), span(1, 4, 1, "pay/charge", status=503)]
    summary = convert(write_csv(tmp_path / "spans.csv", rows + call(2, status=0)), tmp_path / "out")
    return tmp_path / "out", summary


def test_errors_reach_show_the_tables_and_the_report(dataset):
    root, summary = dataset

    with TraceStore(root / "processed/train") as store:
        assert [line.partition("ERROR")[1:] for line in tree_lines(store, 0, "train")][1:] == [
            ("", ""),
            ("ERROR", " in 1"),
            ("ERROR", ""),
        ]
        assert store.spans().query("error")["span_id"].tolist() == [3, 4]
        assert store.nodes()["errors"].tolist() == [0, 1, 1, 0, 0]
    tables = {name: read_older_table(name, root).to_pandas() for name in ("graphs", "operations", "edges")}
    assert tables["graphs"][["store", "errors"]].values.tolist() == [["train", 2], ["train", 0]]
    assert tables["operations"].set_index("service")["errors"].to_dict() == {"web": 0, "db": 1, "pay": 1}
    assert tables["edges"]["errors"].tolist() == [1, 1]
    (errors,) = (section for section in PIPELINE.report(summary) if section.title == "Errors")
    assert errors.rows == [["db", "get", 1, 3, "33.3 %"], ["pay", "charge", 1, 1, "100 %"]]


def test_merging_keeps_errors_and_all_spans_also_where_it_renumbers(dataset, tmp_path):
    convert(write_csv(tmp_path / "other.csv", call(7, "zoo/get")), tmp_path / "other")

    merge([tmp_path / "other", dataset[0]], tmp_path / "merged")

    assert list(map(sorted, timings(tmp_path / "merged")[1:])) == list(map(sorted, timings(dataset[0])))
    spans = pd.read_parquet(tmp_path / "merged/processed/train/all_spans.parquet")
    assert (len(spans), spans["error"].sum()) == (8, 2)


def test_a_store_of_format_1_opens_and_its_errors_are_unknown(dataset, tmp_path):
    root, _ = dataset
    before = graphs(root)
    as_format_1(root)

    merge([root], tmp_path / "merged", TraceOptions(val_share=0, test_share=0))

    assert graphs(root) == graphs(tmp_path / "merged") == before
    assert PIPELINE.tables["graphs"](root)["errors"].to_pylist() == [None, None]


def test_the_output_folder_may_be_the_input_folder_twice(tmp_path):
    write_csv(tmp_path / "spans.csv", call(1))

    assert [convert(tmp_path, tmp_path).rows_in for _ in range(2)] == [2, 2]


def fan(trace, nodes):
    return [span(trace, number, int(number > 1), f"web/op{number}") for number in range(1, nodes + 1)]


def test_the_doubt_names_the_max_nodes_that_keeps_99_percent(tmp_path):
    sizes = [2] * 2000 + [40] * 50 + [45] * 10 + [60]
    spans = write_csv(
        tmp_path / "spans.csv", [row for trace, size in enumerate(sizes) for row in fan(trace, size)]
    )

    assert (
        "max_nodes (32), and were set aside. Set max_nodes to 45 to keep 99 %."
        in convert(spans, tmp_path / "out").doubts[0].message
    )
    for max_nodes, keeps in ((44, False), (45, True)):
        summary = convert(spans, tmp_path / "out", max_nodes=max_nodes)
        assert (summary.rows_out >= 0.99 * summary.rows_in) == keeps


def test_a_deep_graph_is_measured_whole_and_an_empty_result_gives_the_value(tmp_path):
    chain = [span(1, number, number - 1, "web/op") for number in range(1, 1201)]

    with pytest.raises(InputError, match="Set max_nodes to 1200"):
        convert(write_csv(tmp_path / "spans.csv", chain), tmp_path / "out")


@pytest.mark.parametrize(
    ("rows", "options", "advice"),
    [
        (fan(2, 3), {"min_nodes": 4}, "set min_nodes to 3"),
        ([span(2, 2, 9, "web/op")], {"orphans": "drop"}, "Set orphans to keep or reattach"),
        (
            [span(2, 1, 0, "web/op"), span(2, 2, 1, "web/op", label=1)],
            {"mixed_labels": "drop"},
            "Set mixed_labels",
        ),
    ],
)
def test_other_options_that_set_much_aside_are_named(rows, options, advice, tmp_path):
    summary = convert(write_csv(tmp_path / "spans.csv", fan(1, 5) + rows), tmp_path / "out", **options)

    assert advice in " ".join(summary.warnings)


def test_a_very_deep_trace_is_shown_in_short_lines(tmp_path):
    chain = [span(1, number, number - 1, "web/op") for number in range(1, 501)]
    convert(write_csv(tmp_path / "spans.csv", chain), tmp_path / "out", max_nodes=500)

    with TraceStore(tmp_path / "out/processed/train") as store:
        lines = list(tree_lines(store, 0, "train"))

    assert (len(lines), lines[-1].split()[:3]) == (501, ["[depth", "499]", "web/op"])
    assert max(map(len, lines)) < 200


def test_show_finds_a_trace_that_was_set_aside(tailrace, tmp_path):
    rows = [row | {"status": 500 * (row["spanId"] == 3)} for row in call(1) + fan(171, 3)]
    convert(write_csv(tmp_path / "spans.csv", rows), tmp_path / "out", max_nodes=2)

    assert tailrace("traces", "show", tmp_path / "out", "ab").stdout.splitlines() == [
        f"trace {171:032x}, set aside, 2026-01-01 00:00:00",
        "web/op1     +0.0 ms  1 ms",
        "├─ web/op2  +0.0 ms  1 ms",
        "└─ web/op3  +0.0 ms  1 ms  ERROR",
    ]
