"""The order in which waiting tasks get a free slot."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow.task.priority_strategy import PriorityWeightStrategy

from tailrace.airflow.scheduling.names import CATCH_UP, is_catching_up
from tailrace.config.periods import Period, unit_of

#: More than a DAG has tasks in a row.
_TASKS = 100


class TodayFirst(PriorityWeightStrategy):
    """Backfills come last, where Airflow would put the oldest date first.

    Within a backfill the oldest partition comes first, since the checks of the others may wait for it. Among
    equals, later stages come first, so that a run ends before the next one fills `work/`.
    """

    def get_weight(self, ti: Any) -> int:
        weight = ti.task.priority_weight + len(ti.task.get_flat_relative_ids(upstream=True))
        run_id = ti.run_id or ""
        return weight - 1000 - _TASKS * _hours_since_1970(run_id) if is_catching_up(run_id) else weight


def _hours_since_1970(run_id: str) -> int:
    partition = run_id.removeprefix(CATCH_UP).partition("__")[0]
    unit = unit_of(partition)
    hours = (
        (Period(unit, ZoneInfo("UTC")).start(partition) - datetime(1970, 1, 1)) // timedelta(hours=1)
        if unit
        else 0
    )
    return min(max(hours, 0), 2**30 // _TASKS)  # Airflow stores a weight in 32 bits.
