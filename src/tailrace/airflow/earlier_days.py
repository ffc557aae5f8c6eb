"""The trigger on which a run waits for the earlier partitions that its checks need."""

from __future__ import annotations

from typing import Any

from tailrace.airflow.deferral import PollingTrigger
from tailrace.airflow.workspace import open_workspace
from tailrace.runner.waiting import find_delay


class EarlierDaysTrigger(PollingTrigger):
    def __init__(self, feed: str, partition: str, count: int, until: float) -> None:
        super().__init__(until)
        self.feed, self.partition, self.count = feed, partition, count

    def arguments(self) -> dict[str, Any]:
        return {"feed": self.feed, "partition": self.partition, "count": self.count}

    def reason_to_wait(self) -> str | None:
        workspace = open_workspace()
        delay = find_delay(workspace, workspace.feed(self.feed), self.partition, self.count)
        return delay.reason if delay and delay.can_wait else None
