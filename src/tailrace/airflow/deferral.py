"""How a deferred task waits, and when it may safely run again."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.sdk import conf
from airflow.triggers.base import BaseTrigger, TriggerEvent

from tailrace.sdk.errors import TailraceError


def seconds_to_exit() -> float:
    """Airflow can take a heartbeat to see a task's process end, and fails a task that runs again by then."""
    return conf.getfloat("workers", "min_heartbeat_interval") + 2


class PollingTrigger(BaseTrigger):
    """Fires when there is no reason to wait, or at the Unix time `until`. The task then looks for itself."""

    def __init__(self, until: float) -> None:
        super().__init__()
        self.until = until

    def arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def reason_to_wait(self) -> str | None:
        raise NotImplementedError

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", {**self.arguments(), "until": self.until}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        pause, logged = 0.5, None
        await asyncio.sleep(seconds_to_exit())
        while time.time() < self.until and (reason := await asyncio.to_thread(self._look)):
            if reason != logged:
                self.log.info("Waiting: %s.", logged := reason)
                pause = 0.5
            await asyncio.sleep(min(pause, max(0, self.until - time.time())))
            pause = min(pause * 1.2, 10)
        yield TriggerEvent(None)

    def _look(self) -> str | None:
        try:
            return self.reason_to_wait()
        except (TailraceError, OSError):
            return None  # The task meets the same error, and reports or retries it.
