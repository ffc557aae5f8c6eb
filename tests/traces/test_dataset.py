"""Ids, latency ranges, splits, labels, and the spans set aside."""

import random

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.sdk.errors import InputError, UsageError
from tailrace.traces import TraceOptions, csv_to_db, preprocess
from tailrace.traces.graphs import splitting
from tailrace.traces.ids import yaml_files
from tests.traces.helpers import (
    ACCEPTING,
    STORES,
    by_name,
    call,
    contents,
    convert,
    graphs,
    span,
    trace_numbers,
    write_csv,
    write_maps,
)

MAPS = {"web": 4, "db": 2}, {"web/home": 7, "db/get": 3}


def manager(root, name):
    """As TraceVAE reads it."""
    return yaml.safe_load((root / "id_manager" / f"{name}.yml").read_bytes())


@pytest.fixture
def split_folder(tmp_path):
    folder = tmp_path / "in"
    write_csv(folder / "train.csv", [row for n in range(1, 201) for row in call(n, duration=n)])
    write_csv(folder / "val.csv", call(1, "cache/get", 5))
    write_csv(folder / "test.csv", call(1) + call(2, "aaa/new", label=1) + call(3, duration=9e6, label=2))
    return folder


def test_ids_are_made_from_training_first_and_by_name(split_folder, tmp_path):
    preprocess(split_folder, tmp_path / "out")

    assert manager(tmp_path / "out", "service_id") == {"": 0, "db": 1, "web": 2, "aaa": 3, "cache": 4}
    operations = {"": 0, "db/get": 1, "web/home": 2, "aaa/new": 3, "cache/get": 4}
    assert manager(tmp_path / "out", "operation_id") == operations


def test_latency_ranges_come_from_training_and_cover_every_split(split_folder, tmp_path):
    preprocess(split_folder, tmp_path / "out")

    ranges = manager(tmp_path / "out", "latency_range")
    assert ranges[1] == pytest.approx({"mean": 100.5, "p99": 198, "std": np.std(range(200))})
    assert ranges[4] == {"mean": 5.0, "p99": 5.0, "std": 5.0}
    assert sorted(ranges) == [1, 2, 3, 4]


@pytest.mark.parametrize(("mean", "kept"), [(1.0, False), (2.5, True)])
def test_given_ranges_are_kept_unless_they_are_placeholders(mean, kept, split_folder, tmp_path):
    write_maps(split_folder, *MAPS)
    ranges = {3: {"mean": mean, "p99": 3.0, "std": 1.0}, 7: {"mean": 1.0, "p99": 3.0, "std": 1.0}}
    (split_folder / "id_manager/latency_range.yml").write_text(yaml.dump(ranges))
    before = contents(split_folder)

    preprocess(split_folder, tmp_path / "out", ACCEPTING)

    assert manager(tmp_path / "out", "latency_range")[3]["mean"] == (mean if kept else 100.5)
    assert manager(tmp_path / "out", "operation_id") == {"": 0, **MAPS[1]}
    assert contents(split_folder) == before


def test_writing_into_the_input_folder_leaves_its_id_manager_alone(split_folder):
    write_maps(split_folder, *MAPS)
    (split_folder / "id_manager/latency_range.yml").write_text("3: {mean: 1, std: 1}\n7: {mean: 1, std: 1}\n")
    before = contents(split_folder)

    summary = preprocess(split_folder, split_folder, ACCEPTING)

    assert before.items() < contents(split_folder).items()
    assert any("placeholders" in warning for warning in summary.warnings)


def test_one_file_at_a_time_keeps_the_earlier_ids_and_ranges(split_folder, tmp_path):
    for name in ("train", "val", "test"):
        csv_to_db(split_folder, tmp_path / "steps", name)
    preprocess(split_folder, tmp_path / "once")

    for store in STORES:
        assert by_name(tmp_path / "steps", store) == by_name(tmp_path / "once", store)
    assert list(manager(tmp_path / "steps", "operation_id")) == [
        "",
        "db/get",
        "web/home",
        "cache/get",
        "aaa/new",
    ]
    assert manager(tmp_path / "steps", "latency_range")[1]["mean"] == 100.5


def test_maps_that_disagree_with_the_other_stores_are_refused(split_folder, tmp_path):
    csv_to_db(split_folder, tmp_path / "out", "train")
    write_maps(split_folder, *MAPS)

    with pytest.raises(InputError, match="disagree with the input's"):
        csv_to_db(split_folder, tmp_path / "out", "test")


def test_only_the_name_test_or_the_option_makes_a_test_file(split_folder, tmp_path):
    (split_folder / "test.csv").rename(split_folder / "latest.csv")

    plain = csv_to_db(split_folder, tmp_path / "plain", "latest")
    labelled = csv_to_db(split_folder, tmp_path / "labelled", "latest", test=True)

    assert [path.name for path in (tmp_path / "plain/processed").iterdir()] == ["latest"]
    assert "Add --test" in plain.warnings[-1]
    assert list(labelled.details["stores"]) == STORES[2:]
    with pytest.raises(UsageError, match="cannot name a store"):
        csv_to_db(split_folder, tmp_path / "out", "../latest")


@pytest.mark.parametrize("has_maps", [True, False])
def test_unknown_operations_are_counted_and_dropped_extended_or_refused(has_maps, split_folder, tmp_path):
    if has_maps:
        write_maps(split_folder, *MAPS)

    dropped = preprocess(
        split_folder, tmp_path / "drop", TraceOptions(unknown_operations="drop", accept=["lost-anomalies"])
    )
    extended = preprocess(split_folder, tmp_path / "extend", TraceOptions(unknown_operations="extend"))

    assert dropped.details["unknown_operations"] == {"aaa/new": 1, "cache/get": 1}
    assert (dropped.set_aside["unknown_operation"], dropped.set_aside["too_small"]) == (2, 2)
    assert extended.rows_out == extended.rows_in
    assert manager(tmp_path / "extend", "operation_id")["aaa/new"] == (8 if has_maps else 3)
    with pytest.raises(InputError, match=r"test.csv, line 5: the operation 'aaa/new' is not in"):
        preprocess(split_folder, tmp_path / "fail", TraceOptions(unknown_operations="fail"))


def test_an_empty_result_gives_its_reason_and_keeps_the_old_dataset(split_folder, tmp_path):
    preprocess(split_folder, tmp_path / "out")
    before = contents(tmp_path / "out")
    write_maps(split_folder, {}, {})

    with pytest.raises(InputError, match=r"no graph is left.*408 unknown operation.*Check the id maps"):
        preprocess(split_folder, tmp_path / "out")
    assert contents(tmp_path / "out") == before


def test_a_missing_split_file_is_an_error(split_folder, tmp_path):
    (split_folder / "val.csv").unlink()

    with pytest.raises(InputError, match=r"no val\.csv here"):
        preprocess(split_folder, tmp_path / "out")


def test_a_copy_beside_a_split_file_is_not_read_but_named(split_folder, tmp_path):
    write_csv(split_folder / "train.old.csv", call(999))

    summary = preprocess(split_folder, tmp_path / "out")

    assert 999 not in trace_numbers(tmp_path / "out")
    assert any("train.old.csv" in warning for warning in summary.warnings)


def test_names_that_share_an_operation_key_are_warned_of(tmp_path):
    rows = [span(1, 1, 0, "a/b/c"), span(1, 2, 1, "a/c", serviceName="a/b")]

    summary = convert(write_csv(tmp_path / "spans.csv", rows), tmp_path / "out")

    assert any("share a key" in warning and "a/b/c" in warning for warning in summary.warnings)


@pytest.mark.parametrize("other", ["Café/get", "café/get ", "cafe\u0301/get"])
def test_names_that_look_alike_stay_apart_with_a_warning(other, tmp_path):
    summary = convert(
        write_csv(tmp_path / "spans.csv", call(1, "café/get") + call(2, other)), tmp_path / "out"
    )

    assert summary.figures["operations"] == 3
    assert any("differ only in spelling" in warning for warning in summary.warnings)


@pytest.fixture
def export(tmp_path):
    """Trace n starts at second n, and its child a minute later."""
    rows = [span(n, 1, 0, "web/home", n) for n in range(300)] + [
        span(n, 2, 1, "db/get", n + 60) for n in range(300)
    ]
    random.Random(0).shuffle(rows)
    write_csv(tmp_path / "in/a.csv", rows[:250])
    write_csv(tmp_path / "in/b.csv", rows[250:])
    return tmp_path / "in"


def test_an_export_is_split_by_whole_trace_in_time(export, tmp_path):
    summary = preprocess(export, tmp_path / "out", TraceOptions(val_share=0.2, shards=2))

    assert summary.rows_out == 600
    found = [sorted(trace_numbers(tmp_path / "out", store)) for store in STORES[:3]]
    assert found == [list(range(210)), list(range(210, 270)), list(range(270, 300))]


def test_a_sampled_split_in_time_is_the_same_for_any_shards(export, tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "SAMPLE_TRACES", 50)

    for shards in (1, 2):
        preprocess(export, tmp_path / str(shards), TraceOptions(shards=shards, memory="50K"))

    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert max(trace_numbers(tmp_path / "1")) < min(trace_numbers(tmp_path / "1", "val"))


def test_the_split_by_hash_follows_its_seed_and_not_the_other_traces(export, tmp_path):
    def tested(source, seed):
        convert(source, tmp_path / "out", split_by="hash", test_share=0.3, seed=seed, min_nodes=1)
        return set(trace_numbers(tmp_path / "out", "test"))

    whole, part = tested(export, 1), tested(export / "a.csv", 1)

    assert 65 < len(whole) < 115
    assert part == whole & set(pd.read_csv(export / "a.csv")["traceIdLow"])
    assert tested(export, 2) != whole


@pytest.mark.parametrize(
    "text",
    [
        "traceId,label\n05,drop\n0000000000000000000000000000000A,latency\nffff,drop\n",
        "Label;Trace ID High;trace_id_low\n1;0;5\nLatency;0;10\n2;1;1\n",
    ],
)
def test_labelled_traces_go_to_the_anomaly_stores(text, export, tmp_path):
    (export / "labels.csv").write_text(text)

    summary = convert(export, tmp_path / "out")

    assert [trace_numbers(tmp_path / "out", store) for store in STORES[3:]] == [[5], [10]]
    assert graphs(tmp_path / "out", "test-drop")[0]["data"] == {"is_anomaly": True, "anomaly_type": "drop"}
    assert len(graphs(tmp_path / "out")) == 298
    assert any("1 of 3 labelled traces" in warning for warning in summary.warnings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("traceId,label\n5,slow\n", "line 2, column label: 'slow' is not drop"),
        ("traceId,label\n1.2E+18,drop\n", "line 2, column traceId: .*not a trace id"),
        ("traceId,label\n5,drop\n5,latency\n", "two different labels"),
    ],
)
def test_a_bad_label_file_is_refused(text, message, export, tmp_path):
    (tmp_path / "incidents.csv").write_text(text)

    with pytest.raises(InputError, match=message):
        convert(export, tmp_path / "out", labels=str(tmp_path / "incidents.csv"))


@pytest.mark.parametrize(
    ("orphans", "trees", "set_aside"),
    [
        ("keep", [[1, 2], [4, 5], [6, 7]], 0),
        ("drop", [[1, 2]], 4),
        ("reattach", [[1, 2, 6, 4, 7, 5]], 0),
    ],
)
def test_orphans_are_counted_and_kept_dropped_or_reattached(orphans, trees, set_aside, tmp_path):
    parents = {1: 0, 2: 1, 3: 2, 4: 3, 5: 4, 6: 99, 7: 6}
    rows = [span(1, n, parent, f"s/{n}", DBhash=int(n == 3)) for n, parent in parents.items()]

    summary = convert(write_csv(tmp_path / "spans.csv", rows), tmp_path / "out", orphans=orphans)

    assert [[node["spans"][0][0] for node in g["nodes"]] for g in graphs(tmp_path / "out")] == trees
    assert (summary.details["orphans"], summary.set_aside["orphan"]) == (2, set_aside)


@pytest.mark.parametrize(("policy", "sizes"), [("split", [4, 2]), ("whole", [2, 4]), ("drop", [2, 0])])
def test_a_trace_with_mixed_labels_is_split_kept_whole_or_dropped(policy, sizes, tmp_path):
    rows = [*call(1), *call(2), span(2, 3, 2, "a/b", label=2), span(2, 4, 3, "a/c", label=2)]
    write_csv(tmp_path / "test.csv", rows)

    summary = csv_to_db(tmp_path, tmp_path / "out", "test", TraceOptions(mixed_labels=policy, accept=["all"]))

    assert [summary.details["stores"][store]["spans"] for store in ("test", "test-latency")] == sizes
    assert summary.details["mixed_label_traces"] == 1


def test_the_rows_set_aside_are_written_with_their_reasons(tmp_path):
    rows = [
        *call(1),
        *call(1),
        span(1, 3, 1, "db/x", DBhash=1),
        span(2, 1, 1, "a/loop"),
        span(3, 1, 0, "=a/lone"),
    ]

    convert(write_csv(tmp_path / "spans.csv", rows), tmp_path / "out", write_set_aside=True)

    aside = pd.read_parquet(tmp_path / "out/set_aside.parquet")
    assert aside[["file", "place", "reason", "serviceName"]].to_numpy().tolist() == [
        ["spans.csv", 2, "duplicate", "web"],
        ["spans.csv", 3, "duplicate", "db"],
        ["spans.csv", 6, "database_row", "db"],
        ["spans.csv", 7, "cycle", "a"],
        ["spans.csv", 8, "too_small", "=a"],
    ]
    assert convert(tmp_path / "out/set_aside.parquet", tmp_path / "again").rows_out == 2


YAML_WORDS = st.sampled_from(
    ["1", "007", "no", "null", "~", "a: b", "#x", "it's", " x ", "1e3", "a\nb", "x" * 2000]
)


@settings(max_examples=60)
@given(st.dictionaries(YAML_WORDS | st.text(), st.integers(0, 2**30), max_size=5), st.floats(-1e30, 1e30))
def test_id_files_mean_the_same_to_us_and_to_a_yaml_library(tmp_path_factory, ids, figure):
    path, ranges = tmp_path_factory.getbasetemp() / "ids.yml", {3: {"mean": figure, "p99": 2.5, "std": 1e-7}}

    for value, write, read in (
        (ids, yaml_files.write_map, yaml_files.read_map),
        (ranges, yaml_files.write_ranges, yaml_files.read_ranges),
    ):
        write(path, value)
        assert yaml.safe_load(path.read_bytes()) == read(path) == value
        path.write_text(yaml.dump(value))
        assert read(path) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: 1\nb: -2\n", "key 'b': '-2' is not an id"), ("a: 1\na: 2\n", "line 2: the key 'a' appears twice")],
)
def test_a_bad_id_map_is_refused(text, message, split_folder, tmp_path):
    write_maps(split_folder, *MAPS)
    (split_folder / "id_manager/service_id.yml").write_text(text)

    with pytest.raises(InputError, match=f"service_id.yml, {message}"):
        preprocess(split_folder, tmp_path / "out")
