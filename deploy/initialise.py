"""Create or migrate the databases, the bucket and the first account. Safe to run at every start."""

from __future__ import annotations

import os

import sqlalchemy as sa

from tailrace.core.pipeline import pipeline_names
from tailrace.core.workspace import Workspace


def create_catalog(workspace: Workspace) -> None:
    url = sa.make_url(workspace.settings.catalog)
    engine = sa.create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT")
    with engine.connect() as server:
        if url.database not in server.scalars(sa.text("SELECT datname FROM pg_database")).all():
            server.exec_driver_sql(
                f"CREATE DATABASE {engine.dialect.identifier_preparer.quote(url.database)}"
            )
    for pipeline in pipeline_names():
        workspace.catalog.refresh(pipeline)


def create_bucket(workspace: Workspace) -> None:
    store, bucket = workspace.published.fs, workspace.published.path.partition("/")[0]
    if not store.exists(bucket):
        store.mkdir(bucket)


def airflow(*arguments: str) -> None:
    """In this process, which keeps the password out of the process list."""
    from airflow.cli.cli_parser import get_parser

    parsed = get_parser().parse_args(arguments)
    parsed.func(parsed)


def main() -> None:
    workspace = Workspace()
    create_bucket(workspace)
    create_catalog(workspace)
    airflow("db", "migrate")
    account = ["--username", "admin", "--firstname", "Tailrace", "--lastname", "Admin"]
    account += ["--email", "admin@tailrace.invalid", f"--password={os.environ['ADMIN_PASSWORD']}"]
    airflow("users", "create", "--role", "Admin", *account)


if __name__ == "__main__":
    main()
