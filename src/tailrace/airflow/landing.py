"""The trigger on which a run waits while its files are still arriving."""

from __future__ import annotations

import asyncio
from typing import Any

from tailrace.airflow.deferral import PollingTrigger
from tailrace.airflow.workspace import open_workspace
from tailrace.plan.listing import Listing
from tailrace.plan.sources import source_of
from tailrace.runner.run import Run
from tailrace.store.run_records import feed_of, read_record


class LandingTrigger(PollingTrigger):
    def __init__(
        self, record_id: str, source: str, until: float, pattern_of: list[str] | None = None
    ) -> None:
        super().__init__(until)
        self.pattern_of = pattern_of  #: The feed and the partition, unless `source` is a manual input.
        self.record_id, self.source = record_id, source

    def arguments(self) -> dict[str, Any]:
        return {"record_id": self.record_id, "source": self.source, "pattern_of": self.pattern_of}

    def reason_to_wait(self) -> str | None:
        workspace = open_workspace()
        feed = workspace.feed(feed_of(self.record_id))
        if self.pattern_of:
            listing = source_of(workspace, feed).listing(self.pattern_of[1])
        else:
            listing = Listing(workspace.resolve(self.source))
        return listing.unsettled(feed, workspace.settings.quiet_seconds)

    async def on_kill(self) -> None:
        await asyncio.to_thread(self._give_up)

    def _give_up(self) -> None:
        workspace = open_workspace()
        record = read_record(workspace, self.record_id)
        if record and record.state == "waiting" and record.wait_until == self.until:
            Run(workspace, record).fail("the task was stopped while it waited for its files.")
