"""The order in which waiting tasks get a free slot."""

from __future__ import annotations

from typing import Any

from airflow.task.priority_strategy import PriorityWeightStrategy

from tailrace.scheduling.names import is_catching_up


class TodayFirst(PriorityWeightStrategy):
    """Backfills come last, where Airflow would put the oldest date first.

    Among equals, later stages come first, so that a run ends before the next one fills `work/`.
    """

    def get_weight(self, ti: Any) -> int:
        weight = ti.task.priority_weight + len(ti.task.get_flat_relative_ids(upstream=True))
        return weight - 1000 if is_catching_up(ti.run_id or "") else weight
