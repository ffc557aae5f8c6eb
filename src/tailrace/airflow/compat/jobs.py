"""Marks the components of an Airflow that was killed as ended, before the next one starts.

Airflow lists its running components in the table `job`, which has no public interface. A scheduler that was
killed stays in it as running, and the next scheduler waits minutes before it takes over that one's tasks.
"""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path


def end_old_jobs(database_file: Path) -> None:
    """Call this only while no component uses the database."""
    with closing(sqlite3.connect(database_file)) as database, database:
        database.execute("UPDATE job SET state = 'failed' WHERE state = 'running'")


def request_parsing(database_file: Path, bundle: str, files: Sequence[str]) -> None:
    """Have DAG files parsed at once. The REST API offers this only for files that already have a DAG."""
    rows = [(hashlib.md5(f"{bundle}:{name}".encode()).hexdigest(), bundle, name) for name in files]
    insert = (
        "INSERT OR IGNORE INTO dag_priority_parsing_request (id, bundle_name,"
        " relative_fileloc) VALUES (?, ?, ?)"
    )
    with closing(sqlite3.connect(database_file)) as database, database:
        database.executemany(insert, rows)
