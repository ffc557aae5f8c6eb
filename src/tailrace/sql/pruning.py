"""Finds the partitions that a query needs, before any is opened.

DuckDB's optimiser cannot do this, because it needs a table's columns first, and those are in the files.
So we look in the parsed query for conditions on `partition` alone, follow that column to the tables that
it comes from, and have DuckDB try the conditions on the partitions' names. The query itself stays as it
is, so wherever there is doubt, a partition is opened.
"""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import duckdb

from tailrace.sql.database import Database
from tailrace.sql.statement import Node, TableName, nodes, parse, table_name, tables_in, unparse
from tailrace.store.tables import PARTITIONS

PARTITION = "partition"
#: The table that each feed has of its partitions.

_PLAIN = {"BETWEEN", "CASE", "CAST", "COMPARISON", "CONJUNCTION", "CONSTANT", "FUNCTION", "OPERATOR", "TYPE"}
# The parser takes these for columns.
_CLOCKS = (["current_date"], ["current_timestamp"])
# For each kind of join, the sides whose rows can be dropped without making new rows of NULLs.
_KEPT_SIDES = {"INNER": ("left", "right"), "LEFT": ("left",), "RIGHT": ("right",)}
_KEPT_SIDES |= {"SEMI": ("left",), "ANTI": ("left",)}


class Pruner:
    def __init__(self, database: Database, tree: Node | None) -> None:
        self._database, self._tables = database, tables_in(tree)
        defined = [entry for node in nodes(tree) for entry in node.get("cte_map", {}).get("map", ())]
        mentions = Counter(node["table_name"].lower() for node in self._tables if not node["schema_name"])
        mentions.update(entry["key"].lower() for entry in defined)
        # A WITH query that is read twice must keep the rows that either reader needs.
        self._with_queries = {
            entry["key"].lower(): entry["value"]["query_node"]
            for entry in defined
            if mentions[entry["key"].lower()] == 2 and not entry["value"]["aliases"]
        }
        self._conditions: dict[int, list[Node]] = defaultdict(list)
        for query in nodes(tree):
            if query.get("type") == "SELECT_NODE" and query["where_clause"] and not query["sample"]:
                for condition in _conjuncts(query["where_clause"]):
                    if (qualifier := _sole_qualifier(condition)) is not None:
                        for table in self._origins(query["from_table"], qualifier):
                            self._conditions[id(table)].append(condition)

    def needed(self, name: TableName, partitions: Sequence[str]) -> list[str]:
        """Those of the partitions that any mention of the table can get rows from."""
        mentions = [self._conditions[id(node)] for node in self._tables if table_name(node) == name]
        passing = [set(partitions).intersection(*(self._passing(c, partitions) for c in m)) for m in mentions]
        return sorted(set().union(*passing) if mentions else partitions)

    def _origins(self, source: Node, qualifier: str) -> list[Node]:
        """The tables behind a FROM clause's `qualifier.partition`, to which a filter on it can be moved."""
        if source["sample"] or source.get("column_name_alias"):
            return []
        if source["type"] == "JOIN":
            return [] if source["alias"] else self._origins_in_join(source, qualifier)
        if qualifier and qualifier != (source["alias"] or source.get("table_name", "")).lower():
            return []
        if source["type"] == "SUBQUERY":
            return self._origins_in_query(source["subquery"]["node"])
        if source["type"] != "BASE_TABLE":
            return []
        if source["schema_name"]:
            return [source]
        query = self._with_queries.get(source["table_name"].lower())
        is_recursive = query and any(table is source for table in tables_in(query))
        return self._origins_in_query(query) if query and not is_recursive else []

    def _origins_in_join(self, join: Node, qualifier: str) -> list[Node]:
        if join["ref_type"] not in ("REGULAR", "CROSS", "NATURAL"):
            return []
        sides = _KEPT_SIDES.get(join["join_type"], ())
        is_shared = join["ref_type"] == "NATURAL" or PARTITION in map(str.lower, join["using_columns"])
        if is_shared and not qualifier:
            sides = sides[:1]
        found = [table for side in sides for table in self._origins(join[side], qualifier)]
        # Rows that are matched by partition need the same partitions on both sides.
        for left, right in [("", "")] if is_shared else _equalities(join["condition"]):
            tied = self._origins(join["left"], left), self._origins(join["right"], right)
            if all(tied) and {id(table) for table in found} & {id(table) for table in tied[0] + tied[1]}:
                found += tied[0] + tied[1]
        return found

    def _origins_in_query(self, query: Node) -> list[Node]:
        """Only for a query in which one partition's rows cannot affect another's."""
        if query["type"] != "SELECT_NODE" or query["sample"] or query["qualify"] or query["group_sets"][1:]:
            return []
        if any(
            m["type"] != "ORDER_MODIFIER" and m.get("distinct_on_targets") != [] for m in query["modifiers"]
        ):
            return []
        if any(node.get("class") == "WINDOW" for node in nodes(query["select_list"])):
            return []
        source = query["from_table"]
        for item in query["select_list"]:
            if item["class"] == "STAR":
                changes = ("columns", "exclude_list", "qualified_exclude_list", "rename_list", "replace_list")
                is_unclear = any(map(item.get, changes)) or (
                    source["type"] == "JOIN" and not item["relation_name"]
                )
                return [] if is_unclear else self._origins(source, item["relation_name"].lower())
            qualifier = _qualifier(item)
            if qualifier is not None and item["alias"].lower() in ("", PARTITION):
                return self._origins(source, qualifier)
            # These may make another column of that name, which would come first.
            spreads = any(n.get("class") == "STAR" or n.get("function_name") == "unnest" for n in nodes(item))
            if spreads or (item["alias"] or item.get("column_names", [""])[-1]).lower() == PARTITION:
                break
        return []

    def _passing(self, condition: Node, partitions: Sequence[str]) -> Sequence[str]:
        condition = copy.deepcopy(condition)
        for node in _outside_subqueries(condition):
            if _qualifier(node) is not None:
                node["column_names"] = [PARTITION]
        # TRY keeps a partition on which the condition fails, and refuses `random()`. It takes no subquery.
        test = "coalesce(try(coalesce(hole, false)), true)"
        if any(node.get("class") == "SUBQUERY" for node in nodes(condition)):
            if not self._is_repeatable(condition):
                return partitions
            test = "hole"
        tree = parse(self._database, f"FROM (SELECT unnest(?::VARCHAR[]) AS {PARTITION}) WHERE {test}")
        assert tree
        hole = next(node for node in nodes(tree) if node.get("column_names") == ["hole"])
        hole.clear()
        hole.update(condition)
        with suppress(duckdb.Error):  # If the condition is wrong, the query itself will say so.
            return [name for (name,) in self._database.run(unparse(self._database, tree), [list(partitions)])]
        return partitions

    def _is_repeatable(self, condition: Node) -> bool:
        """Whether its subqueries read only tables of partitions, and give the same answer each time."""
        volatile = self._database.run(
            "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
        )
        return all(
            t["schema_name"] and table_name(t).table == PARTITIONS for t in tables_in(condition)
        ) and not any(
            node.get("sample") or (node.get("function_name", "").lower(),) in volatile
            for node in nodes(condition)
        )


def _conjuncts(condition: Node) -> Iterator[Node]:
    if condition["type"] == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from _conjuncts(child)
    else:
        yield condition


def _equalities(condition: Node | None) -> Iterator[tuple[str, str]]:
    """The qualifiers in each `a.partition = b.partition` of an ON clause, both ways round."""
    for part in _conjuncts(condition) if condition else ():
        if (
            part["type"] == "COMPARE_EQUAL"
            and (a := _qualifier(part["left"]))
            and (b := _qualifier(part["right"]))
        ):
            yield from ((a, b), (b, a))


def _qualifier(node: Node) -> str | None:
    """`w` for the column `w.partition`, nothing for `partition`, and None for any other expression."""
    names = (
        [name.lower() for name in node.get("column_names", ())] if node.get("class") == "COLUMN_REF" else []
    )
    return "".join(names[:-1]) if names[-1:] == [PARTITION] and len(names) <= 2 else None


def _outside_subqueries(condition: Node) -> list[Node]:
    inner = {id(part) for node in nodes(condition) for part in nodes(node.get("subquery"))}
    return [node for node in nodes(condition) if "class" in node and id(node) not in inner]


def _sole_qualifier(condition: Node) -> str | None:
    """The qualifier of `partition`, if that is the only column in the condition."""
    qualifiers = {
        _qualifier(node)
        for node in _outside_subqueries(condition)
        if node["class"] not in {*_PLAIN, "SUBQUERY"}
        and [name.lower() for name in node.get("column_names", ())] not in _CLOCKS
    }
    return qualifiers.pop() if len(qualifiers) == 1 else None
