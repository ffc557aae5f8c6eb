"""What `tailrace up` writes into two tables of its Airflow that have no public interface."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path


def end_old_jobs(database_file: Path) -> None:
    """Mark every component as ended. Call this only while none uses the database.

    A scheduler that was killed stays listed as running, and the next one would wait minutes before it takes
    over that one's tasks.
    """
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
