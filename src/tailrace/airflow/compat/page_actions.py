"""Entries in Airflow's audit log for what the pages' buttons do. Airflow has no public way to add one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from airflow.models.log import Log
from airflow.utils.session import create_session


def audit(event: str, user: str, dag_id: str, facts: Mapping[str, Any], run_id: str | None = None) -> None:
    entry = Log(
        event, owner=user, owner_display_name=user, extra=json.dumps(facts), dag_id=dag_id, run_id=run_id
    )
    with create_session(scoped=False) as session:
        session.add(entry)
