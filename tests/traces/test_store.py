"""The SQL tables and the reader."""

import pickle
import random
import sqlite3
import sys
from contextlib import closing

import cramjam
import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from benchmarks.peers import traces_plain as plain
from tailrace.sdk.errors import InputError
from tailrace.traces import TraceStore, csv_to_db
from tailrace.traces.graphs.pickling import unpickle_own
from tailrace.traces.graphs.recovery import forest_of
from tailrace.traces.graphs.unpickling import BadGraph, unpickle_graph
from tailrace.traces.store.schema import schema_sql
from tailrace.traces.store.writer import SCHEMA_FILE
from tests.traces.helpers import (
    ACCEPTING,
    OPERATIONS,
    SERVICES,
    call,
    canonical,
    contents,
    convert,
    messy_rows,
    packed,
    span,
    store_of,
    write_csv,
    write_maps,
)


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    for name, module in plain.stand_in_modules().items():
        monkeypatch.setitem(sys.modules, name, module)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("a ?#%20'é")
    write_csv(root / "train.csv", messy_rows(1))
    write_maps(root, SERVICES, OPERATIONS)
    csv_to_db(root, root, "train", ACCEPTING)
    return root


def plain_graphs():
    return list(plain.graphs_of(messy_rows(1), SERVICES, OPERATIONS))


def test_the_stored_sql_is_what_sqlalchemy_makes_of_the_tables():
    assert SCHEMA_FILE.read_text().strip() == schema_sql()


def test_sql_finds_traces_by_structure_and_by_call(tmp_path):
    rows = [*call(1, duration=2), *call(255, duration=4, start=61), span(255, 3, 1, "db/get", 62, 9.0)]
    convert(write_csv(tmp_path / "spans.csv", rows + call(3, "x'); --/y")), tmp_path)
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/processed/train/_bytes.db")

    with engine.connect() as database:

        def query(text):
            return list(map(tuple, database.exec_driver_sql(text)))

        assert query(
            "SELECT trace_id, start, latency, nodes, spans, structure FROM graphs WHERE key = 1"
        ) == [("0" * 30 + "ff", "2026-01-01 00:01:01.000000", 1.0, 2, 3, "2:1:1,2")]
        assert query("SELECT caller_operation, callee_service, calls, mean_latency FROM edges") == [
            ("home", "db", 3, 5.0),
            ("home", "x'); --", 1, 1.0),
        ]
        assert query("SELECT key FROM graph_edges WHERE callee_service = 'db'") == [(0,), (1,)]
        assert query("SELECT structure, graphs FROM structures") == [("2:1:1,2", 2), ("2:1:2,3", 1)]
    engine.dispose()


def test_operation_figures_agree_with_pandas(dataset):
    with TraceStore(dataset / "processed/train") as store:
        table, nodes = store.operations(), store.nodes().groupby("operation_id")

    latencies = nodes["avg_latency"]
    assert table["spans"].tolist() == nodes["span_count"].sum().tolist()
    assert table["max_latency"].tolist() == nodes["max_latency"].max().tolist()
    np.testing.assert_allclose(table["mean_latency"], latencies.mean())
    np.testing.assert_allclose(table["std_latency"], latencies.std(ddof=0))
    for percent in (50, 99):
        exact = latencies.apply(np.percentile, percent, method="inverted_cdf")
        np.testing.assert_allclose(table[f"p{percent}_latency"], exact, rtol=1e-3)


def test_a_store_is_a_sequence_and_reading_it_changes_nothing(dataset):
    before, wanted = contents(dataset), list(map(canonical, plain_graphs()))

    with TraceStore(dataset / "processed/train") as store:
        assert [graph.as_dict() for graph in store] == wanted
        assert (len(store), store[-1].as_dict()) == (len(wanted), wanted[-1])
        trace = wanted[3]["trace_id"]
        assert store.find(tuple(trace)) == [
            key for key, graph in enumerate(wanted) if graph["trace_id"] == trace
        ]
        with pytest.raises(IndexError):
            store[len(wanted)]
    assert contents(dataset) == before


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_a_store_pickled_by_python_gives_the_same_frames(protocol, dataset, tmp_path):
    plain.write_store(tmp_path / "_bytes.db", plain_graphs(), protocol)

    with (
        TraceStore(dataset / "processed/train") as ours,
        TraceStore(tmp_path, dataset / "id_manager") as theirs,
    ):
        assert list(theirs) == list(ours)
        assert theirs.stats() == ours.stats()
        for frame in ("graphs", "nodes", "spans", "edges"):
            pd.testing.assert_frame_equal(getattr(theirs, frame)(), getattr(ours, frame)())


def test_a_graph_of_many_frames_and_memo_entries_is_read(tmp_path):
    rows = [span(1, n, min(1, n - 1), "a/x", nanosecond=n * 1000) for n in range(1, 15_001)]
    (graph,) = plain.graphs_of(rows, SERVICES, OPERATIONS)

    for protocol in (3, 4):
        assert unpickle_graph(pickle.dumps(graph, protocol)).as_dict() == canonical(graph)


def test_an_empty_store_gives_empty_frames(tmp_path):
    convert(write_csv(tmp_path / "spans.csv", call(1)), tmp_path)

    with TraceStore(tmp_path / "processed/val") as store:
        assert [len(getattr(store, name)()) for name in ("graphs", "nodes", "spans", "edges")] == [0] * 4


@pytest.mark.parametrize("version", [None, 0, 1])
def test_older_graphs_are_brought_up_to_date(version):
    graph = plain_graphs()[0]
    graph.root.scores, graph.version = [0.5], version
    del graph.root.anomaly
    if version is None:
        del graph.version

    loaded = unpickle_graph(pickle.dumps(graph))

    assert (loaded.version, loaded.root.anomaly, loaded.root.scores) == (2, None, [0.5] if version else None)


def test_a_store_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            import os

            return os.mkdir, (str(tmp_path / "made"),)

    with TraceStore(store_of(tmp_path, packed(pickle.dumps(MakesAFolder())))) as store:
        for read in (lambda: store[0], store.nodes):
            with pytest.raises(
                InputError, match=r"key 0: the graph refers to 'posix\.mkdir', which is not allowed"
            ):
                read()
    assert not (tmp_path / "made").exists()


def test_a_node_that_is_its_own_child_is_refused():
    graph = plain_graphs()[0]
    graph.root.children.append(graph.root)

    with pytest.raises(BadGraph, match="tree"):
        unpickle_graph(pickle.dumps(graph))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("DELETE FROM data WHERE key = 1", "keys do not run from 0"),
        ("UPDATE data SET value = substr(value, 1, 99)", "key 0: the graph is damaged"),
        ("UPDATE data SET value = x'ffffffff0f00'", "impossible size"),
        ("UPDATE data SET value = NULL", "the graph is missing"),
        ("ALTER TABLE data RENAME TO other", "no table called data"),
        ("PRAGMA user_version = 3", "Upgrade Tailrace"),
    ],
)
def test_a_damaged_store_is_refused(damage, message, dataset, tmp_path):
    (tmp_path / "_bytes.db").write_bytes((dataset / "processed/train/_bytes.db").read_bytes())
    with closing(sqlite3.connect(tmp_path / "_bytes.db")) as database, database:
        database.execute(damage)

    with pytest.raises(InputError, match=message), TraceStore(tmp_path) as store:
        list(store)


def test_opening_an_empty_folder_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="not a store"):
        TraceStore(tmp_path)
    assert not list(tmp_path.iterdir())


def mutations(whole, count):
    rng = random.Random(count)
    for _ in range(count):
        data = bytearray(whole)
        for _ in range(rng.choice([1, 1, 4])):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([1, 1, 1, 0, 9])] = bytes(
                [rng.choice([rng.randrange(256), *whole[:: at + 1]])]
            )
        yield bytes(data)


def test_damaged_pickles_raise_only_our_error_and_both_loaders_agree(tmp_path):
    convert(write_csv(tmp_path / "spans.csv", call(1)), tmp_path)
    with closing(sqlite3.connect(tmp_path / "processed/train/_bytes.db")) as database:
        ours = bytes(cramjam.snappy.decompress_raw(database.execute("SELECT value FROM data").fetchone()[0]))
    theirs = pickle.dumps(next(plain.graphs_of(call(1), {"web": 1, "db": 2}, {"web/home": 1, "db/get": 2})))
    refused = quick = 0

    for data in [*mutations(ours, 1500), *mutations(theirs, 2500)]:
        own = unpickle_own([data])
        try:
            graph = unpickle_graph(data)
            graph.as_dict()
            forest = forest_of(graph)
        except BadGraph:
            refused += 1
            assert own is None
        else:
            quick += own is not None
            assert own is None or (own.nodes.tobytes(), own.spans.tobytes()) == (
                forest.nodes.tobytes(),
                forest.spans.tobytes(),
            )

    assert refused > 2000 and quick > 50


def test_a_damaged_sqlite_file_raises_only_our_error(dataset, tmp_path):
    whole, rng, refused = (dataset / "processed/train/_bytes.db").read_bytes(), random.Random(0), 0
    used = [at for at in range(0, len(whole), 16) if any(whole[at : at + 16])]
    for _ in range(60):
        at = rng.choice(used)
        (tmp_path / "_bytes.db").write_bytes(whole[:at] + rng.randbytes(16) + whole[at + 16 :] * (at % 7 > 0))
        try:
            with TraceStore(tmp_path) as store:
                store.stats(), store.graphs(), store.spans()
        except InputError:
            refused += 1

    assert refused > 10
