"""Airflow's table of running components, which has no public interface."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path


def end_old_jobs(database_file: Path) -> None:
    """A scheduler that was killed still counts as running, and its tasks would wait minutes for it."""
    with closing(sqlite3.connect(database_file)) as database, database:
        database.execute("UPDATE job SET state = 'failed' WHERE state = 'running'")
