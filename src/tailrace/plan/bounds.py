"""Check a figure, or every row of a table, against a `min` and a `max`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from tailrace.sdk.contract import Pipeline
from tailrace.sdk.errors import UsageError, one_line, shown
from tailrace.sdk.limits import Limit
from tailrace.sdk.storage.locations import local_copy
from tailrace.sdk.summary import counted, format_value, listed
from tailrace.store.ledger import CheckResult, Outcome
from tailrace.store.manifest import Dataset
from tailrace.store.tables import is_globs, is_parquet, table_files, tables_by_file_name

_ROWS_NAMED = 5


def result_of(limit: Limit, is_met: bool, value: int | float | None, message: str) -> CheckResult:
    outcome: Outcome = "passed" if is_met else "failed" if limit.action == "hold" else "warning"
    figure = f"{limit.table}.{limit.figure}" if limit.table else limit.figure
    return CheckResult(figure=figure, outcome=outcome, message=message, value=value)


def against_bounds(limit: Limit, value: int | float) -> Iterator[CheckResult]:
    if not math.isfinite(value):
        yield result_of(limit, False, value, f"{limit.figure} is {value}, which is no number.")
        return
    for bound, name, beyond in ((limit.min, "minimum", "below"), (limit.max, "maximum", "above")):
        if bound is not None:
            is_met = value >= bound if name == "minimum" else value <= bound
            # A value that is just past its limit must not be rounded onto it.
            number = (
                format_value(value) if is_met or format_value(value) != format_value(bound) else repr(value)
            )
            relation = f"and the {name} is" if is_met else f"{beyond} the {name} of"
            yield result_of(limit, is_met, value, f"{limit.figure} is {number}, {relation} {bound:,.12g}.")


def against_table(pipeline: Pipeline[Any], dataset: Dataset, limit: Limit) -> Iterator[CheckResult]:
    """A row with no number fails, and so does a table with no rows. A row is named by its first column."""
    import duckdb

    name = f"{limit.table}.{limit.figure}"
    with ExitStack() as stack, duckdb.connect() as database:
        rows = _table(pipeline, dataset, str(limit.table), database, stack)
        columns = {column.lower(): column for column in rows.columns} if rows is not None else {}
        if columns and limit.figure.lower() not in columns:
            raise UsageError(
                f"a check names the column {shown(limit.figure)}, which the table"
                f" {limit.table} does not have."
                f" Its columns are: {one_line(', '.join(columns.values()))}."
            )
        if rows is None or not (total := len(rows)):
            yield result_of(limit, False, None, f"{name} was not checked: the table has no rows.")
            return
        first, column = (_quoted(column) for column in (rows.columns[0], columns[limit.figure.lower()]))
        values = rows.project(f"{first}::VARCHAR AS name, TRY_CAST({column} AS DOUBLE) AS value")
        bounds = [
            f"value {sign} {bound!r}"
            for sign, bound in (("<", limit.min), (">", limit.max))
            if bound is not None
        ]
        outside = values.filter(" OR ".join(["value IS NULL", "isnan(value)", *bounds]))
        count, some = len(outside), outside.limit(_ROWS_NAMED).fetchall()
    wanted = " and ".join(
        f"{words} {bound:,.12g}"
        for words, bound in (("at least", limit.min), ("at most", limit.max))
        if bound is not None
    )
    if not count:
        yield result_of(limit, True, None, f"{name} is {wanted} in each of {counted(total, 'rows')}.")
        return
    named = listed([f"{shown(row)} has {format_value(value) or 'no number'}" for row, value in some])
    message = f"{name} must be {wanted}, and is not in {count:,} of {counted(total, 'rows')}: {named}."
    yield result_of(limit, False, some[0][1], message)


def _table(pipeline: Pipeline[Any], dataset: Dataset, name: str, database: Any, copies: ExitStack) -> Any:
    """The table as a DuckDB relation, or None if this dataset has no file of it."""
    outputs = dataset.manifest.outputs
    declared = {key.lower(): table for key, table in (pipeline.tables or {}).items()}
    known = declared if pipeline.tables is not None else tables_by_file_name(outputs)
    if name.lower() not in known:
        raise UsageError(
            f"a check names the table {shown(name)}. The tables are: {', '.join(known) or 'none'}."
        )
    table: Any = declared.get(name.lower())
    if callable(table):
        rows = table(dataset.folder)
        if not is_globs(rows):
            import pyarrow as pa

            return database.from_arrow(pa.table(rows)) if rows is not None and len(rows) else None
        table = rows
    entries = [entry for entry in table_files(outputs, name.lower(), table) if entry.size]
    paths = [str(copies.enter_context(local_copy(dataset.folder / entry.path))) for entry in entries]
    literal = [re.sub(r"[*?\[]", r"[\g<0>]", path) for path in paths]  # DuckDB takes each for a glob.
    if not paths:
        return None
    read = (
        database.read_parquet
        if is_parquet(paths[0])
        else partial(database.read_csv, header=True, all_varchar=True)
    )
    return read(literal, union_by_name=True)


def _quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'
