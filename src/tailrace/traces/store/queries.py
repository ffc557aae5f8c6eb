"""What is asked of a store's tables."""

from __future__ import annotations

import sqlite3

from tailrace.sdk.contract import Json

#: SQLite's application id and user version, which say that the tables are ours, and of which format.
APPLICATION_ID = int.from_bytes(b"TLRC")
VERSION = 2

STRUCTURES = """SELECT structure, root_operation_id, depth,
    count(*) AS graphs, avg(latency) AS mean_latency, min(key) AS first_key
    FROM graphs GROUP BY structure"""


def select(database: sqlite3.Connection, query: str, *values: object) -> list[Json]:
    cursor = database.execute(query, values)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def sizes(database: sqlite3.Connection) -> Json:
    query = "SELECT count(*) AS graphs, total(nodes) AS nodes, total(spans) AS spans FROM graphs"
    return {name: int(count) for name, count in select(database, query)[0].items()}


def commonest_structures(database: sqlite3.Connection, count: int) -> list[Json]:
    """With `root` and `operations` by name."""

    def name_of(id_: str) -> str:
        query = "SELECT service || '/' || operation FROM operations WHERE id = ?"
        return next((name for (name,) in database.execute(query, [id_])), f"#{id_}")

    # From the query, not the view of that name: a foreign file's view could be anything.
    rows = select(database, f"{STRUCTURES} ORDER BY graphs DESC, first_key LIMIT ?", count)
    for row in rows:
        root, operations = row.pop("root_operation_id"), str(row["structure"]).rpartition(":")[2].split(",")
        row["root"], *listed = map(name_of, (str(root), *operations))
        row["operations"] = sorted(listed)
    return rows


def slowest_operations(database: sqlite3.Connection, count: int) -> list[Json]:
    query = "SELECT * FROM operations ORDER BY p99_latency DESC, service, operation LIMIT ?"
    return select(database, query, count)
