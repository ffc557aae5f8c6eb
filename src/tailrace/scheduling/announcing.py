"""Tell Airflow of versions that became current outside a DAG run, so that later DAGs start."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from tailrace.core.workspace.announcements import pending
from tailrace.core.workspace.home import Workspace
from tailrace.scheduling.names import asset_uri_of
from tailrace.sdk.errors import TailraceError
from tailrace.sdk.storage.atomic import locked

if TYPE_CHECKING:
    from tailrace.scheduling.client import AirflowClient

log = logging.getLogger(__name__)


def announce(workspace: Workspace, client: AirflowClient) -> None:
    """Send an Asset event for each change that has had none. One whose Asset Airflow lacks yet is kept."""
    if next(pending(workspace), None) is None:
        return
    with locked(workspace.home / ".announcing.lock"):
        for change in pending(workspace):
            uri = asset_uri_of(change.feed)
            for asset in (a for a in client.list("assets", "assets", uri_pattern=uri) if a["uri"] == uri):
                client.call("POST", "assets/events", {"asset_id": asset["id"], "extra": change.event})
                change.note.unlink(missing_ok=True)


def announce_if_remote(workspace: Workspace) -> None:
    """`tailrace up` announces for its own Airflow. What fails here is left to the next upkeep."""
    if workspace.settings.airflow_url and next(pending(workspace), None):
        from tailrace.scheduling.client import AirflowClient

        try:
            client = AirflowClient.of(workspace)
            client.patience = 0
            announce(workspace, client)
        except (TailraceError, OSError) as error:
            log.warning("Airflow has not been told of this change yet, and its next upkeep will: %s", error)
