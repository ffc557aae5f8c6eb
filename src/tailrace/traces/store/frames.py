"""A store's tables, nodes and spans as pandas frames."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import null, select
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from tailrace.sdk import InputError
from tailrace.sdk.arrays import NONE
from tailrace.traces.graphs.forest import GRAPH, NODE, NODE_SPAN, Forest
from tailrace.traces.store.database import Database
from tailrace.traces.store.schema import METADATA

_PANDAS_TYPES = {int: "int64", float: "float64", str: "str", datetime: "M8[us]"}
_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), datetime: pa.timestamp("us")}


def table_frame(database: Database, name: str) -> pd.DataFrame:
    table = METADATA.tables[name]
    # A store of format 1 does not know of errors, which is not the same as having none.
    columns = [null() if c.name == "errors" and not database.has_errors else c for c in table.columns]
    query = select(*columns).order_by(*table.primary_key).compile(dialect=SQLiteDialect())
    kinds: dict[str, Any] = {column.name: _PANDAS_TYPES[column.type.python_type] for column in table.columns}
    kinds["errors"] = "Int64"
    frame = pd.DataFrame(
        database.connection.execute(str(query)).fetchall(), columns=list(kinds), dtype=object
    )
    try:
        return frame.astype(kinds).set_index(frame.columns[0])
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(database.file, f"the table {name} is damaged ({str(error)[:100]}).") from None


def arrow_table(database: Database, name: str) -> pa.Table:
    columns = METADATA.tables[name].columns
    schema = pa.schema({column.name: _ARROW_TYPES[column.type.python_type] for column in columns})
    return pa.Table.from_pandas(table_frame(database, name).reset_index(), schema).replace_schema_metadata()


def _whole(forests: Iterable[Forest]) -> Forest:
    return Forest.join([Forest(*(np.zeros(0, kind) for kind in (GRAPH, NODE, NODE_SPAN))), *forests])


def nodes_frame(forests: Iterable[Forest]) -> pd.DataFrame:
    forest = _whole(forests)
    nodes = forest.nodes
    return pd.DataFrame(
        {
            "key": np.repeat(forest.graphs["position"], forest.graphs["node_count"]),
            "node_id": forest.node_ids(),
            "parent": pd.arrays.IntegerArray(nodes["parent"].astype(np.int64), nodes["parent"] == NONE),
            "service_id": nodes["service"].astype(np.int64),
            "operation_id": nodes["operation"].astype(np.int64),
            "span_count": nodes["span_count"].astype(np.int64),
            **{name: nodes[name] for name in ("avg_latency", "max_latency", "min_latency")},
            "errors": forest.node_errors(),
        }
    )


def spans_frame(forests: Iterable[Forest]) -> pd.DataFrame:
    forest = _whole(forests)
    counts = forest.nodes["span_count"]
    return pd.DataFrame(
        {
            "key": np.repeat(forest.graphs["position"], forest.graphs["span_count"]),
            "node_id": np.repeat(forest.node_ids(), counts),
            "operation_id": np.repeat(forest.nodes["operation"], counts).astype(np.int64),
            "span_id": forest.spans["span_id"],
            "start_time": forest.spans["start"].astype("M8[us]"),
            "latency": forest.spans["duration"],
            "error": forest.spans["failed"],
        }
    )
