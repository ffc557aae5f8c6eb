"""The catalog's tables, and connecting to a database that has them."""

from __future__ import annotations

from contextlib import nullcontext
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from tailrace.sdk.errors import UsageError
from tailrace.sdk.lazy import import_extra
from tailrace.sdk.storage.atomic import locked

#: The newest migration. Knowing it spares importing Alembic when there is nothing to do.
REVISION = "2"
VERSION_TABLE = "tailrace_version"

metadata = sa.MetaData()
datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("partition", sa.Text, primary_key=True),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("manifest", sa.Text, nullable=False),
)
ledgers = sa.Table(
    "ledgers",
    metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("partition", sa.Text, primary_key=True),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("ledger", sa.Text, nullable=False),
)
runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("pipeline", sa.Text, nullable=False),
    sa.Column("partition", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("dag_id", sa.Text),
    sa.Column("dag_run_id", sa.Text),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
    sa.Index("runs_by_partition", "pipeline", "partition"),
)
checksums = sa.Table(
    "checksums",
    metadata,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
)


@cache
def engine_for(setting: str, home: Path) -> sa.Engine:
    """No pool: connections must not cross a fork, or outlive a deleted SQLite file."""
    try:
        url = sa.make_url(setting) if "://" in setting else sa.URL.create("sqlite", database=setting)
        if url.get_backend_name() == "postgresql":
            return sa.create_engine(url, poolclass=sa.NullPool)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError("the catalog setting is not a path or a SQLAlchemy URL.") from None
    except ImportError as error:
        import_extra(error.name or "psycopg2", "postgres", "a catalog in PostgreSQL")
        raise
    if url.get_backend_name() != "sqlite" or not url.database:
        raise UsageError("the catalog must be a SQLite file or a PostgreSQL URL.")
    url = url.set(database=str(home / Path(url.database).expanduser()))
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args={"timeout": 60})


def migrate(engine: sa.Engine) -> None:
    """Create the tables, or bring them up to date. Many processes may call this at once."""
    is_sqlite = engine.name == "sqlite"
    file = Path(engine.url.database or "")
    if not is_sqlite or file.exists():
        with engine.connect() as connection:
            if _revision(connection) == REVISION:
                return
    from alembic import command, config

    lock = locked(file.with_name(f".{file.name}.lock")) if is_sqlite else nullcontext()
    with lock, engine.begin() as connection:
        # Python's SQLite driver opens no transaction for DDL, and a kill would leave half the tables.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else "SELECT pg_advisory_xact_lock(8245)")
        if int(_revision(connection) or 0) > int(REVISION):
            raise UsageError(f"the catalog {engine.url} was written by a newer Tailrace. Upgrade this one.")
        settings = config.Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
        settings.set_main_option("script_location", "tailrace.core.workspace.catalog:migrations")
        command.upgrade(settings, "head")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))
