"""The user's query, as DuckDB's own parser sees it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import duckdb

from tailrace.sdk.errors import UsageError
from tailrace.sql.database import Database

#: A part of the tree that `json_serialize_sql` gives.
Node = dict[str, Any]

_NAME = r'(?:"((?:[^"]|"")+)"|(\w+))'
_TWO_NAMES = re.compile(rf"{_NAME}\s*\.\s*{_NAME}")
# Any other table function, such as `query_table` or `histogram`, may read a table that its arguments name.
_READS_NO_TABLE = re.compile(r"range|generate_series|unnest|glob|read_\w+", re.IGNORECASE)


class TableName(NamedTuple):
    """In lower case, since SQL ignores case."""

    feed: str
    table: str


class Statement:
    def __init__(self, database: Database, sql: str) -> None:
        kinds = [statement.type.name for statement in database.connection.extract_statements(sql)]
        # DuckDB makes several steps of a PIVOT that does not list its columns, and gives no tree for it.
        if kinds not in (["SELECT"], ["MULTI"]):
            raise UsageError(
                "give one query that only reads, such as a SELECT. To save its result, use -o FILE."
            )
        self.sql, tree = sql, parse(database, sql)
        calls = (node["function"] for node in nodes(tree) if node.get("type") == "TABLE_FUNCTION")
        self._hides_tables = any(not _READS_NO_TABLE.fullmatch(call["function_name"]) for call in calls)
        #: None unless it shows every use of a table. With no tree, no partition is pruned.
        self.tree = None if self._hides_tables else tree

    def table_names(self) -> list[TableName]:
        """Every `FEED.TABLE` that it may read. Without a tree, these are all pairs of names with a dot."""
        if self.tree:
            names = [table_name(node) for node in tables_in(self.tree) if node["schema_name"]]
        else:
            text = self.sql.encode()
            pairs = [_TWO_NAMES.match(text[start:].decode()) for start, _ in duckdb.tokenize(self.sql)]
            if self._hides_tables:  # Then a name may be within a string.
                pairs += _TWO_NAMES.finditer(self.sql)
            parts = ([name.replace('""', '"').lower() for name in p.groups() if name] for p in pairs if p)
            names = [TableName(*part) for part in parts]
        return list(dict.fromkeys(names))

    def is_show_tables(self) -> bool:
        return any(node.get("type") == "SHOW_REF" and not node.get("query") for node in nodes(self.tree))


def parse(database: Database, sql: str) -> Node | None:
    try:
        tree = json.loads(database.run("SELECT json_serialize_sql(?)", [sql])[0][0])
    except RecursionError:
        return None
    return None if tree["error"] else tree


def unparse(database: Database, tree: Node) -> str:
    return database.run("SELECT json_deserialize_sql(?)", [json.dumps(tree)])[0][0]


def nodes(tree: Any) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting.extend(value.values())
        elif isinstance(value, list):
            waiting.extend(value)


def tables_in(tree: Any) -> list[Node]:
    return [node for node in nodes(tree) if node.get("type") == "BASE_TABLE"]


def table_name(node: Node) -> TableName:
    return TableName(node["schema_name"].lower(), node["table_name"].lower())
