"""The trigger on which a run waits while its landing folder is still being filled."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from tailrace.airflow.deferral import seconds_to_exit
from tailrace.airflow.workspace import open_workspace
from tailrace.core.workspace.runner import Run
from tailrace.core.workspace.runs import read_record
from tailrace.core.workspace.sources import FeedSource, Listing
from tailrace.sdk.errors import TailraceError


class LandingTrigger(BaseTrigger):
    """Fires once `source` has settled, or at the Unix time `until`. The task then looks again itself."""

    def __init__(
        self, record_id: str, source: str, until: float, pattern_of: list[str] | None = None
    ) -> None:
        super().__init__()
        self.pattern_of = pattern_of  #: The feed and the partition, if a glob picks the files in `source`.
        self.record_id, self.source, self.until = record_id, source, until

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: getattr(self, name) for name in ("record_id", "source", "until", "pattern_of")}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        pause, logged = 0.5, None
        await asyncio.sleep(seconds_to_exit())
        while time.time() < self.until and (reason := await asyncio.to_thread(self._reason)):
            if reason != logged:
                self.log.info("Waiting: %s.", logged := reason)
            await asyncio.sleep(min(pause, max(0, self.until - time.time())))
            pause = min(pause * 1.2, 10)
        yield TriggerEvent(None)

    def _reason(self) -> str | None:
        try:
            workspace = open_workspace()
            if self.pattern_of:
                feed, partition = self.pattern_of
                return (
                    FeedSource(workspace, workspace.feed(feed))
                    .listing(partition)
                    .unsettled(workspace.settings)
                )
            return Listing(workspace.resolve(self.source)).unsettled(workspace.settings)
        except (TailraceError, OSError):
            return None  # The task meets the same fault, and reports or retries it.

    async def on_kill(self) -> None:
        await asyncio.to_thread(self._give_up)

    def _give_up(self) -> None:
        workspace = open_workspace()
        record = read_record(workspace, self.record_id)
        if record and record.state == "waiting" and record.wait_until == self.until:
            Run(workspace, record).fail("the task was stopped while it waited for its files.")
