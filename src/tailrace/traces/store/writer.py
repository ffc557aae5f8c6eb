"""Write a store."""

from __future__ import annotations

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import cramjam

from tailrace.sdk.arrays import windows
from tailrace.sdk.contract import Json
from tailrace.sdk.meter import Meter
from tailrace.sdk.threads import prefetched
from tailrace.traces.graphs.forest import Forest
from tailrace.traces.graphs.pickling import pickle_graphs
from tailrace.traces.ids.maps import Names
from tailrace.traces.store.graph_rows import error_rows, graph_columns
from tailrace.traces.store.queries import APPLICATION_ID, VERSION, commonest_structures
from tailrace.traces.store.tally import Tally

#: What `schema.py` defines, as SQL. Importing SQLAlchemy would add a tenth to the time for a million spans.
SCHEMA_FILE = Path(__file__).with_name("schema.sql")

_BATCH_SPANS = 1 << 15
_ROWS_PER_INSERT = 256
_PROFILED_STRUCTURES = 12
_PRAGMAS = {
    "page_size": 16384,
    # The file is renamed into place only once it is whole, so it needs no journal.
    "journal_mode": "OFF",
    "synchronous": "OFF",
    "cache_size": -16384,
    "application_id": APPLICATION_ID,
    "user_version": VERSION,
}


def write_store(
    path: Path, store: str, forests: Iterable[Forest], names: Names, threads: int, meter: Meter
) -> Json:
    """Write graphs to a new file as one of STORES, and return its profile: what the summary needs of it."""
    try:
        with closing(sqlite3.connect(path)) as database:
            return _fill(database, store, forests, names, threads, meter)
    except sqlite3.OperationalError as error:
        number = {sqlite3.SQLITE_FULL: errno.ENOSPC}.get(error.sqlite_errorcode, errno.EIO)
        raise OSError(number, f"{os.strerror(number)} (SQLite: {error})", str(path)) from error


def _fill(
    database: sqlite3.Connection,
    store: str,
    forests: Iterable[Forest],
    names: Names,
    threads: int,
    meter: Meter,
) -> Json:
    pragmas = "".join(f"PRAGMA {name} = {value};" for name, value in _PRAGMAS.items())
    database.executescript(f"{pragmas} BEGIN; {SCHEMA_FILE.read_text()}")
    tally, sizes = Tally(names), dict.fromkeys(("graphs", "nodes", "spans"), 0)
    # NumPy and SQLite work without the interpreter lock, beside the compressing, which needs it often.
    prepared = (_prepare(store, forest, tally) for forest in _even_batches(forests))
    compressed = (
        (forest, columns, _compress(pickles)) for forest, columns, pickles in prefetched(prepared, threads)
    )
    for forest, columns, values in prefetched(compressed, threads):
        keys = range(sizes["graphs"], sizes["graphs"] + len(values))
        _insert(database, "data", list(zip(keys, values, strict=True)))
        _insert(database, "graphs", list(zip(keys, *columns, strict=True)))
        _insert(database, "errors", error_rows(forest, keys.start))
        sizes = {name: size + len(vars(forest)[name]) for name, size in sizes.items()}
        meter.advance(len(forest.spans))
    operations = tally.operations()
    edge_rows, service_calls = tally.edges(operations)
    _insert(database, "operations", [tuple(row.values()) for row in operations])
    _insert(database, "edges", edge_rows)
    database.commit()
    return sizes | {
        "operations": operations,
        "service_calls": [[*pair, calls] for pair, calls in service_calls.items()],
        "structures": commonest_structures(database, _PROFILED_STRUCTURES),
    }


def _even_batches(forests: Iterable[Forest]) -> Iterator[Forest]:
    """Batches that depend only on the graphs, so that the file's bytes do too."""
    rest = None
    for forest in forests:
        rest = Forest.join([rest, forest]) if rest else forest
        *full, last = windows(rest.graphs["span_count"], _BATCH_SPANS)
        yield from (rest.between(*window) for window in full)
        rest = rest.between(*last)
    if rest:
        yield rest


def _prepare(store: str, forest: Forest, tally: Tally) -> tuple[Forest, list[list[Any]], Iterator[bytes]]:
    return forest, graph_columns(forest, tally.add(forest)), pickle_graphs(forest, store)


def _compress(pickles: Iterable[bytes]) -> list[bytearray]:
    # Into one buffer, which takes half the time that `compress_raw` does.
    buffer, values = bytearray(), []
    for data in pickles:
        if len(buffer) < 2 * len(data):
            buffer = bytearray(4 * len(data))
        values.append(buffer[: cramjam.snappy.compress_raw_into(data, buffer)])
    return values


def _insert(database: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]]) -> None:
    """Many rows to a statement, since each statement gives up the interpreter lock and must win it back."""
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        group = rows[start : start + _ROWS_PER_INSERT]
        places = ",".join([f"({','.join('?' * len(group[0]))})"] * len(group))
        database.execute(f"INSERT INTO {table} VALUES {places}", list(chain.from_iterable(group)))
