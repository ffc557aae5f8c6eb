"""The trigger behind `ProgressSensor`, and what the two share."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from tailrace.airflow.compat import execution_api
from tailrace.airflow.workspace import open_workspace
from tailrace.progress.dag_run import DagRunTasks
from tailrace.progress.goal import Goal
from tailrace.progress.snapshot import XCOM_KEY, Memory, Source
from tailrace.progress.waiting import Look, Waiter
from tailrace.sdk.errors import TransientError

MEMORY_KEY = "progress_memory"


@dataclass(frozen=True)
class Wait:
    """What a sensor waits for, in plain values. Paths are already checked."""

    percent: float = 100
    stall_seconds: float | None = None
    started_after: float | None = None
    ended_after: float | None = None
    logs: list[str] = field(default_factory=list)
    history: str | None = None
    pipeline: str | None = None
    partition: str = ""
    dag_id: str | None = None
    run_id: str | None = None
    logical_date: str | None = None  #: Finds the DAG run if there is no `run_id`.
    only_tasks: list[str] = field(default_factory=list)
    without_tasks: list[str] = field(default_factory=list)

    def waiter(self, memory: Memory, log: Any) -> Waiter:
        goal = Goal(self.percent, self.stall_seconds, self.started_after, self.ended_after)
        return Waiter(lambda: self._open_sources(memory), goal, log)

    def _open_sources(self, memory: Memory) -> Sequence[Source]:
        if self.dag_id:
            name = f"{self.dag_id} {self.run_id or self.logical_date}"
            return [DagRunTasks(name, self._fetch_states, memory, self.only_tasks, self.without_tasks)]
        from tailrace.progress import PipelineRun
        from tailrace.progress.workflow_log import WorkflowLog

        workspace = open_workspace()
        if self.pipeline:
            return [PipelineRun(self.pipeline, self.partition, home=workspace.home, memory=memory)]
        history = workspace.resolve(self.history) if self.history else None
        return [WorkflowLog(workspace.resolve(log), history=history) for log in self.logs]

    def _fetch_states(self) -> tuple[str | None, Mapping[str, str | None]]:
        dag_id, run_id = self.dag_id or "", self.run_id
        if run_id is None:
            run_id = execution_api.find_run(dag_id, datetime.fromisoformat(self.logical_date or ""))
        return (None, {}) if run_id is None else execution_api.states_of_run(dag_id, run_id)


class ProgressTrigger(BaseTrigger):
    """Publish progress to the sensor's XCom, and fire once the wait is over.

    It fires no sooner than `earliest`, and gives up at `deadline`. Both are Unix times.
    """

    def __init__(
        self, wait: dict[str, Any], sensor: dict[str, Any], interval: float, earliest: float, deadline: float
    ) -> None:
        super().__init__()
        self.wait, self.sensor, self.interval = wait, sensor, interval
        self.earliest, self.deadline = earliest, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {
            name: getattr(self, name) for name in ("wait", "sensor", "interval", "earliest", "deadline")
        }
        return f"{__name__}.ProgressTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        published = {MEMORY_KEY: await execution_api.pull_xcom(self.sensor, MEMORY_KEY) or {}}
        memory = dict(published[MEMORY_KEY])
        waiter = Wait(**self.wait).waiter(memory, self.log)
        while True:
            look = await asyncio.to_thread(waiter.look)
            if look.outcome == "waiting" and time.time() >= self.deadline:
                look = Look("timed out", f"The time limit has passed. {look.message}", look.progress)
            if look.outcome != "waiting":
                await asyncio.sleep(self.earliest - time.time())
                yield TriggerEvent(asdict(look))
                return
            for key, value in {XCOM_KEY: look.progress, MEMORY_KEY: dict(memory)}.items():
                if value and value != published.get(key) and await self._publish(key, value):
                    published[key] = value
            await asyncio.sleep(min(self.interval, self.deadline - time.time()))

    async def _publish(self, key: str, value: Any) -> bool:
        try:
            await execution_api.push_xcom(self.sensor, key, value)
        except TransientError as error:
            self.log.warning("Could not publish the progress: %s", error)
            return False
        return True
