"""Write a store."""

from __future__ import annotations

import errno
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from tailrace.sdk.arrays import Array, offsets_of
from tailrace.sdk.contract import Json
from tailrace.sdk.threads import prefetched
from tailrace.traces.ids.maps import Names
from tailrace.traces.store.graph_rows import error_rows, graph_columns, sqlite_rows
from tailrace.traces.store.packing import PackedGraphs, batch_bounds
from tailrace.traces.store.queries import APPLICATION_ID, VERSION, commonest_structures
from tailrace.traces.store.tally import Tally, operation_rows

#: What `schema.py` defines, as SQL. Importing SQLAlchemy would add a tenth to the time for a million spans.
SCHEMA_FILE = Path(__file__).with_name("schema.sql")

_ROWS_PER_INSERT = 256
_PRAGMAS = {
    "page_size": 16384,
    # The file is renamed into place only once it is whole, so it needs no journal.
    "journal_mode": "OFF",
    "synchronous": "OFF",
    "cache_size": -16384,
    "application_id": APPLICATION_ID,
    "user_version": VERSION,
}


@dataclass(frozen=True)
class Profile:
    """What the later steps need of a store."""

    sizes: dict[str, int]
    structures: list[Json]
    operations: Array
    edges: Array


def write_store(
    path: Path,
    graphs: Iterable[PackedGraphs],
    names: Names,
    threads: int,
    on_graphs: Callable[[dict[str, pa.Array]], None] = lambda columns: None,
    structures: int = 0,
) -> Profile:
    """Write graphs to a new file. `on_graphs` gets the columns of `graphs`.

    The profile lists so many of the commonest `structures`.
    """
    try:
        with closing(sqlite3.connect(path)) as database:
            sizes, operations, edges = _fill(database, graphs, names, threads, on_graphs)
            return Profile(sizes, commonest_structures(database, structures), operations, edges)
    except sqlite3.OperationalError as error:
        number = {sqlite3.SQLITE_FULL: errno.ENOSPC}.get(error.sqlite_errorcode, errno.EIO)
        raise OSError(number, f"{os.strerror(number)} (SQLite: {error})", str(path)) from error


def _fill(
    database: sqlite3.Connection,
    graphs: Iterable[PackedGraphs],
    names: Names,
    threads: int,
    on_graphs: Callable[[dict[str, pa.Array]], None],
) -> tuple[dict[str, int], Array, Array]:
    pragmas = "".join(f"PRAGMA {name} = {value};" for name, value in _PRAGMAS.items())
    database.executescript(f"{pragmas} BEGIN; {SCHEMA_FILE.read_text()}")
    tally, sizes = Tally(), dict.fromkeys(("graphs", "nodes", "spans"), 0)
    for batch, columns in prefetched(_with_columns(graphs, tally), threads):
        _insert_pickles(database, batch, sizes["graphs"])
        _insert(database, "graphs", sqlite_rows(columns))
        _insert(database, "errors", error_rows(batch, sizes["graphs"]))
        sizes["graphs"] += len(batch.graphs)
        sizes["nodes"] += len(batch.nodes)
        sizes["spans"] += int(batch.graphs["span_count"].sum())
        on_graphs(columns)
    operations = tally.operations()
    _insert(database, "operations", operation_rows(operations, names))
    _insert(database, "edges", tally.edge_rows(names))
    database.commit()
    return sizes, operations, tally.edges()


def _even_batches(graphs: Iterable[PackedGraphs]) -> Iterator[PackedGraphs]:
    """Batches that depend only on the graphs, so that the file's bytes do too."""
    rest = None
    for more in graphs:
        rest = PackedGraphs.join([rest, more]) if rest else more
        *full, last = batch_bounds(rest.graphs)
        yield from (rest.between(*bounds) for bounds in full)
        rest = rest.between(*last)
    if rest:
        yield rest


def _with_columns(
    graphs: Iterable[PackedGraphs], tally: Tally
) -> Iterator[tuple[PackedGraphs, dict[str, pa.Array]]]:
    key = 0
    for batch in _even_batches(graphs):
        yield batch, graph_columns(batch, tally.add(batch.nodes), key)
        key += len(batch.graphs)


def _insert_pickles(database: sqlite3.Connection, batch: PackedGraphs, first_key: int) -> None:
    """SQLite cuts them out of one value, since binding each would hold the interpreter lock."""
    sizes = batch.graphs["size"]
    places = offsets_of(sizes)[:-1] << 32 | sizes
    database.execute(
        "INSERT INTO data SELECT ? + key, substr(?, (value >> 32) + 1, value & 0xFFFFFFFF) FROM json_each(?)",
        (first_key, batch.values.data, str(places.tolist())),
    )


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    """Many rows to a statement, since each statement gives up the interpreter lock and must win it back."""
    rest = iter(rows)
    while group := list(islice(rest, _ROWS_PER_INSERT)):
        row = f"({','.join('?' * len(group[0]))})"
        while group:
            # Only powers of two, so that the statements stay in the cache: they are slow to compile.
            count = 1 << len(group).bit_length() - 1
            values, group = list(chain.from_iterable(group[:count])), group[count:]
            database.execute(f"INSERT INTO {table} VALUES {','.join([row] * count)}", values)
