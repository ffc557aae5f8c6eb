"""The workspace, as a process of Airflow finds it."""

from __future__ import annotations

import os
from pathlib import Path

from tailrace.config.feeds import Feeds
from tailrace.config.settings import SETTINGS_FILE, Settings, read_settings
from tailrace.config.workspace import DEFAULT_HOME, Workspace, find_home
from tailrace.sdk.errors import UsageError
from tailrace.sdk.storage.object_stores import set_s3_options


def _home() -> Path:
    if os.environ.get("TAILRACE_HOME"):
        return find_home()
    # Not the working folder, which differs between Airflow's processes.
    airflow_home = find_home(os.environ.get("AIRFLOW_HOME") or "~/airflow")
    is_ours = (airflow_home.parent / SETTINGS_FILE).exists()
    return airflow_home.parent if is_ours else airflow_home / DEFAULT_HOME


def current_feeds() -> Feeds:
    """For DAG files: this touches no storage and no connection."""
    return Feeds(_home())


def current_settings() -> Settings:
    return read_settings(_home())[0]


def open_workspace() -> Workspace:
    if connection_id := current_settings().s3_connection:
        _use_connection(connection_id)
    return Workspace(_home())


def _use_connection(connection_id: str) -> None:
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        connection = Connection.get(connection_id)
    except AirflowNotFoundException:
        raise UsageError(f"s3_connection is {connection_id!r}, but Airflow has no such connection.") from None
    extra = connection.extra_dejson
    region = extra.get("region_name")
    options = {
        "key": connection.login or extra.get("aws_access_key_id"),
        "secret": connection.password or extra.get("aws_secret_access_key"),
        "token": extra.get("aws_session_token"),
        "endpoint_url": extra.get("endpoint_url"),
        "client_kwargs": region and {"region_name": region},
    }
    set_s3_options(**{name: value for name, value in options.items() if value})
