"""`FEED.partitions`: a row for each partition, with its state and a column for each figure."""

from __future__ import annotations

import json
from typing import Any

from tailrace.config.feed import Feed
from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import printable
from tailrace.sql.database import Database, literal

_COLUMNS = {
    "partition": "VARCHAR",
    "state": "VARCHAR",
    "detail": "VARCHAR",
    "warnings": "VARCHAR[]",
    "version": "VARCHAR",
    "published_at": "TIMESTAMPTZ",
    "rows_in": "BIGINT",
    "rows_out": "BIGINT",
}


def scan_partitions(database: Database, workspace: Workspace, feed: Feed) -> str:
    from tailrace.plan.status import FeedStatus

    rows, types = [], dict(_COLUMNS)
    figure_columns: dict[str, str] = {}
    for status in FeedStatus(workspace, feed).all():
        described, manifest = status.as_dict(), status.manifest
        row = {name: _as_text(described.get(name, getattr(manifest, name, None))) for name in _COLUMNS}
        for figure, value in (manifest.figures if manifest else {}).items():
            if figure not in figure_columns:
                figure_columns[figure] = _free_name(printable(figure), types)
            column = figure_columns[figure]
            is_whole = isinstance(value, int) and types.get(column) != "DOUBLE"
            row[column], types[column] = value, "HUGEINT" if is_whole else "DOUBLE"
        rows.append(row)
    file = database.new_file(".jsonl")
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    columns = ", ".join(f"{literal(name)}: '{kind}'" for name, kind in types.items())
    return f"FROM read_json({literal(file)}, format = 'newline_delimited', columns = {{{columns}}})"


def _free_name(name: str, taken: dict[str, str]) -> str:
    while not name or name.lower() in map(str.lower, taken):
        name += "_figure"
    return name


def _as_text(value: Any) -> Any:
    """A file's name in a message may not be UTF-8, which DuckDB refuses."""
    if isinstance(value, list):
        return list(map(_as_text, value))
    return printable(value) if isinstance(value, str) else value
