"""Marks the components of an Airflow that was killed as ended, before the next one starts.

Airflow lists its running components in the table `job`, which has no public interface. A scheduler that was
killed stays in it as running, and the next scheduler waits minutes before it takes over that one's tasks.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path


def end_old_jobs(database_file: Path) -> None:
    """Call this only while no component uses the database."""
    with closing(sqlite3.connect(database_file)) as database, database:
        database.execute("UPDATE job SET state = 'failed' WHERE state = 'running'")
