"""What is asked of a store's tables."""

from __future__ import annotations

import sqlite3

from tailrace.core.pipeline import Json

#: SQLite's application id and user version, which say that the tables are ours, and of which format.
APPLICATION_ID = int.from_bytes(b"TLRC")
VERSION = 1


def select(database: sqlite3.Connection, query: str, *values: object) -> list[Json]:
    cursor = database.execute(query, values)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def commonest_structures(database: sqlite3.Connection, count: int) -> list[Json]:
    """With `root` and `operations` by name."""
    names = dict(database.execute("SELECT id, service || '/' || operation FROM operations"))
    query = """SELECT structure, root_operation_id, depth, count(*) AS graphs, avg(latency) AS mean_latency,
        min(key) AS first_key FROM graphs GROUP BY structure ORDER BY 4 DESC, 6 LIMIT ?"""
    rows = select(database, query, count)
    for row in rows:
        row["root"] = names[row.pop("root_operation_id")]
        row["operations"] = sorted(names[int(id_)] for id_ in row["structure"].rpartition(":")[2].split(","))
    return rows


def slowest_operations(database: sqlite3.Connection, count: int) -> list[Json]:
    query = "SELECT * FROM operations ORDER BY p99_latency DESC, service, operation LIMIT ?"
    return select(database, query, count)
