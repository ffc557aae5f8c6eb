"""The same graphs as TraceVAE's preprocessor: on its own output, and against its rules written plainly."""

import json
import pickle
import shutil
import sqlite3
import sys
from contextlib import closing

import cramjam
import pytest

from benchmarks.peers import traces_plain as plain
from tailrace.config.workspace import Workspace
from tailrace.plan.recipes import Request
from tailrace.runner.advance import run_partition
from tailrace.traces import TraceOptions, TraceStore, csv_to_db, preprocess
from tests.traces.helpers import (
    ACCEPTING,
    OPERATIONS,
    SERVICES,
    STORES,
    canonical,
    contents,
    graphs,
    messy_rows,
    span,
    write_csv,
    write_maps,
)


def expected(folder, store):
    return [json.loads(line) for line in (folder / "expected" / f"{store}.jsonl").read_text().splitlines()]


def test_sample_equals_tracevae(reference_data, tmp_path):
    preprocess(reference_data / "traces/sample", tmp_path)

    for store in STORES:
        assert graphs(tmp_path, store) == expected(reference_data / "traces/sample", store)


def test_dump_of_tricky_is_byte_for_byte_tracevaes(reference_data, tailrace, tmp_path):
    tricky = reference_data / "traces/tricky"
    shutil.copytree(tricky / "id_manager", tmp_path / "id_manager")
    shutil.copy(tricky / "test.csv", tmp_path / "train.csv")
    csv_to_db(tmp_path, tmp_path / "out", "train", ACCEPTING)

    for store in (tmp_path / "out/processed/train", tricky / "store"):
        assert tailrace("traces", "dump", store).stdout == (tricky / "expected/train.jsonl").read_text()


@pytest.mark.slow
def test_reference_folders_publish_as_they_lie(reference_data, tmp_path):
    for name, stores in (("sample", STORES), ("tricky", STORES[2:])):
        folder = reference_data / "traces" / name
        run = run_partition(
            Workspace(tmp_path),
            "traces",
            Request(name, folder, options={"shards": 3, "accept": ["all"] if name == "tricky" else []}),
        )

        for store in stores:
            assert graphs(run.versions.path, store) == expected(folder, store)


def test_every_row_of_tricky_is_accounted_for(reference_data, tmp_path):
    tricky = reference_data / "traces/tricky"
    summary = csv_to_db(tricky, tmp_path, "test", ACCEPTING)

    for store in STORES[2:]:
        assert graphs(tmp_path, store) == expected(tricky, store)
    assert (summary.rows_in, summary.rows_out) == (212, 164)
    reasons = {reason: count for reason, count in summary.set_aside.items() if count}
    assert reasons == {
        "database_row": 3,
        "unknown_operation": 3,
        "duplicate": 1,
        "cycle": 5,
        "too_small": 3,
        "too_large": 33,
    }


@pytest.fixture
def messy(tmp_path, request):
    seed = getattr(request, "param", 0)
    rows = {name: messy_rows(f"{name}{seed}") for name in ("train", "val", "test")}
    for name in rows:
        write_csv(tmp_path / "in" / f"{name}.csv", rows[name])
    write_maps(tmp_path / "in", SERVICES, OPERATIONS)
    return rows


def plain_graphs(rows, store, **limits):
    label = STORES[2:].index(store) if "test" in store else None
    return plain.graphs_of(rows[store.partition("-")[0]], SERVICES, OPERATIONS, label, **limits)


SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 16))]


@pytest.mark.parametrize("messy", SEEDS, indirect=True)
def test_messy_traces_equal_the_plain_rules(messy, tmp_path, request):
    seed = request.node.callspec.params["messy"]
    limits = [{}, {"min_nodes": 1, "max_nodes": 500}, {"min_nodes": 3, "max_nodes": 6}][seed % 3]
    resources = {"shards": 1 + seed % 4, "memory": ["300K", "1G"][seed % 2], "threads": 1 + seed // 3 % 2}

    summary = preprocess(
        tmp_path / "in", tmp_path / "out", TraceOptions(accept=["all"], **limits, **resources)
    )

    wanted = {store: list(map(canonical, plain_graphs(messy, store, **limits))) for store in STORES}
    assert all(wanted.values())
    assert {store: graphs(tmp_path / "out", store) for store in STORES} == wanted
    assert summary.rows_in == sum(map(len, messy.values()))
    assert summary.rows_out == sum(n["span_count"] for gs in wanted.values() for g in gs for n in g["nodes"])


def test_files_are_identical_for_any_shards_threads_and_memory(messy, tmp_path):
    settings = [
        {},
        {"shards": 7, "threads": 1},
        {"memory": "400K", "threads": 3},
        {"shards": 2, "memory": "1M"},
    ]
    results = []
    for number, resources in enumerate(settings):
        summary = preprocess(
            tmp_path / "in",
            tmp_path / str(number),
            TraceOptions(accept=["all"], write_set_aside=True, **resources),
        )
        results.append((summary, contents(tmp_path / str(number))))

    assert all(result == results[0] for result in results)


def same_objects(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            same_objects(*pair)
    elif type(ours) in plain.CLASSES.values():
        same_objects(*([getattr(side, slot) for slot in side.__slots__] for side in (ours, theirs)))
    else:
        assert ours == theirs


def test_plain_pickle_gives_the_objects_that_tracevae_expects(messy, tmp_path, monkeypatch):
    for name, module in plain.stand_in_modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    preprocess(tmp_path / "in", tmp_path / "out", ACCEPTING)

    for store in STORES:
        with closing(sqlite3.connect(tmp_path / "out/processed" / store / "_bytes.db")) as database:
            rows = database.execute('SELECT "key", "value" FROM "data" ORDER BY 1').fetchall()
        assert [key for key, _ in rows] == list(range(len(rows)))
        loaded = [pickle.loads(bytes(cramjam.snappy.decompress_raw(value))) for _, value in rows]
        same_objects(loaded, list(plain_graphs(messy, store)))


def test_deep_wide_and_long_graphs_have_no_limit_but_the_option(tmp_path):
    chain = [span(1, n, n - 1, "a/x") for n in range(1, 1501)]
    fan = [span(2, n, min(1, n - 1), "a/y", duration=n / 7) for n in range(1, 3001)]
    ages = [
        span(3, 1, 0, "a/x", startTime="0001-01-01 00:00:00"),
        span(3, 2, 1, "a/y", startTime="9999-12-31 23:59:59"),
    ]
    write_csv(tmp_path / "train.csv", chain + fan + ages)
    write_maps(tmp_path, SERVICES, OPERATIONS)

    csv_to_db(tmp_path, tmp_path / "out", "train", TraceOptions(max_nodes=1500))

    wanted = plain.graphs_of(chain + fan + ages, SERVICES, OPERATIONS, max_nodes=1500)
    assert graphs(tmp_path / "out") == list(map(canonical, wanted))
    with TraceStore(tmp_path / "out/processed/train") as store:
        assert store.graphs()["depth"].tolist() == [1499, 1, 1]
