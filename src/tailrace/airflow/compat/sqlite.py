"""Connections to Airflow's SQLite database on which a backfill can be created while tasks run.

Airflow makes each run of a backfill in a savepoint that reads and then writes. If another process writes in
between, SQLite fails at once, whatever the timeout; Airflow then deletes the runs made so far, which can
crash the scheduler. Taking the write lock first turns that into an ordinary wait.
"""

from __future__ import annotations

import sqlite3
from typing import Any


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> _Cursor:
        begins_transaction = sql.startswith("SAVEPOINT") and not self.connection.in_transaction
        super().execute(sql, parameters)
        if begins_transaction:
            # An empty write takes the lock. BEGIN IMMEDIATE would keep it after the savepoint is released.
            super().execute("DELETE FROM backfill WHERE 0")
        return self


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


CONNECT_ARGS = {"factory": _Connection}
