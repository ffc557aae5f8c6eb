import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import make_url

from tailrace.airflow.local.migration import bring_up_to_date
from tailrace.airflow.scheduling.airflow_home import AirflowHome


def tables(file):
    with closing(sqlite3.connect(file)) as database:
        return [name for (name,) in database.execute("SELECT name FROM sqlite_master")]


def execute(file, script):
    with closing(sqlite3.connect(file)) as database:
        database.executescript(script)


def migrate(url):
    execute(make_url(url).database, "ALTER TABLE old RENAME TO new")


def migrate_until_ctrl_c(url):
    migrate(url)
    raise KeyboardInterrupt


def test_a_stopped_migration_changes_nothing_and_a_finished_one_is_not_repeated(tmp_path):
    home = AirflowHome(tmp_path)
    execute(home.database, "PRAGMA journal_mode=WAL; CREATE TABLE old (id)")
    (tmp_path / "migrated-to").write_text("3.2.0")

    with pytest.raises(KeyboardInterrupt):
        bring_up_to_date(home, migrate_until_ctrl_c)
    assert tables(home.database) == ["old"]

    bring_up_to_date(home, migrate)
    bring_up_to_date(home, migrate)
    assert tables(home.database) == ["new"]
    assert not (tmp_path / "migrating").exists()
