"""Create the local Airflow's database, or migrate it to the installed version of Airflow."""

from __future__ import annotations

import importlib.metadata
import logging
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from tailrace.airflow.scheduling.airflow_home import AirflowHome, sqlite_url
from tailrace.sdk.errors import TailraceError, UsageError
from tailrace.sdk.storage.atomic import write_bytes

log = logging.getLogger(__name__)


def bring_up_to_date(home: AirflowHome, migrate: Callable[[str], None]) -> None:
    """`migrate` runs `airflow db migrate` on the database at a URL.

    It is given a copy, because a migration that fails or is stopped halfway leaves a SQLite database that no
    version of Airflow can open.
    """
    marker, installed = home.folder / "migrated-to", importlib.metadata.version("apache-airflow")
    previous = marker.read_text() if marker.exists() and home.database.exists() else None
    if previous == installed:
        return
    if previous and _series(previous) > _series(installed):
        raise UsageError(
            f"{home.database} was written by Airflow {previous}, and the installed Airflow {installed} cannot"
            f" open it. Run `pip install apache-airflow=={previous}`, or move that file away to start with an"
            " empty history of DAG runs. The datasets do not depend on it."
        )
    if previous:
        log.info("Migrating Airflow's database from %s to %s.", previous, installed)
    else:
        log.info("Preparing Airflow's database.")
    scratch = home.folder / "migrating"
    shutil.rmtree(scratch, ignore_errors=True)  # Left by a migration that was killed.
    scratch.mkdir()
    copy = scratch / home.database.name
    try:
        _copy(home.database, copy)
        migrate(sqlite_url(copy))
        _copy(copy, home.database)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    write_bytes(marker, installed.encode())


def _series(version: str) -> list[int]:
    return [int(number) for number in version.split(".")[:2]]


def _copy(source: Path, target: Path) -> None:
    """SQLite's backup includes the write-ahead log, and replaces the target in one transaction."""
    try:
        with closing(sqlite3.connect(source)) as reading, closing(sqlite3.connect(target)) as writing:
            reading.backup(writing)
    except sqlite3.Error as error:
        raise TailraceError(f"{source} cannot be copied to {target}: {error}.") from None
