"""Keeps the API server from locking itself out of SQLite.

Airflow 3.3 writes its audit log on the event loop. While that write waits for SQLite's one lock, a task's
request that holds the lock cannot reach its commit, and the whole server stands still until the wait times
out. Airflow 3.4 awaits the write, so this module can go when support for 3.3 ends.
"""

from __future__ import annotations

import asyncio
import functools
from typing import Any


def write_off_the_event_loop() -> None:
    """Call this before Airflow's routes are imported."""
    from airflow.api_fastapi.logging import decorators
    from starlette.concurrency import run_in_threadpool

    if hasattr(decorators, "AsyncSessionDep"):
        return
    original = decorators.action_logging

    def action_logging(event: str | None = None) -> Any:
        log_action = original(event)

        @functools.wraps(log_action)
        async def on_a_thread(**arguments: Any) -> None:
            # Only this event loop can receive the body. The request keeps it for the thread to read.
            await arguments["request"].body()
            await run_in_threadpool(asyncio.run, log_action(**arguments))

        return on_a_thread

    decorators.action_logging = action_logging
