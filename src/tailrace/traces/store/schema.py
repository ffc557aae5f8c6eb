"""The tables of a store. `docs/traces.md` describes them, and they are kept from release to release.

After a change, run: python -m tailrace.traces.store.schema > src/tailrace/traces/store/schema.sql
"""

from __future__ import annotations

from sqlalchemy import Column, DateTime, Float, ForeignKey, Index, Integer, MetaData, Table, Text
from sqlalchemy.dialects.sqlite.base import SQLiteDialect
from sqlalchemy.schema import CreateIndex, CreateTable, ExecutableDDLElement

from tailrace.traces.store.queries import STRUCTURES

METADATA = MetaData()

OPERATIONS = Table(
    "operations",
    METADATA,
    Column("id", Integer, primary_key=True),
    Column("service_id", Integer, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("service", "operation")),
    *(Column(name, Integer, nullable=False) for name in ("nodes", "spans")),
    *(Column(f"{figure}_latency", Float) for figure in ("mean", "std", "p50", "p99", "max")),
    Column("errors", Integer),
)
GRAPHS = Table(
    "graphs",
    METADATA,
    Column("key", Integer, primary_key=True),
    Column("trace_id", Text, nullable=False),
    Column("parent_id", Integer, nullable=False),
    Column("start", DateTime, nullable=False),
    Column("latency", Float),
    *(Column(name, Integer, nullable=False) for name in ("nodes", "spans", "depth")),
    Column("root_operation_id", ForeignKey(OPERATIONS.c.id), nullable=False),
    Column("structure", Text, nullable=False),
    Column("edge_ids", Text, nullable=False),
    Column("errors", Integer),
)
EDGES = Table(
    "edges",
    METADATA,
    Column("id", Integer, primary_key=True),
    *(Column(name, ForeignKey(OPERATIONS.c.id), nullable=False) for name in ("caller_id", "callee_id")),
    *(
        Column(f"{end}_{name}", Text, nullable=False)
        for end in ("caller", "callee")
        for name in ("service", "operation")
    ),
    Column("calls", Integer, nullable=False),
    Column("mean_latency", Float),
    Column("errors", Integer),
)
ERRORS = Table(
    "errors",
    METADATA,
    Column("key", ForeignKey(GRAPHS.c.key), primary_key=True),
    Column("node_id", Integer, primary_key=True),
    Column("span_id", Integer, primary_key=True),
    Column("operation_id", ForeignKey(OPERATIONS.c.id), nullable=False),
    sqlite_with_rowid=False,
)
_BY_TRACE = Index("graphs_by_trace", GRAPHS.c.trace_id)

# Exactly as TraceVAE makes it.
_DATA = 'CREATE TABLE "data" ("key" INT PRIMARY KEY, "value" BLOB)'
_VIEWS = [
    """CREATE VIEW graph_edges AS
    SELECT graphs.key, graphs.trace_id, edges.id AS edge_id,
        caller_service, caller_operation, callee_service, callee_operation
    FROM graphs, json_each(graphs.edge_ids) AS listed JOIN edges ON edges.id = listed.value""",
    f"CREATE VIEW structures AS {STRUCTURES}",
]


def schema_sql() -> str:
    dialect = SQLiteDialect()
    creations: list[ExecutableDDLElement] = [
        *map(CreateTable, METADATA.sorted_tables),
        CreateIndex(_BY_TRACE),
    ]
    statements = [_DATA, *(str(creation.compile(dialect=dialect)) for creation in creations), *_VIEWS]
    lines = ";\n\n".join(map(str.strip, statements)).expandtabs(4).splitlines()
    return "\n".join(["-- Written by schema.py.", *map(str.rstrip, lines)]) + ";"


if __name__ == "__main__":
    print(schema_sql())
