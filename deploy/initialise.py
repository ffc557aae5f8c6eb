"""Create or migrate the databases, the bucket and the first account. Safe to run at every start."""

from __future__ import annotations

import os
from pathlib import Path

import sqlalchemy as sa

from tailrace.config.workspace import Workspace
from tailrace.sdk.storage.locations import Location
from tailrace.store.catalog import Catalog


def create_catalog(workspace: Workspace) -> None:
    url = sa.make_url(workspace.settings.catalog)
    engine = sa.create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT")
    with engine.connect() as server:
        if url.database not in server.scalars(sa.text("SELECT datname FROM pg_database")).all():
            name = engine.dialect.identifier_preparer.quote(str(url.database))
            server.exec_driver_sql(f"CREATE DATABASE {name}")
    for pipeline in workspace.feeds:
        Catalog(workspace).partitions(pipeline)


def create_bucket(location: Location) -> None:
    if not isinstance(location, Path) and not location.fs.exists(location.drive):
        location.fs.mkdir(location.drive)


def airflow(*arguments: str) -> None:
    """In this process, which keeps the password out of the process list."""
    from airflow.cli.cli_parser import get_parser

    parsed = get_parser().parse_args(arguments)
    parsed.func(parsed)


def main() -> None:
    workspace = Workspace()
    create_bucket(workspace.published)
    create_catalog(workspace)
    airflow("db", "migrate")
    account = ["--username", "admin", "--firstname", "Tailrace", "--lastname", "Admin"]
    account += ["--email", "admin@tailrace.invalid", f"--password={os.environ['ADMIN_PASSWORD']}"]
    airflow("users", "create", "--role", "Admin", *account)


if __name__ == "__main__":
    main()
