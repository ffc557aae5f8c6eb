"""The catalog's database: its tables, connecting to it, and locks. Importing this loads SQLAlchemy."""

from __future__ import annotations

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from tailrace.config.workspace import Workspace
from tailrace.sdk.errors import TransientError, UsageError
from tailrace.sdk.lazy import import_extra
from tailrace.sdk.storage.atomic import locked

#: The catalog is a cache, so one of any other version is dropped and filled again.
VERSION = "3"

metadata = sa.MetaData()
_version = sa.Table("tailrace_version", metadata, sa.Column("version_num", sa.Text, primary_key=True))
partitions = sa.Table(
    "datasets",
    metadata,
    sa.Column("feed", sa.Text, primary_key=True),
    sa.Column("partition", sa.Text, primary_key=True),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("ledger", sa.Text, nullable=False),
    sa.Column("manifest", sa.Text),
)
runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("feed", sa.Text, nullable=False),
    sa.Column("partition", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("dag_id", sa.Text),
    sa.Column("dag_run_id", sa.Text),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("record", sa.Text, nullable=False),
    sa.Index("runs_by_partition", "feed", "partition"),
)
checksums = sa.Table(
    "checksums",
    metadata,
    sa.Column("path", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
)
_FORMER_TABLES = ("ledgers",)


@cache
def _engine_for(setting: str, home: Path) -> sa.Engine:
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


@cache
def _private_folder(file: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tailrace-catalog-")


def open_database(workspace: Workspace) -> sa.Engine:
    """The catalog, with today's tables. Someone who may not write to its file gets a temporary one."""
    engine = _engine_for(workspace.settings.catalog, workspace.home)
    if engine.name == "sqlite":
        file = Path(engine.url.database or "")
        if not all(os.access(path, os.W_OK) for path in (file, file.parent) if path.exists()):
            engine = _engine_for(file.name, Path(_private_folder(file).name))
    with database_errors(engine):
        if not _is_current(engine):
            _create(engine)
    return engine


@contextmanager
def database_errors(engine: sa.Engine) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        advice = " It is only an index, so delete it, and it is rebuilt." if _is_damage(error) else ""
        raise TransientError(f"the catalog {engine.url} failed: {error.orig}.{advice}") from None


def _is_damage(error: sa.exc.DBAPIError) -> bool:
    return getattr(error.orig, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB")


def _is_current(engine: sa.Engine) -> bool:
    if engine.name == "sqlite" and not os.path.exists(engine.url.database or ""):
        return False
    with engine.connect() as connection:
        return _has_version(connection)


def _has_version(connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(_version.name) and connection.scalar(_version.select()) == VERSION


def _create(engine: sa.Engine) -> None:
    """Many processes may call this at once."""
    with _lock(engine, "tables"):
        if engine.name == "sqlite" and not os.path.exists(engine.url.database or ""):
            Path(engine.url.database or "").touch()  # SQLite would give it mode 644, whatever the umask.
        with engine.begin() as connection:
            if engine.name == "sqlite":  # Its driver opens no transaction for DDL.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if _has_version(connection):
                return
            if sa.inspect(connection).has_table(_version.name):  # Otherwise the tables are someone else's.
                for name in [*metadata.tables, *_FORMER_TABLES]:
                    connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
            metadata.create_all(connection, checkfirst=False)
            connection.execute(_version.insert().values(version_num=VERSION))


@contextmanager
def database_lock(workspace: Workspace, name: str) -> Iterator[None]:
    """A lock that every machine which shares the catalog sees."""
    engine = _engine_for(workspace.settings.catalog, workspace.home)
    with database_errors(engine), _lock(engine, name):
        yield


@contextmanager
def _lock(engine: sa.Engine, name: str) -> Iterator[None]:
    key = zlib.crc32(name.encode(errors="replace"))
    if engine.name == "sqlite":
        # SQLite's own lock is of the whole file, and would keep the holder from using the catalog.
        file = Path(engine.url.database or "")
        with locked(file.with_name(f".{file.name}.locks") / f"{key:08x}"):
            yield
        return
    with engine.begin() as connection:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
        yield
