"""Who is logged in, and what they may do, as Airflow's API server knows it.

Airflow lets a plugin add routes, but the means to guard them are not part of its public interface.
"""

from __future__ import annotations

from typing import Any, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.base_auth_manager import COOKIE_NAME_JWT_TOKEN
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, requires_authenticated

from tailrace.airflow.compat.database import team_of
from tailrace.airflow.scheduling.client import UNVERIFIED_TOKEN

__all__ = [
    "COOKIE_NAME_JWT_TOKEN",
    "UNVERIFIED_TOKEN",
    "DagPart",
    "GetUserDep",
    "is_authorized",
    "requires_authenticated",
]

DagPart = Literal["RUN", "TASK_INSTANCE", "XCOM"]


def is_authorized(
    user: Any, method: Literal["GET", "POST", "DELETE"], dag_id: str, part: DagPart | None
) -> bool:
    return get_auth_manager().is_authorized_dag(
        method=method,
        access_entity=DagAccessEntity[part] if part else None,
        details=DagDetails(id=dag_id, team_name=team_of(dag_id)),
        user=user,
    )
