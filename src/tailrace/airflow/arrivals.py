"""Watch for the named partitions that a feed picks up by itself."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.sdk import Asset, AssetWatcher
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from tailrace.airflow.workspace import open_workspace
from tailrace.sdk.errors import TailraceError

_POLL_SECONDS = 10


class ArrivalTrigger(BaseEventTrigger):
    """Asks the dispatcher for a run of each partition whose files are complete.

    It never fires, because Airflow would give one DAG run all the events that are waiting. As an Asset's
    watcher, it runs in the triggerer for as long as the feed's DAG is not paused.
    """

    def __init__(self, feed: str) -> None:
        super().__init__()
        self.feed = feed

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"feed": self.feed}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while self.feed:
            await asyncio.to_thread(self._look)
            await asyncio.sleep(_POLL_SECONDS)
        yield TriggerEvent(None)

    def _look(self) -> None:
        from tailrace.runner.upkeep import queue_arrivals

        try:
            workspace = open_workspace()
            queue_arrivals(workspace, workspace.feed(self.feed))
        except (TailraceError, OSError) as error:
            self.log.warning("Could not look for new partitions of %s: %s", self.feed, error)


def arrivals_asset(feed: str) -> Asset:
    watcher = AssetWatcher(name=f"tailrace_{feed}_watcher", trigger=ArrivalTrigger(feed))
    uri = f"tailrace://arrivals/{feed}"
    return Asset(name=f"tailrace_{feed}.arrivals", uri=uri, group="input", watchers=[watcher])
