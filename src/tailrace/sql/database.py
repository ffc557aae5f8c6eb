"""A private, offline DuckDB for one query, and the quoting of what goes into its SQL."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from tailrace.sdk.resources import available_threads
from tailrace.sdk.storage.scratch import scratch_folder


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection = connection
        self._scratch, self._numbers = scratch, itertools.count()

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, parameters).fetchall()

    def column_types(self, select: str) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.run(f"DESCRIBE {select}")}

    def new_file(self, suffix: str) -> Path:
        """A name for a file that is removed with the database."""
        return self._scratch / f"{next(self._numbers)}{suffix}"


@contextmanager
def open_database(timezone: str) -> Iterator[Database]:
    with scratch_folder() as scratch:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,  # Or a table's name could mean one of our variables.
            "temp_directory": str(scratch / "spilled"),
            "threads": available_threads(),
        }
        with duckdb.connect(config=settings) as connection:
            database = Database(connection, scratch)
            database.run(f"SET GLOBAL TimeZone = {literal(timezone)}; SET enable_progress_bar = false")
            yield database


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
