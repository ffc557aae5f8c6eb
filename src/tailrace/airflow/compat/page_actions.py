"""What the pages' buttons write into Airflow's database: audit log entries, and Asset events.

Airflow has no public way to add to its audit log. Its API can send an Asset event, but only for someone who
may create Assets, while approving a version needs only the right to trigger its DAG.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from airflow.assets.manager import asset_manager
from airflow.models.asset import AssetModel
from airflow.models.log import Log
from airflow.utils.session import create_session
from sqlalchemy import select


def audit(event: str, user: str, dag_id: str, facts: Mapping[str, Any], run_id: str | None = None) -> None:
    entry = Log(
        event, owner=user, owner_display_name=user, extra=json.dumps(facts), dag_id=dag_id, run_id=run_id
    )
    with create_session(scoped=False) as session:
        session.add(entry)


def send_asset_event(uri: str, extra: Mapping[str, Any]) -> bool:
    """Returns False if Airflow does not know the Asset yet."""
    with create_session(scoped=False) as session:
        asset = session.scalar(select(AssetModel).where(AssetModel.uri == uri, AssetModel.active.has()))
        return bool(asset and asset_manager.register_asset_change(asset=asset, extra=extra, session=session))
