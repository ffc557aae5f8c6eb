"""Who may see what. Airflow's auth manager decides, whichever one it is."""

from __future__ import annotations

from typing import Annotated

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models.dag import DagModel
from fastapi import Depends, HTTPException

from tailrace.airflow.workspace import open_workspace
from tailrace.core.errors import shown
from tailrace.scheduling.names import dag_id_of


class Reader:
    """The user who is logged in."""

    def __init__(self, user: GetUserDep) -> None:
        self._user = user

    def may_read(self, dag_id: str, part: DagAccessEntity | None = None) -> bool:
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        return get_auth_manager().is_authorized_dag(
            method="GET", access_entity=part, details=details, user=self._user
        )

    def require(self, dag_id: str) -> None:
        if not self.may_read(dag_id):
            raise HTTPException(403, f"This page needs permission to read the DAG {shown(dag_id)}.")

    def pipelines(self) -> list[str]:
        return [name for name in open_workspace().feeds if self.may_read(dag_id_of(name))]


CurrentReader = Annotated[Reader, Depends()]


def _readable_pipeline(pipeline: str, reader: CurrentReader) -> str:
    if pipeline not in open_workspace().feeds:
        raise HTTPException(404, f"No pipeline is called {shown(pipeline)}.")
    reader.require(dag_id_of(pipeline))
    return pipeline


#: The `{pipeline}` of a route's path, once the user is known to be allowed to see it.
ReadablePipeline = Annotated[str, Depends(_readable_pipeline)]
