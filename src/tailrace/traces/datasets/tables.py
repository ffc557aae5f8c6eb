"""A dataset's tables for `tailrace query`. They cover every span, also those set aside."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from tailrace.sdk.arrays import NONE, Array
from tailrace.sdk.arrow import find_pairs, to_arrow
from tailrace.sdk.storage.locations import Location
from tailrace.traces.ids.vocabulary import Vocabulary
from tailrace.traces.layout import SET_ASIDE, STORES, TABLES, store_path
from tailrace.traces.spans import BUILT_SPAN, NO_STORE, REASONS, STORED, possible_durations
from tailrace.traces.store import parquet
from tailrace.traces.store.graph_rows import GRAPH_COLUMNS, root_columns
from tailrace.traces.store.latencies import FIGURES

_METADATA = {parquet.VERSION_KEY: "1"}
_GRAPHS = pa.schema({"store": pa.string(), **GRAPH_COLUMNS, SET_ASIDE: pa.string()}, _METADATA)


@contextmanager
def graphs_writer(root: Location, store: str) -> Iterator[Callable[[Mapping[str, pa.Array]], None]]:
    """Yield a function that takes columns of the table `graphs`, for one of STORES or for SET_ASIDE."""

    def add(columns: Mapping[str, pa.Array]) -> None:
        count = len(columns["trace_id"])
        if store != SET_ASIDE:
            columns = {"store": parquet.texts([store]).take(to_arrow(np.zeros(count, np.int32))), **columns}
        full = [
            columns[field.name] if field.name in columns else pa.nulls(count, field.type) for field in _GRAPHS
        ]
        write(pa.Table.from_arrays(full, schema=_GRAPHS))

    with parquet.parquet_writer(root / TABLES / f"graphs-{store}.parquet", _GRAPHS) as write:
        yield add


def write_graphs_aside(root: Location, batches: Iterable[Array]) -> None:
    """`batches` are GRAPH_ASIDE records."""
    with graphs_writer(root, SET_ASIDE) as add:
        for graphs in parquet.row_groups(batches):
            reasons = parquet.words(graphs["fate"], REASONS).dictionary_decode()
            add({**root_columns(graphs), SET_ASIDE: reasons})


def write_totals(
    root: Location, operations: Array, edges: Array, vocabulary: Vocabulary, stored_edges: Mapping[str, Array]
) -> None:
    """The tables `operations` and `edges`. An edge has the id that it has in its store."""
    names, ids = parquet.NameColumns(vocabulary.names), vocabulary.operation_ids

    def named(codes: Array, prefix: str = "") -> dict[str, pa.Array]:
        service, operation = (column.dictionary_decode() for column in names.of(codes))
        return {f"{prefix}service": service, f"{prefix}operation": operation}

    columns = {
        "id": _ids(ids[operations["name"]]),
        "service_id": _ids(vocabulary.service_ids[operations["name"]]),
        **named(operations["name"]),
        **{name: to_arrow(operations[name]) for name in ("nodes", "spans")},
        **{name: parquet.nullable(operations[name]) for name in FIGURES},
    }
    _write(root, "operations", operations, columns)

    ends, edge_ids = (ids[edges["caller"]], ids[edges["name"]]), np.full(len(edges), NONE)
    for store, stored in stored_edges.items():
        rows = edges["store"] == STORES.index(store)
        edge_ids[rows] = find_pairs((stored["caller_id"], stored["callee_id"]), [end[rows] for end in ends])
    columns = {
        "id": _ids(edge_ids),
        "caller_id": _ids(ends[0]),
        "callee_id": _ids(ends[1]),
        **named(edges["caller"], "caller_"),
        **named(edges["name"], "callee_"),
        "calls": to_arrow(edges["calls"]),
        "mean_latency": parquet.nullable(edges["mean_latency"]),
    }
    _write(root, "edges", edges, columns)


def _ids(ids: Array) -> pa.Array:
    return parquet.nullable(ids, ids == NONE)


def _write(root: Location, name: str, totals: Array, columns: dict[str, pa.Array]) -> None:
    columns = {"store": parquet.words(totals["store"], STORES).dictionary_decode(), **columns}
    table = pa.table(columns | {"errors": to_arrow(totals["errors"])}, metadata=_METADATA)
    with parquet.parquet_writer(root / TABLES / f"{name}.parquet", table.schema) as write:
        write(table)


def read_older_table(name: str, dataset: Location) -> pa.Table:
    """For a dataset without `tables/`. Apart from `spans`, it has figures only of what its stores hold."""
    from tailrace.traces.store.database import Database
    from tailrace.traces.store.frames import arrow_table

    if name == "spans":
        return _older_spans(dataset)
    tables = []
    for store in STORES:
        with closing(Database(store_path(dataset, store))) as database, database.explained():
            table = arrow_table(database, name)
        tables.append(table.add_column(0, "store", pa.repeat(store, len(table))))
    table = pa.concat_tables(tables)
    return table.append_column(SET_ASIDE, pa.nulls(len(table), pa.string())) if name == "graphs" else table


def _older_spans(dataset: Location) -> pa.Table:
    from tailrace.traces.store.span_files import SCHEMA, span_table
    from tailrace.traces.store.spans_of import knows_errors, read_older_spans

    tables = [SCHEMA.empty_table()]
    for index, store in enumerate(STORES):
        unknown = ["position", *(() if knows_errors(store_path(dataset, store)) else ("error",))]
        for batch, is_stored in read_older_spans(store_path(dataset, store)):
            spans = batch.spans.view(BUILT_SPAN)
            spans["store"], spans["fate"] = np.where(is_stored, index, NO_STORE), STORED
            spans["duration"] = possible_durations(spans["duration"])
            tables.append(span_table(spans, parquet.NameColumns(batch.names)).drop_columns(unknown))
    return pa.concat_tables(tables, promote_options="default")
